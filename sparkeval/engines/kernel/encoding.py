"""Dictionary encoding: gives each distinct value of a column a small id that stays the same from batch to batch."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core.cells import Array
from sparkeval.engines.kernel.columns import filled

# Integers are encoded by subtraction, not by hashing, while their range is under this many times the batch's rows.
_MAX_RANGE_PER_ROW = 8


class DictionaryEncoder:
    """Numbers the values of an Arrow column of any type. `values[id]` is an id's value, and null gets an id too."""

    def __init__(self) -> None:
        self.values: pa.Array = pa.nulls(0)
        # The latest batch's Arrow dictionary. `_ids` has our id for each of its entries, and last for null.
        # It is -1 for an entry that no row has used yet.
        self._dictionary: pa.Array = pa.nulls(0)
        self._ids = np.full(1, -1, np.int32)
        # Whether each entry's id is its index, so that no lookup is needed.
        self._is_identity = False
        # Integers that lie close together are looked up in a dictionary of the whole range.
        self._range = range(0)

    def __len__(self) -> int:
        return len(self.values)

    def encode(self, array: pa.Array | Array) -> Array:
        """Each row's id. A numpy array must hold whole numbers, with NaN for null."""
        if isinstance(array, np.ndarray):
            missing = np.isnan(array)
            whole = np.nan_to_num(array).clip(-(2**62), 2**62).astype(np.int64)
            array = pa.array(whole, mask=missing if missing.any() else None)
        entries = self._entries(array)
        if self._is_identity and not array.null_count:
            return entries
        ids: Array = pc.take(self._ids, entries, boundscheck=False).to_numpy()
        if len(ids) and ids.min() < 0:
            # Only entries that rows use get an id: a file's dictionary can hold far more.
            used = np.flatnonzero(np.bincount(entries[ids < 0]))
            self._ids[used] = self._learn(self._dictionary.take(pa.array(used, mask=used == len(self._dictionary))))
            self._is_identity = np.array_equal(self._ids[:-1], np.arange(len(self._dictionary)))
            ids = self._ids.take(entries)
        return ids

    def _entries(self, array: pa.Array) -> Array:
        """Each row's entry in the dictionary, which this replaces if need be. A null is the entry past the end."""
        if pa.types.is_signed_integer(array.type) and len(array) and not array.null_count:
            values = array.to_numpy()
            least, most = int(values.min()), int(values.max())
            if self._range and array.type == self._dictionary.type:
                least, most = min(least, self._range[0]), max(most, self._range[-1])
            if range(least, most + 1) != self._range and most - least < _MAX_RANGE_PER_ROW * len(array):
                self._use(pa.array(np.arange(most - least + 1) + least, array.type))
                self._range = range(least, most + 1)
            if least in self._range and most in self._range and array.type == self._dictionary.type:
                return np.asarray(
                    np.subtract(values, self._range.start, dtype=np.result_type(values, np.int32)), np.int32
                )
        if not pa.types.is_dictionary(array.type):
            array = array.dictionary_encode()
        if not array.dictionary.equals(self._dictionary):
            self._use(array.dictionary)
        indices = array.indices.cast(pa.int32())
        return np.asarray((indices.fill_null(len(self._dictionary)) if indices.null_count else indices).to_numpy())

    def _use(self, dictionary: pa.Array) -> None:
        self._dictionary, self._range, self._is_identity = dictionary, range(0), False
        self._ids = np.full(len(dictionary) + 1, -1, np.int32)

    def _learn(self, values: pa.Array) -> Array:
        """The ids of the values, after adding those that are new."""
        if pa.types.is_null(values.type) or pa.types.is_large_string(values.type):
            values = values.cast(pa.string())
        self.values = pc.unique(pa.concat_arrays([self.values.cast(values.type), values]))
        return filled(pc.index_in(values, self.values), 0)
