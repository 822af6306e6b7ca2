"""Delta tables: by the cluster's own Delta where it has one, or else from `deltalake`'s list of files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from importlib import metadata
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from sparkeval.errors import DataError, SetupError, SparkevalError
from sparkeval.settings import Settings
from sparkeval.sources.arrow_types import SPARK_SCHEMA_KEY, nearest_spark_schema
from sparkeval.sources.datasets import dataset_source
from sparkeval.sources.deletion_vectors import DeletionVector
from sparkeval.sources.delta_files import DeltaLayout, is_outside_table
from sparkeval.sources.fragments import StoredFile, used_parts
from sparkeval.sources.listing import DataFile, Location
from sparkeval.sources.locations import LOCAL, deltalake_uri, without_credentials
from sparkeval.sources.parquet import check_footers
from sparkeval.sources.partitions import prune
from sparkeval.sources.references import referenced_columns
from sparkeval.sources.snapshots import Snapshot
from sparkeval.sources.source import Dataset, NeedsSpark, Source
from sparkeval.sources.spark.dataset_frames import dataset_frame
from sparkeval.sources.spark.files import has_spark_delta, load_delta, load_delta_files
from sparkeval.sources.spark.frames import frame_source, no_rows, reading
from sparkeval.sources.sql.coercion import coercion_of
from sparkeval.sources.sql.ranges import Range, ranges_of
from sparkeval.spark.interop import spark_message
from sparkeval.spark.session import LazySpark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def delta_source(url: str, location: Location | None, path: str, settings: Settings, spark: LazySpark) -> Source:
    """`url` is the table's folder for Spark, and `path` the same within `place`, if pyarrow can open it."""
    description = without_credentials(url).removeprefix(LOCAL)
    version = settings.version
    try:
        table = _open_log(url, location, version, description)
        # Both scanners, and every pass, then see the same rows.
        version = table.version()
        layout = _layout_of(table, description)
        columns = pa.schema(table.schema().to_arrow()).with_metadata({SPARK_SCHEMA_KEY: table.schema().to_json()})
        partitioned = table.metadata().partition_columns
        if _has_times_of_another_zone(pa.schema(map(columns.field, partitioned)), settings, spark):
            raise DataError(f"Delta Lake reads the partitions of {description} in the session's time zone.")
        ranges = [limits for limits in ranges_of(settings.where, columns, spark) if limits.column not in partitioned]
        files, partitions, is_fully_applied, rows = _live_files(
            table, path, layout.stored_ranges(ranges), description, settings, spark
        )
    except SparkevalError as error:
        session = spark.if_installed()
        if session is None or not has_spark_delta(session):
            raise
        frame = load_delta(url, version, description, session)
        return replace(frame_source(frame, settings, description), dataset=str(error))
    assert location is not None
    stored = [field for field in columns if field.name not in partitions.names]
    schema = pa.schema([*stored, *partitions], columns.metadata)
    used = used_parts(schema, settings)
    fragments = layout.fragments(location.filesystem, files, used, ranges)
    dataset = Dataset(schema, fragments, None if is_fully_applied else settings.where, location.is_local)

    deleted = "".join(file.deletions.descriptor["pathOrInlineDv"] for file in files if file.deletions)

    def open_frame(spark: SparkSession) -> DataFrame:
        if has_spark_delta(spark):
            return load_delta(url, version, description, spark)
        if layout.mapping_mode != "none" or deleted:
            return dataset_frame(replace(dataset, schema=used), referenced_columns(settings, used.names), spark)
        with reading(description):
            return load_delta_files(files, used, location, settings, spark)

    return dataset_source(
        dataset,
        description,
        settings,
        spark,
        known_rows=rows,
        snapshot=Snapshot([DataFile(file.path, file.size) for file in files], query=table.metadata().id + deleted),
        open_frame=open_frame,
        check_files=lambda: check_footers(location.filesystem, [file.path for file in files], None),
    )


def _has_times_of_another_zone(partitions: pa.Schema, settings: Settings, spark: LazySpark) -> bool:
    """Whether Spark's Delta would read a timestamp partition that is in use differently from deltalake.

    Such a time may have no zone in the log. deltalake then takes UTC, and Spark takes the session's zone.
    """
    instants = [field.name for field in partitions if getattr(field.type, "tz", None)]
    if not referenced_columns(settings, instants) or coercion_of(spark).is_utc:
        return False
    return has_spark_delta(spark.get())


