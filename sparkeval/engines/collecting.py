"""Turns a scanner's finished Arrow tables into cells on the driver."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkeval.core.bound import Scanned
from sparkeval.core.cells import concatenate
from sparkeval.core.plan import MAX_EXACT_CELLS, Aggregation, Plan
from sparkeval.engines.kernel.compaction import coarsened
from sparkeval.engines.kernel.encoding import DictionaryEncoder
from sparkeval.engines.kernel.partial import from_partial
from sparkeval.engines.limits import check_distinct_counts, too_many_cells


def _python_values(values: pa.Array) -> list[Any]:
    if pa.types.is_float32(values.type):
        # By way of text, so that a float's 0.1 stays 0.1.
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_temporal(values.type):
        return [_python_time(value) for value in values]
    return list(values.to_pylist())


def _python_time(value: pa.Scalar) -> Any:
    try:
        return value.as_py()
    except (OverflowError, ValueError):
        # Python's years end at 9999, and the last midnight of that year is already past it west of Greenwich.
        text = str(np.datetime64(value.value, getattr(value.type, "unit", "D"))).removesuffix(".000000")
        return text + ("+00:00" if getattr(value.type, "tz", None) else "")


def collect(plan: Plan, partials: Sequence[tuple[Aggregation, Sequence[pa.Table]]]) -> list[Scanned]:
    """Joins the partial tables of each output into cells, whose dimensions are ids into lists of Python values."""
    encoders = {dimension: DictionaryEncoder() for table, _ in partials for dimension in table.dimensions}
    cells = [
        concatenate(
            [from_partial(table, part, [encoders[name] for name in table.dimensions]) for part in parts]
            or [Scanned.empty(table).cells]
        )
        for table, parts in partials
    ]
    check_distinct_counts(plan, {dimension: len(encoder) for dimension, encoder in encoders.items()})
    bins = sum(
        len(table_cells) for table_cells, (table, _) in zip(cells, partials, strict=True) if table.exact or table.bin
    )
    if plan.unbounded and bins > MAX_EXACT_CELLS:
        raise too_many_cells()
    values = {dimension: _python_values(encoder.values) for dimension, encoder in encoders.items()}
    return [
        Scanned(table, coarsened(table, table_cells), [values[dimension] for dimension in table.dimensions])
        for table_cells, (table, _) in zip(cells, partials, strict=True)
    ]
