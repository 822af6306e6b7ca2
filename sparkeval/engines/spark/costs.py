"""Estimates whether streaming rows to the kernel is faster than SQL. A wrong guess costs only time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparkeval.core.plan import Aggregation, Plan
from sparkeval.core.queries import has_queries
from sparkeval.engines.sharing import share_scans
from sparkeval.engines.spark.sizing import Size
from sparkeval.spark.batching import can_clone, measures_batches
from sparkeval.spark.interop import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Nanoseconds of one core for a row, as measured on local Parquet.
_SQL_SLOT, _SQL_CLASS_BINS, _SQL_SLICED_BINS, _SQL_RANKING = 200, 500, 900, 4000
_STREAM_ROW, _STREAM_NUMBER, _STREAM_TEXT, _STREAM_MEASURING = 60, 25, 90, 450
# Seconds to start Python workers and load the kernel. A clone of a Spark Connect session has workers of its own.
_START, _CLONE_START = 1.0, 3.0
# About what one number takes in a compressed file.
_NUMBER_BYTES = 5
# A Spark Connect client cannot see the cores. Where there are more, the input that keeps them busy is larger too.
_CONNECT_CORES = 2


def why_not_stream(spark: SparkSession, size: Size, plan: Plan) -> str | None:
    """Why SQL should be faster, or None if streaming should be."""
    if size.is_small:
        return "SQL is quicker for so few rows"
    is_measured, columns = measures_batches(spark), plan.columns()
    is_cloned = is_measured and not size.runs_python and can_clone(spark)
    numbers = sum(plan.vector_length if column.kind in ("array", "vector", "map") else 1 for column in columns)
    texts = sum(column.kind == "text" for column in columns)
    stream = _STREAM_ROW + _STREAM_NUMBER * (numbers - texts) + _STREAM_TEXT * texts
    saved = _sql_nanoseconds(plan) + _SQL_RANKING * has_queries(plan) - stream
    if saved <= 0:
        return "SQL is quicker for so few sums"
    if is_measured and not is_cloned and (saved := saved - _STREAM_MEASURING) <= 0:
        return "SQL is quicker unless the session sets spark.sql.execution.arrow.maxBytesPerBatch to 2147483647"
    if size.input_bytes is None:
        return None
    cores = _CONNECT_CORES if is_connect(spark) else spark.sparkContext.defaultParallelism
    rows_per_core = size.input_bytes / (numbers * _NUMBER_BYTES) / cores
    start = _CLONE_START if is_cloned and is_connect(spark) else _START
    return None if rows_per_core * saved / 1e9 > start else "SQL is quicker for so few rows"


def _sql_nanoseconds(plan: Plan) -> float:
    """The SQL scanner's time for a row, which it aggregates once for each slot."""
    return sum(len(scan.slots) * _slot_nanoseconds(scan.table) for scan in share_scans(plan.tables))


def _slot_nanoseconds(table: Aggregation) -> float:
    """The time for one slot. It is longer for the bins of slices and classes, which outgrow the processor's cache."""
    if table.bin is None and not table.exact:
        return _SQL_SLOT
    return _SQL_SLICED_BINS if table.grouping else _SQL_CLASS_BINS if table.per_class else _SQL_SLOT
