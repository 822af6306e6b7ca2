"""A Parquet or ORC file as a fragment."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparkeval.core.cells import Array
from sparkeval.errors import DataError
from sparkeval.settings import Settings
from sparkeval.sources import checksums
from sparkeval.sources.arrow_types import fields_at, is_ml_vector
from sparkeval.sources.deletion_vectors import DeletionVector
from sparkeval.sources.references import in_sql
from sparkeval.sources.sql.ranges import Range
from sparkeval.sources.sql.terms import field_at, rows_where

_BATCH_ROWS = 2**17
_BATCH_ELEMENTS = 2**19
# INT96, Spark's usual timestamp, overflows pyarrow's usual nanoseconds after the year 2262.
_READING: dict[str, Any] = {**checksums.VERIFYING, "coerce_int96_timestamp_unit": "us"}
_LEGACY_CALENDAR = (b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96")

# The type at each path into structs, such as ("scores", "a"). An ML Vector counts as one leaf.
Leaves = dict[tuple[str, ...], pa.DataType]


def batch_rows(vector_length: int) -> int:
    """How many rows to read at once. Long vectors get fewer, so that a batch's memory is bounded."""
    return min(_BATCH_ROWS, max(_BATCH_ELEMENTS // max(vector_length, 1), 16))


def used_parts(schema: pa.Schema, settings: Settings, also: Collection[str] = ()) -> pa.Schema:
    """The schema with each struct cut to the fields that the settings or `also` name. One with none stays whole."""
    sql = "\n".join([*settings.inputs(), settings.where or ""])

    def cut(field: pa.Field) -> pa.Field:
        if not pa.types.is_struct(field.type) or is_ml_vector(field.type):
            return field
        names = [part.name for part in field.type]
        # A field's name may also be given bare, spaces and all.
        used = in_sql(sql, names) | {name for name in names if name.strip().casefold() in sql.casefold()}
        used.update(name for name in names if name in also)
        return field.with_type(pa.struct([cut(part) for part in field.type if part.name in used or not used]))

    return pa.schema(map(cut, schema), schema.metadata)


def plain_type(kind: pa.DataType) -> str:
    """The type as text, without what varies between writers, such as dictionary encoding or a timestamp's unit."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return "timestamp"
    if pa.types.is_map(kind):
        return f"map<{plain_type(kind.key_type)}, {plain_type(kind.item_type)}>"
    if hasattr(kind, "value_type"):
        return f"list<{plain_type(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return f"struct<{', '.join(plain_type(field.type) for field in kind)}>"
    return str(kind).removeprefix("large_").removesuffix("_view")


def _is_text(kind: pa.DataType) -> bool:
    return not pa.types.is_primitive(kind) and plain_type(kind) == "string"


def _leaves(path: tuple[str, ...], kind: pa.DataType) -> Leaves:
    if not pa.types.is_struct(kind) or is_ml_vector(kind):
        return {path: kind}
    return {inner: leaf for part in kind for inner, leaf in _leaves((*path, part.name), part.type).items()}


def _has_legacy_calendar(file_notes: Mapping[bytes, bytes]) -> bool:
    """Whether Spark shifts the file's old dates and times when it reads them."""
    is_from_old_spark = file_notes.get(b"org.apache.spark.version", b"").startswith((b"2.", b"3.0."))
    return is_from_old_spark or any(note in file_notes for note in _LEGACY_CALENDAR)


def _without(batch: pa.RecordBatch, first_row: int, deleted: Array) -> pa.RecordBatch:
    """The batch without its deleted rows. `first_row` and the sorted `deleted` are positions in the file."""
    start, end = np.searchsorted(deleted, [first_row, first_row + len(batch)])
    is_kept = np.ones(len(batch), bool)
    is_kept[deleted[start:end] - first_row] = False
    bits = pa.py_buffer(np.packbits(is_kept, bitorder="little"))
    return rows_where(batch, pa.Array.from_buffers(pa.bool_(), len(batch), [None, bits]))


class StoredFile(NamedTuple):
    """A Parquet file, as a table's log or Spark lists it."""

    path: str
    size: int
    partition: Mapping[str, Any]
    deletions: DeletionVector | None = None

    def fragment(
        self, filesystem: pa.fs.FileSystem, schema: pa.Schema, ranges: Sequence[Range], may_lack_columns: bool = False
    ) -> FileFragment:
        path, size, partition, deletions = self
        return FileFragment(filesystem, path, size, "parquet", schema, partition, may_lack_columns, ranges, deletions)


class FileFragment(NamedTuple):
    """A file, or the row groups or stripes of it whose middle lies between the fractions `start` and `end`."""

    filesystem: pa.fs.FileSystem
    path: str
    size: int
    format: str
    schema: pa.Schema
    partition: Mapping[str, Any]
    # A Delta table's older files may lack a column, which is then null.
    may_lack_columns: bool = False
    # Row groups that lie outside one of these are skipped.
    ranges: Sequence[Range] = ()
    deletions: DeletionVector | None = None
    start: float = 0
    end: float = 1

    def part(self, start: float, end: float) -> FileFragment:
        return self._replace(size=int(self.size * (end - start)), start=start, end=end)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        wanted: Leaves = {}
        for name in columns:
            wanted |= {} if name in self.partition else _leaves((name,), self.schema.field(name).type)
        read, names = self._orc if self.format == "orc" else self._parquet, list(columns)
        deleted = self.deletions.positions(self.filesystem) if self.deletions else None
        with self.filesystem.open_input_file(self.path) as file:
            try:
                for first_row, batch in read(file, wanted):
                    if batch.schema.names != names or not self.partition.keys().isdisjoint(names):
                        batch = pa.RecordBatch.from_arrays([self._column(batch, name) for name in names], names)
                    yield batch if deleted is None else _without(batch, first_row, deleted)
            except OSError as error:
                if checksums.MISMATCH not in str(error):
                    raise
                raise DataError(
                    f"{self.path} is damaged: a page does not match its checksum. Write it again or remove it."
                ) from None

    def _parquet(self, file: pa.NativeFile, wanted: Leaves) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yields the position in the file of each batch's first row, and the batch."""
        is_local = self.filesystem.type_name == "local"
        options = _READING | ({"pre_buffer": False, "buffer_size": 2**20} if is_local else {"pre_buffer": True})
        parquet = pq.ParquetFile(file, **options)
        footer, stored = parquet.metadata, self._stored(parquet.schema_arrow, wanted)
        names = [".".join(path) for path in stored]
        if text := [".".join(path) for path, kind in stored.items() if _is_text(kind)]:
            parquet = pq.ParquetFile(file, metadata=footer, read_dictionary=text, **options)
        vectors = tuple(".".join(path) + "." for path, kind in stored.items() if pa.types.is_nested(kind))
        is_legacy = _has_legacy_calendar(footer.metadata or {})
        groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
        for index, first_row in self._in_part([group.num_rows for group in groups]):
            group = groups[index]
            if self.ranges and self._is_outside_ranges(group):
                continue
            checksums.verify(file, group, names)
            chunks = map(group.column, range(group.num_columns if vectors else 0))
            values = max((chunk.num_values for chunk in chunks if chunk.path_in_schema.startswith(vectors)), default=0)
            # Many columns make a batch as large as a long vector does.
            rows = batch_rows(max(values // group.num_rows, len(names) // 8))
            for batch in parquet.iter_batches(rows, [index], names, use_threads=False):
                if is_legacy:
                    self._refuse_old_times(batch, stored)
                yield first_row, batch
                first_row += len(batch)

    def _orc(self, file: pa.NativeFile, wanted: Leaves) -> Iterator[tuple[int, pa.RecordBatch]]:
        """As `_parquet`, but with the position 0. It is only for deletion vectors, which ORC files never have."""
        from pyarrow.orc import ORCFile

        orc = ORCFile(file)
        stored = self._stored(orc.schema, wanted)
        for index, _ in self._in_part([1] * orc.nstripes):
            batch = orc.read_stripe(index, [*dict.fromkeys(path[0] for path in stored)] or orc.schema.names[:1])
            self._refuse_old_times(batch, stored)
            yield 0, batch

    def _is_outside_ranges(self, group: pq.RowGroupMetaData) -> bool:
        for chunk in map(group.column, range(group.num_columns)):
            for limits in self.ranges:
                # Statistics may be cut inside a letter, or hold a date that Python cannot.
                with suppress(ValueError, OverflowError, TypeError):
                    found = chunk.statistics if chunk.path_in_schema == limits.column else None
                    if found and found.has_min_max and limits.excludes(found.min, found.max):
                        return True
        return False

    def _in_part(self, sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
        """The index and the offset of each row group or stripe of this fragment, given the sizes of all."""
        total, before = sum(sizes), 0
        for index, size in enumerate(sizes):
            if size and self.start <= (before + size / 2) / total < self.end:
                yield index, before
            before += size

    def _stored(self, schema: pa.Schema, wanted: Leaves) -> Leaves:
        """The leaves that the file holds, as it spells them."""
        stored = {}
        for path, expected in wanted.items():
            if not (fields := fields_at(schema, path)) and self.may_lack_columns:
                continue
            if not fields or (fields[-1].type != expected and plain_type(fields[-1].type) != plain_type(expected)):
                raise OSError(f"{self.path} does not hold {'.'.join(path)!r} as {expected}")
            stored[tuple(field.name for field in fields)] = expected
        return stored

    def _refuse_old_times(self, batch: pa.RecordBatch, stored: Leaves) -> None:
        for path, kind in stored.items():
            if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
                times = field_at(batch, path, kind)
                naive = times.cast(pa.timestamp(times.type.unit)) if pa.types.is_timestamp(kind) else times
                if pc.any(pc.less(pc.year(naive), 1900)).as_py():
                    raise OSError(f"{self.path} holds times before 1900 in a calendar that only Spark converts")

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        kind, value, rows = self.schema.field(name).type, self.partition.get(name), len(batch)
        if name not in self.partition and (fields := fields_at(batch.schema, [name])):
            return batch.column(fields[0].name)
        if value is None:
            return pa.nulls(rows, kind)
        if isinstance(value, str):
            return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), pa.array([value], pa.string()), safe=False)
        return pa.repeat(pa.scalar(value, kind), rows)
