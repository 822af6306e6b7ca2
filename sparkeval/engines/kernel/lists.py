"""Reads columns of lists, in time proportional to their elements.

A check drops a row whose list is null, so its result does not matter. core/expr.py defines each of `LIST_READERS`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core.cells import Array, starts_of_runs
from sparkeval.sources.sql.kernels import lossy_cast


def elements(lists: pa.Array) -> tuple[pa.Array, Array]:
    """The elements of all the lists in one array, and each list's length. Decimals become doubles."""
    values, lengths = lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy()
    if pa.types.is_null(values.type) or pa.types.is_decimal(values.type):
        values = lossy_cast(pa.float64(), values)
    return values, lengths.astype(np.intp)


def rows_of_elements(lengths: Array) -> Array:
    """The row that each element belongs to: lengths [2, 0, 1] give [0, 0, 2]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def list_starts(lengths: Array) -> Array:
    """Where each row's elements start: lengths [2, 0, 1] give [0, 2, 2]."""
    return np.asarray(np.cumsum(lengths) - lengths)


def lists_of(values: pa.Array, lengths: Array, is_null: pa.Array) -> pa.Array:
    """The reverse of `elements`: cuts the values into lists of those lengths."""
    is_null = np.append(is_null.to_numpy(zero_copy_only=False), False)
    return pa.ListArray.from_arrays(pa.array(np.append(0, np.cumsum(lengths)), pa.int32(), mask=is_null), values)


def _doubles(values: pa.Array) -> Array:
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _alike(arrays: Sequence[pa.Array]) -> list[pa.Array]:
    """The arrays in one type, to be compared. Integers stay integers, as an id may have more digits than a double."""
    if all(pa.types.is_integer(array.type) for array in arrays):
        is_one_type = len({array.type for array in arrays}) == 1
        return [array if is_one_type else array.cast(pa.int64(), safe=False) for array in arrays]
    if any(pa.types.is_string(array.type) for array in arrays):
        return [array.cast(pa.string()) for array in arrays]
    # Adding zero turns -0.0 into 0.0.
    return [pc.add(lossy_cast(pa.float64(), array), 0.0) for array in arrays]


def _counts(is_counted: Array, lengths: Array) -> Array:
    """How many of each list's elements are marked. It is fastest where few are."""
    if not is_counted.any():
        return np.broadcast_to(0.0, len(lengths))
    rows = np.searchsorted(np.cumsum(lengths), np.flatnonzero(is_counted), side="right")
    return np.bincount(rows, minlength=len(lengths)).astype(float)


def _unknown(lists: pa.Array, labels: tuple[Any, ...] | None) -> Array:
    values, lengths = elements(lists)
    found = pc.invert(pc.is_in(*_alike([values, pa.array(labels)]))) if labels else pc.is_null(values, nan_is_null=True)
    return _counts(found.to_numpy(zero_copy_only=False), lengths)


def _outside(lists: pa.Array, low: float, high: float) -> Array:
    values, lengths = elements(lists)
    numbers = _doubles(values)
    return _counts(~((numbers >= low) & (numbers <= high)), lengths)


def _rises(lists: pa.Array) -> Array:
    values, lengths = elements(lists)
    numbers, is_rise = _doubles(values), np.zeros(len(values) + 1, bool)
    np.greater(numbers[1:], numbers[:-1], out=is_rise[1:-1])
    is_rise[np.cumsum(lengths)] = False
    return _counts(is_rise, lengths)


def _power_sum(lists: pa.Array, power: int) -> Array:
    values, lengths = elements(lists)
    terms = _doubles(values) ** power
    return np.bincount(rows_of_elements(lengths), terms, len(lengths)).astype(float, copy=False)


def _position(lists: pa.Array, wanted: pa.Array) -> Array:
    values, lengths = elements(lists)
    values, wanted = _alike([values, wanted.dictionary_decode() if pa.types.is_dictionary(wanted.type) else wanted])
    rows = rows_of_elements(lengths)
    found = np.flatnonzero(pc.equal(values, wanted.take(rows)).fill_null(False).to_numpy(zero_copy_only=False))
    found = found[starts_of_runs(rows[found])]
    positions, rows = np.full(len(lengths), -1.0), rows[found]
    positions[rows] = found - list_starts(lengths)[rows]
    return positions


def at_positions(lists: pa.Array, positions: Array) -> Array:
    """Each list's element at its row's position, or 0 where it has no such element."""
    values, lengths = elements(lists)
    rows, found = np.flatnonzero((positions >= 0) & (positions < lengths)), np.zeros(len(lengths))
    found[rows] = _doubles(values.take((list_starts(lengths) + positions.astype(np.intp))[rows]))
    return found


LIST_READERS: dict[str, Callable[..., Array]] = {
    "unknown": _unknown,
    "outside": _outside,
    "rises": _rises,
    "power_sum": _power_sum,
    "position": _position,
}


class Members(NamedTuple):
    """Each distinct value in any of a row's lists, in order of row. Bit i of `holders` says whether list i has it.

    A row with the lists [a, b] and [b, c] has the members a, b and c, whose holders are 0b01, 0b11 and 0b10.
    """

    rows: Array
    values: pa.DictionaryArray
    holders: Array

    @classmethod
    def of(cls, columns: Sequence[pa.Array]) -> Members:
        values, lengths = zip(*map(elements, columns), strict=True)
        encoded = pa.concat_arrays(_alike(values)).dictionary_encode()
        # A row with a null element is invalid, so any value can stand for the null.
        dictionary = encoded.dictionary if len(encoded.dictionary) else pa.array([0]).cast(encoded.dictionary.type)
        value_bits, place_bits = len(dictionary).bit_length(), (len(columns) - 1).bit_length()
        # One sort of numbers that hold the row, the value and the list brings each member's lists together.
        starts = np.arange(len(columns[0]), dtype=np.int64) << (value_bits + place_bits)
        keys = np.concatenate([np.repeat(starts + place, sizes) for place, sizes in enumerate(lengths)])
        keys |= encoded.indices.fill_null(0).to_numpy().astype(np.int64) << place_bits
        keys.sort()
        members = keys >> place_bits
        first = np.flatnonzero(starts_of_runs(members))
        holders = np.bitwise_or.reduceat(1 << (keys & (2**place_bits - 1)), first)
        members = members[first]
        indices = (members & (2**value_bits - 1)).astype(np.int32)
        return cls(members >> value_bits, pa.DictionaryArray.from_arrays(indices, dictionary, safe=False), holders)

    def are_in(self, places: Sequence[int]) -> Array:
        """1 for each member that is in all of the lists with these indices, else 0."""
        mask = sum(1 << place for place in places)
        return np.asarray(self.holders & mask == mask, float)
