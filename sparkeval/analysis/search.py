"""Finds the slices, and the pairs of slices, whose loss is surely higher than that of the other rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sparkeval.analysis.search_slices import slices_of
from sparkeval.core.cells import Array, Cells, factorize
from sparkeval.core.state import SearchValue, State, joined
from sparkeval.stats.delta import BUCKETS, jackknife, shifts_of
from sparkeval.stats.estimates import effective_rows, unbiased
from sparkeval.stats.significance import benjamini_yekutieli

MIN_ROWS = 100
_FALSE_DISCOVERY_RATE = 0.05
# A slice's loss must be at least this many times that of the rows that it is compared with.
_MIN_RATIO = 1.1
_SUMS = ("rows", "weight", "weight_squared", "loss.sum", "loss*weight", "loss.squares")


class _Rows(NamedTuple):
    """Sets of rows. `sums` has a row for each of _SUMS; with clusters, `buckets` has their weight and their loss."""

    sums: Array
    buckets: Array

    @classmethod
    def of(cls, cells: Cells, place: Array, count: int) -> _Rows:
        """`place` says which of `count` sets each cell belongs to."""
        names = _SUMS if "weight" in cells else [name.replace("*weight", ".sum") for name in _SUMS]
        sums = np.array([np.bincount(place, cells[name], count) for name in names], float)
        if "bucket" not in cells:
            return cls(sums, np.zeros((2, count, 0)))
        at = place * BUCKETS + cells["bucket"]
        by_bucket = [np.bincount(at, cells[name], count * BUCKETS) for name in ("weight", "loss.sum")]
        return cls(sums, np.reshape(by_bucket, (2, count, BUCKETS)))

    def take(self, places: Any) -> _Rows:
        return _Rows(self.sums[:, places], self.buckets[:, places])

    def without(self, part: _Rows) -> _Rows:
        return _Rows(self.sums - part.sums, self.buckets - part.buckets)

    def pooled(self, place: Array, count: int) -> _Rows:
        pooled = _Rows(np.zeros((len(_SUMS), count)), np.zeros((2, count, self.buckets.shape[2])))
        for total, own in zip(pooled, self, strict=True):
            np.add.at(total.swapaxes(0, 1), place, own.swapaxes(0, 1))
        return pooled

    @property
    def rows(self) -> Array:
        return np.asarray(self.sums[0])

    @property
    def loss(self) -> Array:
        return np.where(self.rows > 0, self.sums[3] / self.sums[1], np.nan)

    @property
    def size(self) -> Array:
        return effective_rows(self.sums[1], self.sums[2])

    @property
    def variance(self) -> Array:
        """Of the mean loss, if the rows are independent."""
        _, weight, squares, _, product, loss_squares = self.sums
        return unbiased((loss_squares - 2 * self.loss * product + self.loss**2 * squares) / weight**2, self.size)


def _p_value(own: _Rows, rest: _Rows) -> Array:
    """Welch's one-sided test that the first rows have the higher loss. It is 1 where there is no test."""
    # A small slice's own variance is unsure, and can even be 0.
    parts = np.fmax(own.variance, rest.variance * rest.size / own.size), rest.variance
    variance = parts[0] + parts[1]
    degrees = np.nan_to_num(
        variance**2 / (parts[0] ** 2 / (own.size - 1) + parts[1] ** 2 / (rest.size - 1)), nan=np.inf
    )
    if own.buckets.shape[2]:
        shifts = shifts_of(
            lambda weight, loss, others, their_loss: loss / weight - their_loss / others, [*own.buckets, *rest.buckets]
        )
        buckets = np.minimum(
            *(np.count_nonzero(side.buckets[0] > 1e-9 * side.sums[1][:, None], axis=1) for side in (own, rest))
        )
        error, of_clusters = jackknife(shifts, buckets)
        variance, degrees = np.maximum(variance, error**2), np.minimum(degrees, of_clusters)
    return np.nan_to_num(special.stdtr(np.clip(degrees, 1, 1e12), (rest.loss - own.loss) / np.sqrt(variance)), nan=1)


def _is_worse(own: _Rows, rest: _Rows, tests: int) -> Array:
    """One of that many follow-up tests."""
    return np.asarray((own.loss >= _MIN_RATIO * rest.loss) & (_p_value(own, rest) * tests <= _FALSE_DISCOVERY_RATE))


