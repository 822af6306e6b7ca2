"""Partition columns: their values from `name=value` folders, and the pruning of files by those values."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from sparkeval.errors import DataError, SettingsError
from sparkeval.sources.datasets import unfit_filter
from sparkeval.sources.listing import Listing, ancestry
from sparkeval.sources.references import conditions, in_sql
from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.spark.frames import filtered
from sparkeval.sources.sql.coercion import coercion_of
from sparkeval.sources.sql.terms import evaluate
from sparkeval.sources.sql.translation import NoSuchColumn, translate_filter
from sparkeval.spark.interop import spark_errors, spark_setting, to_arrow, to_spark
from sparkeval.spark.session import LazySpark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
    from pyspark.sql.types import StructType

_NULL = "__HIVE_DEFAULT_PARTITION__"
_POSITION = "__sparkeval_position"
# Whatever Spark might infer to be a number or a time starts like this.
_MAYBE_TYPED = re.compile(r"\s*[-+]?(?:[\d.]|NaN|Infinity)|T\d")
_PLAIN_TYPES = (
    (r"-?[0-9]{1,10}", pa.int32()),
    (r"-?[0-9]{1,18}", pa.int64()),
    (r"-?[0-9]{1,9}(\.[0-9]+)?", pa.float64()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
)
_DIFFERS_BY_ROW = re.compile(
    r"\b(?:rand\w*|uniform|uuid|shuffle|monotonically_\w+|spark_partition_id|input_file_\w+|\w*reflect"
    r"|java_method)\s*\(",
    re.IGNORECASE,
)


class PartitionFolder(NamedTuple):
    """A folder of data files: the table that it belongs to, and its partition values as text."""

    table: str
    values: Mapping[str, str | None]


def folder_values(names: Iterable[str]) -> dict[str, str | None]:
    pairs = (name.partition("=") for name in names)
    return {unquote(name): None if value == _NULL else unquote(value) for name, _, value in pairs}


def read_folders(listing: Listing) -> dict[str, PartitionFolder]:
    """Each folder that holds data files. A layout in which Spark would skip files is refused."""
    roots = set(listing.roots)
    folders: dict[str, PartitionFolder] = {}
    for path, file in {file.path.rpartition("/")[0]: file.path for file in listing.files}.items():
        table = path
        while len(table) > len(listing.base) and "=" in posixpath.basename(table):
            table = posixpath.dirname(table)
        values = folder_values(path[len(table) :].split("/")[1:])
        if root := next((above for above in ancestry(posixpath.dirname(table)) if above in roots), None):
            glob = listing.location.shown(root) + "/*" * table[len(root) :].count("/")
            raise DataError(
                f"{listing.location.shown(file)} lies in a subfolder that is not a partition (name=value). "
                f"Say which files to read with a glob, such as {glob}."
            )
        first_path, first = next(iter(folders.items()), (path, PartitionFolder(table, values)))
        if list(values) != list(first.values):
            raise DataError(
                f"{listing.location.shown(file)} is partitioned by {list(values)}, but the files in "
                f"{listing.location.shown(first_path)} by {list(first.values)}. Name one kind with a glob."
            )
        folders[path] = PartitionFolder(table, values)
    return folders


def typed_values(
    folders: Collection[PartitionFolder],
    used: Collection[str],
    spark: LazySpark,
    inferred_schema: Callable[[SparkSession], StructType],
) -> pa.Table:
    """One row a folder. The columns in `used` have the types that Spark infers; the others stay text."""
    names = list(next(iter(folders)).values)
    texts = {name: [folder.values[name] for folder in folders] for name in names}
    columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
    for name in used if used and _infers_types(spark) else ():
        if (plain := _plainly_typed(texts[name])) is not None:
            columns[name] = plain
        else:
            session = spark.get(f"only Spark can tell the type of the partition column {name!r}")
            frame = to_spark(session, pa.table({"value": columns[name]}))
            columns[name] = to_arrow(frame.select(frame.value.cast(inferred_schema(session)[name].dataType)))[0]
    return pa.table(columns)


def _infers_types(spark: LazySpark) -> bool:
    setting = "spark.sql.sources.partitionColumnTypeInference.enabled"
    return spark.existing is None or spark_setting(spark.existing, setting) != "false"


def _plainly_typed(texts: list[str | None]) -> pa.Array | None:
    """The values in the type that Spark would infer, or None if that is not plain. Spark would list every file."""
    present = {text for text in texts if text is not None}
    if not present or not all(map(_MAYBE_TYPED.match, present)):
        return pa.array(texts, pa.string())
    for pattern, kind in _PLAIN_TYPES:
        # A cast fails on a number that is too large, and on a day that does not exist.
        with suppress(pa.ArrowInvalid):
            if all(re.fullmatch(pattern, text) for text in present):
                return pa.array(texts, pa.string()).cast(kind)
    return None


def prune(where: str | None, values: pa.Table, spark: LazySpark) -> tuple[set[int] | None, bool]:
    """Applies the filter to the partition values, which have a row for each folder or file.

    Returns the rows that it may keep, or None for all, and whether that applies the whole filter. It does for `day =
    3`, but not for `day = 3 AND score > 0.5`.
    """
    parts = conditions(where) if where else []
    candidates = [part for part in parts if in_sql(part, values.column_names) and not _DIFFERS_BY_ROW.search(part)]
    if not candidates:
        return None, not parts
    numbered = values.append_column(_POSITION, pa.array(range(values.num_rows)))
    batch, applied = numbered.combine_chunks().to_batches()[0], 0
    try:
        for part in candidates:
            # Such a part needs the files' columns.
            with suppress(NoSuchColumn):
                batch = batch.filter(evaluate(translate_filter(part, values.schema, coercion_of(spark)), batch))
                applied += 1
    except NeedsSpark as error:
        kept, applied = _prune_by_spark(candidates, numbered, spark.get(unfit_filter(where, error)))
        return kept, applied == len(parts)
    return set(batch.column(_POSITION).to_pylist()), applied == len(parts)


def _prune_by_spark(parts: Sequence[str], numbered: pa.Table, spark: SparkSession) -> tuple[set[int] | None, int]:
    frame = to_spark(spark, numbered)
    applied = 0
    # A part that Spark refuses here needs the files' columns or is wrong. The whole table shows which.
    for part in parts:
        with suppress(SettingsError):
            frame = filtered(frame, part)
            applied += 1
    try:
        return {row[0] for row in frame.select(_POSITION).collect()}, applied
    except spark_errors():
        return None, 0
