"""Ranks rows that each hold a whole query: its judged ids, as an array or a map to relevance, and its ranked ids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core import expr as f
from sparkeval.core.cells import Array
from sparkeval.core.expr import Column, Expr
from sparkeval.core.queries import column_of
from sparkeval.engines.derivations import values_after
from sparkeval.engines.kernel.columns import Batch, filled, map_entries
from sparkeval.engines.kernel.lists import elements, list_starts, rows_of_elements
from sparkeval.engines.queries import places
from sparkeval.engines.queries.items import numbered
from sparkeval.engines.queries.stage import Stage
from sparkeval.sources.sql.kernels import lossy_cast

# So many ids are matched at once. Their working arrays stay in the processor's cache.
_IDS = 2**17
# Whole numbers that span less than this serve as their own codes.
_MAX_SPAN = 2**30


def query_rows(stage: Stage, batches: Iterable[Batch]) -> Iterator[Batch]:
    columns = dict.fromkeys(f.columns_in(stage.computed.values()))
    for batch in batches:
        lists = {column: _as_lists(batch.arrays[column]) for column in columns}
        ends = np.cumsum(sum(map(_lengths, lists.values()), np.ones(batch.rows, np.intp)))
        edges = np.unique([0, *np.flatnonzero(np.diff(ends // _IDS)) + 1, batch.rows]).tolist()
        computed = {column: np.empty(batch.rows) for column in stage.computed}
        for start, end in pairwise(edges):
            part = _Lists(
                {column: _Entries.of(column, array[start:end]) for column, array in lists.items()}, end - start
            )
            for column, expr in stage.computed.items():
                computed[column][start:end] = part.computed(expr)
        arrays = {new: batch.arrays[old] for new, old in stage.carried.items()}
        yield Batch(arrays | {column: pa.array(values) for column, values in computed.items()}, batch.rows)


def _as_lists(array: pa.Array) -> pa.Array:
    return map_entries(array) if pa.types.is_map(array.type) else array


def _lengths(lists: pa.Array) -> Array:
    return filled(pc.list_value_length(lists), 0)


class _Entries(NamedTuple):
    """All the ids of a column, each with its row and its relevance."""

    ids: pa.Array
    row: Array
    relevance: Array
    # Where each row's entries start.
    starts: Array

    @classmethod
    def of(cls, column: Column, lists: pa.Array) -> _Entries:
        ids, lengths = elements(lists)
        relevance = np.ones(len(ids))
        if column.kind == "map":
            ids, values = ids.flatten()
            relevance = Batch({column: values}, len(values)).read(f.number(column))
        ids = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
        return cls(ids, rows_of_elements(lengths), relevance, list_starts(lengths))


def _as_text(ids: pa.Array) -> pa.Array:
    return (ids if "string" in str(ids.type) else values_after("text", ids)).cast(pa.large_string())


def _codes(*columns: pa.Array) -> tuple[Array, int]:
    """Numbers the ids of all the columns, so that equal ids get equal codes. Returns the codes and a bound on them.

    If one column is text, numbers are compared as text: 4.0 equals "4".
    """
    if all(pa.types.is_integer(ids.type) for ids in columns):
        whole = np.concatenate([filled(ids.cast(pa.int64(), safe=False), 0) for ids in columns])
        least, most = (int(whole.min()), int(whole.max())) if len(whole) else (0, 0)
        return (whole - least, most - least + 1) if most - least < _MAX_SPAN else numbered(pa.array(whole))
    if any("string" in str(ids.type) for ids in columns):
        return numbered(pa.concat_arrays([_as_text(ids) for ids in columns]))
    return numbered(pa.concat_arrays([lossy_cast(pa.float64(), ids) for ids in columns]))


class _Match(NamedTuple):
    places: places.Places
    # For each of the two columns, the rows in which an id comes twice.
    repeating: Mapping[Column, Array]


class _Lists:
    """The lists of some rows, and the expressions of a query over them."""

    def __init__(self, entries: Mapping[Column, _Entries], rows: int) -> None:
        self._entries, self._rows = entries, rows
        self._matches: dict[Expr, _Match] = {}

    def computed(self, expr: Expr) -> Array:
        if expr.op == "ranked_sum":
            return self._match(expr.operands[1]).places.sum(expr.operands[0])
        column, is_so = column_of(expr.operands[0]), np.zeros(self._rows)
        entries = self._entries[column]
        if expr.op == "repeats":
            is_so[self._match(expr.operands[1]).repeating[column]] = 1
        elif expr.op == "relevance_outside":
            low, high = expr.details
            is_so[entries.row[~((entries.relevance >= low) & (entries.relevance <= high))]] = 1
        elif entries.ids.null_count or pa.types.is_floating(entries.ids.type):
            is_so[entries.row[entries.ids.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)]] = 1
        return is_so

    def _match(self, order: Expr) -> _Match:
        if order not in self._matches:
            gain, (label, *prediction) = order.operands[1], map(column_of, order.operands[::2])
            judged = self._entries[label]
            self._matches[order] = (
                self._matched(label, prediction[0], gain)
                if prediction
                else _Match(places.in_best_order(judged.row, self._rows, gain, judged.relevance), {})
            )
        return self._matches[order]

    def _matched(self, label: Column, prediction: Column, gain: Expr) -> _Match:
        """Finds each ranked id among its row's judged ids, and the ids that come twice.

        Both columns are sorted together by row and id. Equal ids are then neighbours, with the judged one first.
        """
        judged, ranked = self._entries[label], self._entries[prediction]
        (codes, count), row, split = _codes(judged.ids, ranked.ids), np.append(judged.row, ranked.row), len(judged.row)
        keys = row * count + codes
        order = places.stable_order(keys)
        keys = keys.take(order)
        pairs = np.flatnonzero(keys[1:] == keys[:-1])
        first, second = order.take(pairs), order.take(pairs + 1)
        is_found, relevance = (first < split) & (second >= split), np.zeros(len(ranked.row))
        relevance[second[is_found] - split] = judged.relevance.take(first[is_found])
        hits = np.flatnonzero(relevance > 0)
        hit_row = ranked.row.take(hits)
        found = places.of_hits(
            hit_row, self._rows, gain, relevance.take(hits), hits - ranked.starts.take(hit_row) + 1.0
        )
        return _Match(found, {label: row[first[second < split]], prediction: row[first[first >= split]]})
