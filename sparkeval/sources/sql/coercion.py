"""Spark's casts, and the types that it gives to operands of different types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql import kernels
from sparkeval.sources.sql.terms import Term, is_literal, literal
from sparkeval.spark.interop import effective_setting
from sparkeval.spark.session import LazySpark

BOOLEAN, INT, BIGINT, DOUBLE, TEXT, DATE = pa.bool_(), pa.int32(), pa.int64(), pa.float64(), pa.string(), pa.date32()
INSTANT, LOCAL_TIME = pa.timestamp("us", "UTC"), pa.timestamp("us")
_TIMES = (DATE, LOCAL_TIME, INSTANT)
UTC_NAMES = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00")
_INTEGER_DIGITS = {8: 3, 16: 5, 32: 10, 64: 20}


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def decimal_type(precision: int, scale: int) -> pa.DataType:
    if not 0 <= scale <= precision <= 38:
        raise NeedsSpark("it makes a decimal of over 38 digits")
    return pa.decimal128(precision, scale)


def _as_decimal(kind: pa.DataType) -> pa.DataType:
    return kind if types.is_decimal(kind) else pa.decimal128(_INTEGER_DIGITS[kind.bit_width], 0)


class Coercion(NamedTuple):
    """The settings of Spark that change a value. The defaults are those of a Spark 4 that we would start."""

    ansi: bool = True
    is_utc: bool = True

    def cast(self, term: Term, kind: pa.DataType, or_null: bool = False) -> Term:
        source = term.type
        if source == kind:
            return term
        if types.is_null(source):
            return literal(None, kind)
        if INSTANT in (source, kind) and not self.is_utc:
            raise NeedsSpark("it depends on the Spark session's time zone, which is not UTC")
        if source == TEXT and (kind in (BOOLEAN, *_TIMES) or types.is_integer(kind) or types.is_floating(kind)):
            return Term(kind, kernels.parsed, (term,), (kind, or_null))
        if types.is_floating(source) and types.is_integer(kind):
            return Term(kind, kernels.whole, (term,), (kind, "trunc"))
        if types.is_floating(kind) and (is_number(source) or source == BOOLEAN):
            return Term(kind, kernels.lossy_cast, (term,), (kind,))
        if types.is_decimal(kind) and (types.is_integer(source) or types.is_decimal(source)):
            exact = term if types.is_decimal(source) else _arrow_cast(term, _as_decimal(source))
            return Term(kind, kernels.rescaled, (exact,), (kind, "half_towards_infinity"))
        if types.is_decimal(source) and types.is_integer(kind):
            whole = pa.decimal128(source.precision, 0)
            return _arrow_cast(Term(whole, kernels.rescaled, (term,), (whole, "towards_zero")), kind)
        is_whole = types.is_integer(source) or source == BOOLEAN
        if (
            (is_whole and (types.is_integer(kind) or kind in (BOOLEAN, TEXT)))
            or (types.is_floating(source) and kind == BOOLEAN)
            or (source in _TIMES and kind in _TIMES)
            or (source, kind) == (DATE, TEXT)
        ):
            return _arrow_cast(term, kind)
        raise NeedsSpark(f"it converts {source} to {kind}")

    def common_type(self, terms: Sequence[Term]) -> pa.DataType:
        kinds = list(dict.fromkeys(term.type for term in terms if not types.is_null(term.type))) or [DOUBLE]
        if all(kind in _TIMES for kind in kinds):
            return max(kinds, key=_TIMES.index)
        if kinds in ([TEXT], [BOOLEAN]) or (len(kinds) == 1 and is_number(kinds[0])):
            return kinds[0]
        if not all(map(is_number, kinds)):
            raise NeedsSpark(
                f"it mixes or compares values of type {' and '.join(map(str, kinds))}; CAST makes them agree"
            )
        if any(map(types.is_floating, kinds)):
            is_double = self.ansi or DOUBLE in kinds or any(map(types.is_decimal, kinds))
            return DOUBLE if is_double else pa.float32()
        if all(map(types.is_integer, kinds)):
            return max(kinds, key=lambda kind: kind.bit_width)
        decimals = [_as_decimal(kind) for kind in kinds]
        scale = max(kind.scale for kind in decimals)
        return decimal_type(max(kind.precision - kind.scale for kind in decimals) + scale, scale)

    def alike(self, *terms: Term) -> tuple[Term, ...]:
        """The terms, cast to their common type."""
        kind = self.common_type(terms)
        return tuple(self.cast(term, kind) for term in terms)

    def comparable(self, first: Term, second: Term) -> tuple[Term, ...]:
        """The two terms, cast as Spark does to compare them. Text beside a number or a time is read as one."""
        for text, other in ((first, second), (second, first)):
            if text.type == TEXT and other.type not in (TEXT, pa.null(), pa.float32()):
                kind = DOUBLE if types.is_decimal(other.type) else other.type
                return self.cast(first, kind), self.cast(second, kind)
        return self.alike(first, second)

    def numbers(self, *terms: Term) -> tuple[Term, ...]:
        if not is_number(kind := self.common_type(terms)):
            raise NeedsSpark(f"it does arithmetic on {kind}")
        return self.alike(*terms)

    def double(self, term: Term) -> Term:
        return self.cast(self.numbers(term)[0], DOUBLE)

    def arithmetic(self, name: str, first: Term, second: Term) -> Term:
        """`name` is add, subtract, multiply, divide or try_divide."""
        kind = self.numbers(first, second)[0].type
        if types.is_decimal(kind):
            return self._decimal_arithmetic(name, *(self._decimal(term) for term in (first, second)))
        if name.endswith("divide"):
            operands = self.double(first), self.double(second)
            return Term(DOUBLE, kernels.divide, operands, (name == "try_divide",))
        return Term(kind, f"{name}_checked", self.alike(first, second))

    def _decimal(self, term: Term) -> Term:
        if types.is_integer(term.type) and is_literal(term) and term.constants[0] is not None:
            return self.cast(term, pa.decimal128(len(str(abs(term.constants[0]))), 0))
        # sqlglot reads 3L as a cast, to which Spark would give more digits.
        is_cast = types.is_integer(term.type) and term.function == "cast" and is_literal(term.operands[0])
        if is_cast or types.is_null(term.type):
            raise NeedsSpark("it does arithmetic on a decimal and NULL or a whole number with a type")
        return self.cast(term, _as_decimal(term.type))

    def _decimal_arithmetic(self, name: str, first: Term, second: Term) -> Term:
        (digits, scale), (other_digits, other_scale) = (
            (term.type.precision, term.type.scale) for term in (first, second)
        )
        if name == "multiply":
            kind = decimal_type(digits + other_digits + 1, scale + other_scale)
        elif name.endswith("divide"):
            places = max(6, scale + other_digits + 1)
            kind = decimal_type(digits - scale + other_scale + places, places)
        else:
            places = max(scale, other_scale)
            kind = decimal_type(max(digits - scale, other_digits - other_scale) + places + 1, places)
        return Term(kind, kernels.decimal_arithmetic, (first, second), (name, kind))


def coercion_of(spark: LazySpark) -> Coercion:
    if (session := spark.existing) is None:
        return Coercion()
    ansi, zone, kind = (
        effective_setting(session, f"spark.sql.{name}")
        for name in ("ansi.enabled", "session.timeZone", "timestampType")
    )
    return Coercion(ansi.lower() != "false", zone in UTC_NAMES and kind != "TIMESTAMP_NTZ")


def _arrow_cast(term: Term, kind: pa.DataType) -> Term:
    return Term(kind, "cast", (term,), (kind,))
