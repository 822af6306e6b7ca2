"""The counts at every threshold, for many series at once, from cells that know only their range of scores.

A *series* is the rows behind one ROC curve: a group, or one class of a group. The sweep's *points* are the ends of all
its cells' ranges, from the highest down. A threshold at a point *flags* the rows at or above it.

A cell is *wide* if its scores differ. A threshold of 0.5 *surely* flags the cell [0.5, 0.6], and *maybe* flags [0.4,
0.6]. Every error bound comes from the gap between those two counts. Ranges may overlap in any way.
"""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array, Cells, factorize, starts_of_runs

_CHUNK_CELLS = 30_000
# More threads would only wait for the GIL.
_MAX_THREADS = 4

_Found = TypeVar("_Found")


class Runs:
    """The runs of equal values in a sorted array, with reductions over each. [4, 4, 7] has two runs."""

    def __init__(self, series: Array) -> None:
        starts = starts_of_runs(series)
        self.first = np.flatnonzero(starts)
        self.sizes = np.diff(self.first, append=len(series))
        self.last = self.first + self.sizes - 1
        self.series = series[self.first]

    def broadcast(self, by_run: Array) -> Array:
        """As `repeat`, but a lone run's value is left for numpy to broadcast, which saves a copy."""
        return by_run if len(by_run) == 1 else np.repeat(by_run, self.sizes)

    def repeat(self, by_run: Array) -> Array:
        """Each run's value, once for each entry of the run."""
        return np.repeat(by_run, self.sizes)

    def total(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first)

    def largest(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.first)

    def smallest(self, values: Array) -> Array:
        return np.minimum.reduceat(values, self.first)

    def running(self, values: Array) -> Array:
        """The cumulative sum within each run."""
        if len(self.first) == 1:
            return np.cumsum(values)
        # Scaling by a power of two is exact, and keeps a heavy series from swamping a light one after it.
        scale = self.broadcast(np.ldexp(1.0, np.frexp(self.total(values))[1]))
        running = np.cumsum(values / scale)
        running -= self.broadcast(np.append(0.0, running[self.last[:-1]]))
        running *= scale
        return running


class Flagged(NamedTuple):
    """What a threshold at each point flags."""

    tp: Array
    fp: Array
    rows: Array

    def take(self, points: Array) -> "Flagged":
        return Flagged(*(counts[points] for counts in self))


class Steps(NamedTuple):
    """The best guess at the rows' order, from the highest score down.

    A step is either the rows that tie at a point, or the rows in the gap just below it, which are taken to be spread
    evenly. `positive` and `negative` are each step's weights.
    """

    runs: Runs
    positive: Array
    negative: Array
    is_gap: Array
    point: Array
    # The squared weights of the positive and of the negative rows.
    squares: tuple[Array, Array]


