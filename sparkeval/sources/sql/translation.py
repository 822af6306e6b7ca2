"""Turns SQL into a term. Whatever might mean something else to Spark raises NeedsSpark."""

from __future__ import annotations

import inspect
import re
from decimal import Decimal
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import pyarrow as pa

from sparkeval.sources.arrow_types import SPARK_SCHEMA_KEY, nearest_spark_type
from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql.coercion import BIGINT, BOOLEAN, DOUBLE, INT, LOCAL_TIME, TEXT, Coercion, decimal_type
from sparkeval.sources.sql.functions import CAST_TYPES, FUNCTIONS, OPERATORS, expect, negation
from sparkeval.sources.sql.terms import Term, literal

# A prefix that hides a function's name from sqlglot.
_CALL = "sparkeval_"
_PREDICATES = {"EQ", "NEQ", "LT", "GT", "LTE", "GTE", "NullSafeEQ", "NullSafeNEQ", "In", "Between", "Like", "Is"}
# For each operator, the operators to which some release of sqlglot gives another precedence beside it than Spark.
_UNSURE_ORDER = dict.fromkeys(_PREDICATES, (*_PREDICATES, "Not")) | {
    "Mod": ("Add", "Sub", "Mul", "Div"),
    "DPipe": ("Add", "Sub"),
}
_TYPES = CAST_TYPES | {"text": TEXT, "timestamptz": CAST_TYPES["timestamp"], "timestampntz": LOCAL_TIME}
# The arguments of sqlglot's nodes that are read here, or that change nothing.
_KNOWN_ARGUMENTS = {"this", "expression", "expressions", "low", "high", "ifs", "default", "to", "safe", "negate"}
_KNOWN_ARGUMENTS |= {"typed", "is_string", "table", "db", "catalog"}
# Words that Spark takes for a function where no column has the name.
_NILADIC = re.compile(r"current_\w+|(session_)?user|_metadata|grouping__id", re.IGNORECASE)


class NoSuchColumn(NeedsSpark):
    """The SQL names a column that the table lacks. `args[0]` is that name."""

    def __str__(self) -> str:
        return f"there is no column {self.args[0]!r}"


def translate(sql: str, schema: pa.Schema, rules: Coercion) -> Term:
    if re.search(b"__COLLATIONS|__CHAR_VARCHAR", (schema.metadata or {}).get(SPARK_SCHEMA_KEY, b"")):
        raise NeedsSpark("the table has text with a collation or a fixed length")
    try:
        return _Translator(schema, rules).term(_parse(sql, schema))
    except RecursionError:
        raise NeedsSpark("it is nested too deeply") from None


def translate_filter(where: str, schema: pa.Schema, rules: Coercion) -> Term:
    return expect(translate(where, schema, rules), BOOLEAN)


def applied(name: str, rules: Coercion, *terms: Term) -> Term:
    """The term of an operator or a function."""
    function = OPERATORS.get(name) or FUNCTIONS[name]
    try:
        inspect.signature(function).bind(rules, *terms)
    except TypeError:
        raise NeedsSpark(f"it gives {name} {len(terms)} arguments") from None
    return function(rules, *terms)


def _parse(sql: str, schema: pa.Schema) -> Any:
    # A package that comes by --py-files brings no requirements with it.
    if find_spec("sqlglot") is None:
        raise NeedsSpark("sqlglot is not installed")
    from sqlglot import Dialect, TokenType
    from sqlglot.errors import SqlglotError

    dialect, names = Dialect.get_or_raise("spark"), {name.lower() for name in schema.names}
    try:
        tokens = dialect.tokenize(sql)
        for token, following in pairwise([*tokens, *tokens[-1:]]):
            written = sql[token.start : token.end + 1]
            if token.token_type == TokenType.STRING:
                # Spark's settings and releases differ on escapes, doubled quotes, and names in double quotes.
                is_name = written[0] == '"' and token.text.lower() in names
                if is_name or "\\" in written or written[0] in written[1:-1]:
                    raise NeedsSpark(f"Spark's settings decide what {written} means")
            elif following.token_type == TokenType.L_PAREN and written.lower() in FUNCTIONS:
                # Under a name that sqlglot does not know, a call keeps its arguments as they are written.
                token.token_type, token.text = TokenType.VAR, _CALL + written.lower()
        trees = dialect.parser().parse(tokens, sql)
    except SqlglotError:
        trees = []
    if len(trees) != 1 or trees[0] is None or tokens[-1].token_type == TokenType.SEMICOLON:
        raise NeedsSpark("it cannot be parsed")
    return trees[0]


