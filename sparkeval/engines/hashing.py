"""Hashes a column's values into buckets, alike in Arrow and in Spark SQL.

The hash is Spark's own, a 32-bit Murmur3 with the seed 42. A number is hashed as a double, so that its type's width
does not matter, and a date as its number of days. Saved runs merge only while this stays the same.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array
from sparkeval.core.expr import Column
from sparkeval.sources.sql.kernels import lossy_cast

# So that the working arrays stay in the processor's cache.
_BLOCK = 16_384


def bucket_sql(column: Column, name: str, count: int) -> str:
    value = {"text": f"binary({name})", "date": f"double(unix_date({name}))"}.get(column.kind, f"double({name}) + 0D")
    return f"IF({name} IS NULL, NULL, double(pmod(hash({value}), {count})))"


def buckets(values: pa.Array, count: int) -> Array:
    """Each value's bucket, from 0 to `count` - 1, as a double. A null gives NaN."""
    if pa.types.is_dictionary(values.type):
        if len(values.dictionary) > len(values):
            return buckets(values.dictionary_decode(), count)
        indices = values.indices.cast(pa.int64()).fill_null(-1) if values.null_count else values.indices
        of_entry = np.append(buckets(values.dictionary, count), np.nan)
        return np.asarray(of_entry.take(indices.to_numpy()))
    is_text = (
        pa.types.is_string(values.type) or pa.types.is_large_string(values.type) or str(values.type) == "string_view"
    )
    found = np.empty(len(values))
    for start in range(0, len(values), _BLOCK):
        hashes = (_of_texts if is_text else _of_numbers)(values.slice(start, _BLOCK)).view(np.int32)
        # Division by a constant is several times faster than numpy's remainder.
        found[start : start + _BLOCK] = hashes - hashes // count * count
    if values.null_count:
        found[values.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return found


def _of_numbers(values: pa.Array) -> Array:
    if pa.types.is_date(values.type):
        values = values.cast(pa.date32()).cast(pa.int32())
    if pa.types.is_decimal(values.type) or values.null_count:
        values = lossy_cast(pa.float64(), values)
    return hash_of_doubles(values.to_numpy(zero_copy_only=False))


def hash_of_doubles(values: Array) -> Array:
    # Adding 0 turns -0 into 0.
    words = np.add(values, 0.0, dtype=np.float64).view(np.uint32)
    return _murmur([words[::2], words[1::2]], len(values), 8)


def _of_texts(values: pa.Array) -> Array:
    """Texts of one length are hashed together, four bytes at a time and then byte by byte."""
    values = values.cast(pa.large_string())
    ends = np.frombuffer(values.buffers()[1], np.int64)[values.offset :][: len(values) + 1]
    data, lengths = np.frombuffer(values.buffers()[2] or b"", np.int8), np.diff(ends)
    # The four bytes that start at each position.
    words = np.ndarray(max(len(data) - 3, 0), np.uint32, data, strides=(1,))
    hashes = np.empty(len(values), np.uint32)
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        rows = np.flatnonzero(lengths == length)
        starts, whole = ends[rows], length - length % 4
        parts = ((words if at < whole else data)[at:][starts] for at in [*range(0, whole, 4), *range(whole, length)])
        hashes[rows] = _murmur((part.astype(np.uint32, copy=False) for part in parts), len(rows), length)
    return hashes


def _murmur(words: Iterable[Array], rows: int, length: int) -> Array:
    """Murmur3 of `rows` values of `length` bytes each. `words` has an array for each 32-bit word of the values.

    `loop_library.murmur` is the same hash of one double. That needs numba, and this needs arithmetic in place for
    speed.
    """

    def rotated(bits: Array, by: int) -> Array:
        high = bits >> np.uint32(32 - by)
        bits <<= np.uint32(by)
        bits |= high
        return bits

    state = np.full(rows, 42, np.uint32)
    for word in words:
        state ^= rotated(word * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
        state = rotated(state, 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(length)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state ^= state >> np.uint32(shift)
        state *= np.uint32(factor)
    state ^= state >> np.uint32(16)
    return state
