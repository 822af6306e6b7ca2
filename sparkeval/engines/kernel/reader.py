"""Reads fragments as the kernel's batches: filtered, with each of a plan's columns found or computed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from sparkeval.core.expr import Column
from sparkeval.engines.derivations import values_after
from sparkeval.engines.kernel.columns import Batch
from sparkeval.sources.arrow_types import converted, fields_at, nearest_spark_type
from sparkeval.sources.datasets import unfit_filter
from sparkeval.sources.derived import columns_to_read, kept_rows, values_of
from sparkeval.sources.fragments import batch_rows
from sparkeval.sources.source import Fragment, NeedsSpark, Source
from sparkeval.sources.sql.coercion import coercion_of
from sparkeval.sources.sql.terms import Term
from sparkeval.sources.sql.translation import translate, translate_filter

# A batch is short, and so worth copying into a longer one, if it has under 1/4 of the rows wanted.
_SHORT_BATCHES = 4


class Reader(NamedTuple):
    """How to get a plan's columns from fragments: the term that computes each, and the filter as text and as a term.

    `rows` is the largest size of a batch.
    """

    terms: Mapping[Column, Term]
    where: str | None
    condition: Term | None
    rows: int
    # Columns that are converted from one in `terms`, or from an earlier one of these.
    derived: Sequence[Column] = ()

    def batches(self, fragments: Iterable[Fragment]) -> Iterator[Batch]:
        names = columns_to_read([*self.terms.values(), self.condition])
        filtered = (self._filtered(batch) for fragment in fragments for batch in fragment.batches(names))
        try:
            for batch in _resized(filtered, self.rows):
                arrays = {column: _values(column, term, batch) for column, term in self.terms.items()}
                for column in self.derived:
                    assert column.step
                    assert column.source
                    arrays[column] = values_after(column.step, arrays[column.source])
                yield Batch(arrays, len(batch))
        except (OSError, pa.ArrowException) as error:
            raise NeedsSpark(f"pyarrow could not read the data ({error})") from error

    def _filtered(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        try:
            return kept_rows(batch, self.condition, self.terms.values())
        except NeedsSpark as error:
            raise NeedsSpark(unfit_filter(self.where, error)) from None


def reader_of(source: Source, columns: Sequence[Column], vector_length: int) -> Reader:
    """A reader of these columns. Raises NeedsSpark if pyarrow cannot read the rows or compute a column."""
    if isinstance(dataset := source.dataset, str):
        raise NeedsSpark(dataset)
    terms, schema, where = {}, dataset.schema, dataset.where
    columns = [*dict.fromkeys(own for column in columns for own in column.lineage)]
    for column in (column for column in columns if not column.step):
        try:
            if column.path:
                terms[column] = Term(fields_at(schema, column.path)[-1].type, path=column.path)
            else:
                terms[column] = translate(column.sql, schema, coercion_of(source.spark))
        except (NeedsSpark, OSError) as error:
            raise _unfit_column(column, error) from None
    try:
        condition = translate_filter(where, schema, coercion_of(source.spark)) if where else None
    except NeedsSpark as error:
        raise NeedsSpark(unfit_filter(where, error)) from None
    return Reader(terms, where, condition, batch_rows(vector_length), [column for column in columns if column.step])


def _unfit_column(column: Column, error: Exception) -> NeedsSpark:
    return NeedsSpark(f"a setting is {column.name!r}, and {error}")


def _values(column: Column, term: Term, batch: pa.RecordBatch) -> pa.Array:
    try:
        array = values_of(term, batch)
    except NeedsSpark as error:
        raise _unfit_column(column, error) from None
    return _for_kernel(column, array, term.type)


def _for_kernel(column: Column, array: pa.Array, kind: pa.DataType) -> pa.Array:
    """The array in Spark's type for it, unless the kernel reads it as it is."""
    if pa.types.is_dictionary(array.type):
        if array.type.value_type == pa.string() and not array.dictionary.null_count:
            return array
    elif column.kind in ("integer", "array", "vector", "map"):
        return array
    return converted(array, pa.float64() if pa.types.is_null(kind) else nearest_spark_type(kind))


def streamed_batches(columns: Sequence[Column], batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[Batch]:
    """The kernel's batches from those that Spark streams, which hold these columns in this order."""
    for batch in _resized(batches, rows):
        arrays = zip(columns, batch.columns, strict=True)
        yield Batch({column: _for_kernel(column, array, array.type) for column, array in arrays}, len(batch))


def _resized(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Batches of at most `rows`. Short ones are joined, because each costs the kernel some calls in Python."""
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in (whole.slice(start, rows) for whole in batches for start in range(0, len(whole), rows)):
        is_short = len(batch) < rows // _SHORT_BATCHES
        if held and (not is_short or count + len(batch) > rows or batch.schema != held[0].schema):
            yield from _joined(held)
            held, count = [], 0
        if is_short:
            held.append(batch)
            count += len(batch)
        else:
            yield batch
    yield from _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    # pyarrow cannot join dictionaries that hold a null, or too many entries for their indices.
    with suppress(pa.ArrowException):
        return pa.Table.from_batches(batches).combine_chunks().to_batches() if len(batches) > 1 else batches
    return batches
