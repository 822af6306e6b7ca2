"""Metrics that are a formula of sums over classes: averages, MCC and kappa, with their intervals and paired tests."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.core.metric import Metric, PairedTest, Pairing
from sparkeval.core.plan import BY_BUCKET
from sparkeval.stats.confusion import Agreement, Counts, value_of
from sparkeval.stats.delta import Formula, clustered, gradient, shifts_from_influence
from sparkeval.stats.estimates import Estimate, Interval, Spread, ratio, unbiased
from sparkeval.stats.intervals import Confidence
from sparkeval.tasks.multiclass.measurer import MulticlassMeasurer

# What each class adds to each sum, from its counts against the rest.
Parts = Callable[[Counts], Sequence[Array]]


class _Influence:
    """How far a row moves a metric, by the chain rule: a part for its label, and a part for its prediction."""

    def __init__(self, state: MulticlassMeasurer, parts: Parts, formula: Formula) -> None:
        self._state, counts = state, state.matrices.counts
        sums = [state.by_group(np.nan_to_num(part)) for part in parts(counts)]
        by_sum = np.array(gradient(formula, sums))[:, None, state.place_group]
        tp, fp, fn, tn = np.nan_to_num(gradient(lambda *cells: np.sum(by_sum * parts(Counts(*cells)), axis=0), counts))
        # A row is a true negative of every class but its actual and its predicted one.
        self._of_label = state.by_group(tn)[state.place_group] + fn - tn
        # For a wrong prediction, and for a right one.
        self._of_prediction = np.array([fp - tn, tp - fn])

    def _of_cells(self, cells: Cells) -> Array:
        actual, predicted = self._state.places_of(cells)
        return np.asarray(self._of_label[actual] + self._of_prediction[(actual == predicted) * 1, predicted])

    def _variance(self) -> Array:
        state = self._state
        return state.total("confusion", "weight_squared", self._of_cells(state.state.tables["confusion"]) ** 2)

    def spread(self) -> Spread:
        state = self._state
        spread = Spread(np.sqrt(unbiased(self._variance(), state.size)), state.size, state.size - 1)
        if not state.is_clustered:
            return spread
        moved = state.by_bucket("confusion", "weight", self._of_cells(state.state.tables["confusion" + BY_BUCKET]))
        return clustered(spread, shifts_from_influence(moved, state.bucket_weight), state.bucket_weight)

    def pairing(self, group: Array, baseline: Array) -> Pairing:
        """The paired test, from the covariance of the two models' influences.

        Each influence is a label part plus a prediction part, so the covariance has four products. Only that of the two
        prediction parts needs the joint table.
        """
        state, twin = self._state, np.arange(len(self._state.rows))
        twin[group] = baseline
        squares, joint = state.column("joint", "weight_squared"), state.state.tables["joint"]
        for prefix, groups in (("", joint["group"]), ("baseline_", twin[joint["group"]])):
            place = state.place_of(groups, joint[f"{prefix}predicted"])
            squares = squares * self._of_prediction[joint[f"{prefix}is_right"], place]
        cells = state.state.tables["confusion"]
        actual, _ = state.places_of(cells)
        of_label, same = self._of_label, state.place_of(twin[state.place_group], state.place_class)
        of_predictions = np.bincount(
            actual, cells["weight_squared"] * (self._of_cells(cells) - of_label[actual]), len(same)
        )
        by_label = of_label[same] * (of_label * state.matrices.squares.of("tp fn") + of_predictions)
        by_label = np.where(state.support > 0, by_label + of_label * of_predictions[same], 0)
        covariance, variance = state.by_group(by_label) + state.state.sum_by_group(joint, squares), self._variance()
        # The padding is one more row that each model alone gets right, as for accuracy. `step_squared` is the square of
        # what one such row moves the metric by.
        accuracy = state.accuracy.value
        step_squared = (
            np.where(accuracy * (1 - accuracy) > 0, variance / (accuracy * (1 - accuracy)), 1 / state.size) / state.size
        )
        return Pairing(
            "paired delta",
            unbiased((variance + variance[twin] - 2 * covariance)[group], state.size[group]),
            state.size[group] - 1,
            step_squared[group] + step_squared[baseline],
        )


def _metric(
    name: str, title: str, compute: Callable[[Any], Estimate], influence: Callable[[Any], _Influence]
) -> Metric:
    test = PairedTest(lambda state, group, baseline: influence(state).pairing(group, baseline), needs_large_sample=True)
    return Metric(name, title, compute, "maximize", paired=test)


def average(name: str, title: str, of_class: str, how: str) -> Metric:
    """`how` is "macro" for the classes that were seen, "present" for those that have rows, or "weighted"."""

    def weight(state: MulticlassMeasurer, counts: Counts) -> Array:
        if how == "weighted":
            return counts.of("tp fn")
        return np.asarray(counts.tp * 0 + (state.matrices.counts.of("tp fp fn" if how == "macro" else "tp fn") > 0))

    def influence(state: MulticlassMeasurer) -> _Influence:
        is_defined = ~np.isnan(state.of_class(of_class).value)

        def parts(counts: Counts) -> list[Array]:
            return [np.where(is_defined, value_of(of_class, counts), 0) * weight(state, counts), weight(state, counts)]

        return _Influence(state, parts, ratio)

    def compute(state: MulticlassMeasurer) -> Estimate:
        weights = weight(state, state.matrices.counts)
        mean = state.average(state.of_class(of_class), weights)

        def interval(confidence: Confidence) -> Interval:
            return state.average_interval(of_class, mean.value, weights, influence(state).spread(), confidence)

        return mean._replace(interval=interval)

    return _metric(name, title, compute, influence)


def agreement(name: str, title: str, why: str) -> Metric:
    """MCC or kappa."""

    def formula(*sums: Array) -> Array:
        return np.asarray(getattr(Agreement(*sums), name))

    def influence(state: MulticlassMeasurer) -> _Influence:
        return _Influence(state, Agreement.share_of, formula)

    def compute(state: MulticlassMeasurer) -> Estimate:
        parts = Agreement.share_of(state.matrices.counts)
        value = np.clip(formula(*(state.by_group(np.nan_to_num(part)) for part in parts)), -1, 1)

        def interval(confidence: Confidence) -> Interval:
            # Moved from [-1, 1] to [0, 1], where it behaves as a share of the rows does.
            spread = influence(state).spread().scaled(0.5)
            found = confidence.of_rare_share((value + 1) / 2, spread, state.size / np.fmax(spread.design_effect, 1))
            return found.transformed(lambda share: 2 * share - 1, 2.0)

        return Estimate(value, why, interval)

    return _metric(name, title, compute, influence)