def why_no_deltalake() -> str | None:
    """What to do, if the deltalake package is missing or too old."""
    advice = 'install sparkeval with its "delta" extra, on Python 3.11 or newer'
    try:
        installed = metadata.version("deltalake")
    except metadata.PackageNotFoundError:
        return advice
    # Earlier releases misread partition values that hold a colon or a percent sign.
    is_old = [*map(int, re.findall(r"\d+", installed)[:2])] < [1, 8]
    return f"{advice}, as deltalake {installed} is older than 1.8" if is_old else None


def _open_log(url: str, location: Location | None, version: int | None, description: str) -> Any:
    if location is None:
        raise SetupError(f"Only Spark can reach {description}, so it takes a Spark with Delta Lake.")
    if advice := why_no_deltalake():
        raise SetupError(
            f"{description} is a Delta table, which takes a Spark with Delta Lake or the deltalake package: {advice}."
        )
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        return DeltaTable(deltalake_uri(url), version=version)
    except (DeltaError, OSError) as error:
        wanted = description if version is None else f"version {version} of {description}"
        raise DataError(f"deltalake cannot read {wanted}: {spark_message(error)}") from None


def _layout_of(table: Any, description: str) -> DeltaLayout:
    protocol, details = table.protocol(), table.metadata()
    try:
        return DeltaLayout.of(
            table.schema().to_json(),
            details.partition_columns,
            details.configuration,
            protocol.min_reader_version,
            protocol.reader_features or (),
        )
    except NeedsSpark as error:
        raise DataError(
            f"The Delta table {description} {error}, which takes a Spark with Delta Lake to read."
        ) from None


def _deletion_vectors(table: Any, actions: pa.Table, path: str, description: str) -> list[DeletionVector | None]:
    """Each file's deletion vector, or None if it has none."""
    prefix = "deletion_vector."
    if names := [name for name in actions.column_names if name.startswith(prefix)]:
        descriptors = actions.select(names).rename_columns([name.removeprefix(prefix) for name in names]).to_pylist()
        return [DeletionVector(path, entry) if entry["storageType"] else None for entry in descriptors]
    if "deletionVectors" in (table.protocol().reader_features or ()) and pa.table(table.deletion_vectors()).num_rows:
        raise DataError(f"This deltalake does not list the deletion vectors of {description}; use Delta Lake on Spark.")
    return [None] * actions.num_rows


def _live_files(
    table: Any, path: str, ranges: Sequence[Range], description: str, settings: Settings, spark: LazySpark
) -> tuple[list[StoredFile], pa.Schema, bool, int | None]:
    """Lists the files of this version that the filter may keep rows of.

    Returns them, the schema of the partition columns, whether choosing the files has applied all of the filter, and
    their number of rows if the log has it.
    """
    actions = pa.table(table.get_add_actions(flatten=True))
    if not actions.num_rows:
        raise no_rows(description)
    names = table.metadata().partition_columns
    values = actions.select([f"partition.{name}" for name in names]).rename_columns(names)
    values = values.cast(nearest_spark_schema(values.schema))
    kept, is_fully_applied = prune(settings.where, values, spark)
    partitions = values.to_pylist() if names else [{}] * actions.num_rows
    entries = actions.select(["path", "size_bytes", "num_records"]).to_pylist()
    deletions, files, counts = _deletion_vectors(table, actions, path, description), [], []
    for at in sorted((set(range(len(entries))) if kept is None else kept) - _outside(actions, ranges)):
        name, size, count = entries[at].values()
        if is_outside_table(name):
            raise DataError(f"The Delta table {description} is a shallow clone, which takes a Spark with Delta Lake.")
        files.append(StoredFile(f"{path}/{unquote(name)}", size, partitions[at], deletions[at]))
        counts.append(count)
    if not any(count != 0 for count in counts):
        raise no_rows(description, settings.where)
    return files, values.schema, is_fully_applied, None if None in counts else sum(counts)


def _outside(actions: pa.Table, ranges: Sequence[Range]) -> set[int]:
    """The files whose statistics in the log rule out every row."""
    found: set[int] = set()
    for limits in ranges:
        if {f"min.{limits.column}", f"max.{limits.column}"} <= set(actions.column_names):
            least, most = actions[f"min.{limits.column}"], actions[f"max.{limits.column}"]
            with suppress(ValueError, OverflowError, TypeError):
                ends = zip(least.to_pylist(), most.to_pylist(), strict=True)
                found |= {at for at, pair in enumerate(ends) if limits.excludes(*_widened(*pair))}
    return found


def _widened(least: Any, most: Any) -> tuple[Any, Any]:
    """Bounds that surely hold a file's values, as the log cuts times to milliseconds and long text short."""
    if isinstance(least, datetime) and isinstance(most, datetime):
        return least - timedelta(milliseconds=1), most + timedelta(milliseconds=1)
    return least, most[:16] + "\U0010ffff" if isinstance(most, str) and len(most) > 16 else most
