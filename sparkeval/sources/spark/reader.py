"""Paths that only Spark can reach: on a remote server, or with the cluster's own credentials."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import TYPE_CHECKING, Any

from sparkeval.errors import DataError
from sparkeval.settings import Settings
from sparkeval.sources.commit_logs import DELTA, LOGS, STREAM, log_in, refuse_logs_in
from sparkeval.sources.delta import delta_source
from sparkeval.sources.formats import file_format, is_text
from sparkeval.sources.listing import GLOB, ancestry, escape_glob
from sparkeval.sources.locations import LOCAL, S3_SCHEMES, on_databricks, s3_endpoint, split_url, without_credentials
from sparkeval.sources.partitions import folder_values
from sparkeval.sources.source import Source
from sparkeval.sources.spark.frames import STRICT_READING, frame_source, reading
from sparkeval.sources.spark.text import spark_text_source
from sparkeval.sources.text.files import TextFile
from sparkeval.spark.interop import is_connect, spark_setting
from sparkeval.spark.session import LazySpark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SAMPLE_LINES = 5000


def is_remote(spark: Any) -> bool:
    """Whether the session's driver is on another machine."""
    return is_connect(spark) and spark.client.host not in ("localhost", "127.0.0.1", "::1", "[::1]")


def is_databricks(spark: SparkSession) -> bool:
    return on_databricks() or (is_remote(spark) and any(metadata.distributions(name="databricks-connect")))


def default_filesystem(spark: SparkSession) -> str:
    return _hadoop_setting(spark, "fs.defaultFS")


def unambiguous(path: str, spark: SparkSession | None) -> str:
    """The path as a URL, where Spark would take the bare one for another place than Python does."""
    if path.startswith("~"):
        return LOCAL + os.path.abspath(os.path.expanduser(path))
    if on_databricks() or is_remote(spark):
        if path.startswith("/dbfs/"):
            return "dbfs:" + path.removeprefix("/dbfs")
        if path.startswith("/Workspace/"):
            return LOCAL + path
    return path


def why_only_spark(path: str, spark: SparkSession) -> str | None:
    """The reason, if `path` may mean other files to Spark than it does on this machine."""
    scheme, host, rest = split_url(path)
    if on_databricks() and (scheme in ("", "dbfs") or (scheme == "file" and rest.startswith("/Workspace/"))):
        return None if scheme or path.startswith("/Volumes/") else "the path is in Databricks' filesystem"
    if is_connect(spark):
        if scheme in ("", "file", "dbfs") and is_remote(spark):
            return "the path is on a Spark Connect server"
    elif not scheme and not default_filesystem(spark).startswith("file:"):
        return "the path is in the cluster's default filesystem"
    if scheme in S3_SCHEMES and not s3_endpoint():
        endpoint = _hadoop_setting(spark, f"fs.s3a.bucket.{host}.endpoint") or _hadoop_setting(spark, "fs.s3a.endpoint")
        if endpoint and "amazonaws.com" not in endpoint:
            return "Spark has its own S3 endpoint, and AWS_ENDPOINT_URL is not set"
    return None


def _hadoop_setting(spark: Any, name: str) -> str:
    if is_connect(spark):
        return spark_setting(spark, f"spark.hadoop.{name}")
    return str(spark._jsparkSession.sessionState().newHadoopConf().get(name) or "")


def spark_source(
    paths: Sequence[str], reason: str, description: str, settings: Settings, spark: SparkSession
) -> Source:
    """A source for paths that Spark lists and reads. `reason` says why pyarrow cannot."""
    paths = [path.rstrip("/") for path in paths]
    is_one_folder = len(paths) == 1 and not GLOB.search(paths[0])
    if is_one_folder and settings.input_format in (None, "delta") and log_in(paths[0], [DELTA], spark):
        return delta_source(paths[0], None, "", settings, LazySpark(spark))
    refuse_delta_settings(description, settings)
    with reading(description):
        listing = spark.read.load(list(paths), "binaryFile")
        found = sorted(listing.select("path", "length").collect())
    # binaryFile has four columns of its own.
    partitions = listing.columns[4:]
    files = [
        TextFile(
            without_credentials(path),
            escape_glob(path),
            size,
            partial(_read_start, escape_glob(path), spark),
            folder_values(path.split("/")[-1 - len(partitions) : -1]),
        )
        for path, size in found
    ]
    names = [file.name for file in files]
    logs = [STREAM] if is_text(names, settings) else LOGS
    # Spark follows a stream's log only in the one folder that it is given.
    if not (is_one_folder and log_in(paths[0], [STREAM], spark)):
        below = [path + "/*" * depth for path in paths for depth in range(1, len(partitions) + 1)]
        around = [*_above([*paths, *(path for path, _ in found[:1])]), *below]
        refuse_logs_in(dict.fromkeys(around), logs, description, spark)
    kind = file_format(names, settings, lambda: files[0].read_start(4), description)
    if kind in ("csv", "json"):
        return spark_text_source(files, kind, reason, description, settings, spark)
    return read_by_spark(paths, kind, reason, description, settings, spark)


def read_by_spark(
    paths: Sequence[str], kind: str, reason: str, description: str, settings: Settings, spark: SparkSession
) -> Source:
    # Merging reads every footer, so a damaged file or a clash of types shows before the scan.
    with reading(description):
        frame = spark.read.load(list(paths), kind, mergeSchema=True, **STRICT_READING)
        frame.schema  # noqa: B018
    return replace(frame_source(frame, settings, description), dataset=reason)


def refuse_delta_settings(description: str, settings: Settings) -> None:
    if settings.version is not None or settings.input_format == "delta":
        name = "input_format" if settings.version is None else "version"
        raise DataError(f"{name} asks for a Delta table, but {description} is not the folder of one.")


def _above(paths: Sequence[str]) -> list[str]:
    """Each path, and every folder above it."""
    rests = [(path, split_url(path)[2]) for path in paths]
    return [path.removesuffix(rest) + folder for path, rest in rests for folder in (*ancestry(rest), "")]


def _read_start(path: str, spark: SparkSession, count: int) -> bytes:
    with reading(without_credentials(path)):
        lines = spark.read.text(path, lineSep="\n").selectExpr("cast(value as binary)").head(_SAMPLE_LINES)
    start = b"\n".join(row[0] for row in lines)
    # The caller takes fewer than `count` bytes for the whole file, so a sample that was cut short is padded.
    return start[:count] if len(lines) < _SAMPLE_LINES else (start + b"\n").ljust(count)[:count]
