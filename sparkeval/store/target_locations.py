"""The kinds of target. Each can say what it holds, and give the backend for a format."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pyarrow import fs

from sparkeval.errors import SetupError, StoreError
from sparkeval.sources.delta import why_no_deltalake
from sparkeval.sources.listing import escape_glob
from sparkeval.sources.locations import UnreachableError, check_readable
from sparkeval.sources.spark.files import has_spark_delta
from sparkeval.sources.spark.reader import is_databricks, why_only_spark
from sparkeval.spark.interop import spark_setting
from sparkeval.spark.session import spark_is_there
from sparkeval.store.backend import SCHEMAS, Backend
from sparkeval.store.parquet_folder import STAGING, ParquetFolder, list_folder, storage_errors
from sparkeval.store.record import RECORDS
from sparkeval.store.spark_backend import as_store_errors, table_details, table_name, unless_missing
from sparkeval.store.spark_delta import DeltaCatalog, SparkDeltaFolder, is_delta_table
from sparkeval.store.spark_parquet import PARTITION, ParquetCatalog, SparkParquetFolder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SparkGetter = Callable[[], "SparkSession"]


@dataclass
class TargetLocation(ABC):
    target: str
    spark: SparkGetter

    @abstractmethod
    def find_format(self) -> str | None:
        """The format of the runs that are here, or None if sparkeval has not written here."""

    @abstractmethod
    def contents(self) -> list[str]:
        """Some of what is here, apart from the records. Not empty if anything stands in the way."""

    @abstractmethod
    def backend(self, format: str) -> Backend: ...

    @abstractmethod
    def check_writable(self) -> None:
        """Raises if it is plain that a write would fail."""

    def default_format(self) -> str:
        return "parquet"

    def _spark_with_delta(self) -> SparkSession:
        if not has_spark_delta(self.spark()):
            raise SetupError(
                f"The Delta target {self.target} needs Delta, which this Spark lacks. "
                "Add Delta to Spark, write to a path that pyarrow can open, or use Parquet."
            )
        return self.spark()


@dataclass
class ArrowFolder(TargetLocation):
    """A folder that pyarrow can open. `spark_path` is Spark's name for it."""

    filesystem: fs.FileSystem
    root: str
    spark_path: str

    def _list(self, path: str) -> list[fs.FileInfo]:
        with storage_errors(self.target):
            is_folder = self.filesystem.get_file_info(path).type == fs.FileType.Directory
            return list_folder(self.filesystem, path) if is_folder else []

    def _among_records(self) -> list[str]:
        return [entry.base_name for entry in self._list(f"{self.root}/{RECORDS}")]

    def find_format(self) -> str | None:
        names = self._among_records()
        if "_delta_log" in names:
            return "delta"
        # Both the names from `file_name` and Spark's run_key= folders start with r.
        is_parquet = any(name == STAGING or name.startswith("r") for name in names)
        return "parquet" if is_parquet else None

    def is_readable(self) -> bool:
        try:
            for entry in [entry for entry in self._list(f"{self.root}/{RECORDS}") if entry.is_file][:1]:
                check_readable(self.filesystem, entry.path)
        except (StoreError, UnreachableError):
            return False
        return True

    def contents(self) -> list[str]:
        # Hidden files, such as .gitkeep and .DS_Store, turn up in folders that people take to be empty.
        return [
            entry.base_name
            for entry in self._list(self.root)
            if entry.base_name != RECORDS and not (entry.is_file and entry.base_name.startswith("."))
        ]

    def check_writable(self) -> None:
        if problem := self._local_problem() if self._is_local else self._remote_problem():
            raise StoreError(f"The target {self.target} cannot be written: {problem}.")

    def _local_problem(self) -> str | None:
        nearest = next(path for path in (Path(self.root), *Path(self.root).parents) if os.path.lexists(path))
        if not nearest.is_dir():
            return f"{nearest} is not a folder"
        return None if os.access(nearest, os.W_OK) else f"{nearest} is read-only"

    def _remote_problem(self) -> str | None:
        # A job may be allowed its own prefix and no look at the bucket.
        with suppress(OSError):
            if self.filesystem.get_file_info(self.root).is_file:
                return "it is not a folder"
            bucket = self.root.partition("/")[0]
            if bucket and self.filesystem.get_file_info(bucket).type == fs.FileType.NotFound:
                return f"there is no bucket {bucket!r}"
        return None

    @property
    def _is_local(self) -> bool:
        return bool(self.filesystem.type_name == "local")

    def backend(self, format: str) -> Backend:
        if format == "parquet":
            if any(name.startswith(PARTITION) for name in self._among_records()):
                return SparkParquetFolder(self.target, self.spark(), self.spark_path)
            return ParquetFolder(self.target, self.filesystem, self.root)
        # A server on another machine would take the path for one of its own.
        by_spark = (
            spark_is_there() and not why_only_spark(self.spark_path, self.spark()) and has_spark_delta(self.spark())
        )
        advice = why_no_deltalake()
        # On S3, deltalake's conditional puts keep rival jobs' commits, and only Databricks' Spark does as much.
        if by_spark and (advice or self.filesystem.type_name != "s3" or is_databricks(self.spark())):
            return SparkDeltaFolder(self.target, self.spark(), self.spark_path)
        if advice:
            raise SetupError(f"The Delta target {self.target} needs the deltalake package: {advice}, or use Parquet.")
        from sparkeval.store.delta_folder import DeltaFolder

        return DeltaFolder(self.target, self.spark_path)


