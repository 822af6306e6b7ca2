"""Parquet and ORC files that pyarrow can list."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa

from sparkeval.settings import Settings
from sparkeval.sources.datasets import dataset_source
from sparkeval.sources.fragments import FileFragment, used_parts
from sparkeval.sources.listing import Listing
from sparkeval.sources.parquet import MAX_COUNTED_FILES, check_footers, read_footer
from sparkeval.sources.partitions import prune, read_folders, typed_values
from sparkeval.sources.references import in_sql, named, referenced_columns
from sparkeval.sources.snapshots import Snapshot
from sparkeval.sources.source import Dataset, Source
from sparkeval.sources.spark.files import load_listing, narrowed, schema_for_spark, with_nanoseconds_as_times
from sparkeval.sources.spark.frames import no_rows, reading
from sparkeval.sources.sql.ranges import ranges_of
from sparkeval.spark.interop import spark_schema
from sparkeval.spark.session import LazySpark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

# Of more files than this, an even sample has its footers compared before Spark reads them.
_MAX_CHECKED = 4000


def columnar_source(listing: Listing, kind: str, description: str, settings: Settings, spark: LazySpark) -> Source:
    filesystem = listing.location.filesystem
    folders = read_folders(listing)
    used_partitions = referenced_columns(settings, next(iter(folders.values())).values)

    @cache
    def inferred_schema(spark: SparkSession) -> StructType:
        with reading(description):
            return load_listing(listing, folders, kind, spark_schema(pa.schema({"_": pa.int32()})), spark).schema

    values = typed_values(folders.values(), used_partitions, spark, inferred_schema)
    kept, is_fully_applied = prune(settings.where, values, spark)
    rows = values.to_pylist() or [{}] * len(folders)
    partitions = {path: rows[at] for at, path in enumerate(folders) if kept is None or at in kept}
    chosen = [file for file in listing.files if file.path.rpartition("/")[0] in partitions]
    if not (paths := [file.path for file in chosen]):
        raise no_rows(description, settings.where)
    schema = read_footer(filesystem, paths[0], kind).schema
    schema = pa.schema([field for field in schema if not named([field.name], rows[0])], schema.metadata)

    @cache
    def check() -> int | None:
        step = -(-len(paths) // _MAX_CHECKED)
        return check_footers(filesystem, paths[::step], settings, kind)

    counted = check() if len(paths) <= MAX_COUNTED_FILES else None
    if counted == 0:
        raise no_rows(description, settings.where if kept is not None else None)
    if _lacks_a_column([*schema.names, *values.column_names], settings):
        check()

    def open_frame(spark: SparkSession) -> DataFrame:
        check()
        with reading(description):
            fields = schema_for_spark(schema, settings) if kind == "parquet" else None
            if fields is None:
                fields = spark.read.format(kind).load(listing.location.for_spark(paths[0])).schema
            partition_fields = spark_schema(values.schema)
            stored = [field for field in fields if not named([field.name], values.column_names)]
            left = listing if kept is None else narrowed(listing, partitions)
            tables = {path: folders[path] for path in partitions}
            frame = load_listing(left, tables, kind, type(fields)([*stored, *partition_fields]), spark)
        return with_nanoseconds_as_times(frame, schema)

    whole = pa.schema([*schema, *values.schema], schema.metadata)
    used = used_parts(whole, settings)
    where = None if is_fully_applied else settings.where
    # A partition's value is that of its folder, whatever a column of that name in the file holds.
    ranges = [limits for limits in ranges_of(where, whole, spark) if limits.column in schema.names]
    fragments = [
        FileFragment(filesystem, path, size, kind, used, partitions[path.rpartition("/")[0]], ranges=ranges)
        for path, size, _ in chosen
    ]
    dataset = Dataset(whole, fragments, where, listing.location.is_local)
    # Spark's reader knows no float16, so pyarrow reads such files for it.
    has_float16 = any("halffloat" in str(used.field(name).type) for name in referenced_columns(settings, used.names))
    source = dataset_source(
        dataset,
        description,
        settings,
        spark,
        known_rows=counted,
        snapshot=Snapshot.of(listing.location, chosen),
        open_frame=None if has_float16 else open_frame,
        check_files=lambda: check_footers(filesystem, paths, settings, kind),
    )
    if kind == "orc" and (name := _read_otherwise_by_spark(used, referenced_columns(settings, used.names))):
        return replace(source, dataset=f"only Spark converts the ORC column {name!r}")
    return source


def _read_otherwise_by_spark(schema: pa.Schema, names: Collection[str]) -> str | None:
    """The first of the named ORC columns that Spark would read differently from pyarrow, if any.

    Spark reads an ORC time in the machine's zone, and stores some of its types as others.
    """
    for field in schema:
        stored_as = (field.metadata or {}).get(b"spark.sql.catalyst.type", b"")
        is_on_clock = "timestamp" in str(field.type) and (time.timezone or time.daylight)
        is_disguised = any(word in stored_as for word in (b"_ntz", b"interval", b"char", b"collate"))
        if field.name in names and (is_on_clock or is_disguised):
            return str(field.name)
    return None


def _lacks_a_column(columns: Sequence[str], settings: Settings) -> bool:
    """Whether a setting finds nothing in the first file. Another file may then explain why."""
    return any(not named([text], columns) and not in_sql(text, columns) for text in settings.inputs())
