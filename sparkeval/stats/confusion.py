"""The metrics of a two-by-two confusion matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.stats.auc import NEEDS_BOTH, NO_POSITIVES
from sparkeval.stats.delta import Formula, clustered, gradient, jackknife_shifts
from sparkeval.stats.estimates import Estimate, Interval, Spread, binomial_size, effective_rows, ratio
from sparkeval.stats.intervals import Confidence, Rows, spread_of_proportion
from sparkeval.stats.significance import binomial_tail, mcnemar_p


class Counts(NamedTuple):
    tp: Array
    fp: Array
    fn: Array
    tn: Array

    def of(self, cells: str) -> Array:
        """The sum of the named cells."""
        total: Array = reduce(add, [getattr(self, name) for name in cells.split()])
        return total


_ALL = "tp fp fn tn"
_LABELS = ("tp fn", "fp tn")
_NO_NEGATIVES = "there are no negative rows"
_NONE_FLAGGED = "no row is predicted positive"
_NO_POSITIVES_AT_ALL = "no row is positive or predicted positive"
# For each proportion: the cells of its numerator, those of its denominator, and why the denominator can be 0.
PROPORTIONS = {
    "accuracy": ("tp tn", _ALL, ""),
    "precision": ("tp", "tp fp", _NONE_FLAGGED),
    "recall": ("tp", "tp fn", NO_POSITIVES),
    "specificity": ("tn", "tn fp", _NO_NEGATIVES),
    "npv": ("tn", "tn fn", "no row is predicted negative"),
    "fpr": ("fp", "tn fp", _NO_NEGATIVES),
    "fnr": ("fn", "tp fn", NO_POSITIVES),
    "jaccard": ("tp", "tp fp fn", _NO_POSITIVES_AT_ALL),
    "prevalence": ("tp fn", _ALL, ""),
    "detection_rate": ("tp", _ALL, ""),
    "detection_prevalence": ("tp fp", _ALL, ""),
}


class Agreement(NamedTuple):
    """The parts of MCC and kappa, for any number of classes.

    Each field but `gain` is the chance that two independent draws differ: a label and a prediction, two labels, or two
    predictions.
    """

    # How much more often the labels and the predictions agree than independent ones would.
    gain: Array
    label_and_prediction: Array
    two_labels: Array
    two_predictions: Array

    @classmethod
    def share_of(cls, counts: Counts) -> Agreement:
        """What one class adds to each field, from its counts against the rest."""
        tp, fp, fn, tn = np.multiply(counts, 1 / counts.of(_ALL))
        positive, passed = tp + fn, fn + tn
        return cls(tp * tn - fp * fn, positive * passed, positive * (tn + fp), (tp + fp) * passed)

    @property
    def mcc(self) -> Array:
        return ratio(self.gain, np.sqrt(self.two_labels * self.two_predictions))

    @property
    def kappa(self) -> Array:
        return ratio(self.gain, self.label_and_prediction)


def _agreement(counts: Counts) -> Agreement:
    """The negative class's counts are the positive's, reversed."""
    return Agreement(*map(np.add, Agreement.share_of(counts), Agreement.share_of(Counts(*counts[::-1]))))


def _quotient(top: str, bottom: str) -> Callable[[Counts], Array]:
    return lambda counts: ratio(value_of(top, counts), value_of(bottom, counts))


_DERIVED: dict[str, tuple[Callable[[Counts], Array], str]] = {
    "f1": (lambda counts: ratio(2 * counts.tp, counts.of("tp tp fp fn")), _NO_POSITIVES_AT_ALL),
    "lift": (_quotient("precision", "prevalence"), f"{NO_POSITIVES}, or {_NONE_FLAGGED}"),
    "balanced_accuracy": (lambda counts: (value_of("youden_j", counts) + 1) / 2, NEEDS_BOTH),
    "mcc": (lambda counts: _agreement(counts).mcc, "the labels or the predictions are all of one class"),
    "kappa": (lambda counts: _agreement(counts).kappa, "the labels and the predictions are all of one class"),
    "youden_j": (lambda counts: value_of("recall", counts) - value_of("fpr", counts), NEEDS_BOTH),
    "lr_plus": (_quotient("recall", "fpr"), f"there are no false positives, or {NO_POSITIVES}"),
    "lr_minus": (_quotient("fnr", "specificity"), f"there are no true negatives, or {NO_POSITIVES}"),
    "no_information_rate": (
        lambda counts: np.maximum(counts.of("tp fn"), counts.of("fp tn")) / counts.of(_ALL),
        "",
    ),
}
_FROM_MINUS_ONE = ("mcc", "kappa", "youden_j")
_PADDED = (*_FROM_MINUS_ONE, "balanced_accuracy")
WITH_INTERVALS = (*PROPORTIONS, "f1", *_PADDED)
P_VALUES = ("accuracy_p_value", "mcnemar_p_value")


def value_of(name: str, counts: Counts) -> Array:
    if name in PROPORTIONS:
        return ratio(counts.of(PROPORTIONS[name][0]), counts.of(PROPORTIONS[name][1]))
    return counts.of(name) if name in Counts._fields else _DERIVED[name][0](counts)


def _formula(name: str) -> Formula:
    return lambda *cells: value_of(name, Counts(*cells))


def _standard_error(name: str, counts: Counts, squares: Counts) -> Array:
    """By the delta method. It has no covariance terms, as each row is in exactly one cell of the matrix."""
    error: Array = np.sqrt(np.sum(np.square(gradient(_formula(name), counts)) * squares, axis=0))
    return error


@dataclass(frozen=True)
class Confusion:
    """The confusion matrices of many places. The `get_` fields are lazy, as only intervals and tests need them."""

    counts: Counts
    # Each cell's sum of squared weights.
    get_squares: Callable[[], Counts]
    # The counts in each bucket of clusters, if there are clusters.
    get_buckets: Callable[[], Counts] | None = None
    # The squared weight of the positive and of the negative rows that the baseline calls the other way.
    get_disagreements: Callable[[], tuple[Array, Array]] | None = None

    @cached_property
    def squares(self) -> Counts:
        return self.get_squares()

    @cached_property
    def by_bucket(self) -> Counts | None:
        return None if self.get_buckets is None else self.get_buckets()

    @cached_property
    def _next_weights(self) -> Counts:
        """The likely weight of one more row in each cell: the larger of the cell's typical weight and its label's."""

        def usual(cells: str) -> Array:
            return ratio(self.squares.of(cells), self.counts.of(cells))

        positive, negative = (np.where(self.counts.of(cells) > 0, usual(cells), usual(_ALL)) for cells in _LABELS)
        return Counts(*map(np.fmax, map(usual, Counts._fields), (positive, negative) * 2))

    def estimate(self, name: str) -> Estimate:
        if name in P_VALUES:
            return self._accuracy_p_value() if name == "accuracy_p_value" else self._mcnemar_p_value()
        value = value_of(name, self.counts)
        if name in PROPORTIONS:
            return Estimate(
                np.minimum(value, 1), PROPORTIONS[name][2], partial(self._proportion_interval, *PROPORTIONS[name][:2])
            )
        if name in Counts._fields:
            return Estimate(value)
        interval = partial(self._padded_interval, name) if name in _PADDED else None
        return Estimate(value, _DERIVED[name][1], self._f1_interval if name == "f1" else interval)

    def _rows(self, cells: str) -> Rows:
        next_weight = reduce(np.maximum, [getattr(self._next_weights, cell) for cell in cells.split()])
        by_bucket = None if self.by_bucket is None else self.by_bucket.of(cells)
        return Rows(self.counts.of(cells), self.squares.of(cells), next_weight, by_bucket)

    def _proportion_interval(self, part: str, whole: str, confidence: Confidence) -> Interval:
        rest = " ".join(cell for cell in whole.split() if cell not in part.split())
        return confidence.proportion(self._rows(part), self._rows(rest))

    def _f1_interval(self, confidence: Confidence) -> Interval:
        """F1 is a rising function of a proportion, tp / (tp + fp + fn), and takes its interval."""
        slope = 2 / (1 + self.counts.tp / self.counts.of("tp fp fn")) ** 2
        return self._proportion_interval("tp", "tp fp fn", confidence).transformed(
            lambda share: 2 * share / (1 + share), slope
        )

    def _padded_interval(self, name: str, confidence: Confidence) -> Interval:
        """The delta method's interval, with each end computed after adding one row to the cell that moves it most.

        Without that row, a matrix with an empty cell would get too narrow an interval.
        """
        counts, squares = np.array(self.counts), np.array(self.squares)
        spread = Spread(_standard_error(name, self.counts, self.squares), effective_rows(counts.sum(0), squares.sum(0)))
        if (buckets := self.by_bucket) is not None:
            spread = clustered(spread, jackknife_shifts(_formula(name), buckets), *map(buckets.of, _LABELS))
        inflation = confidence.inflation(spread)
        added, is_cell = np.array(self._next_weights) * inflation, np.eye(4)[:, :, None]
        moved = value_of(name, Counts(*(counts[:, None] + added[:, None] * is_cell)))
        # By cell, end and place.
        rows = added[:, None] * (np.arange(4)[:, None, None] == [moved.argmin(axis=0), moved.argmax(axis=0)])
        padded = Counts(*(counts[:, None] + rows))
        reach = confidence.z * _standard_error(name, padded, Counts(*((squares * inflation)[:, None] + rows**2)))
        low, high = np.clip(value_of(name, padded) + reach * [[-1], [1]], -(name in _FROM_MINUS_ONE), 1)
        return Interval(low, high, spread)

    def paired_variances(self, name: str, place: Array, baseline: Array) -> tuple[Array, Array]:
        """The variance of the difference between two models, and the padding to add to it.

        The padding is that of one more row in each cell where they disagree, as in Bonett and Price's interval. It
        keeps a handful of disagreements from looking significant.
        """
        assert self.get_disagreements
        slopes, variance, padding = Counts(*gradient(_formula(name), self.counts)), np.zeros(len(place)), 0.0
        for cells, disagreeing in zip(_LABELS, self.get_disagreements(), strict=True):
            (first, second), (first_slope, second_slope), weights = (
                [getattr(of_cells, cell) for cell in cells.split()]
                for of_cells in (self.squares, slopes, self._next_weights)
            )
            gained = (disagreeing[place] + first[place] - first[baseline]) / 2
            lost = disagreeing[place] - gained
            crossed = [
                (first_slope[place] - second_slope[baseline]) ** 2,
                (second_slope[place] - first_slope[baseline]) ** 2,
            ]
            variance += gained * crossed[0] + lost * crossed[1]
            variance += (first[place] - gained) * (first_slope[place] - first_slope[baseline]) ** 2
            variance += (second[place] - lost) * (second_slope[place] - second_slope[baseline]) ** 2
            padding += np.maximum(*weights)[place] ** 2 * (crossed[0] + crossed[1])
        return np.maximum(variance, 0), np.asarray(padding)

    def _accuracy_p_value(self) -> Estimate:
        return beats_chance(self._rows("tp tn"), self._rows("fp fn"), value_of("no_information_rate", self.counts))

    def _mcnemar_p_value(self) -> Estimate:
        variance = self.squares.of("fp fn")
        step = ratio(variance, self.counts.of("fp fn"))
        if self.by_bucket is not None:
            variance = np.maximum(variance, ((self.by_bucket.fp - self.by_bucket.fn) ** 2).sum(axis=1))
        return Estimate(mcnemar_p(self.counts.fp - self.counts.fn, variance, step), "there are no mistakes")


def beats_chance(right: Rows, wrong: Rows, chance: Array) -> Estimate:
    """The one-sided binomial test that accuracy is above `chance`, allowing for weights and clusters."""
    accuracy, spread = right.weight / (right.weight + wrong.weight), spread_of_proportion(right, wrong)
    return Estimate(binomial_tail(accuracy, chance, binomial_size(accuracy, spread)), "there are too few clusters")
