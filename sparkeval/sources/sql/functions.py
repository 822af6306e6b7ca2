"""The functions and operators that are translated, each from terms to a term."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import types

from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql import kernels
from sparkeval.sources.sql.coercion import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INT,
    LOCAL_TIME,
    TEXT,
    Coercion,
    decimal_type,
)
from sparkeval.sources.sql.terms import Term, is_literal, literal


def expect(term: Term, kind: pa.DataType) -> Term:
    """The term, which must have this type or be NULL."""
    if types.is_null(term.type):
        return literal(None, kind)
    if term.type != kind:
        raise NeedsSpark(f"it has {term.type} where {kind} belongs")
    return term


def constant(term: Term, kind: pa.DataType) -> Any:
    """The value of a term that must be a literal of this type."""
    if not is_literal(term) or term.type != kind or term.constants[0] is None:
        raise NeedsSpark(f"it has something else where a literal {kind} belongs")
    return term.constants[0]


def negation(term: Term) -> Term:
    return Term(BOOLEAN, "invert", (expect(term, BOOLEAN),))


def _logical(name: str, _: Coercion, first: Term, second: Term) -> Term:
    return Term(BOOLEAN, name, (expect(first, BOOLEAN), expect(second, BOOLEAN)))


def _compare(kernel: Callable[..., pa.Array], rules: Coercion, first: Term, second: Term) -> Term:
    return Term(BOOLEAN, kernel, rules.comparable(first, second))


def _among(rules: Coercion, value: Term, first: Term, *others: Term) -> Term:
    choices = (first, *others)
    if all(
        is_literal(choice) and choice.type == value.type and choice.type in (TEXT, INT, BIGINT) for choice in choices
    ):
        return Term(
            BOOLEAN, kernels.among_literals, (value,), (tuple(constant(choice, choice.type) for choice in choices),)
        )
    if value.type == DATE and all(is_literal(choice) and len(str(choice.constants[0])) == 10 for choice in choices):
        # Without ANSI mode Spark compares these as text, which is the same only for a bare date.
        choices = tuple(rules.cast(choice, DATE) for choice in choices)
    return Term(BOOLEAN, kernels.among, rules.alike(value, *choices))


def _like(_: Coercion, text: Term, pattern: Term) -> Term:
    parts = [{"%": ".*", "_": "."}.get(char) or rf"\x{{{ord(char):x}}}" for char in constant(pattern, TEXT)]
    return Term(BOOLEAN, "match_substring_regex", (expect(text, TEXT),), (f"(?s)^{''.join(parts)}$",))


def _case(rules: Coercion, *terms: Term) -> Term:
    """CASE WHEN. The terms are a condition and its value for each branch, and then the value of ELSE."""
    *values, result = rules.alike(*terms[1::2], terms[-1])
    for condition, value in reversed(list(zip(terms[:-1:2], values, strict=True))):
        is_met = Term(BOOLEAN, "coalesce", (expect(condition, BOOLEAN), literal(False, BOOLEAN)))
        result = Term(result.type, "if_else", (is_met, value, result))
    return result


def _coalesce(rules: Coercion, first: Term, *others: Term) -> Term:
    *earlier, result = rules.alike(first, *others)
    for term in reversed(earlier):
        result = Term(term.type, "coalesce", (term, result))
    return result


def _extreme(is_least: bool, rules: Coercion, first: Term, second: Term, *others: Term) -> Term:
    terms = rules.alike(first, second, *others)
    return Term(terms[0].type, kernels.extreme, terms, (is_least,))


def _signed(name: str, rules: Coercion, term: Term) -> Term:
    (term,) = rules.numbers(term)
    return Term(term.type, name, (term,))


def _remainder(rules: Coercion, first: Term, second: Term) -> Term:
    terms = rules.numbers(first, second)
    if types.is_decimal(terms[0].type):
        raise NeedsSpark("it takes the remainder of a decimal")
    return Term(terms[0].type, kernels.remainder, terms)


def _logarithm(name: str, floor: float, rules: Coercion, term: Term) -> Term:
    return Term(DOUBLE, kernels.logarithm, (rules.double(term),), (name, floor))


def _log(rules: Coercion, first: Term, second: Term | None = None) -> Term:
    if second is None:
        return _logarithm("ln", 0.0, rules, first)
    return Term(DOUBLE, kernels.quotient, (_log(rules, second), _log(rules, first)))


def _whole(name: str, rules: Coercion, term: Term) -> Term:
    (term,) = rules.numbers(term)
    if types.is_decimal(term.type):
        kind = decimal_type(term.type.precision - term.type.scale + (term.type.scale > 0), 0)
        return Term(kind, kernels.rescaled, (term,), (kind, "down" if name == "floor" else "up"))
    if term.type == BIGINT:
        return term
    return Term(BIGINT, kernels.whole, (rules.double(term),), (BIGINT, name))


def _round(rules: Coercion, term: Term, places: Term | None = None) -> Term:
    (term,), digits = rules.numbers(term), constant(places, INT) if places else 0
    if not 0 <= digits <= 15:
        raise NeedsSpark("it rounds to fewer than 0 or more than 15 places")
    if types.is_decimal(term.type):
        scale = min(term.type.scale, digits)
        return rules.cast(term, decimal_type(term.type.precision - term.type.scale + 1 + scale, scale))
    if types.is_integer(term.type):
        return term
    return rules.cast(Term(DOUBLE, kernels.rounded, (rules.double(term),), (digits,)), term.type)


def _substring(_: Coercion, text: Term, position: Term, length: Term | None = None) -> Term:
    start, count = constant(position, INT), constant(length, INT) if length else 2**30
    if start < 1 or count < 0:
        raise NeedsSpark("it takes a substring from the end")
    return Term(TEXT, "utf8_slice_codeunits", (expect(text, TEXT),), (start - 1, start - 1 + count))


def _replace(_: Coercion, text: Term, old: Term, new: Term) -> Term:
    found, put = constant(old, TEXT), constant(new, TEXT)
    return Term(TEXT, "replace_substring", (expect(text, TEXT),), (found, put)) if found else expect(text, TEXT)


def _part(function: Any, kind: pa.DataType, rules: Coercion, term: Term) -> Term:
    return rules.cast(Term(BIGINT, function, (rules.cast(term, kind),)), INT)


def _to_date(rules: Coercion, term: Term, written: Term | None = None) -> Term:
    if written is None:
        return rules.cast(term, DATE)
    parts = re.findall(r"yyyy|MM|dd|(?s:.)", constant(written, TEXT))
    if sorted(part for part in parts if part not in "-/. ") != ["MM", "dd", "yyyy"]:
        raise NeedsSpark("its format of dates is not made of yyyy, MM and dd")
    pattern = "".join(rf"(?P<{part[0]}>\d{{{len(part)}}})" if part.isalpha() else f"[{part}]" for part in parts)
    text = rules.cast(term, TEXT) if types.is_integer(term.type) else expect(term, TEXT)
    return Term(DATE, kernels.formatted_date, (text,), (f"^{pattern}$",))


def _timestamp(microseconds: int, rules: Coercion, term: Term) -> Term:
    if not types.is_integer(term.type):
        raise NeedsSpark(f"it makes a timestamp of {term.type}")
    return Term(INSTANT, "cast", (rules.arithmetic("multiply", term, literal(microseconds, BIGINT)),), (INSTANT,))


def _array(rules: Coercion, first: Term, *others: Term) -> Term:
    terms = rules.numbers(first, *others)
    return Term(pa.list_(terms[0].type), kernels.array_of, terms)


def _element(_: Coercion, holder: Term, key: Term) -> Term:
    if types.is_map(holder.type):
        return Term(holder.type.item_type, "map_lookup", (holder,), (constant(key, holder.type.key_type), "first"))
    if not types.is_list(holder.type):
        raise NeedsSpark(f"it takes an element of {holder.type}")
    return Term(holder.type.value_type, kernels.element, (holder,), (constant(key, INT),))


def _cast(kind: pa.DataType, rules: Coercion, term: Term) -> Term:
    return rules.cast(term, kind)


def _arithmetic(name: str, rules: Coercion, first: Term, second: Term) -> Term:
    return rules.arithmetic(name, first, second)


_equal, _less = partial(_compare, kernels.equal), partial(_compare, kernels.less)

# By the name of sqlglot's node.
OPERATORS: dict[str, Callable[..., Term]] = {
    "Add": partial(_arithmetic, "add"),
    "Sub": partial(_arithmetic, "subtract"),
    "Mul": partial(_arithmetic, "multiply"),
    "Div": partial(_arithmetic, "divide"),
    "Mod": _remainder,
    "Neg": partial(_signed, "negate_checked"),
    "EQ": _equal,
    "NEQ": lambda rules, first, second: negation(_equal(rules, first, second)),
    "LT": _less,
    "GT": lambda rules, first, second: _less(rules, second, first),
    "LTE": lambda rules, first, second: negation(_less(rules, second, first)),
    "GTE": lambda rules, first, second: negation(_less(rules, first, second)),
    "NullSafeEQ": partial(_compare, kernels.same),
    "NullSafeNEQ": lambda rules, first, second: negation(_compare(kernels.same, rules, first, second)),
    "And": partial(_logical, "and_kleene"),
    "Or": partial(_logical, "or_kleene"),
    "Not": lambda _, term: negation(term),
    "In": _among,
    "Like": _like,
    "Case": _case,
    "Bracket": _element,
    "DPipe": lambda rules, *terms: Term(TEXT, kernels.joined, tuple(rules.cast(term, TEXT) for term in terms)),
}

FUNCTIONS: dict[str, Callable[..., Term]] = {
    "if": lambda rules, condition, value, otherwise: _case(rules, condition, value, otherwise),
    "coalesce": _coalesce,
    **dict.fromkeys(("nvl", "ifnull"), lambda rules, first, second: _coalesce(rules, first, second)),
    "nullif": lambda rules, value, other: _case(rules, _equal(rules, value, other), literal(None, value.type), value),
    "isnull": lambda _, term: Term(BOOLEAN, "is_null", (term,)),
    "isnotnull": lambda _, term: Term(BOOLEAN, "is_valid", (term,)),
    "isnan": lambda rules, term: _compare(kernels.same, rules, rules.double(term), literal(math.nan, DOUBLE)),
    "least": partial(_extreme, True),
    "greatest": partial(_extreme, False),
    "try_divide": partial(_arithmetic, "try_divide"),
    "abs": partial(_signed, "abs_checked"),
    **dict.fromkeys(("sign", "signum"), lambda rules, term: Term(DOUBLE, "sign", (rules.double(term),))),
    "sqrt": lambda rules, term: Term(DOUBLE, "sqrt", (rules.double(term),)),
    "exp": lambda rules, term: Term(DOUBLE, "exp", (rules.double(term),)),
    **dict.fromkeys(
        ("pow", "power"), lambda rules, base, to: Term(DOUBLE, kernels.power, (rules.double(base), rules.double(to)))
    ),
    "log": _log,
    "ln": partial(_logarithm, "ln", 0.0),
    "log2": lambda rules, term: _log(rules, literal(2, INT), term),
    "log10": partial(_logarithm, "log10", 0.0),
    "log1p": partial(_logarithm, "log1p", -1.0),
    "floor": partial(_whole, "floor"),
    **dict.fromkeys(("ceil", "ceiling"), partial(_whole, "ceil")),
    "round": _round,
    "lower": lambda _, text: Term(TEXT, kernels.recased, (expect(text, TEXT),), ("lower",)),
    "upper": lambda _, text: Term(TEXT, kernels.recased, (expect(text, TEXT),), ("upper",)),
    "trim": lambda _, text: Term(TEXT, "utf8_trim", (expect(text, TEXT),), (" ",)),
    "length": lambda _, text: Term(INT, "utf8_length", (expect(text, TEXT),)),
    "concat": lambda rules, first, *others: OPERATORS["DPipe"](rules, first, *others),
    "replace": _replace,
    **dict.fromkeys(("substr", "substring"), _substring),
    **{name: partial(_part, name, DATE) for name in ("year", "quarter", "month", "day")},
    "dayofmonth": partial(_part, "day", DATE),
    "dayofweek": partial(_part, kernels.day_of_week, DATE),
    "hour": partial(_part, "hour", LOCAL_TIME),
    "to_date": _to_date,
    "timestamp_seconds": partial(_timestamp, 10**6),
    "timestamp_millis": partial(_timestamp, 10**3),
    "array": _array,
}

CAST_TYPES = {
    "boolean": BOOLEAN,
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": INT,
    "bigint": BIGINT,
    "float": pa.float32(),
    "double": DOUBLE,
    "string": TEXT,
    "date": DATE,
    "timestamp": INSTANT,
}
FUNCTIONS |= {name: partial(_cast, kind) for name, kind in CAST_TYPES.items()}
