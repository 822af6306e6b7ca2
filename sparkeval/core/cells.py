"""A table of cells, and how cells combine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkeval.core.aggregators import MERGES, Reduction

Array = NDArray[Any]
MEANS = ("mean_x", "mean_y")
# Each centred moment with its two means: "xy" is the weighted sum of (x - mean_x) * (y - mean_y).
CENTRED = {"xx": ("mean_x", "mean_x"), "xy": ("mean_x", "mean_y"), "yy": ("mean_y", "mean_y")}
MOMENTS = (*MEANS, *CENTRED)


class CellType(NamedTuple):
    """How cells merge. A value with no entry in `reductions` is summed."""

    reductions: Mapping[str, Reduction] = {}
    # The values whose range identifies a cell. ("score",) means that cells hold min_score and max_score.
    ranges: tuple[str, ...] = ()

    def merge(self, name: str) -> np.ufunc:
        return MERGES[self.reductions.get(name, "sum")]


SUMS = CellType()


def starts_of_runs(*columns: Array) -> Array:
    """True where sorted columns begin a new combination of values: [3, 3, 5] gives [True, False, True]."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def sort_into_runs(keys: Sequence[Array]) -> tuple[Array, Array]:
    """The order that sorts rows by the keys, and which of the sorted rows begin a new combination."""
    packed, span = np.zeros(len(keys[0]), np.int64), 1
    for key in keys if len(packed) else ():
        # One sort of packed integers is several times faster than a lexsort.
        if key.dtype.kind == "f" or int(key.max()) - int(key.min()) >= 2**32:
            key = np.unique(key, return_inverse=True)[1]
        least = int(key.min())
        size = int(key.max()) - least + 1
        if span * size >= 2**62:
            packed, span = np.unique(packed, return_inverse=True)[1], len(packed)
        packed *= size
        packed += key - least
        span *= size
    position_bits = len(packed).bit_length()
    if span < 2 ** (63 - position_bits):
        # Sorting values that carry their position is faster again than an argsort.
        packed <<= position_bits
        packed |= np.arange(len(packed))
        packed.sort()
        return packed & (2**position_bits - 1), starts_of_runs(packed >> position_bits)
    order = np.argsort(packed)
    return order, starts_of_runs(packed[order])


def factorize(*keys: Array) -> tuple[Array, Array]:
    """Numbers the distinct combinations of keys in sorted order.

    Returns the index of one example row for each combination, and each row's number. For [7, 2, 7] the numbers are [1,
    0, 1].
    """
    first, *others = keys
    if not others and len(first) and first.dtype.kind == "i" and 0 <= first.min() <= first.max() < len(first):
        # Small whole numbers need no sort.
        example = np.full(first.max() + 1, -1)
        example[first] = np.arange(len(first))
        return example[example >= 0], (np.cumsum(example >= 0) - 1)[first]
    order, starts = sort_into_runs(keys)
    combination = np.empty(len(order), np.intp)
    combination[order] = np.cumsum(starts) - 1
    return order[starts], combination


class Cells:
    """Columns of equal length: `keys` say which cell a row is, and `values` what it holds."""

    def __init__(self, keys: dict[str, Array], values: dict[str, Array], type: CellType = SUMS) -> None:
        self.keys, self.values, self.type = keys, values, type

    def __len__(self) -> int:
        return len(self.values["rows"])

    def __contains__(self, name: str) -> bool:
        return name in self.keys or name in self.values

    def __getitem__(self, name: str) -> Array:
        if name in self.keys:
            return self.keys[name]
        if name in ("weight", "weight_squared") and name not in self.values:
            # Unweighted cells keep neither sum, as both equal the count of rows. Some weighted tables of format 1 lack
            # the squares, which are then unknown.
            return np.full(len(self), np.nan) if "weight" in self.values else self.values["rows"].astype(float)
        return self.values[name]

    def take(self, rows: Array | slice) -> Cells:
        return Cells(
            {name: key[rows] for name, key in self.keys.items()},
            {name: value[rows] for name, value in self.values.items()},
            self.type,
        )

    def range(self, name: str) -> tuple[Array, Array]:
        return self.values[f"min_{name}"], self.values[f"max_{name}"]

    def with_values(self, **values: Array) -> Cells:
        return Cells(self.keys, self.values | values, self.type)

    def keyed(self, **keys: Array) -> Cells:
        """The same cells with these keys alone."""
        return Cells(keys, self.values, self.type)

    def with_keys(self, **keys: Array) -> Cells:
        return self.keyed(**self.keys | keys)

    def regroup(self, keys: Iterable[str] | None = None) -> Cells:
        """One cell for each combination of the keys, sorted by them. Other keys are summed over."""
        kept = {name: self.keys[name] for name in (self.keys if keys is None else keys)}
        order, starts = sort_into_runs(list(kept.values()) or [np.zeros(len(self), np.intp)])
        if starts.all():
            return self.keyed(**kept).take(order)
        first = np.flatnonzero(starts)
        values = {
            name: self.type.merge(name).reduceat(value[order], first)
            for name, value in self.values.items()
            if name not in MOMENTS
        }
        if "xx" in self.values:
            values |= self._merge_moments(order, first)
        leaders = order[first]
        return Cells({name: key[leaders] for name, key in kept.items()}, values, self.type)

    def _merge_moments(self, order: Array, first: Array) -> dict[str, Array]:
        sizes = np.diff(first, append=len(order))
        weight = self["weight"][order]
        merged, deviation = {}, {}
        for name in MEANS:
            # Working from one of the means keeps a large offset from cancelling.
            pivot = self[name][order[first]]
            offset = self[name][order] - np.repeat(pivot, sizes)
            shift = np.add.reduceat(weight * offset, first) / np.add.reduceat(weight, first)
            merged[name], deviation[name] = pivot + shift, offset - np.repeat(shift, sizes)
        for name, (left, right) in CENTRED.items():
            merged[name] = np.add.reduceat(self[name][order] + weight * deviation[left] * deviation[right], first)
        return merged


def concatenate(parts: Sequence[Cells]) -> Cells:
    """A value that some part lacks is left out, as its total would be wrong."""
    if len(parts) == 1:
        return parts[0]
    shared = [name for name in parts[0].values if all(name in part.values for part in parts)]
    return Cells(
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0].keys},
        {name: np.concatenate([part[name] for part in parts]) for name in shared},
        parts[0].type,
    )
