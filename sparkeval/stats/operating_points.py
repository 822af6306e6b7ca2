"""Chooses thresholds by a rule such as "max f1". Each is a score that occurred, and its counts are exact.

The cells may hold two more sums. `cost` is what their rows cost if they are all called wrongly. `traffic` is how many
rows they stand for, where negatives were sampled.
"""

from typing import NamedTuple

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.settings.rules import COUNTERPARTS, MIN_COST, OperatingPoint
from sparkeval.stats.confusion import P_VALUES, Counts, value_of
from sparkeval.stats.estimates import NAN, Estimate
from sparkeval.stats.ranges import Bounded, share_above
from sparkeval.stats.sweep import Flagged, Sweep

UNMET = "no threshold meets the rule"
# The number of rows in `Chosen.to_rows`.
CHOSEN_ROWS = 18


def counts_of(tp: Array, fp: Array, positives: Array, negatives: Array) -> Counts:
    return Counts(tp, fp, np.maximum(positives - tp, 0), np.maximum(negatives - fp, 0))


class Chosen(NamedTuple):
    """Each series' threshold, with the weight and the squared weight in each cell of its confusion matrix."""

    threshold: Array
    counts: Counts
    squares: Counts
    cost: Array
    # Each has a row for the least and one for the most that the truth can be, or NaN where the value is exact.
    tp_range: Array
    fp_range: Array
    cost_range: Array
    threshold_range: Array

    @classmethod
    def from_rows(cls, rows: Array) -> "Chosen":
        return cls(rows[0], Counts(*rows[1:5]), Counts(*rows[5:9]), rows[9], *np.split(rows[10:], 4))

    def to_rows(self) -> Array:
        return np.vstack(self)

    def bounded(self, name: str, estimate: Estimate) -> Estimate:
        """The estimate of a metric of the confusion matrix, with a bound that covers the ranges."""
        estimate = estimate._replace(why=f"{UNMET}, or {estimate.why}" if estimate.why else UNMET)
        if not (is_unsure := ~np.isnan(self.tp_range[0])).any():
            return estimate
        if name in P_VALUES:
            reach = np.maximum(estimate.value, 1 - estimate.value)
        else:
            reach = np.abs(value_of(name, self.corners) - estimate.value).max(axis=0)
            reach = np.where(np.isnan(reach), np.inf if name.startswith(("lr_", "lift")) else 2.0, reach * (1 + 1e-9))
        return estimate._replace(error_bound=np.where(is_unsure, reach, 0.0))

    @property
    def corners(self) -> Counts:
        """The four extreme matrices within the ranges. Each metric is monotone in tp and fp, so these bound it."""
        totals = self.counts.of("tp fn"), self.counts.of("fp tn")
        return counts_of(self.tp_range[[0, 0, 1, 1]], self.fp_range[[0, 1, 0, 1]], *totals)


def costs_at_points(sweep: Sweep) -> tuple[Array, Array, Array]:
    """The least and the most that a threshold at each point can cost, and what flagging nothing costs each series."""
    if "cost" not in sweep.cells:
        return np.zeros(len(sweep.score)), np.zeros(len(sweep.score)), np.zeros(len(sweep.runs.series))
    (surely_saved, maybe_saved), (surely_spent, maybe_spent) = map(sweep.flagged, sweep.by_label(sweep.cells["cost"]))
    of_nothing = surely_saved[sweep.runs.last]
    least, most = (
        np.maximum(sweep.runs.broadcast(of_nothing) - saved, 0) + spent
        for saved, spent in ((maybe_saved, surely_spent), (surely_saved, maybe_spent))
    )
    return least, most, of_nothing


def _merit(rule: OperatingPoint, sweep: Sweep) -> Array:
    """The best value of the rule's objective that each point could have, or -inf if it cannot meet the rule."""
    best, worst, totals = sweep.maybe, sweep.surely, Flagged(*map(sweep.runs.broadcast, sweep.totals))
    if rule.kind.startswith("top"):
        least, most = sweep.flagged(sweep.cells["traffic"]) if "traffic" in sweep.cells else (worst.rows, best.rows)
        rows = sweep.runs.broadcast(least[sweep.runs.last])
        wanted = rows * rule.amount if rule.kind == "top share" else rule.amount
        return np.where(most >= np.minimum(wanted, rows) * (1 - 1e-14), -worst.rows, -np.inf)
    counts = counts_of(best.tp, worst.fp, totals.tp, totals.fp)
    value = value_of(rule.metric, counts)
    if rule.kind == "max":
        return np.where(np.isnan(value), -np.inf, value)
    is_met = value >= rule.amount if rule.kind == ">=" else value <= rule.amount
    return np.where(is_met, np.nan_to_num(value_of(COUNTERPARTS[f"{rule.metric} {rule.kind}"], counts)), -np.inf)