class Sweep:
    """`cells` have a `series` key, and an `is_negative` one."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.weight = cells, cells["weight"]
        series, low, high = cells["series"], cells["min_score"], cells["max_score"]
        self.wide = np.flatnonzero(low < high)
        ends, owners = np.append(high, low[self.wide]), np.append(series, series[self.wide])
        examples, point = factorize(owners, -ends)
        self.score, self.runs = ends[examples], Runs(owners[examples])
        # Each cell's first and last point.
        self.top, self.bottom = point[: len(cells)], point[: len(cells)].copy()
        self.bottom[self.wide] = point[len(cells) :]
        self.is_positive = cells["is_negative"] == 0
        self._weights = self.by_label(self.weight)
        self.surely = self._flagged(self.bottom)
        self.maybe = self._flagged(self.top) if len(self.wide) else self.surely
        self.totals = self.surely.take(self.runs.last)
        # A point is clean if no cell straddles it, so that the counts at that threshold are exact.
        self.is_clean = self.surely.rows == self.maybe.rows

    def by_label(self, values: Array) -> tuple[Array, Array]:
        """A value of each cell, as that of its positive rows and that of its negative ones."""
        return values * self.is_positive, values * ~self.is_positive

    def flagged(self, values: Array) -> tuple[Array, Array]:
        """At each point, the sum of a value of each cell that is surely flagged, and the sum that may be."""
        surely, maybe = (self.runs.running(self._at(points, values)) for points in (self.bottom, self.top))
        return surely, maybe

    def flagged_squares(self) -> list[Array]:
        """At each point, the squared weights of the positive and of the negative rows that are surely flagged."""
        if "weight" not in self.cells:
            return [self.surely.tp, self.surely.fp]
        squares = self.by_label(self.cells["weight_squared"])
        return [self.runs.running(self._at(self.bottom, values)) for values in squares]

    def _at(self, points: Array, values: Array) -> Array:
        return np.bincount(points, values, len(self.score))

    def _flagged(self, points: Array) -> Flagged:
        return Flagged(
            *(self.runs.running(self._at(points, values)) for values in (*self._weights, self.cells["rows"]))
        )

    def above(self, flagged: Array) -> Array:
        """The counts strictly above each point, given those at or above it."""
        before = np.roll(flagged, 1)
        before[self.runs.first] = 0
        return before

    @property
    def step_scores(self) -> Array:
        """The score of each step: its point's, or the middle of its gap."""
        point, is_gap = self.steps.point, self.steps.is_gap
        return np.asarray(self.score[point] / 2 + self.score[point + is_gap] / 2)

    @cached_property
    def steps(self) -> Steps:
        series = self.runs.repeat(self.runs.series)
        is_weighted = "weight" in self.cells
        if not len(self.wide):
            positive, negative = squares = tuple(self._at(self.top, weight) for weight in self._weights)
            if is_weighted:
                squares = tuple(self._at(self.top, values) for values in self.by_label(self.cells["weight_squared"]))
            points = np.arange(len(series))
            return Steps(self.runs, positive, negative, np.zeros(len(series), bool), points, (squares[0], squares[1]))
        # A wide cell has one row at each end of its range, and the rest are taken as even between them.
        wide, rows = self.wide, self.cells["rows"][self.wide]
        at_top = self.weight.copy()
        at_top[wide] /= rows
        filled = wide[rows > 2]
        gaps = self.bottom[filled] - self.top[filled]
        cell = np.repeat(filled, gaps)
        gap = np.arange(len(cell)) + np.repeat(self.top[filled] - (np.cumsum(gaps) - gaps), gaps)
        share = (self.score[gap] - self.score[gap + 1]) / (
            self.cells["max_score"][cell] - self.cells["min_score"][cell]
        )
        step = np.concatenate([2 * self.top, 2 * self.bottom[wide], 2 * gap + 1])
        weight = np.concatenate([at_top, at_top[wide], share * (self.weight[cell] - 2 * at_top[cell])])
        source = np.concatenate([np.arange(len(self.top)), wide, cell])
        step += 2 * len(series) * self.is_positive[source]
        negative, positive = weights = np.bincount(step, weight, 4 * len(series)).reshape(2, -1)
        kept = np.flatnonzero(positive + negative)
        if is_weighted:
            weight *= (self.cells["weight_squared"] / self.weight)[source]
            weights = np.bincount(step, weight, 4 * len(series)).reshape(2, -1)
        squares = weights[1][kept], weights[0][kept]
        return Steps(Runs(series[kept // 2]), positive[kept], negative[kept], kept % 2 == 1, kept // 2, squares)


def _split_two_row_cells(cells: Cells) -> Cells:
    """Splits each unweighted cell of two rows into two exact cells, as its rows must be the ends of its range."""
    pairs = np.flatnonzero((cells["rows"] == 2) & (cells["min_score"] < cells["max_score"]))
    if "weight" in cells or "cost" in cells or not len(pairs):
        return cells
    parted = cells.take(np.append(np.arange(len(cells)), pairs))
    parted["rows"][pairs] = parted["rows"][len(cells) :] = 1
    parted["max_score"][pairs] = cells["min_score"][pairs]
    parted["min_score"][len(cells) :] = cells["max_score"][pairs]
    return parted


def _chunks(cells: Cells) -> list[Cells]:
    """Cuts the cells between series, into chunks that keep the working arrays small."""
    first = np.flatnonzero(starts_of_runs(cells["series"]))
    cuts = [*first[starts_of_runs(first // _CHUNK_CELLS)], len(cells)]
    return [cells.take(slice(start, end)) for start, end in itertools.pairwise(cuts)]


def read_sweeps(cells: Cells, read: Callable[[Sweep], _Found]) -> list[_Found]:
    """What `read` finds in the sweep of each chunk of series. The chunks are shared among threads."""

    def of_chunk(chunk: Cells) -> _Found:
        with np.errstate(all="ignore"):
            return read(Sweep(_split_two_row_cells(chunk)))

    if len(chunks := _chunks(cells)) < 2:
        return [*map(of_chunk, chunks)]
    with ThreadPoolExecutor(min(pa.cpu_count(), _MAX_THREADS)) as pool:
        return [*pool.map(of_chunk, chunks)]
