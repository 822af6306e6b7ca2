"""Folders whose commit log says which files count. Read as plain files, they give rows that are gone."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from sparkeval.errors import DataError, SparkevalError
from sparkeval.sources.listing import THREADS, Listing, Location, ancestry, children
from sparkeval.sources.locations import without_credentials
from sparkeval.spark.interop import spark_errors

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class CommitLog(NamedTuple):
    folder: str
    # A glob that some file in that folder matches.
    entry: str
    # What such a folder is called in messages.
    owner: str
    advice: str

    def refusal(self, description: str, table: str) -> DataError:
        return DataError(
            f"{description} would read the files of the {self.owner} {table} without its commit log, which "
            f"brings back deleted or uncommitted rows. {self.advice}"
        )


_BY_FOLDER = "Give that folder alone as data, leave input_format out, and choose partitions with where."
_BY_NAME = "Read it as a table: give it as table:NAME or as a DataFrame."
DELTA = CommitLog("_delta_log", "*.json", "Delta table", _BY_FOLDER)
STREAM = CommitLog("_spark_metadata", "[0-9]*", "stream output", _BY_FOLDER)
ICEBERG = CommitLog("metadata", "*.metadata.json*", "Iceberg table", _BY_NAME)
HUDI = CommitLog(".hoodie", "hoodie.properties", "Hudi table", _BY_NAME)
LOGS = (DELTA, ICEBERG, HUDI, STREAM)
# Databricks leaves these beside the files that it writes.
_DATABRICKS = CommitLog("", "", "Databricks output", "Name folders, not the files in them.")
_DATABRICKS_MARKERS = ("_started_", "_committed_")


def needs_spark(listing: Listing, logs: Sequence[CommitLog], description: str) -> bool:
    """Whether a log applies that Spark's own file reader follows. Raises for one that no file reader would."""
    location, found = listing.location, _find(listing, logs)
    for log, table in found:
        if log is not STREAM or listing.roots != (table,):
            raise log.refusal(description, location.shown(table))
    named = {posixpath.dirname(file.path) for file in listing.files} & {*map(posixpath.dirname, listing.roots)}
    for marker in filter(_is_from_databricks, listing.seen_by_globs):
        if (folder := posixpath.dirname(marker)) in named:
            raise _DATABRICKS.refusal(description, location.shown(folder))
    return bool(found) or any(map(_is_from_databricks, listing.markers))


def _is_from_databricks(marker: str) -> bool:
    return posixpath.basename(marker).startswith(_DATABRICKS_MARKERS)


def _find(listing: Listing, logs: Sequence[CommitLog]) -> list[tuple[CommitLog, str]]:
    """Each log below, beside or above the listed files, and the folder that it belongs to."""
    location, by_folder = listing.location, {log.folder: log for log in logs}
    starts = set(listing.fixed_folders)
    if location.is_local:
        starts |= {os.path.dirname(real) for root in listing.roots if (real := os.path.realpath(root)) != root}
    above = [
        f"{folder}/{name}"
        for folder in {ancestor for start in starts for ancestor in ancestry(start)}
        for name in by_folder
    ]
    with ThreadPoolExecutor(THREADS) as pool:
        exists = list((map if location.is_local else pool.map)(location.holds, above))
    holders = {
        folder for folder in {posixpath.dirname(file.path) for file in listing.files} for folder in ancestry(folder)
    }
    near = [*listing.markers, *(path for path in listing.seen_by_globs if posixpath.dirname(path) in holders), *holders]
    candidates = {path for path, is_there in zip(above, exists, strict=True) if is_there} | set(near)
    return [
        (log, posixpath.dirname(path))
        for path in sorted(candidates)
        if (log := by_folder.get(posixpath.basename(path)))
        and (log is not ICEBERG or _holds_entry(location, path, log))
    ]


def _holds_entry(location: Location, folder: str, log: CommitLog) -> bool:
    with suppress(SparkevalError):
        return any(fnmatchcase(info.base_name, log.entry) for info in children(location, folder))
    return False


def log_in(folder: str, logs: Iterable[CommitLog], spark: SparkSession) -> CommitLog | None:
    """The log that Spark finds in a folder, which may be a glob."""
    # The entries are named, because Spark skips a folder whose name starts with an underscore or a dot.
    patterns = {f"{log.folder}/{log.entry}": log for log in logs}
    with suppress(*spark_errors()):
        entries = spark.read.text(f"{folder}/{{{','.join(patterns)}}}").inputFiles()
        # Spark raises if nothing matches, but never lists the entries of a stream's log.
        name = entries[0].split("/")[-2] if entries else STREAM.folder
        return next((log for log in patterns.values() if log.folder == name), None)
    return None


def refuse_logs_in(folders: Iterable[str], logs: Sequence[CommitLog], description: str, spark: SparkSession) -> None:
    for folder in folders:
        if log := log_in(folder, logs, spark):
            raise log.refusal(description, without_credentials(folder))
