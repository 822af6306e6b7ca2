"""Picks the engine for a source, and turns what goes wrong in a scan into an error that names the cause."""

from __future__ import annotations

import math
import re
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa

from sparkeval.core.bound import Scanned
from sparkeval.core.plan import Plan
from sparkeval.core.queries import has_queries
from sparkeval.engines.arrow import ArrowEngine
from sparkeval.engines.local import LocalEngine
from sparkeval.engines.queries.running import run_over_queries
from sparkeval.engines.spark.costs import why_not_stream
from sparkeval.engines.spark.sizing import Size, refuse_ids_early, size_of
from sparkeval.engines.spark.sql_engine import SparkSqlEngine
from sparkeval.engines.spark.streamed import StreamedEngine
from sparkeval.engines.spark.tasks import SparkArrowEngine
from sparkeval.errors import DataError, SettingsError, SparkevalError
from sparkeval.settings import Settings
from sparkeval.sources.source import Dataset, NeedsSpark, Source
from sparkeval.spark.interop import is_connect, spark_message

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The driver bins this many scores in the time that a Spark job takes, even once its Python workers have started.
# Starting them takes seconds more.
_MAX_DRIVER_SCORES = 40_000_000
# Ranking an item takes as long as binning this many scores.
_SCORES_PER_ITEM = 10
# Remote files are slower to fetch than to tally, and executors fetch many at once.
_MAX_DRIVER_REMOTE_FRAGMENTS, _REMOTE_SLOWNESS = 4, 4
# For a table whose rows have not been counted: about the least size of a row, and the largest of a small table.
_MIN_ROW_BYTES, _SMALL_BYTES = 4, 2**19
# What Spark raises when an expression fails on a value, on the driver or inside a failed task.
_DATA_FAULT = re.compile(
    r"\b(Spark)?(IllegalArgument|NumberFormat|Arithmetic|DateTime|ArrayIndexOutOfBounds)Exception"
    r"|Spark(Runtime|Upgrade)Exception"
)


class Engine(Protocol):
    # As `result.info` gives them: where the rows are tallied, and by what.
    name: str
    scanner: str
    # After a run, what would have made it faster.
    advice: str | None

    def run(self, source: Source, plan: Plan) -> list[Scanned]:
        """The cells of each of the plan's outputs.

        Raises NeedsSpark if it cannot give the rows or the values that Spark SQL would.
        """


def explained(error: Exception, source: Source) -> SparkevalError | None:
    """The user's mistake behind a failure in Spark, if it is one."""
    message = spark_message(error)
    if cause := source.explain_failure(error):
        return cause
    if "maxResultSize" in str(error):
        return DataError(
            "The tally is larger than spark.driver.maxResultSize. Use fewer slices or a larger tolerance, "
            "or raise that limit."
        )
    if type(error).__name__ in ("AnalysisException", "ParseException"):
        return SettingsError(f"Spark cannot use the columns and expressions in the settings: {message}")
    if _DATA_FAULT.search(f"{type(error).__name__} {error}"):
        return DataError(f"Spark could not compute the rows of {source.description}: {message}")
    return None


