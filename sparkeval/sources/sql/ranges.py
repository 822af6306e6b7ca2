"""The ranges that a filter sets on columns, by which files and row groups are skipped."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from sparkeval.sources.arrow_types import in_nanoseconds
from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql import kernels
from sparkeval.sources.sql.coercion import DATE, TEXT, coercion_of
from sparkeval.sources.sql.terms import Term, evaluate
from sparkeval.sources.sql.translation import translate_filter
from sparkeval.spark.session import LazySpark


class Range(NamedTuple):
    """Every row that the filter keeps has a value of `column` from `low` to `high`. None is no limit."""

    column: str
    low: Any
    high: Any

    def excludes(self, least: Any, most: Any) -> bool:
        if least is None or most is None:
            return False
        return bool((self.low is not None and most < self.low) or (self.high is not None and least > self.high))


def ranges_of(where: str | None, schema: pa.Schema, spark: LazySpark) -> list[Range]:
    with suppress(NeedsSpark):
        found = ranges_in(translate_filter(where, schema, coercion_of(spark)) if where else None)
        return [limits for limits in found if not in_nanoseconds(schema.field(limits.column).type)]
    return []


def ranges_in(condition: Term | None) -> list[Range]:
    with suppress(NeedsSpark, OverflowError, ValueError):
        return list(_ranges(condition)) if condition else []
    return []


def _is_ordered_column(term: Term) -> bool:
    """Whether the term is a column whose statistics can be trusted. Those of floats do not show NaN."""
    kind = term.type
    return len(term.path) == 1 and (kind in (DATE, TEXT) or pa.types.is_integer(kind) or pa.types.is_timestamp(kind))


def _ranges(term: Term) -> Iterator[Range]:
    if term.function == "and_kleene":
        for operand in term.operands:
            yield from _ranges(operand)
    if term.function is kernels.among_literals and _is_ordered_column(term.operands[0]):
        choices = pa.array(term.constants[0], term.operands[0].type).to_pylist()
        yield Range(term.operands[0].path[0], min(choices), max(choices))
    if term.function == "invert" and term.operands[0].function is kernels.less:
        yield from _at_most(*reversed(term.operands[0].operands))
    if term.function in (kernels.less, kernels.equal):
        yield from _at_most(*term.operands)
    if term.function is kernels.equal:
        yield from _at_most(*reversed(term.operands))


def _at_most(lower: Term, upper: Term) -> Iterator[Range]:
    """The range that `lower <= upper` implies, if one side is a column and the other a constant."""
    one_row = pa.RecordBatch.from_pydict({"": [0]})
    if _is_ordered_column(lower) and not upper.columns():
        yield Range(lower.path[0], None, evaluate(upper, one_row)[0].as_py())
    if _is_ordered_column(upper) and not lower.columns():
        yield Range(upper.path[0], evaluate(lower, one_row)[0].as_py(), None)
