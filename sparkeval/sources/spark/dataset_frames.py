"""A Dataset as a DataFrame, for expressions that only Spark computes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from sparkeval.errors import DataError, listed
from sparkeval.sources.arrow_types import as_spark_holds, nearest_spark_schema
from sparkeval.sources.source import Dataset, Fragment, fragments_of_task
from sparkeval.sources.spark.frames import explain_file_failure
from sparkeval.spark.interop import spark_schema, to_spark
from sparkeval.spark.shipping import shipped, task_count

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# The driver reads this much by itself, so that executors need not see its files.
SMALL_BYTES = 32 * 2**20
# Only the text of a failed task's error reaches the driver, so a DataError travels in it, in hex after this prefix.
_REFUSAL = "sparkeval refuses the rows: "


def dataset_frame(dataset: Dataset, used: Collection[str], spark: SparkSession) -> DataFrame:
    """The rows before `where`. Columns that are not used are there as names alone."""
    from pyspark.sql.functions import lit

    try:
        schema = nearest_spark_schema(pa.schema([field for field in dataset.schema if field.name in used]))
        if dataset.in_memory or not schema or (dataset.is_local and dataset.size <= SMALL_BYTES):
            frame = to_spark(spark, pa.Table.from_batches(list(_batches(dataset.fragments, schema)), schema))
        else:
            shares = dataset.shares(task_count(spark, dataset.size))
            tasks = spark.range(0, len(shares), 1, len(shares))
            frame = tasks.mapInArrow(shipped(partial(_reading, shares, schema)), spark_schema(schema))
    except (TypeError, pa.ArrowException) as error:
        raise DataError(f"Spark has no type for one of {listed(sorted(used))}: {error}") from None
    return frame.select("*", *(lit(None).alias(name) for name in dataset.schema.names if name not in used))


def _batches(fragments: Iterable[Fragment], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for fragment in fragments if schema else ():
        yield from (as_spark_holds(batch, schema) for batch in fragment.batches(schema.names))


def _reading(
    shares: Sequence[Sequence[Fragment]], schema: pa.Schema, tasks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    try:
        yield from _batches(fragments_of_task(shares, tasks), schema)
    except DataError as error:
        raise refusal_in_task(error) from None


def refusal_in_task(error: DataError) -> RuntimeError:
    return RuntimeError(_REFUSAL + str(error).encode().hex())


def explain_failure(error: Exception) -> DataError | None:
    refusal = re.search(f"{_REFUSAL}([0-9a-f]+)", str(error))
    return DataError(bytes.fromhex(refusal[1]).decode()) if refusal else explain_file_failure(error)
