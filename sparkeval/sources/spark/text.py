"""CSV and JSON Lines files whose bytes Spark fetches, for the same reader as everywhere else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import groupby, pairwise
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.errors import DataError
from sparkeval.settings import Settings
from sparkeval.sources.formats import COMPRESSED
from sparkeval.sources.locations import SCHEME_PATTERN, without_credentials
from sparkeval.sources.source import Source
from sparkeval.sources.spark.dataset_frames import explain_failure, refusal_in_task
from sparkeval.sources.spark.frames import STRICT_READING, filtered, reading
from sparkeval.sources.text.blocks import BLOCK_BYTES
from sparkeval.sources.text.files import TextFile, TextTable, has_plain_lines, is_split, open_text
from sparkeval.sources.text.reader import TextReader
from sparkeval.spark.interop import spark_schema, to_arrow
from sparkeval.spark.session import LazySpark
from sparkeval.spark.shipping import shipped

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def spark_text_source(
    files: Sequence[TextFile], kind: str, reason: str, description: str, settings: Settings, spark: SparkSession
) -> Source:
    table = open_text(files, kind, settings, lambda survey: collect_by_spark(survey, description, spark))
    with reading(description):
        frame = filtered(text_frame(table, spark), table.where)
    return Source(description, lambda: frame, reason, explain_failure=explain_failure, spark=LazySpark(spark))


def collect_by_spark(table: TextTable, description: str, spark: SparkSession) -> pa.Table:
    with reading(description, explain_failure):
        return to_arrow(text_frame(table, spark))


def text_frame(table: TextTable, spark: SparkSession) -> DataFrame:
    """The rows before `where`. Spark gives each large file as lines, and each of the others as one value."""
    paths: dict[bool, list[str]] = {}
    for file, reader in table.readers:
        by_line = is_split(file, reader) or (file.name.endswith(COMPRESSED) and has_plain_lines(reader))
        paths.setdefault(by_line, []).append(file.for_spark)
    stage = shipped(partial(_parsing, {_key(file.name): reader for file, reader in table.readers}, table.schema.names))
    frames = [
        spark.read.options(**STRICT_READING)
        .text(group, wholetext=not by_line, lineSep="\n")
        .selectExpr(
            "_metadata.file_path",
            "_metadata.file_block_start",
            "concat(cast(value as binary), X'0A') AS bytes" if by_line else "cast(value as binary) AS bytes",
        )
        .mapInArrow(stage, spark_schema(table.schema))
        for by_line, group in paths.items()
    ]
    return reduce(lambda left, right: left.union(right), frames)


def _key(url: str) -> str:
    return re.sub(SCHEME_PATTERN, "", without_credentials(url))


def _parsing(
    readers: Mapping[str, TextReader], columns: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    try:
        for (url, start), chunks in groupby(_chunks(batches), lambda chunk: chunk[0]):
            yield from readers[_key(unquote(url))].batches((data for _, data in chunks), columns, not start)
    except DataError as error:
        raise refusal_in_task(error) from None


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[str, int], bytes]]:
    """The bytes in order, each with its file and the offset at which Spark's piece of that file starts."""
    for urls, starts, values in (batch.columns for batch in batches if len(batch)):
        changes = pc.or_(pc.not_equal(urls[1:], urls[:-1]), pc.not_equal(starts[1:], starts[:-1]))
        edges = [0, *(at + 1 for at in pc.indices_nonzero(changes).to_pylist()), len(values)]
        for first, end in pairwise(edges):
            data = b"".join(values[first:end].to_pylist())
            for at in range(0, len(data), BLOCK_BYTES):
                yield (urls[first].as_py(), starts[first].as_py()), data[at : at + BLOCK_BYTES]
