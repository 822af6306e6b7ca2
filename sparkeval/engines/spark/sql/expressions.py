"""Expressions as Spark SQL text. Text is far quicker to build than Columns, each of which is a call to the JVM."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from sparkeval.core.expr import ISO_DATE, ISO_LOCAL_TIME, ISO_MINUTE, SPELT_NUMBER, Column, Expr, walk
from sparkeval.engines.hashing import bucket_sql
from sparkeval.engines.spark.sql.lanes import BY_LANE

_TEMPLATES = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "try_divide({}, {})",
    "negative": "(- {})",
    "absolute": "abs({})",
    # A comparison would be a branch that the processor cannot predict; signum is not.
    "greater": "rint(signum({} - {}) * 0.5D + 0.25D)",
    "greater_equal": "rint(signum({} - {}) * 0.5D + 0.625D)",
    "equal": "(1D - abs(signum({} - {})))",
    "not_equal": "abs(signum({} - {}))",
    "maximum": "greatest({}, {})",
    "minimum": "least({}, {})",
    "clip": "least(greatest({}, {}), {})",
    "log": "ln({})",
    # Nested square roots that stay as close to it are no quicker.
    "rough_log": "ln({})",
    "hash": "IF({0} IS NULL, NULL, double(hash({0} + 0D)))",
    "log1p": "log1p({})",
    "exp": "exp({})",
    "floor": "double(floor({}))",
    "rint": "rint({})",
    "copysign": "(abs({}) * IF({} < 0D, -1D, 1D))",
    "first_of_month": "double(unix_date(trunc(date_from_unix_date(try_cast({} AS INT)), 'MM')))",
}


def literal(value: Any) -> str:
    if isinstance(value, str):
        # Hexadecimal has no escapes, so no setting of the parser can make text mean anything else.
        return f"string(X'{value.encode().hex()}')"
    return f"{float(value)!r}D" if math.isfinite(value) else f"double('{value}')"


def _literals(values: Iterable[Any]) -> str:
    return ", ".join(map(literal, values))


def _doubles(values: Sequence[float]) -> str:
    return f"array({_literals(values)})"


def _matches(text: str, pattern: str) -> str:
    return f"{text} RLIKE " + literal(rf"^({pattern})\z")


def spelt_number(text: str) -> str:
    # Most labels start with a letter, which spares them the pattern.
    return f"IF(ascii({text}) <= ascii('9') AND {_matches(text, SPELT_NUMBER)}, double({text}) + 0D, NULL)"


def _comparisons(column: Column, name: str, codes: Mapping[Any, float]) -> list[tuple[str, dict[Any, float]]]:
    """What to look for among the keys that are text, and then among those that are numbers."""
    texts = {key: code for key, code in codes.items() if isinstance(key, str)}
    numbers = {key: code for key, code in codes.items() if key not in texts}
    # A lone digit has only one spelling, which is among the texts.
    number = f"IF(octet_length({name}) > 1, {spelt_number(name)}, NULL)" if column.kind == "text" else f"double({name})"
    return [(own, keys) for own, keys in ((name, texts), (number, numbers)) if keys]


def _read(expr: Expr, name_of: Mapping[Column, str]) -> str:
    if expr.members_of or expr.op == "in_all":
        return _of_members(expr, [name_of[column] for column in expr.details[1:]])
    column, *details = expr.details
    name = name_of[column]
    match expr.op:
        case "raw":
            return name
        case "number":
            return f"double({name})"
        case "present":
            return f"IF({name} IS NULL{f' OR isnan({name})' if column.kind == 'float' else ''}, 0D, 1D)"
        case "among":
            found = _comparisons(column, name, dict.fromkeys(details[0], 1.0))
            return f"IF({' OR '.join(f'{own} IN ({_literals(codes)})' for own, codes in found) or 'false'}, 1D, 0D)"
        case "lookup":
            lookups = [
                f"get({_doubles([*codes.values()])}, int(array_position(array({_literals(codes)}), {own})) - 1)"
                for own, codes in _comparisons(column, name, dict(zip(*details, strict=True)))
            ]
            return f"coalesce({', '.join(lookups) or 'double(NULL)'})"
        case "same_text":
            other = name_of[details[0]]
            return f"IF({name} = {other} OR {spelt_number(name)} = {spelt_number(other)}, 1D, 0D)"
        case "length":
            return (
                f"double(IF({name}.type = 0, {name}.size, size({name}.values)))"
                if column.kind == "vector"
                else f"double(size({name}))"
            )
        case "bucket":
            return bucket_sql(column, name, details[0])
        case "seconds":
            return _seconds(column, name, *details)
        case "spelt_number":
            return f"coalesce({spelt_number(name)}, {literal(math.inf)})"
        case "matches":
            return f"IF({_matches(name, details[0])}, 1D, 0D)"
        case "vector":
            return _vector(column, name, *details)
    return _of_list(expr.op, name, column.kind == "text_array", [name_of.get(part, part) for part in details])


def member_name(lists: Sequence[str]) -> str:
    """The column into which the query explodes the members of those lists."""
    return "_".join(["member", *lists])


def _of_members(expr: Expr, lists: Sequence[str]) -> str:
    if expr.op == "raw":
        return member_name(lists)
    if expr.op == "holds":
        return f"IF(array_contains({lists[expr.details[0]]}, {member_name(lists)}), 1D, 0D)"
    first, *others = (lists[place] for place in expr.details[0])
    shared = reduce("array_intersect({}, {})".format, others, first) if others else f"array_distinct({first})"
    return f"double(size({shared}))"


def _of_list(op: str, name: str, is_text: bool, details: Sequence[Any]) -> str:
    def failing(condition: str) -> str:
        return f"double(size(filter({name}, (element, at) -> NOT coalesce({condition}, false))))"

    match op:
        case "unknown" if details[0]:
            return failing(f"{'element' if is_text else 'double(element)'} IN ({_literals(details[0])})")
        case "unknown":
            return failing(f"{'element' if is_text else 'nanvl(double(element), NULL)'} IS NOT NULL")
        case "outside":
            return failing(f"double(element) BETWEEN {literal(details[0])} AND {literal(details[1])}")
        case "rises":
            return failing(f"at = 0 OR element <= get({name}, at - 1)")
        case "power_sum":
            return (
                f"aggregate({name}, 0D, (so_far, element) -> so_far + {' * '.join(['double(element)'] * details[0])})"
            )
        case "position":
            return f"double(array_position({name}, {details[0]}) - 1)"
    return f"coalesce(double(get({name}, int(array_position({details[0]}, {details[1]})) - 1)), 0D)"


def _parsed(name: str, source_zone: str, date_zone: str) -> str:
    text = f"trim({name})"
    with_seconds = f"regexp_replace({text}, '^({ISO_MINUTE})(?![:0-9])', '$1:00')"
    return (
        f"try_cast(CASE WHEN {_matches(text, ISO_DATE)} THEN concat({text}, ' 00:00:00 ', {literal(date_zone)}) "
        f"WHEN {_matches(text, ISO_LOCAL_TIME)} THEN concat({with_seconds}, ' ', {literal(source_zone)}) "
        f"WHEN {text} RLIKE '^{ISO_MINUTE}[:0-9.]* ?[-+A-Z]' THEN {with_seconds} END AS TIMESTAMP)"
    )


def _seconds(column: Column, name: str, timezone: str, source_zone: str, date_zone: str) -> str:
    if column.kind == "date":
        return f"(unix_date({name}) * 86400D)"
    if column.kind == "text":
        name = _parsed(name, source_zone, date_zone)
    elif column.kind == "local_time" and source_zone != "UTC":
        name = f"try_cast(concat(CAST({name} AS STRING), ' ', {literal(source_zone)}) AS TIMESTAMP)"
    elif column.kind == "local_time":
        whole = f"unix_date(date({name})) * 86400L + hour({name}) * 3600 + minute({name}) * 60"
        name = f"timestamp_seconds({whole})"
    return f"double(unix_seconds({name if timezone == 'UTC' else f'from_utc_timestamp({name}, {literal(timezone)})'}))"


def _vector(column: Column, name: str, keys: Sequence[Any], are_indicators: bool = False) -> str:
    if are_indicators:
        labels = name if column.kind == "text_array" else f"CAST({name} AS array<double>)"
        return f"transform(array({_literals(keys)}), key -> IF(array_contains({labels}, key), 1D, 0D))"
    if column.kind == "map":
        values = f"CAST({name} AS map<string, double>)"
        found = f"IF(map_contains_key({values}, key), try_element_at({values}, key), 0D)"
        return f"transform(array({_literals(keys)}), key -> {found})"
    if column.kind == "vector":
        stored = f"coalesce(get({name}.values, int(array_position({name}.indices, place)) - 1), 0D)"
        return f"IF({name}.type = 0, transform(sequence(0, {len(keys) - 1}), place -> {stored}), {name}.values)"
    return f"CAST({name} AS array<double>)"


class Expressions:
    """Renders expressions, giving each one that is used twice a column of its own in an earlier select.

    Spark's own sharing of subexpressions skips those inside conditions, which most of ours are.
    """

    def __init__(self, columns: Mapping[Column, str], prefix: str = "f") -> None:
        self._columns, self._prefix = columns, prefix
        self.names: dict[Expr, str] = {}
        self._count = 0

    def new_name(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"

    def share(self, roots: Sequence[Expr], class_index: str | None = None) -> list[list[str]]:
        """The selects, in order, that name what the roots share. Vectors are read at `class_index` if given."""
        uses: Counter[Expr] = Counter(roots)
        exprs = walk(roots, stop_at=self.names)
        for expr in exprs:
            repeats = 2 if expr.op in ("total", "largest", "argmax") or (expr.is_vector and not class_index) else 1
            uses.update(expr.operands * repeats)
        depth: dict[Expr, int] = {}
        selects: list[list[str]] = []
        for expr in exprs:
            depth[expr] = max((depth.get(operand, 0) for operand in expr.operands), default=0)
            is_array = expr.op in ("vector", "stack")
            can_be_named = is_array or not expr.is_vector or (class_index and expr.op != "class_index")
            if can_be_named and expr.op not in ("constant", "raw") and (is_array or uses[expr] > 1):
                selects += [[]] if depth[expr] == len(selects) else []
                text, name = self.render(expr, None if is_array else class_index), self.new_name()
                selects[depth[expr]].append(f"{text} AS {name}")
                self.names[expr] = name
                depth[expr] += 1
        return selects

    def rename(self, exprs: Iterable[Expr], template: str) -> list[str]:
        """The select that passes each expression through the template, under the name that it has from then on."""
        selected = {expr: (template.format(self.render(expr)), self.new_name()) for expr in exprs}
        self.names |= {expr: name for expr, (_, name) in selected.items()}
        return [f"{text} AS {name}" for text, name in selected.values()]

    def render(self, expr: Expr, class_index: str | None = None) -> str:
        """The expression's SQL; for a vector, that of its element at `class_index`."""
        if expr.op in ("vector", "stack") and class_index is not None:
            return f"get({self.render(expr)}, {class_index})"
        if expr in self.names:
            return self.names[expr]
        if expr.op == "constant":
            return literal(expr.details)
        if expr.op == "class_index":
            return f"double({class_index})"
        if not expr.operands:
            return _read(expr, self._columns)
        if expr.op in ("total", "largest", "argmax", "element"):
            return self._reduced(expr)
        operands = [self.render(operand, class_index) for operand in expr.operands]
        if expr.op == "stack":
            return f"array({', '.join(operands)})"
        if expr.op == BY_LANE:
            cases = " ".join(f"WHEN {lane} THEN {text}" for lane, text in enumerate(operands[:-1]))
            return f"CASE lane {cases} ELSE {operands[-1]} END"
        if expr.op == "pick":
            return f"get({_doubles(expr.details)}, try_cast({operands[0]} AS INT))"
        return _TEMPLATES[expr.op].format(*operands)

    def _reduced(self, expr: Expr) -> str:
        elements = expr.operands[0]
        if expr.op == "element":
            return self.render(elements, f"try_cast({self.render(expr.operands[1])} AS INT)")
        if expr.op == "total":
            # Unrolled, even ten terms make a method too large for the JVM to compile.
            term = self.render(elements, "place")
            return f"aggregate(sequence(0, {elements.length - 1}), 0D, (so_far, place) -> so_far + {term})"
        array = self.render(elements)
        return (
            f"array_max({array})"
            if expr.op == "largest"
            else f"double(array_position({array}, array_max({array})) - 1)"
        )
