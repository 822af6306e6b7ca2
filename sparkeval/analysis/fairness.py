"""The metrics that say, in one number, how differently a column's groups are treated at one shared threshold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.core.measurer import Measurer, Places
from sparkeval.core.metric import Metric
from sparkeval.core.task import Task
from sparkeval.errors import SettingsError, listed
from sparkeval.settings import Fairness
from sparkeval.settings.rules import parse_operating_point
from sparkeval.stats.decision import Decision
from sparkeval.stats.estimates import NAN, Estimate, Interval, Spread, ratio
from sparkeval.stats.intervals import Confidence

_WHY = "fewer than two groups have enough rows, or a rate is undefined or 0 where it divides"


def decision_of(entry: Fairness, task: Task) -> tuple[float | None, str | None]:
    """Which of the task's decisions the groups are compared at."""
    if entry.threshold is None and entry.operating_point is None and task.leading_decision:
        return task.leading_decision
    wanted = entry.threshold, entry.operating_point and parse_operating_point(entry.operating_point)
    for threshold, rule in task.decisions:
        if (threshold, rule and parse_operating_point(rule)) == wanted:
            return threshold, rule
    choices = [rule or threshold for threshold, rule in task.decisions if (threshold, rule) != (None, None)]
    raise SettingsError(
        f"The fairness of {entry.column!r} is at {entry.operating_point or entry.threshold!r}, "
        f"but the task's thresholds and operating points are {listed(choices) or 'none'}."
    )


class Groups(NamedTuple):
    """The slices of one column, as indices of the state's groups.

    A slice's `parent` is the group of all rows of the same model and window. `is_compared` is false if it has too few
    rows.
    """

    group: Array
    parent: Array
    is_compared: Array

    @classmethod
    def of(cls, measurer: Measurer, entry: Fairness) -> Groups:
        groups = measurer.state.groups
        parents = {group: place for place, group in enumerate(groups) if group.slice_key is None}
        own = np.array([place for place, group in enumerate(groups) if group.slice_key == entry.column], np.intp)
        parent = np.array([parents[groups[place]._replace(slice_key=None, slice_value=None)] for place in own], np.intp)
        return cls(own, parent, measurer.rows[own] >= max(entry.min_rows, 1))

    def extreme(self, values: Array, reduce: np.ufunc) -> Array:
        """For each parent, the minimum or maximum over its compared slices. NaN if it has fewer than two."""
        parent, found = self.parent[self.is_compared], np.full(len(values), np.inf if reduce is np.minimum else -np.inf)
        reduce.at(found, parent, values[self.group[self.is_compared]])
        return np.where(np.bincount(parent, minlength=len(values)) > 1, found, NAN)

    def ranges(self, low: Array, high: Array) -> tuple[Array, Array, Array, Array]:
        """Given bounds on each slice's rate: the two bounds on the lowest rate, then the two on the highest."""
        least, most = ([self.extreme(end, reduce) for end in (low, high)] for reduce in (np.minimum, np.maximum))
        return least[0], least[1], most[0], most[1]


def _selected(decision: Decision, entry: Fairness) -> tuple[Array, Array]:
    """The weight that gets the favourable outcome, or else the positive one, and all the weight."""
    counts = decision.confusion.counts
    return counts.of("fn tn" if entry.favourable == "negative" else "tp fp"), counts.of("tp fp fn tn")


def over_highest(decision: Decision, entry: Fairness, groups: Groups) -> Array:
    """Each group's selection rate divided by the highest group's.

    It is one division of products of counts, so that 4% against 5% is exactly 0.8 and meets the four-fifths rule.
    """
    selected, weight = _selected(decision, entry)
    rate, highest = selected / weight, np.arange(len(weight))
    is_highest = groups.is_compared & (rate[groups.group] == groups.extreme(rate, np.maximum)[groups.parent])
    highest[groups.parent[is_highest]] = groups.group[is_highest]
    found, own, best = np.full(len(weight), NAN), groups.group, highest[groups.parent]
    found[own] = np.where(best == groups.parent, NAN, ratio(selected[own] * weight[best], weight[own] * selected[best]))
    return found


# From a rate's name to the least and the most that it can be in each group.
_Ends = Callable[[str], tuple[Array, Array]]