def choose(rule: OperatingPoint, sweep: Sweep) -> Chosen:
    """The best threshold among the sweep's clean points.

    A better one may lie inside a cell. Such *rivals* are what the ranges of the result cover.
    """
    runs, surely, maybe, (positives, negatives, _) = sweep.runs, sweep.surely, sweep.maybe, sweep.totals
    least_cost, most_cost, cost_of_nothing = costs_at_points(sweep)
    if rule.kind == MIN_COST:
        # As a share, so that one allowance for rounding serves every rule.
        scale = np.maximum(runs.largest(most_cost), 1e-300)
        merit, merit_of_nothing = -least_cost / runs.broadcast(scale), -cost_of_nothing / scale
    else:
        merit, merit_of_nothing = _merit(rule, sweep), np.full(len(runs.series), -np.inf)
    best = np.maximum(runs.largest(np.where(sweep.is_clean, merit, -np.inf)), merit_of_nothing)
    is_met = best > -np.inf
    # Of thresholds that do equally well, the highest.
    flags_nothing, as_good = is_met & (merit_of_nothing >= best - 1e-14), merit >= runs.broadcast(best - 1e-14)
    point = np.minimum(runs.smallest(np.where(as_good & sweep.is_clean, np.arange(len(merit)), len(merit))), runs.last)

    def at_choice(values: Array, of_nothing: Array | float = 0.0) -> Array:
        return np.where(flags_nothing, of_nothing, np.where(is_met, values[point], NAN))

    rivals = as_good & ~sweep.is_clean & (merit > -np.inf)

    def with_rivals(chosen: Array, least: Array, most: Array) -> Array:
        ends = runs.smallest(np.where(rivals, least, np.inf)), runs.largest(np.where(rivals, most, -np.inf))
        return np.where(runs.largest(rivals), [np.fmin(ends[0], chosen), np.fmax(ends[1], chosen)], NAN)

    tp, fp, squares = at_choice(surely.tp), at_choice(surely.fp), sweep.flagged_squares()
    threshold, cost = at_choice(sweep.score, np.inf), at_choice(least_cost, cost_of_nothing)
    # A cell that straddles a point has scores anywhere between that point's neighbours.
    below, above = np.roll(sweep.score, -1), np.roll(sweep.score, 1)
    above[runs.first] = sweep.score[runs.first]
    return Chosen(
        threshold,
        counts_of(tp, fp, positives, negatives),
        counts_of(*map(at_choice, squares), *(values[runs.last] for values in squares)),
        cost,
        with_rivals(tp, surely.tp, maybe.tp),
        with_rivals(fp, surely.fp, maybe.fp),
        with_rivals(cost, least_cost, most_cost),
        with_rivals(threshold, below, above),
    )


def applied(cells: Cells, threshold: Array) -> Chosen:
    """What a given threshold flags in each series. The ranges cover the cells that straddle it."""
    series, count = cells["series"], len(threshold)
    shares, label = share_above(cells, threshold[series]), cells["is_negative"] * count + series

    def by_label(values: Array) -> Array:
        return np.bincount(label, values, 2 * count).reshape(2, -1) + np.where(np.isnan(threshold), NAN, 0)

    def flagged(name: str) -> Bounded:
        sums = (by_label(cells[name] * share) for share in shares)
        # Rounding must not make a count of rows look like a fraction.
        return Bounded(*(sums if name in cells else map(np.rint, sums)))

    def unless_exact(least: Array, most: Array) -> Array:
        return np.where((weight.least < weight.most).any(axis=0), [least, most], NAN)

    weight, cost = flagged("weight"), Bounded(*np.zeros((3, count)))
    if "cost" in cells:
        costs, of_positives = flagged("cost"), by_label(cells["cost"])[0]
        cost = Bounded(
            *(
                np.maximum(of_positives - saved[0], 0) + spent[1]
                for saved, spent in zip(costs[::-1], costs, strict=True)
            )
        )
    counts = squares = counts_of(*weight.likely, *by_label(cells["weight"]))
    if "weight" in cells:
        squares = counts_of(*by_label(cells["weight_squared"] * shares.likely), *by_label(cells["weight_squared"]))
    tp_range, fp_range, cost_range = map(unless_exact, [*weight.least, cost.least], [*weight.most, cost.most])
    return Chosen(threshold, counts, squares, cost.likely, tp_range, fp_range, cost_range, np.full((2, count), NAN))
