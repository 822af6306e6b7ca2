"""Delta tables through the cluster's own Delta, in a folder or in the catalog."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkeval.errors import StoreError
from sparkeval.sources.locations import S3_SCHEMES, split_url
from sparkeval.sources.spark.reader import default_filesystem, is_databricks
from sparkeval.spark.interop import is_connect, quote_name, spark_setting, to_spark
from sparkeval.store.backend import Guard, Match, predicate
from sparkeval.store.record import RECORDS
from sparkeval.store.spark_backend import SparkBackend, as_store_errors, quote_text, table_details, unless_missing

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, DataFrameWriter, SparkSession

_NO_TABLE = r"not a delta table|not.exist|doesn't exist|not.found|missing.transaction.log"


def is_delta_table(spark: SparkSession, path: str) -> bool:
    return unless_missing(lambda: bool(spark.read.format("delta").load(path).columns), False, _NO_TABLE)


def _check_safe_beside_rivals(spark: SparkSession, location: str, target: str) -> None:
    """Raises for open-source Delta's default log store on S3, which loses commits when two drivers write at once."""
    scheme = split_url(location)[0]
    if scheme not in S3_SCHEMES or is_databricks(spark):
        return
    setting = f"spark.delta.logStore.{scheme}.impl"
    if not (spark_setting(spark, setting) or spark_setting(spark, "spark.delta.logStore.class")):
        raise StoreError(
            f"The target {target} is on S3, where Spark's Delta can lose a run if two jobs write at once. Write to "
            'a path with the "delta" extra installed and credentials in the environment, or use Parquet, or set '
            f"{setting} to io.delta.storage.S3DynamoDBLogStore. If only one job ever writes at a time, set it to "
            "io.delta.storage.S3SingleDriverLogStore."
        )


def _replacing(spark: SparkSession, key: Match, rows: pa.Table, guard: Guard) -> DataFrameWriter:
    """A writer that replaces the key's rows. The guard runs last, as close to the commit as it can."""
    writer = to_spark(spark, rows).write.format("delta").mode("overwrite").option("mergeSchema", "true")
    guard()
    return writer.option("replaceWhere", predicate(key, quote_text))


@contextmanager
def _active(spark: SparkSession) -> Iterator[None]:
    """Makes the session this thread's active one for a while, if the thread has none.

    Without one, Spark 3.5 overlooks Delta's catalog, and overwrites by dropping the table.
    """
    if is_connect(spark) or is_databricks(spark):
        yield
        return
    session: Any = spark._jsparkSession
    was_idle = session.getActiveSession().isEmpty()
    if was_idle:
        session.setActiveSession(session)
    try:
        yield
    finally:
        if was_idle:
            session.clearActiveSession()


class SparkDeltaFolder(SparkBackend):
    def check_safe(self) -> None:
        default = "" if split_url(self._base)[0] else default_filesystem(self._spark)
        _check_safe_beside_rivals(self._spark, default or self._base, self.target)

    def create(self, name: str) -> None:
        with as_store_errors(self.target):
            if not is_delta_table(self._spark, self._path(name)):
                self._empty(name).write.format("delta").mode("append").save(self._path(name))

    def _open(self, name: str) -> DataFrame:
        if not is_delta_table(self._spark, self._path(name)):
            return self._empty(name)
        return self._spark.read.format("delta").load(self._path(name))

    def replace(self, name: str, key: Match, rows: pa.Table, guard: Guard) -> None:
        with as_store_errors(self.target):
            _replacing(self._spark, key, rows, guard).save(self._path(name))


class DeltaCatalog(SparkBackend):
    def check_safe(self) -> None:
        if is_databricks(self._spark):
            return
        table, schema = self._table(RECORDS), self._base.rpartition("`.`")[0]
        with as_store_errors(self.target):
            if self._spark.catalog.tableExists(table):
                location = table_details(self._spark, table).get("Location")
            else:
                name = f"{schema}`" if schema else quote_name(self._spark.catalog.currentDatabase())
                location = self._spark.catalog.getDatabase(name).locationUri
        _check_safe_beside_rivals(self._spark, location or "", self.target)

    def create(self, name: str) -> None:
        with as_store_errors(self.target):
            self._create_table(name, "delta")

    def _open(self, name: str) -> DataFrame:
        return self._spark.table(self._table(name))

    def replace(self, name: str, key: Match, rows: pa.Table, guard: Guard) -> None:
        with as_store_errors(self.target), _active(self._spark):
            # Not writeTo().overwrite(), whose condition Delta turns back into SQL, misreading quotes and ${...}.
            _replacing(self._spark, key, rows, guard).saveAsTable(self._table(name))
