"""Turns whatever the user named as data into a Source."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from sparkeval.errors import DataError
from sparkeval.settings import Settings
from sparkeval.sources.columnar import columnar_source
from sparkeval.sources.commit_logs import DELTA, LOGS, STREAM, needs_spark
from sparkeval.sources.delta import delta_source
from sparkeval.sources.formats import file_format, is_text
from sparkeval.sources.listing import Listing, list_files, locate
from sparkeval.sources.locations import UnreachableError, without_credentials
from sparkeval.sources.memory import memory_source
from sparkeval.sources.source import Source
from sparkeval.sources.spark.frame_files import with_its_files
from sparkeval.sources.spark.frame_snapshots import with_snapshot
from sparkeval.sources.spark.frames import catalog_source, frame_source
from sparkeval.sources.spark.reader import (
    is_remote,
    read_by_spark,
    refuse_delta_settings,
    spark_source,
    unambiguous,
    why_only_spark,
)
from sparkeval.sources.text.source import read_start, text_source
from sparkeval.spark.interop import is_connect
from sparkeval.spark.session import LazySpark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_MAX_PATHS_SHOWN = 3


def open_source(data: Any, settings: Settings, spark: SparkSession | None = None) -> Source:
    """`data` is a DataFrame, a table in memory, `table:NAME`, or one or more paths or globs."""
    lazy = LazySpark(spark)
    entries = list(data) if isinstance(data, list | tuple) else [data]
    if entries and all(isinstance(entry, str | os.PathLike) and os.fspath(entry) for entry in entries):
        paths = [os.fsdecode(entry) for entry in entries]
        if len(paths) == 1 and paths[0].startswith("table:"):
            session = lazy.get(f"{paths[0]} is a catalog's table")
            return _of_frame(catalog_source(paths[0].removeprefix("table:"), settings, session), settings)
        source = _open_paths(paths, settings, lazy)
        source.spark = lazy
        return source if source.snapshot else with_snapshot(source)
    refuse_delta_settings("data", settings)
    if hasattr(type(data), "isStreaming"):
        return _of_frame(frame_source(data, settings), settings)
    if hasattr(type(data), "to_spark"):
        return _of_frame(frame_source(data.to_spark(), settings), settings)
    return memory_source(data, settings, lazy)


def _of_frame(source: Source, settings: Settings) -> Source:
    return with_its_files(with_snapshot(source), settings)


def _open_paths(paths: list[str], settings: Settings, spark: LazySpark) -> Source:
    rest = len(paths) - _MAX_PATHS_SHOWN
    description = ", ".join(map(without_credentials, paths[:_MAX_PATHS_SHOWN]))
    description += f" and {rest:,} more" if rest > 0 else ""
    session = spark.existing
    if is_remote(session) and any(path.startswith("~") for path in paths):
        raise DataError(
            f"{description} is on this machine, which the Spark Connect server cannot see. "
            "Give a pandas DataFrame, or a path that the server can read."
        )
    paths = [unambiguous(path, session) for path in paths]
    if session and (reason := why_only_spark(paths[0], session)):
        return spark_source(paths, reason, description, settings, session)
    try:
        location, (first, *others) = locate(paths)
        if not others and settings.input_format in (None, "delta") and location.holds(f"{first}/{DELTA.folder}"):
            source = delta_source(location.url(first), location, first, settings, spark)
            # Where deltalake could not list the files, the cluster's Delta may.
            return _of_frame(source, settings) if isinstance(source.dataset, str) else source
        return _open_listing(list_files(location, [first, *others]), description, settings, spark)
    except UnreachableError as error:
        return spark_source(paths, str(error), description, settings, spark.get(str(error)))
    except FileNotFoundError as error:
        missing = f"Nothing was found at {error}."
        if (location.is_local and not is_connect(session)) or not spark.if_installed():
            raise DataError(missing) from None
        # Spark may see more: it has other credentials, or is a server behind a forwarded port.
        try:
            return spark_source(paths, "only Spark finds the path", description, settings, spark.get())
        except DataError as refusal:
            raise DataError(f"{missing} {refusal}") from None


def _open_listing(listing: Listing, description: str, settings: Settings, spark: LazySpark) -> Source:
    location, paths = listing.location, [file.path for file in listing.files]
    has_log = needs_spark(listing, [STREAM] if is_text(paths, settings) else LOGS, description)
    kind = file_format(paths, settings, lambda: read_start(location, paths[0], 4), description)
    refuse_delta_settings(description, settings)
    if has_log:
        roots = [location.for_spark(root) for root in listing.roots]
        reason = "a commit log says which files count, and only Spark reads it"
        if kind in ("csv", "json"):
            return spark_source(roots, reason, description, settings, spark.get(reason))
        return read_by_spark(roots, kind, reason, description, settings, spark.get(reason))
    if kind in ("csv", "json"):
        return text_source(listing, kind, description, settings, spark)
    return columnar_source(listing, kind, description, settings, spark)
