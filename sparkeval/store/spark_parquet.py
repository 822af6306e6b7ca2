"""Parquet through Spark, in the catalog or in a folder that pyarrow cannot open.

Spark replaces nothing smaller than a folder, so each run is a partition. Its column is a hash, because a
run's own id could be read back as a date or a number, or not fit in the name of a folder.
"""

from __future__ import annotations

import re
import secrets
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from sparkeval.sources.listing import escape_glob
from sparkeval.spark.interop import to_spark
from sparkeval.store.backend import SCHEMAS, ConflictError, Guard, Match, file_name
from sparkeval.store.record import RECORDS
from sparkeval.store.spark_backend import SparkBackend, as_store_errors, table_details, unless_missing

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

PARTITION = "run_key"


def _write_one_file(spark: SparkSession, rows: pa.Table, folder: str) -> None:
    """Writes the rows as a single file, which appears whole or not at all, as several would not."""
    to_spark(spark, rows).repartition(1).write.mode("overwrite").parquet(folder)


class SparkParquetFolder(SparkBackend):
    def create(self, name: str) -> None:
        """The first write makes the folder. Old files gain no column, as Spark cannot replace one in one step."""

    def _open(self, name: str, partition: str = "") -> DataFrame:
        empty = self._empty(name)
        read = partial(self._spark.read.schema(empty.schema).parquet, escape_glob(self._path(name) + partition))
        # Spark Connect looks for the path only when it is asked something, such as the columns.
        return unless_missing(lambda: (frame := read()).select(frame.columns), empty)

    def replace(self, name: str, key: Match, rows: pa.Table, guard: Guard) -> None:
        partition = f"/{PARTITION}={file_name(key)}"
        guard()
        # A job that is repairing this run may overwrite the same folder, and either can spoil the other's work.
        with as_store_errors(self.target, contended=name != RECORDS or not rows.num_rows):
            _write_one_file(self._spark, rows, self._path(name) + partition)
            if self._open(name, partition).count() != rows.num_rows:
                raise ConflictError(f"Other jobs keep writing {self._path(name)}{partition}. Try again.")


class ParquetCatalog(SparkBackend):
    """Rows go to a new folder, and the catalog then points the run's partition at it in one step."""

    def create(self, name: str) -> None:
        with as_store_errors(self.target):
            self._create_table(name, f"parquet PARTITIONED BY ({PARTITION} STRING)")
            held = self._open(name).columns
            if missing := [field for field in SCHEMAS[name] if field.name not in held]:
                self._spark.sql(f"ALTER TABLE {self._table(name)} ADD COLUMNS ({self._declared(missing)})").collect()

    def _open(self, name: str) -> DataFrame:
        self._spark.catalog.refreshTable(self._table(name))
        return self._spark.table(self._table(name))

    def replace(self, name: str, key: Match, rows: pa.Table, guard: Guard) -> None:
        spark, table = self._spark, self._table(name)
        partition = f"PARTITION ({PARTITION} = '{file_name(key)}')"
        with as_store_errors(self.target):
            if not rows.num_rows:
                guard()
                spark.sql(f"ALTER TABLE {table} DROP IF EXISTS {partition}")
                return
            root = table_details(spark, table)["Location"]
            folder = f"{root}/{file_name(key)}.{secrets.token_hex(4)}"
            _write_one_file(spark, rows, folder)
            literal = "'" + re.sub(r"['\\]", r"\\\g<0>", folder).replace("$", r"\u0024") + "'"
            exists = spark.sql(f"SHOW PARTITIONS {table} {partition}").collect()
            old = table_details(spark, f"{table} {partition}")["Location"] if exists else None
            guard()
            if old is None:
                spark.sql(f"ALTER TABLE {table} ADD {partition} LOCATION {literal}")
                return
            spark.sql(f"ALTER TABLE {table} {partition} SET LOCATION {literal}")
            # Spark cannot delete a folder, only empty it. One that a user pointed elsewhere is left alone.
            if old.startswith(f"{root}/{file_name(key)}."):
                _write_one_file(spark, rows.slice(0, 0), old)
