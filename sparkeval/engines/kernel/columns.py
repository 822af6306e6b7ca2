"""Reads the columns of an Arrow batch as expressions ask for them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core.cells import Array
from sparkeval.core.expr import SPELT_NUMBER, Column, Expr, number, position
from sparkeval.engines.hashing import buckets
from sparkeval.engines.kernel.lists import LIST_READERS, Members, at_positions, elements
from sparkeval.engines.kernel.times import seconds
from sparkeval.sources.sql.kernels import lossy_cast

# Up to this many values, a Python dict is faster than a call to pyarrow.
_FEW_VALUES = 64
_PLAIN_NUMBERS = (pa.int32(), pa.int64(), pa.float32(), pa.int8(), pa.int16())


class Batch:
    """Rows of Arrow columns. Each reading of a column is done once, and shared by checks and tables."""

    def __init__(self, arrays: Mapping[Column, pa.Array], rows: int) -> None:
        self.arrays, self.rows = arrays, rows
        self._read: dict[Expr, Any] = {}
        self._members: dict[tuple[Column, ...], Members] = {}

    def read(self, expr: Expr) -> Any:
        if expr not in self._read:
            self._read[expr] = self._computed(expr)
        return self._read[expr]

    def _computed(self, expr: Expr) -> Any:
        first, *rest = expr.details
        if expr.op == "in_all":
            members = self.members(tuple(rest))
            return np.bincount(members.rows, members.are_in(first), self.rows).astype(float, copy=False)
        if expr.op == "beside":
            return at_positions(self.arrays[first], self.read(position(*rest)))
        return _READERS[expr.op](*(self.arrays[part] if isinstance(part, Column) else part for part in expr.details))

    def members(self, columns: tuple[Column, ...]) -> Members:
        if columns not in self._members:
            self._members[columns] = Members.of([self.arrays[column] for column in columns])
        return self._members[columns]

    def by_member(self, columns: tuple[Column, ...]) -> Batch:
        """The batch exploded to a row for each member of those lists, as `core.expr.member` defines them."""
        return _MemberBatch(self, self.members(columns)) if columns else self

    def stored_numbers(self) -> dict[Expr, Array]:
        """The columns of integers and floats that have no nulls, which take no work to read."""
        return {
            number(column): array.to_numpy()
            for column, array in self.arrays.items()
            if array.type in _PLAIN_NUMBERS and not array.null_count
        }


class _MemberBatch(Batch):
    """A batch with a row for each member. Expressions that are not about members repeat their row's value."""

    def __init__(self, whole_rows: Batch, members: Members) -> None:
        super().__init__({}, len(members.rows))
        self._whole_rows, self._own = whole_rows, members

    def _computed(self, expr: Expr) -> Any:
        if expr.members_of:
            return self._own.values if expr.op == "raw" else self._own.are_in(expr.details[:1])
        return self._whole_rows.read(expr).take(self._own.rows)


def _number(array: pa.Array) -> Array:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_decimal(array.type):
        array = lossy_cast(pa.float64(), array)
    if pa.types.is_boolean(array.type) or (array.null_count and not pa.types.is_floating(array.type)):
        array = array.cast(pa.float64(), safe=False)
    if not array.null_count:
        return np.asarray(array.to_numpy(), np.float64)
    # Reading past the nulls and then marking them is many times quicker than pyarrow's own conversion.
    unmasked = pa.Array.from_buffers(array.type, len(array), [None, array.buffers()[1]], offset=array.offset)
    values: Array = unmasked.to_numpy().astype(np.float64)
    bitmap = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :]
    is_valid = np.unpackbits(bitmap, count=array.offset % 8 + len(array), bitorder="little")[array.offset % 8 :]
    values[(is_valid == 0).nonzero()] = np.nan
    return values


def _present(array: pa.Array) -> Array:
    if not array.null_count and not pa.types.is_floating(array.type):
        return np.broadcast_to(1.0, len(array))
    return _number(pc.invert(pc.is_null(array, nan_is_null=True)))


def _positions(array: pa.Array, values: tuple[Any, ...]) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return _positions(array.dictionary, values).take(array.indices)
    known = pa.array(values)
    if pa.types.is_floating(known.type):
        array = pa.array(_number(array) + 0.0)
    return pc.index_in(array.cast(known.type), known)


