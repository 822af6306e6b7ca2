"""AUC, average precision and KS from a sweep, each with a bound that holds the exact value."""

from typing import NamedTuple

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.stats.estimates import Interval, Numbers, Spread, ratio
from sparkeval.stats.intervals import Confidence
from sparkeval.stats.sweep import Sweep

NEEDS_BOTH = "there are no positive rows, or no negative ones"
NO_POSITIVES = "there are no positive rows"
# Below this, a gap between two bounds is rounding.
_ROUNDING = 1e-13
# With fewer effective rows in a class, its sample variance is too unreliable.
_FEW_ROWS = 30


class Sizes(NamedTuple):
    """The effective number of rows of each class, by series."""

    positive: Array
    negative: Array

    @property
    def joint(self) -> Array:
        return 1 / (1 / self.positive + 1 / self.negative)


class Ranked(NamedTuple):
    """A metric of each series in a sweep."""

    value: Array
    error_bound: Array
    # The influence function at each of the sweep's steps: how far one more unit of weight there would move the value.
    # There is one array for positive weight, and one for negative.
    influence: tuple[Array, ...] = ()
    # How much too high the value is on average.
    bias: Numbers = 0.0


def _bounded(value: Array, lowest: Array, highest: Array) -> tuple[Array, Array]:
    value = np.clip(np.clip(value, lowest, highest), 0, 1)
    bound = np.maximum(value - lowest, highest - value) + _ROUNDING
    return value, np.where(highest - lowest > _ROUNDING, bound, 0.0)


def _sum_over_positives(sweep: Sweep, cells: Array, values: Array) -> Array:
    run = np.searchsorted(sweep.runs.series, sweep.cells["series"][cells])
    return np.bincount(run, sweep.weight[cells] * values, len(sweep.runs.series))


def roc_auc(sweep: Sweep) -> Ranked:
    runs, positive, negative, *_ = sweep.steps
    positives, negatives = sweep.totals.tp, sweep.totals.fp
    # DeLong's placement values: the share of the other class that a row is ranked correctly against.
    beaten = 1 - (runs.running(negative) - negative / 2) / runs.broadcast(negatives)
    beaten_by = (runs.running(positive) - positive / 2) / runs.broadcast(positives)
    value = np.where(negatives > 0, ratio(runs.total(positive * beaten), positives), np.nan)
    influence = tuple(
        (placement - runs.broadcast(value)) / runs.broadcast(total)
        for placement, total in ((beaten, positives), (beaten_by, negatives))
    )
    bound = np.zeros(len(value))
    if len(sweep.wide):
        cells = np.flatnonzero(sweep.is_positive)
        # At worst each positive has its cell's lowest score and each negative its highest; at best the reverse.
        lowest, highest = (
            1 - _sum_over_positives(sweep, cells, (fp + sweep.above(fp))[point[cells]] / 2) / positives / negatives
            for fp, point in ((sweep.maybe.fp, sweep.bottom), (sweep.surely.fp, sweep.top))
        )
        value, bound = _bounded(value, lowest, highest)
    return Ranked(value, bound, influence)


def roc_auc_interval(value: Array, spread: Spread, sizes: Sizes, confidence: Confidence) -> Interval:
    """DeLong's interval. With few misranked rows, it is taken on the logit scale and widened to Newcombe's."""
    positive, negative = (size / np.maximum(spread.design_effect, 1) for size in sizes)
    rows, misranked = np.minimum(positive, negative), np.minimum(value, 1 - value)
    is_small = (rows < _FEW_ROWS) | (rows * misranked < np.minimum(1 / misranked, 50))

    def size_at(auc: Array) -> Array:
        """The sample size at which a proportion would have the variance that Newcombe's formula gives this AUC."""
        pairs = 1 + np.maximum((positive + negative) / 2 - 1, 0) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
        return np.asarray(positive * negative / pairs)

    ends = value, value
    for _ in range(6):
        ends = confidence.wilson(value, *map(size_at, ends))
    usual = confidence.symmetric(value, spread).transformed(lambda end: np.clip(end, 0, 1), 1.0)
    return usual.replaced_where(is_small, confidence.logit(value, spread)).widened(is_small, *ends)