def problem_slices(state: State, columns: Sequence[str]) -> list[dict[str, Any]]:
    """The rows of the table, each model's worst first."""
    cells = state.tables["search"]
    cells = cells.take(cells["is_counted"] == 1) if "is_counted" in cells else cells
    cells = cells if "second" in cells else cells.with_keys(second=cells["first"])
    # Two spellings of one column are searched once.
    columns = [column for column in columns if any(value.column == column for value in state.search_values)]
    return [
        {"model": state.groups[group].model, **row}
        for group in np.unique(cells["group"]).tolist()
        for row in _search(cells.take(cells["group"] == group), state.search_values, columns)
    ]


def _singles(cells: Cells, column_of: Array) -> tuple[Cells, Array]:
    """Each row once for each column, and its value there. Every pair of columns holds all the rows, so one will do."""
    first, second = (column_of[cells[key]] for key in ("first", "second"))
    is_first, is_second = second == (first == 0), (first == (second == 0)) & (first != second)
    rows = np.append(np.flatnonzero(is_first | (first == second)), np.flatnonzero(is_second))
    return cells.take(rows), np.append(cells["first"][is_first | (first == second)], cells["second"][is_second])


def _search(cells: Cells, values: Sequence[SearchValue], columns: Sequence[str]) -> list[dict[str, Any]]:
    of_singles, value = _singles(cells, np.array([columns.index(entry.column) for entry in values]))
    slices = slices_of(values, np.bincount(value, of_singles["rows"], len(values)), columns)
    singles = _Rows.of(of_singles, slices.of_value[value], len(slices.names))
    everything = singles.take(slices.column == 0)
    everything = everything.pooled(np.zeros(len(everything.rows), np.intp), 1)

    # A candidate is two slices, which for a single one are the same.
    members = np.sort([slices.of_value[cells["first"]], slices.of_value[cells["second"]]], axis=0)
    examples, pair = factorize(*members)
    is_kept = (np.bincount(pair, cells["rows"]) >= MIN_ROWS) & np.not_equal(*members[:, examples])
    pairs = _Rows.of(cells.take(is_kept[pair]), (np.cumsum(is_kept) - 1)[pair[is_kept[pair]]], int(is_kept.sum()))
    large = np.flatnonzero(singles.rows >= MIN_ROWS)
    members = np.hstack([[large, large], members[:, examples[is_kept]]])
    candidates = _Rows(*(np.concatenate(both, axis=1) for both in zip(singles.take(large), pairs, strict=True)))

    elsewhere = everything.without(candidates)
    p_adjusted = benjamini_yekutieli(_p_value(candidates, elsewhere))
    found = np.flatnonzero((p_adjusted <= _FALSE_DISCOVERY_RATE) & (candidates.loss >= _MIN_RATIO * elsewhere.loss))
    found = found[_are_causes(candidates.take(found), members[:, found], singles, everything, slices.column)]
    # SliceLine's score, which weighs how much worse a slice is against how small it is.
    score = 0.95 * (candidates.loss / everything.loss - 1) - 0.05 * (everything.rows / candidates.rows - 1)
    loss, loss_elsewhere = candidates.loss, elsewhere.loss
    return [
        {
            "slice_key": joined([columns[slices.column[own]] for own in dict.fromkeys(members[:, at])]),
            "slice_value": joined([slices.names[own] for own in dict.fromkeys(members[:, at])]),
            "rows": int(candidates.rows[at]),
            "loss": loss[at],
            "loss_elsewhere": loss_elsewhere[at],
            "p_adjusted": p_adjusted[at],
        }
        for at in found[np.argsort(-score[found], kind="stable")]
    ]


def _are_causes(found: _Rows, members: Array, singles: _Rows, everything: _Rows, column: Array) -> Array:
    """Which of the slices that were found are bad in themselves, and not for overlapping one that is.

    A pair must be worse than the rest of each of its two slices. A single slice must still be bad without its pairs.
    """
    is_pair, tests = np.not_equal(*members), members.shape[1]
    is_cause = np.ones(tests, bool)
    for parent in members:
        is_cause &= ~is_pair | _is_worse(found, singles.take(parent).without(found), tests)
    pairs = np.flatnonzero(is_pair & is_cause)
    if len(pairs):
        # A slice's pairs with one other column do not overlap, so they can be taken out together.
        parent, other = members[:, pairs].ravel(), members[::-1, pairs].ravel()
        examples, kind = factorize(parent, column[other])
        whole = singles.take(parent[examples])
        rest = whole.without(found.take(np.tile(pairs, 2)).pooled(kind, len(examples)))
        is_explained = (rest.rows > 0) & ~_is_worse(rest, everything.without(whole), tests)
        is_cause &= is_pair | ~np.isin(members[0], parent[examples][is_explained])
    return is_cause
