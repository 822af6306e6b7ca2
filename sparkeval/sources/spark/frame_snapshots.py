"""The snapshot of the files behind a DataFrame."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote

from sparkeval.errors import SparkevalError
from sparkeval.sources.listing import DataFile, escape_glob, locate, stat_files
from sparkeval.sources.snapshots import Snapshot
from sparkeval.sources.source import Source
from sparkeval.sources.spark.frame_plans import input_files, logical_plan
from sparkeval.sources.spark.reader import why_only_spark
from sparkeval.spark.interop import spark_errors

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Spark and the table formats put a UUID in each file's name, and never write that name again.
_WRITTEN_ONCE = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}[^/]*$")
_NUMBERING = re.compile(r"#\d+|plan_id=\d+")


def with_snapshot(source: Source) -> Source:
    """The source with a snapshot of its DataFrame's files, or unchanged if Spark does not list them."""
    frame = source.frame
    with suppress(*spark_errors()):
        if urls := [unquote(url) for url in input_files(frame)]:
            stat = partial(_stat, spark=frame.sparkSession)
            files = [DataFile(url, 0) for url in urls if _WRITTEN_ONCE.search(url)]
            files += stat([url for url in urls if not _WRITTEN_ONCE.search(url)])
            return replace(source, snapshot=Snapshot(files, stat, _NUMBERING.sub("", logical_plan(frame))))
    return source


def _stat(urls: Sequence[str], spark: SparkSession) -> list[DataFile]:
    if not urls:
        return []
    if not why_only_spark(urls[0], spark):
        with suppress(SparkevalError):
            location, paths = locate(urls)
            url_of = dict(zip(paths, urls, strict=True))
            return [file._replace(path=url_of[file.path]) for file in stat_files(location, paths)]
    with suppress(*spark_errors()):
        listing = spark.read.option("recursiveFileLookup", "true").load([*map(escape_glob, urls)], "binaryFile")
        return [
            DataFile(*row) for row in listing.selectExpr("path", "length", "unix_micros(modificationTime)").collect()
        ]
    return []
