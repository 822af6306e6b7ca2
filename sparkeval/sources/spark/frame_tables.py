"""The files of the Parquet or Delta table that a DataFrame scans, exactly as Spark has chosen them."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from sparkeval.sources.deletion_vectors import DeletionVector
from sparkeval.sources.delta_files import DeltaLayout, is_outside_table
from sparkeval.sources.fragments import StoredFile
from sparkeval.sources.listing import Location, locate
from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.spark.catalyst import class_of, internal_value, texts_of
from sparkeval.sources.spark.frames import STRICT_READING
from sparkeval.sources.spark.reader import why_only_spark
from sparkeval.sources.sql.coercion import TEXT, Coercion
from sparkeval.sources.sql.terms import Term, evaluate
from sparkeval.spark.interop import spark_schema, spark_setting, to_arrow, to_spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SOURCES, _DELTA = "org.apache.spark.sql.execution.datasources", "org.apache.spark.sql.delta"
# Exact classes, because a subclass may leave rows out.
PARQUET_FORMAT, DELTA_FORMAT = f"{_SOURCES}.parquet.ParquetFileFormat", f"{_DELTA}.DeltaParquetFileFormat"
_PARQUET_INDEXES = (f"{_SOURCES}.InMemoryFileIndex", f"{_SOURCES}.CatalogFileIndex")
_DELTA_INDEX = f"{_DELTA}.stats.PreparedDeltaFileIndex"
_PLAIN_CATALOGS = ("", "builtin", f"{_DELTA}.catalog.DeltaCatalog")
# These choose the files or the columns, which are taken from Spark. Any other may change the values that it reads.
_HARMLESS_OPTIONS = {"path", "paths", "basepath", "mergeschema", "versionasof", "timestampasof"}
_HARMLESS_OPTIONS |= {"pathglobfilter", "recursivefilelookup", "modifiedafter", "modifiedbefore"}
# With any of these settings, Spark may read other values from a file than pyarrow does.
_OTHER_READINGS = {
    "spark.sql.caseSensitive": "true",
    "spark.sql.parquet.fieldId.read.enabled": "true",
    "spark.sql.parquet.int96TimestampConversion": "true",
    "spark.sql.parquet.datetimeRebaseModeInRead": "legacy",
    "spark.sql.parquet.int96RebaseModeInRead": "legacy",
}
# How Hadoop writes a file's status.
_FILE_STATUS = re.compile(r"FileStatus\{path=(.*?); isDirectory=false; length=(\d+);", re.DOTALL)


class ScannedTable(NamedTuple):
    location: Location
    files: Sequence[StoredFile]
    delta: DeltaLayout | None = None


def check_plain_reading(relation: Any, table: Any, spark: SparkSession) -> None:
    """Raises NeedsSpark if a catalog, an option or a setting may come between the files and the rows."""
    if table.isDefined():
        catalog = table.get().identifier().catalog()
        is_sessions = catalog.isDefined() and catalog.get() == "spark_catalog"
        if not is_sessions or spark_setting(spark, "spark.sql.catalog.spark_catalog") not in _PLAIN_CATALOGS:
            raise NeedsSpark("its table belongs to a catalog plug-in")
    options, strict = relation.options(), {name.lower(): value for name, value in STRICT_READING.items()}
    for name in texts_of(options.keys()):
        if name.lower() not in _HARMLESS_OPTIONS and options.apply(name) != strict.get(name.lower()):
            raise NeedsSpark(f"it is read with the option {name}")
    for name, value in _OTHER_READINGS.items():
        # Delta turns field ids on, and only a column with one is read by it.
        is_in_force = "fieldId" not in name or "parquet.field.id" in relation.schema().json()
        if spark_setting(spark, name).lower() == value and is_in_force:
            raise NeedsSpark(f"{name} is {value}")


def parquet_table(scan: Any, used: pa.Schema, spark: SparkSession) -> ScannedTable:
    """The files that a scan reads. `scan` is from the physical plan, in which Spark has pruned the partitions."""
    relation = scan.relation()
    if class_of(index := relation.location()) not in _PARQUET_INDEXES:
        raise NeedsSpark("only Spark lists its files")
    schema = relation.partitionSchema()
    columns = [field["name"] for field in json.loads(schema.json())["fields"]]
    folders, files = index.listFiles(scan.partitionFilters(), scan.dataFilters()).toVector(), []
    for place, text in enumerate(texts_of(folders)):
        statuses = _FILE_STATUS.findall(text)
        if len(statuses) != text.count("isDirectory=") or (not statuses and folders.apply(place).files().nonEmpty()):
            raise NeedsSpark("only Spark lists its files")
        partition = {}
        if statuses and not set(columns).isdisjoint(used.names):
            row = folders.apply(place).values()
            for at, (name, value) in enumerate(zip(columns, texts_of(row.toSeq(schema)), strict=True)):
                if name in used.names:
                    is_null = value == "null" and row.isNullAt(at)
                    partition[name] = None if is_null else internal_value(value, used.field(name).type)
        files += [StoredFile(url, int(size), partition) for url, size in statuses]
    location, paths = _located([file.path for file in files], spark)
    return ScannedTable(location, [file._replace(path=path) for file, path in zip(files, paths, strict=True)])


def delta_table(relation: Any, used: pa.Schema, spark: Any) -> ScannedTable:
    """The files that a Delta scan reads. `relation` is from the optimised plan, which alone is pinned to a version."""
    if class_of(index := relation.location()) != _DELTA_INDEX:
        raise NeedsSpark("Delta Lake has not listed its files")
    prepared, mapper = index.preparedScan(), getattr(spark._jvm, f"{_DELTA}.util.JsonUtils").mapper()
    snapshot = prepared.scannedSnapshot()
    metadata, protocol, added = (
        json.loads(mapper.writeValueAsString(part))
        for part in (snapshot.metadata(), snapshot.protocol(), prepared.files())
    )
    try:
        layout = DeltaLayout.of(
            metadata["schemaString"],
            metadata["partitionColumns"],
            metadata["configuration"],
            protocol["minReaderVersion"],
            protocol.get("readerFeatures", ()),
        )
    except NeedsSpark as error:
        raise NeedsSpark(f"its table {error}") from None
    if not added:
        raise NeedsSpark("it has no files")
    if any(is_outside_table(file["path"]) for file in added):
        raise NeedsSpark("its table is a shallow clone")
    location, (table,) = _located([index.path().toString()], spark)
    partitions: list[dict[str, Any]] = [{} for _ in added]
    for name in set(metadata["partitionColumns"]) & set(used.names):
        stored_name = layout.stored_names[name]
        texts = [file["partitionValues"].get(stored_name) for file in added]
        values = _partition_values([*set(texts)], used.field(name).type, spark)
        for partition, text in zip(partitions, texts, strict=True):
            partition[name] = values[text]
    files = [
        StoredFile(
            posixpath.join(table, unquote(file["path"])),
            file["size"],
            partition,
            DeletionVector(table, file["deletionVector"]) if file.get("deletionVector") else None,
        )
        for file, partition in zip(added, partitions, strict=True)
    ]
    # In a fixed order, so that sums are added alike on every run.
    return ScannedTable(location, sorted(files, key=lambda file: file.path), layout)


def _located(urls: Sequence[str], spark: SparkSession) -> tuple[Location, list[str]]:
    if reason := why_only_spark(urls[0], spark) if urls else "it has no files":
        raise NeedsSpark(reason)
    return locate(urls)


def _partition_values(texts: Sequence[str | None], kind: pa.DataType, spark: SparkSession) -> dict[str | None, Any]:
    """The value of each partition's text in the log, which Delta casts in the session's time zone."""
    batch = pa.RecordBatch.from_pydict({"text": pa.array(texts, TEXT)})
    try:
        values = evaluate(Coercion(is_utc=False).cast(Term(TEXT, path=("text",)), kind), batch)
    except NeedsSpark:
        frame = to_spark(spark, pa.Table.from_batches([batch]))
        values = to_arrow(frame.select(frame.text.cast(spark_schema(pa.schema({"value": kind}))[0].dataType)))[0]
    # Python has no dates past the year 9999.
    values = values.cast(f"int{kind.bit_width}") if pa.types.is_temporal(kind) else values
    return dict(zip(texts, values.to_pylist(), strict=True))