def spelt_numbers(text: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(text.type):
        return spelt_numbers(text.dictionary).take(text.indices)
    text = text.cast(pa.string())
    return pc.if_else(pc.match_substring_regex(text, f"^{SPELT_NUMBER}$"), text, None).cast(pa.float64())


def _same_text(first: pa.Array, second: pa.Array) -> Array:
    is_same = pc.equal(first.cast(pa.string()), second.cast(pa.string()))
    return _number(pc.or_(is_same, pc.equal(spelt_numbers(first), spelt_numbers(second)).fill_null(False)))


def _lookup(array: pa.Array, values: tuple[Any, ...], codes: tuple[float, ...] | Array, other: float = np.nan) -> Array:
    if pa.types.is_dictionary(array.type):
        if len(array.dictionary) + len(values) <= _FEW_VALUES and all(isinstance(own, str) for own in values):
            code_of = dict(zip(values, codes, strict=True))
            by_entry = np.array([*(code_of.get(entry, other) for entry in array.dictionary.to_pylist()), other])
        else:
            by_entry = np.append(_lookup(array.dictionary, values, codes, other), other)
        return by_entry.take(filled(array.indices, len(by_entry) - 1), mode="wrap")
    is_text = np.array([isinstance(value, str) for value in values], bool)
    if is_text.any() and not is_text.all():
        texts, numbers = (tuple(compress(values, kept)) for kept in (is_text, ~is_text))
        by_text = _lookup(array, texts, np.array(codes)[is_text])
        by_number = _lookup(spelt_numbers(array), numbers, np.array(codes)[~is_text], other)
        return np.where(np.isnan(by_text), by_number, by_text)
    return np.append(codes, other).take(filled(_positions(array, values), len(values)))


def filled(indices: pa.Array, instead_of_null: int) -> Array:
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(instead_of_null)
    values: Array = indices.to_numpy().astype(np.intp, copy=False)
    return values


def _matches(text: pa.Array, pattern: str) -> Array:
    if pa.types.is_dictionary(text.type):
        return np.append(_matches(text.dictionary, pattern), 0.0).take(filled(text.indices, -1))
    return _number(pc.match_substring_regex(text, f"^({pattern})$").fill_null(False))


def _length(array: pa.Array) -> Array:
    if pa.types.is_map(array.type):
        return np.where(_present(array), np.diff(array.offsets.to_numpy()), np.nan)
    if pa.types.is_struct(array.type):
        dense_length = pc.list_value_length(pc.struct_field(array, "values"))
        return _number(pc.coalesce(pc.struct_field(array, "size"), dense_length))
    return _number(pc.list_value_length(array))


def map_entries(array: pa.Array) -> pa.Array:
    """The maps as lists of pairs, for which pyarrow has more functions."""
    entries = array.cast(pa.map_(array.type.key_type, array.type.item_type))
    return pa.ListArray.from_arrays(entries.offsets, entries.values)


def _vector(array: pa.Array, keys: tuple[Any, ...], are_indicators: bool = False) -> Array:
    """A matrix with a row for each key. A list of the wrong length gives arbitrary values, as a check drops it."""
    if are_indicators:
        return _scatter(array, filled(_positions(elements(array)[0], keys), len(keys)), np.ones(1), len(keys))
    if pa.types.is_map(array.type):
        entries = map_entries(array)
        names, values = entries.flatten().flatten()
        return _scatter(entries, filled(_positions(names, keys), len(keys)), _number(values), len(keys))
    lists = pc.struct_field(array, "values") if pa.types.is_struct(array.type) else array
    values, lengths = _number(lists.flatten()), filled(pc.list_value_length(lists), 0)
    if np.all(lengths == len(keys)):
        return np.ascontiguousarray(values.reshape(-1, len(keys)).T)
    positions = np.arange(len(values)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    if pa.types.is_struct(array.type):
        indices = pc.struct_field(array, "indices")
        is_sparse = np.repeat(filled(pc.list_value_length(indices), 0) > 0, lengths)
        positions[is_sparse] = indices.flatten().to_numpy()
    return _scatter(lists, np.minimum(positions, len(keys)), values, len(keys))


def _scatter(lists: pa.Array, positions: Array, values: Array, length: int) -> Array:
    rows = np.repeat(np.arange(len(lists)), filled(pc.list_value_length(lists), 0))
    # An extra last row takes the elements that match no key, and is cut off.
    matrix = np.zeros((length + 1, len(lists)))
    matrix[positions, rows] = values
    return matrix[:length]


_READERS: dict[str, Callable[..., Any]] = {
    "raw": lambda array: array,
    "number": _number,
    "present": _present,
    "lookup": _lookup,
    "among": lambda array, values: _lookup(array, values, np.ones(len(values)), 0.0),
    "same_text": _same_text,
    "spelt_number": lambda text: _number(spelt_numbers(text).fill_null(np.inf)),
    "matches": _matches,
    "seconds": seconds,
    "bucket": buckets,
    "length": _length,
    "vector": _vector,
    **LIST_READERS,
}