def _number(text: str) -> Term:
    if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text):
        raise NeedsSpark(f"it has the number {text}")
    if "e" in text.lower():
        return literal(float(text), DOUBLE)
    if "." not in text and -(2**63) <= int(text) < 2**63:
        return literal(int(text), INT if -(2**31) <= int(text) < 2**31 else BIGINT)
    scale = len(text.partition(".")[2])
    return literal(Decimal(text), decimal_type(max(len(Decimal(text).as_tuple().digits), scale), scale))


def _kind_of(node: Any) -> str:
    return type(node).__name__


class _Translator:
    def __init__(self, schema: pa.Schema, rules: Coercion) -> None:
        self._schema, self._rules = schema, rules

    def term(self, node: Any) -> Term:
        if any(value and name not in _KNOWN_ARGUMENTS for name, value in node.args.items()):
            raise self._unknown(node)
        if any(_kind_of(child) in _UNSURE_ORDER.get(_kind_of(node), ()) for child in node.iter_expressions()):
            raise NeedsSpark("it chains operators whose order is unsure without brackets")
        term = self._plain(node)
        return negation(term) if node.args.get("negate") else term

    def _plain(self, node: Any) -> Term:
        match kind := _kind_of(node):
            case "Paren":
                return self.term(node.this)
            case "Column":
                return self._column([part.name for part in node.parts])
            case "Literal":
                return literal(node.this, TEXT) if node.is_string else _number(node.this)
            case "Neg" if _kind_of(node.this) == "Literal" and not node.this.is_string:
                return _number(f"-{node.this.this}")
            case "Boolean":
                return literal(node.this, BOOLEAN)
            case "Null":
                return literal(None, pa.null())
            case "Cast" | "TryCast":
                # sqlglot reads any CAST as a TryCast, and marks the real ones.
                return self._rules.cast(self.term(node.this), self._type(node.to), bool(node.args.get("safe")))
            case "Is" if _kind_of(node.expression) == "Null":
                return Term(BOOLEAN, "is_null", (self.term(node.this),))
            case "Is" if _kind_of(node.expression) == "Boolean":
                return self._apply("NullSafeEQ", expect(self.term(node.this), BOOLEAN), self.term(node.expression))
            case "Between":
                value, low, high = (self.term(node.args[name]) for name in ("this", "low", "high"))
                return self._apply("And", self._apply("GTE", value, low), self._apply("LTE", value, high))
            case "Case":
                return self._case(node)
            case "Anonymous" if node.name.startswith(_CALL) and node.name.removeprefix(_CALL) in FUNCTIONS:
                return self._apply(node.name.removeprefix(_CALL), *map(self.term, node.expressions))
            case _ if kind in OPERATORS:
                operands = [child for child in (node.this, node.expression, *node.expressions) if child is not None]
                return self._apply(kind, *map(self.term, operands))
        raise self._unknown(node)

    def _apply(self, name: str, *terms: Term) -> Term:
        return applied(name, self._rules, *terms)

    def _case(self, node: Any) -> Term:
        terms = []
        for branch in node.args["ifs"]:
            condition = self.term(branch.this)
            terms.append(self._apply("EQ", self.term(node.this), condition) if node.this else condition)
            terms.append(self.term(branch.args["true"]))
        otherwise = node.args.get("default")
        return self._apply("Case", *terms, self.term(otherwise) if otherwise else literal(None, pa.null()))

    def _column(self, names: list[str]) -> Term:
        path: list[str] = []
        kind = pa.struct(list(self._schema))
        for name in names:
            alike = [field for field in kind if field.name.lower() == name.lower()] if pa.types.is_struct(kind) else []
            if not alike and not path and not _NILADIC.fullmatch(name):
                raise NoSuchColumn(name)
            if len(alike) != 1:
                raise NeedsSpark(f"{'.'.join(names)} is not plainly one column")
            path.append(alike[0].name)
            kind = alike[0].type
        return Term(nearest_spark_type(kind), path=tuple(path))

    def _type(self, node: Any) -> pa.DataType:
        name, sizes = getattr(node.this, "name", "").lower(), [child.name for child in node.expressions]
        if name == "decimal" and len(sizes) == 2 and all(size.isdigit() and int(size) < 39 for size in sizes):
            return decimal_type(max(int(sizes[0]), 1), int(sizes[1]))
        if name not in _TYPES or sizes:
            raise self._unknown(node)
        return _TYPES[name]

    @staticmethod
    def _unknown(node: Any) -> NeedsSpark:
        return NeedsSpark(f"only Spark computes {node.sql('spark').replace(_CALL.upper(), '')}")
