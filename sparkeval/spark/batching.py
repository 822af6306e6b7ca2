"""Has Spark cut Arrow batches by rows alone, with no change to the caller's session.

Spark 4 measures a batch after every row, which takes several times as long as writing the row, unless its limit
on bytes is the largest that there is. Setting that and restoring it would reach other threads' queries.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from sparkeval.spark.interop import effective_setting, is_connect, spark_errors

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_MAX_BYTES, _MAX_ROWS = (f"spark.sql.execution.arrow.max{unit}PerBatch" for unit in ("Bytes", "Records"))
_UNLIMITED = str(2**31 - 1)
# Longer batches are no quicker.
_USUAL_ROWS = 2**15
# Each clone leaves a Python daemon on every executor until the server stops (SPARK-54055). Reusing one clone would
# miss the views that the session replaces later.
_MAX_CONNECT_CLONES = 4

_connect_clones: WeakKeyDictionary[SparkSession, int] = WeakKeyDictionary()


def measures_batches(spark: SparkSession) -> bool:
    """Whether the session measures an Arrow batch after every row, which is slow."""
    return not spark.version.startswith("3.") and effective_setting(spark, _MAX_BYTES).rstrip("b") != _UNLIMITED


def can_clone(spark: SparkSession) -> bool:
    if not is_connect(spark):
        return True
    # Spark Connect clones from 4.1. Serverless Spark refuses the setting, and refuses to tell it too.
    is_able = hasattr(type(spark), "cloneSession") and bool(effective_setting(spark, _MAX_BYTES))
    return is_able and _connect_clones.get(spark, 0) < _MAX_CONNECT_CLONES


@contextmanager
def batched_by_rows(frame: DataFrame, max_rows: int) -> Iterator[DataFrame]:
    """The frame in a clone of its session that cuts batches by rows alone, or as it is if no such clone is made."""
    spark, settings = frame.sparkSession, {_MAX_ROWS: str(min(max_rows, _USUAL_ROWS)), _MAX_BYTES: _UNLIMITED}
    with ExitStack() as stack:
        if not is_connect(spark):
            frame = _in_classic_clone(frame, settings)
        elif measures_batches(spark) and can_clone(spark):
            with suppress(*spark_errors()):
                frame = stack.enter_context(_in_connect_clone(frame, settings))
        yield frame


def _in_classic_clone(frame: Any, settings: Mapping[str, str]) -> Any:
    from py4j.protocol import Py4JError

    spark = frame.sparkSession
    # A vendor may change these classes or forbid the calls.
    with suppress(Py4JError):
        clone = spark._jsparkSession.cloneSession()
        for name, value in settings.items():
            clone.conf().set(name, value)
        dataset_class = getattr(spark._jvm, frame._jdf.getClass().getName())
        return type(frame)(dataset_class.ofRows(clone, frame._jdf.queryExecution().analyzed()), spark)
    return frame


@contextmanager
def _in_connect_clone(frame: Any, settings: Mapping[str, str]) -> Iterator[Any]:
    spark = frame.sparkSession
    clone, _connect_clones[spark] = spark.cloneSession(), _connect_clones.get(spark, 0) + 1
    try:
        for name, value in settings.items():
            clone.conf.set(name, value)
        yield type(frame)(frame._plan, clone)
    finally:
        # The server logs an error for a query that is released after its session.
        wait(getattr(clone.client, "_release_futures", ()))
        # `stop` would also end a server that this process started.
        with suppress(*spark_errors()):
            clone.client.release_session()
        clone.client.close()
