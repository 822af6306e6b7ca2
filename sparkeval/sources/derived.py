"""Rows that are filtered, and columns that are renamed or computed, from those of another fragment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from sparkeval.sources.fragments import FileFragment
from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql.terms import Term, columns_of, evaluate, field_at, rows_where


def columns_to_read(terms: Iterable[Term | None]) -> list[str]:
    if not (names := columns_of(filter(None, terms))):
        raise NeedsSpark("the settings use no stored column")
    return names


def values_of(term: Term, batch: pa.RecordBatch) -> pa.Array:
    """The term's values. A plain column is not converted, so that text keeps its dictionary."""
    return field_at(batch, term.path, term.type) if term.path else evaluate(term, batch)


def kept_rows(batch: pa.RecordBatch, condition: Term | None, terms: Iterable[Term]) -> pa.RecordBatch:
    """The rows that meet the condition. Only the columns that the terms read are copied."""
    if condition is None:
        return batch
    return rows_where(batch.select(columns_of(terms) or batch.schema.names[:1]), evaluate(condition, batch))


class DerivedFragment(NamedTuple):
    stored: FileFragment | DerivedFragment
    terms: Mapping[str, Term]
    condition: Term | None = None

    @property
    def size(self) -> int:
        return self.stored.size

    def part(self, start: float, end: float) -> DerivedFragment:
        return self._replace(stored=self.stored.part(start, end))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        terms = [self.terms[name] for name in columns]
        for whole in self.stored.batches(columns_to_read([*terms, self.condition])):
            batch = kept_rows(whole, self.condition, terms)
            yield pa.RecordBatch.from_arrays([values_of(term, batch) for term in terms], list(columns))
