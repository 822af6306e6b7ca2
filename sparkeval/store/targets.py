"""Opens a target for reading or writing, and refuses one that is not ours to write."""

import os
from contextlib import suppress

from sparkeval.errors import SettingsError, StoreError, listed, suggestion
from sparkeval.sources.locations import (
    S3_SCHEMES,
    UnreachableError,
    open_filesystem,
    spark_url,
    split_url,
    without_credentials,
)
from sparkeval.sources.spark.reader import unambiguous, why_only_spark
from sparkeval.spark.interop import quote_table
from sparkeval.spark.session import spark_is_there
from sparkeval.store.backend import Backend, retrying
from sparkeval.store.target_locations import ArrowFolder, Catalog, SparkFolder, SparkGetter, TargetLocation

Target = str | os.PathLike[str]

FORMATS = ("parquet", "delta")


def open_saved(target: Target, spark: SparkGetter) -> Backend:
    if (backend := open_if_saved(target, spark)) is None:
        shown = without_credentials(os.fspath(target))
        raise StoreError(f"{shown} holds no saved runs. Name the target that they were written to.")
    return backend


def open_if_saved(target: Target, spark: SparkGetter) -> Backend | None:
    location = _locate(target, spark)
    found = retrying(location.find_format)
    return None if found is None else location.backend(found)


def canonical_name(target: Target) -> str:
    """One name for the usual ways to spell a target."""
    text = without_credentials(os.fspath(target))
    scheme, host, path = split_url(text)
    if text.startswith("table:"):
        return text.replace("`", "").casefold()
    if scheme in ("", "file"):
        return os.path.realpath(os.path.expanduser(path))
    return f"{'s3' if scheme in S3_SCHEMES else scheme}://{host}{path.rstrip('/')}"


def open_for_writing(target: Target, format: str | None, spark: SparkGetter) -> tuple[Backend, bool]:
    """The backend, and whether sparkeval has written to the target before. A target keeps its format."""
    if format not in (None, *FORMATS):
        raise SettingsError(f"format cannot be {format!r}. {suggestion(format, FORMATS)}")
    location = _locate(target, spark)
    retrying(location.check_writable)
    found = retrying(location.find_format)
    # What we see may be the work of a job that is making the target now. Its records came first.
    if not found and (contents := retrying(location.contents)) and not (found := retrying(location.find_format)):
        raise StoreError(
            f"The target {location.target} holds {listed(sorted(contents), 4)}, and no runs of sparkeval's. "
            "Nothing was changed. Name a new or empty target."
        )
    format = format or found or location.default_format()
    if found not in (None, format):
        raise StoreError(
            f"The target {location.target} holds runs as {found}, but format is {format!r}. "
            f"Set format to {found!r}, or name another target."
        )
    backend = location.backend(format)
    retrying(backend.check_safe)
    return backend, found is not None


def _locate(target: Target, spark: SparkGetter) -> TargetLocation:
    text = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    if not text.strip():
        raise SettingsError(f"target is {target!r}, but must be a path or table:catalog.schema.name.")
    if text.startswith("table:"):
        return Catalog(text, spark, quote_table(text.removeprefix("table:")))
    session = spark() if spark_is_there() else None
    shown, path = without_credentials(text), unambiguous(text, session).rstrip("/")
    # A path means what it means to Spark, for a cluster's driver may lose its own disk with the job.
    if session is None or text.startswith("~") or not why_only_spark(path, session):
        with suppress(UnreachableError):
            filesystem, root = open_filesystem(path)
            folder = ArrowFolder(
                shown, spark, filesystem, root, spark_url(root) if split_url(path)[0] in ("", "file") else path
            )
            # A cluster may keep its credentials in Spark's settings, where pyarrow does not look.
            if filesystem.type_name == "local" or session is None or folder.is_readable():
                return folder
    return SparkFolder(shown, spark, path)
