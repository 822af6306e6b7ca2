"""What Spark's optimiser expects of a DataFrame's size. It affects only speed, never a result."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from sparkeval.core.expr import columns_in
from sparkeval.core.plan import MAX_CLASSES, Plan
from sparkeval.engines.limits import check_distinct_counts
from sparkeval.sources.spark.frame_plans import logical_plan
from sparkeval.spark.interop import spark_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
# Spark takes a table of unknown size to have 8 EiB.
_UNKNOWN_BYTES = 2**60
_SMALL_BYTES = 2**19
_LARGE_BYTES = 48 * 2**20
_SAMPLED_ROWS = (2_000, 40_000, 400_000)
_TABLES = {"LocalRelation", "Relation", "Range", "InMemoryRelation", "RelationV2"}
_PLAIN_STEPS = {"Project", "Filter", *_TABLES}
_PYTHON_STEP = re.compile(r"^[ :+-]*\w*(Python|Pandas|Arrow)", re.MULTILINE)
# Steps whose output Spark can estimate. An explode or a mapInPandas can make any number from one.
_KEEPS_ROWS = _PLAIN_STEPS | {
    *("Aggregate", "Join", "Union", "Sort", "Window", "Sample", "GlobalLimit", "LocalLimit"),
    *("Repartition", "RepartitionByExpression", "ArrowEvalPython", "BatchEvalPython"),
}


class Size(NamedTuple):
    # The size of the tables that the DataFrame reads, if Spark knows them all.
    input_bytes: int | None = None
    # Whether that size predicts the work, as it does not after an explode or a UDF.
    is_predictable: bool = False
    # Whether it calls Python functions, such as UDFs. That is assumed if Spark does not show its plan.
    runs_python: bool = True
    is_small: bool = False
    # Small, and so cheap to compute that one task is quicker than a shuffle.
    suits_one_task: bool = False
    # Large, and with first rows that take no shuffle to read.
    is_worth_sampling: bool = False


def size_of(frame: DataFrame) -> Size:
    try:
        logical = logical_plan(frame)
    except spark_errors():
        return Size()
    steps = re.findall(r"^[ :+-]*(\w+).*Statistics\(sizeInBytes=([\d.E+]+) (\w+)", logical, re.MULTILINE)
    if not steps:
        return Size()
    sizes = [(name, float(amount) * 1024 ** _UNITS.index(unit)) for name, amount, unit in steps]
    largest, names = max(size for _, size in sizes), {name for name, _ in sizes}
    is_small, is_plain = largest <= _SMALL_BYTES and names <= _KEEPS_ROWS, names <= _PLAIN_STEPS
    read = sum(size for name, size in sizes if name in _TABLES)
    input_bytes = int(read) if 0 < read < _UNKNOWN_BYTES else None
    runs_python = bool(_PYTHON_STEP.search(logical))
    return Size(
        input_bytes,
        input_bytes is not None and names <= _KEEPS_ROWS and not runs_python,
        runs_python,
        is_small,
        is_small and is_plain,
        is_plain and _LARGE_BYTES <= largest < _UNKNOWN_BYTES,
    )


def refuse_ids_early(frame: DataFrame, plan: Plan) -> None:
    """Look at the first rows for a column that is plainly past a limit, rather than learn it from a long scan."""
    dimensions = [*dict.fromkeys(key for table in plan.tables for key in table.dimensions if key.op == "raw")]
    if not dimensions:
        return
    # By hash, because a set takes each NaN for a new value.
    hashes = frame.selectExpr(*(f"xxhash64({next(columns_in([key])).sql})" for key in dimensions))
    for rows in _SAMPLED_ROWS:
        # Spark reads one partition and then ever more at once, so no filter can leave the whole table to one task.
        counts = [len(set(column)) for column in zip(*hashes.head(rows), strict=True)]
        check_distinct_counts(plan, dict(zip(dimensions, counts, strict=False)))
        if max(counts, default=0) < rows * MAX_CLASSES / _SAMPLED_ROWS[-1]:
            return