@dataclass
class SparkFolder(TargetLocation):
    """A folder that only Spark can open."""

    path: str

    def _files(self, path: str) -> list[str]:
        reader = self.spark().read.format("binaryFile").option("recursiveFileLookup", "true")
        with as_store_errors(self.target):
            return unless_missing(lambda: reader.load(escape_glob(path)).inputFiles(), [])

    def _record_names(self) -> list[str]:
        return [path.rpartition(f"/{RECORDS}/")[2] for path in self._files(f"{self.path}/{RECORDS}")]

    def find_format(self) -> str | None:
        with as_store_errors(self.target):
            if has_spark_delta(self.spark()) and is_delta_table(self.spark(), f"{self.path}/{RECORDS}"):
                return "delta"
        if names := self._record_names():
            return "parquet" if any(name.startswith("r") for name in names) else "delta"
        return None

    def contents(self) -> list[str]:
        return [path for path in self._files(self.path) if f"/{RECORDS}/" not in path]

    def check_writable(self) -> None:
        if self.find_format() == "parquet" and not self._record_names()[0].startswith(PARTITION):
            raise StoreError(
                f"The target {self.target} was written through pyarrow, which cannot open it from here, and "
                "Spark cannot add to it. Give this job's pyarrow access to it, or name another target."
            )

    def backend(self, format: str) -> Backend:
        if format == "parquet":
            return SparkParquetFolder(self.target, self.spark(), self.path)
        return SparkDeltaFolder(self.target, self._spark_with_delta(), self.path)


@dataclass
class Catalog(TargetLocation):
    """Catalog tables whose names start with `base`, which is quoted."""

    base: str

    def _exists(self, name: str) -> bool:
        with as_store_errors(self.target):
            return self.spark().catalog.tableExists(table_name(self.base, name))

    def find_format(self) -> str | None:
        if not self._exists(RECORDS):
            return None
        with as_store_errors(self.target):
            provider = table_details(self.spark(), table_name(self.base, RECORDS)).get("Provider", "")
        return "delta" if provider.lower() == "delta" else "parquet"

    def contents(self) -> list[str]:
        names = [name for name in SCHEMAS if name != RECORDS and self._exists(name)]
        return [table_name(self.base, name).replace("`", "") for name in names]

    def check_writable(self) -> None:
        catalog = self.base.partition("`.`")[0].strip("`")
        if spark_setting(self.spark(), f"spark.sql.catalog.{catalog}") == "org.apache.iceberg.spark.SparkCatalog":
            raise StoreError(
                f"The target {self.target} is in an Iceberg catalog, and runs are saved as Delta or Parquet. "
                "Name a path, or a table of another catalog."
            )
        if schema := self.base.rpartition("`.`")[0]:
            with as_store_errors(self.target):
                self.spark().sql(f"SHOW TABLES IN {schema}` LIKE '{RECORDS}'").collect()

    def default_format(self) -> str:
        # Unity Catalog's managed tables cannot be Parquet.
        return "delta" if has_spark_delta(self.spark()) else "parquet"

    def backend(self, format: str) -> Backend:
        if format == "parquet":
            return ParquetCatalog(self.target, self.spark(), self.base)
        return DeltaCatalog(self.target, self._spark_with_delta(), self.base)
