"""Listed Parquet, ORC and Delta files as DataFrames."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa

from sparkeval.settings import Settings
from sparkeval.sources.arrow_types import SPARK_SCHEMA_KEY, in_nanoseconds
from sparkeval.sources.fragments import StoredFile
from sparkeval.sources.listing import Listing, Location, ancestry
from sparkeval.sources.locations import SCHEME_PATTERN
from sparkeval.sources.references import referenced_columns, unsubstituted
from sparkeval.sources.spark.frames import STRICT_READING, reading
from sparkeval.spark.interop import quote_name, spark_errors, spark_schema, to_spark

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession
    from pyspark.sql.types import StructType

    from sparkeval.sources.partitions import PartitionFolder

FILE = "__sparkeval_file"
_URL = "__sparkeval_url"


def narrowed(listing: Listing, folders: Collection[str]) -> Listing:
    """The roots cut down to the folders, so that Spark does not list the other partitions."""
    roots = set(listing.roots)
    whole = [folder for folder in folders if not roots.isdisjoint(ancestry(folder))]
    files = [root for root in listing.roots if root.rpartition("/")[0] in folders]
    return replace(listing, roots=(*whole, *files))


def load_listing(
    listing: Listing, folders: Mapping[str, PartitionFolder], kind: str, schema: StructType, spark: SparkSession
) -> DataFrame:
    """The files as a DataFrame. Spark finds partitions below one base only, so each table is loaded by itself."""
    location = listing.location
    if not next(iter(folders.values())).values:
        return spark.read.load([location.for_spark(root) for root in listing.roots], kind, schema, **STRICT_READING)
    frames = []
    for table in sorted({folder.table for folder in folders.values()}):
        roots = [location.for_spark(root) for root in listing.roots if table in ancestry(root)]
        frames.append(spark.read.load(roots, kind, schema, basePath=location.url(table), **STRICT_READING))
    return reduce(lambda left, right: left.unionByName(right), frames)


def schema_for_spark(schema: pa.Schema, settings: Settings) -> StructType | None:
    """The schema to read the files by, or None where only Spark can tell it.

    Spark's own inference costs a job, and fails on types that it lacks even in columns that are not used.
    """
    from pyspark.sql.types import LongType, StructField, StructType

    written = json.loads((schema.metadata or {}).get(SPARK_SCHEMA_KEY, "{}")).get("fields", [])
    # Only Spark's note in the footer knows of ML Vectors and class names.
    annotated = {field["name"]: field for field in written if field["metadata"] or '"udt"' in json.dumps(field["type"])}
    used = referenced_columns(settings, schema.names)
    fields = []
    for field in schema:
        try:
            if field.name in annotated and field.name in used:
                fields.append(StructField.fromJson(annotated[field.name]))
            elif in_nanoseconds(field.type):
                fields.append(StructField(field.name, LongType()))
            elif not pa.types.is_null(field.type):
                fields.extend(spark_schema(pa.schema([field])))
            elif field.name in used:
                return None
        except (TypeError, ImportError):
            if field.name in used:
                return None
    return StructType(fields)


def with_nanoseconds_as_times(frame: DataFrame, schema: pa.Schema) -> DataFrame:
    """Turns the nanosecond times that pandas writes, which Spark reads only as integers, back into timestamps."""
    from pyspark.sql.functions import expr

    times = {}
    for field in schema:
        if in_nanoseconds(field.type) and (field.name, "bigint") in frame.dtypes:
            nanos = unsubstituted(quote_name(field.name))
            micros = f"(({nanos} - pmod({nanos}, 1000)) div 1000)"
            local = f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * {micros}"
            times[field.name] = expr(f"timestamp_micros({micros})" if field.type.tz else local)
    return frame.withColumns(times) if times else frame


def has_spark_delta(spark: SparkSession) -> bool:
    """Whether `format("delta")` works. Asked to load no path, a Spark that has it complains of the path."""
    try:
        spark.read.format("delta").load().schema  # noqa: B018
    except spark_errors() as error:
        return not any(sign in str(error) for sign in ("DATA_SOURCE_NOT_FOUND", "Failed to find"))
    return True


def load_delta(url: str, version: int | None, description: str, spark: SparkSession) -> DataFrame:
    options = {} if version is None else {"versionAsOf": str(version)}
    with reading(description):
        frame = spark.read.format("delta").options(**options, **STRICT_READING).load(url)
        frame.schema  # noqa: B018
    return frame


def load_delta_files(
    files: Sequence[StoredFile], schema: pa.Schema, location: Location, settings: Settings, spark: SparkSession
) -> DataFrame:
    """The listed files as plain Parquet. Partition values come from the log, whatever the folders say."""
    from pyspark.sql import functions as sql
    from pyspark.sql.types import StructType

    partitions = pa.schema([schema.field(name) for name in files[0].partition])
    fields = [
        field
        for field in StructType.fromJson(json.loads(schema.metadata[SPARK_SCHEMA_KEY]))
        if field.name not in partitions.names
    ]
    paths = [location.for_spark(file.path) for file in files]
    frame = spark.read.load(paths, "parquet", StructType(fields), **STRICT_READING)
    if not referenced_columns(settings, partitions.names):
        return frame.withColumns({name: sql.lit(None) for name in partitions.names}) if partitions else frame
    values = pa.Table.from_pylist([file.partition for file in files], partitions)
    urls = [location.url(file.path) for file in files]
    return join_by_file(frame.withColumn(FILE, file_name()), urls, values).drop(FILE)


def join_by_file(frame: DataFrame, urls: Sequence[str], values: pa.Table) -> DataFrame:
    """Adds each file's row of `values` to the rows whose column FILE, from `file_name`, names it."""
    from pyspark.sql import functions as sql

    names = pa.array([re.sub(SCHEME_PATTERN, "", url) for url in urls])
    by_file = to_spark(frame.sparkSession, values.append_column(_URL, names))
    name = sql.regexp_replace(FILE, SCHEME_PATTERN, "")
    joined = frame.drop(*values.column_names).join(sql.broadcast(by_file), name == by_file[_URL], "left")
    unmatched = sql.raise_error(sql.concat(sql.lit("No partition is known for "), name))
    return joined.where(sql.when(sql.col(_URL).isNull(), unmatched).otherwise(True)).drop(_URL)


def file_name() -> Column:
    """The file that a row comes from, as a user would write it."""
    from pyspark.sql import functions as sql

    url = sql.url_decode(sql.regexp_replace("_metadata.file_path", r"\+", "%2B"))
    return sql.regexp_replace(url, "^file:/*(?=/)|(?<=://)[^/@]*:[^@]*@", "")
