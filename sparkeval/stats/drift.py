"""How far two distributions are apart, from cells that know their range, with bounds that hold the exact value.

A pair is a current series of cells and a reference one. Several pairs may share a reference.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from sparkeval.core.cells import Array, Cells, concatenate
from sparkeval.stats.estimates import NAN, effective_rows
from sparkeval.stats.quantiles import quantiles_of
from sparkeval.stats.ranges import Bounded, share_above
from sparkeval.stats.sweep import Sweep, read_sweeps

_DECILES = [step / 10 for step in range(1, 10)]
_CELLS_AT_ONCE = 2_000_000


class Binned(NamedTuple):
    """Each pair's shares in the same bins, as flat arrays with an entry for each pair and bin."""

    pair: Array
    current: Bounded
    reference: Bounded
    # By pair. An empty bin counts as half of one of these rows.
    current_rows: Array
    reference_rows: Array

    def _total(self, values: Array) -> Array:
        return np.bincount(self.pair, values, len(self.current_rows)).astype(float)

    @property
    def has_empty_bin(self) -> Array:
        is_one_sided = (self.current.likely == 0) != (self.reference.likely == 0)
        return np.asarray(self._total(is_one_sided) > 0)

    def psi(self) -> Bounded:
        """The population stability index. A bin that is empty on both sides is no bin."""
        is_bin = (self.current.likely > 0) | (self.reference.likely > 0)

        def padded(shares: Bounded, rows: Array) -> Bounded:
            half = 0.5 / rows[self.pair]
            total = 1 + self._total(half * (is_bin & (shares.likely == 0)))[self.pair]
            least, likely, most = (np.where(share > 0, share, half) / total for share in shares)
            return Bounded(np.minimum(least, likely), likely, np.maximum(most, likely))

        sides = padded(self.current, self.current_rows), padded(self.reference, self.reference_rows)
        terms = _divergence(lambda p, q: (p - q) * np.log(p / q), *sides)
        may_be_bin = (self.current.most > 0) | (self.reference.most > 0)
        return Bounded(*map(self._total, (terms.least * is_bin, terms.likely * is_bin, terms.most * may_be_bin)))

    def js_distance(self) -> Bounded:
        """Jensen and Shannon's, in base 2."""

        def term(p: Array, q: Array) -> Array:
            return np.asarray((special.rel_entr(p, (p + q) / 2) + special.rel_entr(q, (p + q) / 2)) / np.log(4))

        sums = map(self._total, _divergence(term, self.current, self.reference))
        return Bounded(*(np.sqrt(np.clip(total, 0, 1)) for total in sums))


def _divergence(term: Callable[[Array, Array], Array], p: Bounded, q: Bounded) -> Bounded:
    """Each bin's term with its bounds. The term must be 0 where the shares are equal, and grow as they differ."""
    apart = term(p.least, q.most), term(p.most, q.least)
    may_be_equal = (p.least <= q.most) & (q.least <= p.most)
    return Bounded(np.where(may_be_equal, 0, np.minimum(*apart)), term(p.likely, q.likely), np.maximum(*apart))


def _sums(cells: Cells, name: str, count: int) -> Array:
    return np.bincount(cells["group"], cells[name], count).astype(float)


def in_deciles(current: Cells, reference: Cells, twin: Array, references: int) -> Binned:
    """The bins are the reference's deciles, closed on the right and open at both ends.

    Both tables have a `group` key, which for the current cells is the pair. `twin` is each pair's reference.
    """
    rows, weight, squares = (_sums(reference, name, references) for name in ("rows", "weight", "weight_squared"))
    edges = [*quantiles_of(reference, _DECILES, rows, effective_rows(weight, squares))]
    of_reference = Bounded(*(shares[:, twin] for shares in _bin_shares(reference, edges, references)))
    of_current = _bin_shares(current, [Bounded(*(end[twin] for end in edge)) for edge in edges], len(twin))
    return Binned(
        np.tile(np.arange(len(twin)), len(edges) + 1),
        Bounded(*map(np.ravel, of_current)),
        Bounded(*map(np.ravel, of_reference)),
        _sums(current, "rows", len(twin)),
        rows[twin],
    )


