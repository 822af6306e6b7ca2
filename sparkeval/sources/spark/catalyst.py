"""Translates the expressions of Catalyst, Spark's optimiser, into terms that pyarrow computes.

Only the classes listed here are translated, and each term must come out with the type that Spark gives it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql import kernels
from sparkeval.sources.sql.coercion import BOOLEAN, LOCAL_TIME, TEXT, UTC_NAMES, Coercion
from sparkeval.sources.sql.functions import CAST_TYPES, constant, expect
from sparkeval.sources.sql.terms import Term, literal
from sparkeval.sources.sql.translation import applied

_PACKAGE = "org.apache.spark.sql.catalyst.expressions."
_TYPES = CAST_TYPES | {"timestamp_ntz": LOCAL_TIME, "binary": pa.binary()}
_TYPES |= {"byte": pa.int8(), "short": pa.int16(), "integer": pa.int32(), "long": pa.int64()}
# The operator or function of which each class's children are the operands.
_NAMES = {
    **{name: name for name in ("And", "Or", "Not", "In")},
    **{
        name: name.lower()
        for name in (
            *("IsNull", "IsNotNull", "IsNaN", "If", "Coalesce", "Least", "Greatest", "Abs", "Signum", "Sqrt", "Exp"),
            *("Pow", "Log", "Log2", "Log10", "Log1p", "Floor", "Ceil", "Round", "Lower", "Upper", "Length", "Concat"),
            *("Substring", "Year", "Quarter", "Month", "DayOfMonth", "DayOfWeek"),
        )
    },
    "EqualTo": "EQ",
    "EqualNullSafe": "NullSafeEQ",
    "LessThan": "LT",
    "LessThanOrEqual": "LTE",
    "GreaterThan": "GT",
    "GreaterThanOrEqual": "GTE",
    "Add": "Add",
    "Subtract": "Sub",
    "Multiply": "Mul",
    "Remainder": "Mod",
    "UnaryMinus": "Neg",
    "Logarithm": "log",
    "StringTrim": "trim",
    "StringReplace": "replace",
    "SecondsToTimestamp": "timestamp_seconds",
    "MillisToTimestamp": "timestamp_millis",
    "CreateArray": "array",
    "GetArrayItem": "Bracket",
    "GetMapValue": "Bracket",
}
_SEARCHES = {"StartsWith": "starts_with", "EndsWith": "ends_with", "Contains": "match_substring"}


def class_of(value: Any) -> str:
    return str(value.getClass().getName())


def texts_of(collection: Any) -> list[str]:
    """The entries of a Scala collection, in one call to the JVM rather than one for each."""
    count = collection.size()
    texts: list[str] = collection.mkString("\0").split("\0") if count else []
    if len(texts) != count:
        raise NeedsSpark("a name or a value holds the character 0")
    return texts


def attribute_id(text: str) -> str:
    """The id in Spark's text for a column: "12" for "score#12"."""
    return text.rpartition("#")[2]


def internal_value(text: str, kind: pa.DataType) -> Any:
    """A value that Spark holds inside, from its text. A date is days and a timestamp is microseconds."""
    if types.is_integer(kind) or types.is_date(kind) or types.is_timestamp(kind):
        return int(text)
    if types.is_floating(kind):
        return float(text)
    if types.is_decimal(kind):
        return Decimal(text)
    if kind == BOOLEAN:
        return text.lower() == "true"
    # Java writes U+FFFD for bytes that are not UTF-8.
    if kind != TEXT or "\ufffd" in text:
        raise NeedsSpark(f"only Spark reads a constant of type {kind}")
    return text


def term_of(node: Any, attribute: Callable[[str], Term]) -> Term:
    """The term for a Catalyst expression. `attribute` gives the term for a column, by its attribute's id."""
    name = class_of(node).removeprefix(_PACKAGE)
    if name == "AttributeReference":
        return attribute(attribute_id(node.toString()))
    if name == "Alias":
        return term_of(node.child(), attribute)
    if name == "GetStructField":
        holder = term_of(node.child(), attribute)
        if not holder.path or not types.is_struct(holder.type):
            raise NeedsSpark("only Spark takes a field of a computed struct")
        field = holder.type[node.ordinal()]
        return Term(field.type, path=(*holder.path, field.name))
    spark_type = node.dataType()
    kind = arrow_type(json.loads(spark_type.json()))
    # Some releases leave a collation out of the JSON.
    if kind == TEXT and spark_type.simpleString() != "string":
        raise NeedsSpark("only Spark compares text that has a collation")
    if name == "Literal":
        value = node.value()
        return literal(None if value is None else internal_value(str(value), kind), kind)
    children = node.children()
    term = _combined(name, node, kind, [term_of(children.apply(at), attribute) for at in range(children.size())])
    if term.type != kind:
        raise NeedsSpark(f"only Spark computes {name} as {kind}")
    return term


def arrow_type(described: Any) -> pa.DataType:
    """The type that Spark's JSON describes, if pyarrow holds and compares its values as Spark does."""
    match described:
        case str() if digits := re.fullmatch(r"decimal\((\d+),(\d+)\)", described):
            return pa.decimal128(int(digits[1]), int(digits[2]))
        case str() if described in _TYPES:
            return _TYPES[described]
        case {"type": "array", "elementType": element}:
            return pa.list_(arrow_type(element))
        case {"type": "map", "keyType": key, "valueType": value}:
            return pa.map_(arrow_type(key), arrow_type(value))
        case {"type": "struct", "fields": list(fields)}:
            return pa.struct([(field["name"], arrow_type(field["type"])) for field in fields])
        case {"type": "udt", "sqlType": stored}:
            return arrow_type(stored)
    raise NeedsSpark(f"only Spark computes values of type {described}")


def _combined(name: str, node: Any, kind: pa.DataType, operands: list[Term]) -> Term:
    # Spark has made the operands' types agree. An expression that depends on a time zone carries its own.
    zone = node.timeZoneId() if name in ("Cast", "Hour") else None
    rules = Coercion(is_utc=zone is not None and zone.isDefined() and zone.get() in UTC_NAMES)
    match name:
        case "Cast":
            return rules.cast(operands[0], kind, node.evalMode().toString() == "TRY")
        case "Hour":
            return applied("hour", rules, *operands)
        case "Divide":
            return applied("Div" if node.evalMode().toString() == "ANSI" else "try_divide", rules, *operands)
        case "CaseWhen":
            return applied("Case", rules, *operands, *[literal(None, kind)] * (len(operands) % 2 == 0))
        case "InSet" if not types.is_floating(operands[0].type) and not node.hset().contains(None):
            choices = tuple(internal_value(text, operands[0].type) for text in texts_of(node.hset()))
            if choices:
                return Term(BOOLEAN, kernels.among_literals, (operands[0],), (choices,))
        case "Like" if node.escapeChar() not in constant(operands[1], TEXT):
            return applied("Like", rules, *operands)
        case _ if name in _SEARCHES:
            return Term(BOOLEAN, _SEARCHES[name], (expect(operands[0], TEXT),), (constant(operands[1], TEXT),))
        case _ if name in _NAMES:
            return applied(_NAMES[name], rules, *operands)
    raise NeedsSpark(f"only Spark computes {node.prettyName()}")
