"""`evaluate`: checks the settings, opens the data, reads it, and returns the result."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from sparkeval.core.measurer import COUNTS
from sparkeval.core.task import Task
from sparkeval.engines.choosing import Scanner, explained
from sparkeval.engines.schema import SourceSchema
from sparkeval.errors import DataError, SettingsError, SparkevalError
from sparkeval.passes import bind_tasks, read_until_accurate
from sparkeval.report import progress
from sparkeval.result import FirstRun, Result, check_reference
from sparkeval.settings import Fairness, Gate, Settings, TimeWindow
from sparkeval.sources.resolve import open_source
from sparkeval.sources.source import Source
from sparkeval.spark.interop import spark_errors
from sparkeval.spark.session import quiet_query_logs

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def evaluate(
    data: Any,
    task: Task | Mapping[str, Task],
    *,
    slices: str | Sequence[str | Sequence[str]] = (),
    weight: str | None = None,
    cluster: str | None = None,
    where: str | None = None,
    window: str | TimeWindow | None = None,
    model: str | None = None,
    baseline: str | None = None,
    on_invalid: str = "error",
    on_missing_label: str = "invalid",
    reference: Result | FirstRun | None = None,
    search: str | Sequence[str] = (),
    fairness: str | Fairness | Sequence[str | Fairness] = (),
    confidence_level: float = 0.95,
    gates: str | Gate | Sequence[str | Gate] = (),
    scanner: str = "auto",
    max_passes: int | None = None,
    input_format: str | None = None,
    version: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skip_rows: int = 0,
    header: bool | Sequence[str] = True,
    spark: SparkSession | None = None,
    **misspelt: NoReturn,
) -> Result:
    """Compute every metric of one or several tasks, from one read of the data.

    Parameters
    ----------
    data
        A Spark, pandas or Polars DataFrame, an Arrow table, a dict of columns, a path or glob, or "table:NAME".
    task
        `Binary`, `Multiclass`, `Multilabel`, `Ranking`, `Regression` or `Forecast`, or a dict of name to task.
    slices
        Columns, or tuples of columns to cross, to report beside the whole table.
    weight
        The column of finite weights >= 0.
    cluster
        The column, such as a user's id, whose equal values mark rows that are not independent. Every interval and
        test then allows for that.
    where
        A SQL filter.
    window
        A column of dates or times, or a `TimeWindow`. Windows are crossed with every slice.
    model, baseline
        For a table with a row for each model and prediction: the column that names the model, and the one to
        compare with.
    on_invalid
        "error", or "drop" to count invalid rows by reason and leave them out.
    on_missing_label
        "invalid", or "pending" for rows whose label has not arrived. They count in the scores' drift and in estimates.
    reference
        An earlier result to compare with, from `evaluate`, `load` or `previous_run`.
    search
        Columns to search, alone and in pairs, for the slices where the loss is surely higher.
    fairness
        Columns whose groups to compare at one shared threshold, as names or `Fairness` objects.
    confidence_level
        The confidence of every interval.
    gates
        Rules that decide the verdict, such as "roc_auc >= 0.8", or `Gate` objects.
    scanner
        "auto", "sql" or "arrow".
    max_passes
        The most reads of the data; 1 forbids a second.
    input_format, version, separator, decimal, encoding, skip_rows, header
        How to read files, where that cannot be told from them.
    spark
        The session. Local data needs none.

    Examples
    --------
    >>> from sparkeval import Binary, Regression, evaluate
    >>> table = {"clicked": [1, 0, 1], "p": [0.9, 0.2, 0.4], "seconds": [30, None, 10], "expected": [25, 9, 11]}
    >>> tasks = {"click": Binary("clicked", "p"), "watch": Regression("seconds", "expected", where="clicked = 1")}
    >>> result = evaluate(table, tasks, gates="mae < 5")
    >>> result.value("roc_auc", task="click"), result["mae"], result.passed
    (1.0, 3.0, True)
    """
    given = {name: value for name, value in locals().items() if name not in ("data", "spark", "reference", "misspelt")}
    if hasattr(task, "__len__") and not isinstance(task, Mapping | str):
        raise SettingsError(
            "evaluate takes a table and a task, not labels and predictions. "
            "Call it like evaluate({'y': y, 'p': p}, Binary('y', 'p')), or with Multiclass or Regression."
        )
    with progress.in_ipython():
        return run(data, Settings.from_mapping(given | misspelt), spark, reference)


@quiet_query_logs()
def run(
    data: Any, settings: Settings, spark: SparkSession | None = None, reference: Result | FirstRun | None = None
) -> Result:
    """`evaluate`, for settings that are already parsed. The command and `Evaluator` call this."""
    check_reference(settings, reference)
    started = time.perf_counter()
    source = open_source(data, settings, spark)
    schema, scanner, snapshot = SourceSchema(source), Scanner(source, settings), source.snapshot
    with _reading(source):
        planners = bind_tasks(settings, schema)
        result = read_until_accurate(settings, planners, scanner.scan, scanner.expected_rows(), schema.reads)
    rows = sum(result.info[count] for count in COUNTS)
    # A batch of a stream may well be empty. Files or a table with nothing to evaluate are a mistake.
    if not rows and isinstance(data, str | os.PathLike | list | tuple):
        raise DataError(f"There are no rows{f' where {settings.where}' if settings.where else ''} to evaluate.")
    result.info |= {
        "snapshots": [snapshot.fingerprint(settings.where, rows)] if snapshot else [],
        "source": source.description,
        "engine": scanner.engine.name,
        "scanner": scanner.engine.scanner,
        "scanner_reason": scanner.reason,
        "advice": scanner.engine.advice,
        "seconds": round(time.perf_counter() - started, 3),
    }
    return result if reference is None else result.against(reference)


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """Replaces an error during the read with its likely cause. Raises if a file changed, even after a success."""
    try:
        yield
    except Exception as error:
        # Spark's errors are looked up only now, as it may have started meanwhile.
        if not isinstance(error, (SparkevalError, *spark_errors())):
            raise
        source.check_unchanged()
        if not isinstance(error, SparkevalError) and (cause := explained(error, source)):
            raise cause from None
        raise
    source.check_unchanged()