def average_precision_interval(
    value: Array, bias: Array, spread: Spread, sizes: Sizes, confidence: Confidence
) -> Interval:
    """On the logit scale. With few positives, or few misranked, it is widened to that of a share of the positives.

    The lower end also allows for the estimate's bias.
    """
    rows = sizes.positive / np.maximum(spread.design_effect, 1)
    found = confidence.of_rare_share(value, spread, rows, rows < _FEW_ROWS)
    return found._replace(low=found.low * np.exp(-bias / value))


def average_precision(sweep: Sweep) -> Ranked:
    runs, positive, negative, is_gap, *_ = sweep.steps
    positives = sweep.totals.tp
    tp, fp = runs.running(positive), runs.running(negative)
    if len(sweep.wide):
        # A threshold flags all of a tie. Within a gap, the average positive has itself and half of the gap's other rows
        # at or above it.
        cells = np.flatnonzero(sweep.is_positive)
        row_weight = positives / _sum_over_positives(sweep, cells, sweep.cells["rows"][cells] / sweep.weight[cells])
        tp += is_gap * (runs.broadcast(np.nan_to_num(row_weight)) - positive) / 2
        fp -= is_gap * negative / 2
    flagged = np.maximum(tp + fp, 1e-300)
    precision = tp / flagged
    value = np.minimum(ratio(runs.total(positive * precision), positives), 1)

    def at_or_below(values: Array) -> Array:
        below: Array = runs.broadcast(runs.total(values)) - runs.running(values) + values
        return below

    leverage = positive / flagged
    of_positive = precision - runs.broadcast(value) + at_or_below(leverage * (1 - precision))
    # At the top ranks one negative is a large part of what is flagged, and a derivative would understate its effect. So
    # its influence is the change from leaving it out.
    negative_weight = runs.broadcast(np.nan_to_num(runs.total(sweep.steps.squares[1]) / sweep.totals.fp))
    without_one = positive * precision / np.maximum(tp + np.maximum(fp - negative_weight, 0), 1e-300)
    of_negative = -at_or_below(without_one)
    # Precision is convex in the negatives' weight, so it is too high on average. This is the second-order term, with
    # half a negative more for the top ranks that happen to have none.
    half = negative_weight / 2
    bias = runs.total(positive * precision * (fp + half) * negative_weight / (flagged + half) ** 2) / positives
    bound = np.zeros(len(value))
    if len(sweep.wide):
        value, bound = _bounded(value, *_precision_limits(sweep))
    return Ranked(
        value, bound, (of_positive / runs.broadcast(positives), of_negative / runs.broadcast(positives)), bias
    )


def _precision_limits(sweep: Sweep) -> tuple[Array, Array]:
    """The lowest and the highest average precision that any order of rows within the cells could give."""
    cells = np.flatnonzero(sweep.is_positive)
    top, bottom = sweep.top[cells], sweep.bottom[cells]

    def precision(tp: Array, fp: Array) -> Array:
        return np.where(fp > 0, tp / (tp + fp), 1.0)

    # At best a cell's positives are one tie at its top. At worst they come one by one after all its negatives;
    # precision is concave in their number, so the mean of its two ends is below the mean along the way.
    best = precision(sweep.maybe.tp[bottom], sweep.surely.fp[top])
    ahead, fp = sweep.surely.tp[top], sweep.maybe.fp[bottom]
    worst = (precision(ahead, fp) + precision(ahead + sweep.weight[cells] * (top < bottom), fp)) / 2
    return (
        _sum_over_positives(sweep, cells, worst) / sweep.totals.tp,
        _sum_over_positives(sweep, cells, best) / sweep.totals.tp,
    )


def ks(sweep: Sweep) -> Ranked:
    runs, surely, maybe = sweep.runs, sweep.surely, sweep.maybe
    positives, negatives = runs.broadcast(sweep.totals.tp), runs.broadcast(sweep.totals.fp)
    lowest, highest = (
        surely.tp / positives - maybe.fp / negatives,
        maybe.tp / positives - surely.fp / negatives,
    )
    value = runs.largest(np.maximum(np.maximum(lowest, -highest), 0))
    most = runs.largest(np.maximum(highest, -lowest))
    return Ranked(value, _bounded(value, value, most)[1])
