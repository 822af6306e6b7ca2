"""Quantiles, from cells that know their range."""

from collections.abc import Iterator, Sequence

import numpy as np

from sparkeval.core.cells import Array, Cells, sort_into_runs
from sparkeval.stats.estimates import NAN, Estimate
from sparkeval.stats.ranges import Bounded
from sparkeval.stats.sweep import Runs

_MAX_RELATIVE_ERROR = 0.0099


class _Ordered:
    """Each group's cells in the order of one of their ends."""

    def __init__(self, cells: Cells, end: str) -> None:
        order = sort_into_runs([cells["group"], cells[end]])[0]
        self._values, self._runs, weight = (
            cells[end][order],
            Runs(cells["group"][order]),
            cells["weight"][order],
        )
        runs = self._runs
        running = runs.running(weight)
        # Run r spans r to r + 1, so that one search serves every group.
        self._reached = running / runs.broadcast(running[runs.last]) + runs.repeat(np.arange(len(runs.first)))

    def at(self, share: Array) -> Array:
        """The value below which each group has that share of its weight."""
        target = share + np.arange(len(share))
        cell = np.clip(np.searchsorted(self._reached, target), self._runs.first, self._runs.last)
        return self._values.take(cell)

    def near(self, share: Array) -> Array:
        """As `at`, but interpolated towards the next cell."""
        return np.interp(share + np.arange(len(share)), np.append(0, self._reached[:-1]), self._values)


def quantiles_of(cells: Cells, levels: Sequence[float], rows: Array, size: Array) -> Iterator[Bounded]:
    """For each group, which has `rows` and an effective `size`. NaN where it has none.

    Equal weights interpolate between rows, as numpy does; others take scikit-learn's weighted percentile.
    """
    group = np.flatnonzero(rows)
    count, is_even = rows[group], np.isclose(size[group], rows[group], rtol=1e-12, atol=0)
    ends = [_Ordered(cells, end) for end in ("min_score", "max_score")] if len(cells) and levels else []
    for level in levels:
        found = np.full((3, len(rows)), NAN)
        if ends:
            below, onward = np.divmod((count - 1) * level, 1)
            shares = [np.where(is_even, (below + 0.5 + step) / count, level + (step - 0.5) * 1e-10) for step in (0, 1)]
            onward = np.where(is_even, onward, 0.5)
            least, most = (first + onward * (second - first) for first, second in (map(end.at, shares) for end in ends))
            found[:, group] = least, np.clip(ends[0].near(np.full(len(group), level)), least, most), most
        yield Bounded(*found)


def error_quantiles(cells: Cells, levels: Sequence[float], rows: Array, size: Array) -> Iterator[Estimate]:
    """Each estimate is kept within 1% of both ends of its range."""
    for least, likely, most in quantiles_of(cells, levels, rows, size):
        value = np.clip(
            np.clip(likely, most * (1 - _MAX_RELATIVE_ERROR), least * (1 + _MAX_RELATIVE_ERROR)), least, most
        )
        yield Estimate(value, error_bound=Bounded(least, value, most).error_bound * (1 + 1e-9))