def _bin_shares(cells: Cells, edges: Sequence[Bounded], count: int) -> Bounded:
    """Each bin's share of the weight, with a row for each bin and a column for each group.

    Two equal edges make an empty bin.
    """
    group, weight, total = cells["group"], cells["weight"], _sums(cells, "weight", count)
    above = np.zeros((3, len(edges) + 2, count))
    above[:, 0] = total
    for place, edge in enumerate(edges, 1):
        # Reversed, as the least weight above an edge is found at the highest that the edge can be.
        for kind, at in enumerate(edge[::-1]):
            shares = share_above(cells, np.nextafter(at, np.inf)[group])[kind]
            above[kind, place] = np.bincount(group, weight * shares, count)
    shares = np.clip((above[:, :-1] - above[::-1, 1:]) / total, 0, 1)
    # Subtraction leaves a rounding error in an empty bin.
    return Bounded(*np.where(shares < 1e-13, 0, shares))


def by_class(current: Cells, reference: Cells, twin: Array, current_rows: Array, reference_rows: Array) -> Binned:
    """Each class is a bin. The tables are as for `in_deciles`, with a `class` key, and the rows are by pair."""
    (theirs,) = _for_each_pair(reference, twin, np.inf)
    sides = [current, theirs[1]]
    keys = [cells["group"] * 2**32 + cells["class"] for cells in sides]
    bins, place = np.unique(np.concatenate(keys), return_inverse=True)
    pair, shares = bins >> 32, []
    for cells, at in zip(sides, np.split(place, [len(current)]), strict=True):
        share = np.bincount(at, cells["weight"], len(bins)) / _sums(cells, "weight", len(twin))[pair]
        shares.append(Bounded(share, share, share))
    return Binned(pair, shares[0], shares[1], current_rows, reference_rows)


def _for_each_pair(reference: Cells, twin: Array, most_cells: float) -> Iterator[tuple[slice, Cells]]:
    """Chunks of pairs, with a copy of each pair's reference cells. `reference` must be sorted by group."""
    first, last = (np.searchsorted(reference["group"], twin, side) for side in ("left", "right"))
    sizes = last - first
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // most_cells)) + 1
    for start, end in zip([0, *cuts], [*cuts, len(twin)], strict=True):
        own = sizes[start:end]
        rows = np.arange(own.sum()) + np.repeat(first[start:end] - (np.cumsum(own) - own), own)
        yield slice(start, end), reference.take(rows).with_keys(group=np.repeat(np.arange(start, end), own))


def distances(current: Cells, reference: Cells, twin: Array) -> tuple[Bounded, Bounded]:
    """Kolmogorov and Smirnov's statistic, and Wasserstein's distance. Both tables must be sorted by group."""
    found = np.full((6, len(twin)), NAN)
    for pairs, theirs in _for_each_pair(reference, twin, _CELLS_AT_ONCE):
        ours = current.take(slice(*np.searchsorted(current["group"], [pairs.start, pairs.stop])))
        # A sweep compares the scores of positives and negatives. Here the two runs take those roles.
        both = concatenate(
            [
                cells.keyed(series=cells["group"], is_negative=np.full(len(cells), side))
                for side, cells in enumerate((ours, theirs))
            ]
        )
        for series, rows in read_sweeps(both.take(np.argsort(both["series"], kind="stable")), _distances):
            found[:, series] = rows
    return Bounded(*found[:3]), Bounded(*found[3:])


def _distances(sweep: Sweep) -> tuple[Array, list[Array]]:
    runs, surely, maybe, steps = sweep.runs, sweep.surely, sweep.maybe, sweep.steps
    ours, theirs = runs.broadcast(sweep.totals.tp), runs.broadcast(sweep.totals.fp)
    # Bounds on the difference between the two runs' survival functions, from each point down to the next.
    lowest, highest = surely.tp / ours - maybe.fp / theirs, maybe.tp / ours - surely.fp / theirs
    least, most = np.maximum(np.maximum(lowest, -highest), 0), np.maximum(highest, -lowest)

    def gap(is_passed: Array) -> Array:
        positive, negative = (np.bincount(steps.point, side * is_passed, len(least)) for side in steps[1:3])
        return positive / ours - negative / theirs

    # Each pair's gaps add up to 0, so one running sum serves them all.
    at_end = np.cumsum(np.nan_to_num(gap(np.ones(len(steps.point)))))
    at_start = at_end - gap(steps.is_gap)
    likely = [np.clip(np.abs(side), least, most) for side in (at_start, at_end)]
    width = np.append(-np.diff(sweep.score), 0)
    width[runs.last] = 0
    largest = map(runs.largest, (least, np.maximum(*likely), most))
    return runs.series, [*largest, *(runs.total(width * gaps) for gaps in (least, np.mean(likely, axis=0), most))]