def _scores_to_spread(dataset: Dataset, plan: Plan, known_rows: int | None) -> float:
    """The work that executors would take from the driver, in scores binned from local files."""
    sweeps = [table for table in plan.tables if table.bin is not None or table.exact]
    scores_per_row = sum(plan.vector_length if table.per_class else 1 for table in sweeps)
    scores_per_row += _SCORES_PER_ITEM * has_queries(plan)
    scores = (dataset.size // _MIN_ROW_BYTES if known_rows is None else known_rows) * max(scores_per_row, 1)
    if dataset.is_local:
        return scores
    return scores * _REMOTE_SLOWNESS if len(dataset.fragments) <= _MAX_DRIVER_REMOTE_FRAGMENTS else math.inf


def _is_this_machine(spark: SparkSession) -> bool:
    """Whether the session's tasks run on this machine, and may use all its cores."""
    if is_connect(spark) or not re.fullmatch(r"local(\[.*\])?", str(spark.sparkContext.master)):
        return False
    return bool(spark.sparkContext.defaultParallelism >= pa.cpu_count())


class Scanner:
    """Runs each pass on the fastest route that can run it. Afterwards `engine` and `reason` say which ran and why.

    The routes are tried in this order: pyarrow reads the files, Spark streams the rows to the kernel, Spark SQL.
    """

    engine: Engine
    reason: str

    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._wanted = source, settings.scanner
        # What rules out a route holds for later passes too.
        self._why_not_files = self._why_not_stream = "scanner is 'sql'" if settings.scanner == "sql" else None
        self._passes, self._max_passes = 0, settings.max_passes

    @cached_property
    def _size(self) -> Size:
        return size_of(self._source.frame_because(self._why_not_files or str(self._source.dataset)))

    def expected_rows(self) -> int | None:
        """An upper bound on the rows. If none is known, 0 for a table that looks small and None for any other."""
        source = self._source
        if source.known_rows is not None:
            return source.known_rows
        if isinstance(source.dataset, Dataset):
            return 0 if source.dataset.size <= _SMALL_BYTES else None
        return 0 if self._size.is_small else None

    def scan(self, plan: Plan) -> list[Scanned]:
        self._passes += 1
        if self._why_not_files is None:
            engine, reason = self._file_engine(plan)
            self._why_not_files = engine.unsupported(self._source, plan)
            try:
                if self._why_not_files is None:
                    return self._run(engine, reason, plan)
            except NeedsSpark as error:
                self._source.check_files()
                self._why_not_files = str(error)
        return self._scan_frame(plan, self._why_not_files)

    def _scan_frame(self, plan: Plan, why_spark: str) -> list[Scanned]:
        source, size = self._source, self._size
        if size.is_worth_sampling and self._passes == 1:
            refuse_ids_early(source.frame, plan)
        why_sql = self._why_not_stream
        if why_sql is None and self._wanted == "auto":
            why_sql = why_not_stream(source.frame.sparkSession, size, plan)
        if why_sql is None:
            try:
                return self._run(StreamedEngine(size), f"{why_spark}, so Spark streams the rows to the kernel", plan)
            except NeedsSpark as error:
                # SQL would only meet the same fault in the data.
                if isinstance(error.__cause__, Exception) and explained(error.__cause__, source):
                    raise error.__cause__ from None
                if self._wanted == "arrow":
                    raise SettingsError(f"scanner is 'arrow', but {error}. Set scanner to 'auto'.") from None
                self._why_not_stream = why_sql = str(error)
        engine = SparkSqlEngine(size, may_be_refined=self._passes == 1 and self._max_passes is None)
        return self._run(engine, ", and ".join(dict.fromkeys([why_spark, why_sql])), plan)

    def _run(self, engine: Engine, reason: str, plan: Plan) -> list[Scanned]:
        self.engine, self.reason = engine, reason
        return run_over_queries(engine, self._source, plan) if has_queries(plan) else engine.run(self._source, plan)

    def _file_engine(self, plan: Plan) -> tuple[ArrowEngine, str]:
        source, dataset = self._source, self._source.dataset
        if isinstance(dataset, str) or dataset.in_memory:
            return LocalEngine(), "the rows are in memory"
        if (spark := source.spark.existing) is None:
            return LocalEngine(), "pyarrow reads the files, and there is no Spark session"
        is_local_master = _is_this_machine(spark)
        if (0 if is_local_master else _scores_to_spread(dataset, plan, source.known_rows)) > _MAX_DRIVER_SCORES:
            return SparkArrowEngine(), "pyarrow reads the files, which are large or remote"
        if is_local_master:
            return LocalEngine(), "pyarrow reads the files, and Spark has no more cores than this process"
        return LocalEngine(), "pyarrow reads the files, which are too small to repay a Spark job"
