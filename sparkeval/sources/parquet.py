"""Reads and compares the footers of Parquet and ORC files."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import pyarrow as pa

from sparkeval.errors import DataError
from sparkeval.settings import Settings
from sparkeval.sources.arrow_types import in_nanoseconds, nearest_spark_type
from sparkeval.sources.listing import THREADS
from sparkeval.sources.locations import UnreachableError, check_readable
from sparkeval.sources.references import named, referenced_columns

# Past this many, reading every footer on the driver would delay the scan.
MAX_COUNTED_FILES = 64
# The second is that of an encrypted footer.
_ENDINGS = {"parquet": (b"PAR1", b"PARE"), "orc": (b"ORC",)}


class Footer(NamedTuple):
    path: str
    schema: pa.Schema
    rows: int


def read_footer(filesystem: pa.fs.FileSystem, path: str, kind: str = "parquet") -> Footer:
    try:
        with filesystem.open_input_file(path) as file:
            return Footer(path, *(_orc_footer(file) if kind == "orc" else _parquet_footer(file)))
    except (OSError, pa.ArrowException) as error:
        ending, name = check_readable(filesystem, path), "ORC" if kind == "orc" else "Parquet"
        if not ending:
            raise DataError(f"{path} is empty (0 bytes). Write it again or remove it.") from None
        if ending.startswith(_ENDINGS[kind]):
            # The file may use something that only Spark knows.
            hint = ". float16 needs pyarrow 15 or newer" if "LogicalType" in str(error) else ""
            raise UnreachableError(f"pyarrow cannot read {path}: {error}{hint}") from None
        raise DataError(
            f"{path} does not end as {name} does: it is cut short, or of another format. Write it again or remove it."
        ) from None


def _orc_footer(file: pa.NativeFile) -> tuple[pa.Schema, int]:
    from pyarrow.orc import ORCFile

    orc = ORCFile(file)
    # Spark takes every ORC timestamp for an instant.
    fields = [
        field.with_type(pa.timestamp("us", "UTC")) if pa.types.is_timestamp(field.type) else field
        for field in orc.schema
    ]
    return pa.schema(fields), orc.nrows


def _parquet_footer(file: pa.NativeFile) -> tuple[pa.Schema, int]:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file)

    @cache
    def instants() -> set[str]:
        return {column.path for column in parquet.schema if column.physical_type == "INT96"}

    def as_spark_reads(field: pa.Field, path: str) -> pa.Field:
        if pa.types.is_struct(field.type):
            return field.with_type(pa.struct([as_spark_reads(part, f"{path}.{part.name}") for part in field.type]))
        # Spark's default timestamp is an instant, which pyarrow shows as a time without a zone.
        is_instant = pa.types.is_timestamp(field.type) and path in instants()
        return field.with_type(pa.timestamp("us", "UTC")) if is_instant else field

    schema = parquet.schema_arrow
    if "timestamp" in str(pa.struct(schema)):
        schema = pa.schema([as_spark_reads(field, field.name) for field in schema], schema.metadata)
    return schema, parquet.metadata.num_rows


def check_footers(
    filesystem: pa.fs.FileSystem, paths: Sequence[str], settings: Settings | None, kind: str = "parquet"
) -> int | None:
    """The files' rows, if pyarrow can read them all.

    Raises where one is damaged, or differs from the first in a column that `settings` uses.
    """

    def readable(path: str) -> Footer | None:
        with suppress(UnreachableError):
            return read_footer(filesystem, path, kind)
        return None

    first = readable(paths[0])

    def check(path: str) -> int | None:
        footer = readable(path)
        if settings and first and footer and not footer.schema.equals(first.schema):
            _compare(first, footer, settings)
        return footer and footer.rows

    # A local footer takes less time than a switch of threads.
    is_local = filesystem.type_name == "local" and not paths[0].startswith(("/dbfs/", "/Volumes/"))
    with ThreadPoolExecutor(THREADS) as pool:
        counts = [first and first.rows, *(map if is_local else pool.map)(check, paths[1:])]
    return None if None in counts else sum(filter(None, counts))


def _compare(first: Footer, other: Footer, settings: Settings) -> None:
    for name in sorted(referenced_columns(settings, {*first.schema.names, *other.schema.names})):
        for lacking, holding in ((other, first), (first, other)):
            if not named([name], lacking.schema.names):
                raise DataError(
                    f"{lacking.path} has no column {name!r}, though {holding.path} has. "
                    "Evaluate files that agree, or write them again with one schema."
                )
        expected, found = (_comparable(_type_of(name, footer.schema)) for footer in (first, other))
        if expected != found:
            raise DataError(
                f"The column {name!r} is {found} in {other.path}, but {expected} in {first.path}. "
                "Evaluate files that agree, or write them again with one schema."
            )


def _type_of(name: str, schema: pa.Schema) -> pa.DataType:
    return schema.field(name if name in schema.names else min(named([name], schema.names))).type


def _comparable(kind: pa.DataType) -> pa.DataType:
    return pa.timestamp("ns", kind.tz and "UTC") if in_nanoseconds(kind) else nearest_spark_type(kind)