def _parity_range(groups: Groups, entry: Fairness, ends: _Ends) -> tuple[Array, Array]:
    low, high = ends("detection_prevalence")
    lowest_low, lowest_high, highest_low, highest_high = groups.ranges(
        *((1 - high, 1 - low) if entry.favourable == "negative" else (low, high))
    )
    return ratio(lowest_low, highest_high), np.minimum(lowest_high / highest_low, 1)


def _odds_range(groups: Groups, entry: Fairness, ends: _Ends) -> tuple[Array, Array]:
    gaps = []
    for rate in ("recall", "fpr"):
        lowest_low, lowest_high, highest_low, highest_high = groups.ranges(*ends(rate))
        gaps.append([np.maximum(highest_low - lowest_high, 0), highest_high - lowest_low])
    low, high = np.max(gaps, axis=0)
    return low, high


class Disparities(NamedTuple):
    """What the metrics of the level "fairness" get. Their places are the groups that are no slice."""

    decision: Decision
    columns: Sequence[tuple[Fairness, Groups]]
    place: Array

    def _worst(self, span: Callable[..., tuple[Array, Array]], values: Sequence[Array], reduce: np.ufunc) -> Estimate:
        """The worst value among the fairness columns. Its interval comes from simultaneous intervals of all rates."""

        def spanned(ends: _Ends) -> Array:
            return np.asarray(reduce.reduce([span(groups, entry, ends) for entry, groups in self.columns]))[
                :, self.place
            ]

        def by_binning(rate: str) -> tuple[Array, Array]:
            estimate = self.decision.estimate(rate)
            return np.maximum(estimate.value - estimate.error_bound, 0), np.minimum(
                estimate.value + estimate.error_bound, 1
            )

        def interval(confidence: Confidence) -> Interval:
            rates = sum(int(np.bincount(groups.parent, groups.is_compared, 1).max()) for _, groups in self.columns)
            shared = confidence.bonferroni(rates * (2 if span is _odds_range else 1))
            low, high = spanned(lambda rate: interval_of(self.decision, rate, shared)[:2])
            return Interval(low, high, Spread(low * NAN, low * NAN))

        by_column = np.array(values)[:, self.place]
        value = reduce.reduce(by_column)
        bound = np.abs(spanned(by_binning) - value).max(axis=0)
        worst = (by_column == value).argmax(axis=0) if len(self.columns) > 1 else []
        notes = {place: f"that of {self.columns[at][0].column}, the worst" for place, at in enumerate(worst)}
        return Estimate(value, _WHY, interval, np.where(bound < 1e-12, 0, bound), notes)

    def parity_ratio(self) -> Estimate:
        values = [
            groups.extreme(over_highest(self.decision, entry, groups), np.minimum) for entry, groups in self.columns
        ]
        return self._worst(_parity_range, values, np.minimum)

    def odds_difference(self) -> Estimate:
        def exactly(rate: str) -> tuple[Array, Array]:
            return (self.decision.estimate(rate).value,) * 2

        return self._worst(
            _odds_range, [_odds_range(groups, entry, exactly)[0] for entry, groups in self.columns], np.maximum
        )


def interval_of(decision: Decision, rate: str, confidence: Confidence) -> Interval:
    interval = decision.estimate(rate).interval
    assert interval, "every proportion has one"
    return interval(confidence)


def places(measurer: Measurer, entries: Sequence[Fairness]) -> Iterator[Places]:
    columns = [(entry, Groups.of(measurer, entry)) for entry in entries]
    parents = np.flatnonzero([group.slice_key is None for group in measurer.state.groups])
    for own in measurer.shared_decisions():
        threshold = own.threshold[parents] if isinstance(own.threshold, np.ndarray) else own.threshold
        yield own._replace(subject=Disparities(own.subject, columns, parents), group=parents, threshold=threshold)


_metric = partial(Metric, level="fairness", is_compared=False)
METRICS = (
    _metric("demographic_parity_ratio", "Demographic parity ratio", Disparities.parity_ratio, "maximize"),
    _metric("equalized_odds_difference", "Equalized odds difference", Disparities.odds_difference, "minimize"),
)
