"""The metrics of a binary task."""

from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from sparkeval.core import expr as f
from sparkeval.core.cells import Array
from sparkeval.core.metric import Direction, Metric, PairedTest, Pairing, smooth_metric
from sparkeval.core.smooth import Needs, Smooth, Term, Weighted
from sparkeval.stats.auc import NEEDS_BOTH, NO_POSITIVES
from sparkeval.stats.confusion import WITH_INTERVALS
from sparkeval.stats.decision import Decision
from sparkeval.stats.estimates import Interval, NoIntervalError, ratio, unbiased
from sparkeval.stats.intervals import Confidence
from sparkeval.tasks.binary.measurer import BinaryMeasurer, disagreement_names
from sparkeval.tasks.classification.task import OF_PROBABILITIES, mcnemar


def _of_sweep(name: str, title: str, test: str = "") -> Metric:
    def pair(state: BinaryMeasurer, group: Array, baseline: Array) -> Pairing:
        return Pairing(test, state.paired_variance(name, group, baseline))

    paired = PairedTest(pair, needs_large_sample=True) if test else None
    return Metric(name, title, methodcaller("of_sweep", name), "maximize", paired=paired)


_AUC = _of_sweep("roc_auc", "ROC AUC", "DeLong")
OF_SCORES = (
    _AUC,
    _of_sweep("average_precision", "Average precision", "paired delta"),
    _of_sweep("ks", "KS statistic"),
    replace(
        _AUC.amended(lambda state, auc: auc.transformed(lambda value: 2 * value - 1, 2.0)),
        name="gini",
        title="Gini",
        paired=_AUC.paired and _AUC.paired.scaled(lambda *_: 2.0),
    ),
)


def _allowing_for_an_absent_label(metric: Metric) -> Metric:
    """Widens a loss's paired test in groups that have only one label.

    Rows of the missing label are where two models' losses would differ most, and the sample may lack them by chance.
    """
    if (test := metric.paired) is None:
        return metric

    def pair(state: BinaryMeasurer, group: Array, baseline: Array) -> Pairing:
        pairing, size = test.pair(state, group, baseline), state.size[group]
        is_absent = np.minimum(*state.by_label("rows"))[group] == 0
        # A row whose label has probability q changes the difference about 1 / q times as much as another row. A count
        # of 0 is consistent with an expected count of 3 to 4.
        squares = state.total("pairs", f"{metric.name}.squares")[group] / state.weight[group] ** 2
        return pairing._replace(padding=is_absent * 3.5 * squares / size / state.rarer_label[0][group] ** 2)

    return replace(metric, paired=test._replace(pair=pair))


_POSITIVE = Term("positive", lambda row: row.positive, is_shared=True)
_PROBABILITY = Term("probability", lambda row: row.probability)
_ENTROPIES = Smooth(
    [Term("log_loss", lambda row: row.log_loss), _POSITIVE],
    lambda loss, share: -loss / (share * np.log(share) + (1 - share) * np.log(1 - share)),
)
_OBSERVED_OVER_EXPECTED = Smooth([_POSITIVE, _PROBABILITY], ratio)


def _entropy_interval(state: BinaryMeasurer, value: Array, confidence: Confidence) -> Interval:
    """The rarer label's rows cause nearly all the variance, so their number sets the degrees of freedom."""
    spread, rows = _ENTROPIES.spread(state), np.minimum(*state.label_sizes)
    spread = spread._replace(error=spread.error * np.sqrt(rows / (rows - 1)), degrees=np.fmin(spread.degrees, rows - 1))
    return confidence.skewed(value, spread).removed_where(
        rows < 2, "there are too few rows of one label for an interval"
    )


def _calibration_interval(state: BinaryMeasurer, value: Array, confidence: Confidence) -> Interval:
    """Built for the reciprocal, observed over expected positives, which is skewed as a Poisson count is."""
    spread = _OBSERVED_OVER_EXPECTED.spread(state)
    one_more = state.sum("positive.squares") / state.sum("positive.sum") / state.sum("probability.sum")
    inverse = confidence.skewed(1 / value, spread, unseen=one_more * spread.design_effect)
    return inverse.mirrored().transformed(lambda negated: 1 / np.abs(negated), value**2)


def _limited_by_rarer_label(metric: Metric) -> Metric:
    """The metric with a paired test whose degrees of freedom come from the rarer label's rows."""
    test = metric.paired
    assert test

    def pair(state: BinaryMeasurer, group: Array, baseline: Array) -> Pairing:
        pairing, rows = test.pair(state, group, baseline), np.minimum(*state.label_sizes)[group]
        return pairing._replace(variance=unbiased(pairing.variance, rows), degrees=rows - 1)

    return replace(metric, paired=test._replace(pair=pair))


OF_PROBABILITY = (
    *map(_allowing_for_an_absent_label, OF_PROBABILITIES),
    _limited_by_rarer_label(
        smooth_metric(
            "normalized_entropy",
            _ENTROPIES,
            title="Normalised entropy",
            direction="minimize",
            why=NEEDS_BOTH,
            interval=_entropy_interval,
        )
    ),
    _limited_by_rarer_label(
        smooth_metric(
            "calibration_ratio",
            Smooth([_PROBABILITY, _POSITIVE], ratio),
            title="Calibration ratio",
            ideal=1,
            why=NO_POSITIVES,
            interval=_calibration_interval,
        )
    ),
)


def _disagreements(challenger: Any, baseline: Any) -> Needs:
    needs: dict[str, Weighted] = {}
    for place, call in challenger.calls_negative.items():
        differs, (of_all, of_positives) = f.differs(call, baseline.calls_negative[place]), disagreement_names(place)
        needs |= {of_all: Weighted(differs, 2), of_positives: Weighted(differs * challenger.positive, 2)}
    return needs


def _pair_at(name: str, decision: Decision, group: Array, baseline: Array) -> Pairing:
    confusion = decision.confusion
    if confusion.get_disagreements is None:
        raise NoIntervalError("each model has its own threshold at an operating point, so there is no test")
    variance, padding = confusion.paired_variances(name, group, baseline)
    if name != "accuracy":
        return Pairing("paired delta", variance, padding=padding)
    right, step = confusion.counts.of("tp tn"), confusion.squares.of("fp fn") / confusion.counts.of("fp fn")
    discordant = np.add(*confusion.get_disagreements())[group]
    return mcnemar(right[group] - right[baseline], discordant, np.fmax(step[group], step[baseline]), variance, padding)


def _at_decision(name: str, title: str, direction: Direction | None = None, **fields: Any) -> Metric:
    """Its formula is in `stats.confusion`, where curves and operating points use it too."""
    paired = PairedTest(partial(_pair_at, name), _disagreements) if name in WITH_INTERVALS else None
    return Metric(name, title, methodcaller("estimate", name), direction, level="decision", paired=paired, **fields)


THRESHOLD = Metric(
    "threshold", "Threshold", Decision.threshold_estimate, level="decision", is_compared=False, may_be_infinite=True
)
OF_COSTS = (
    Metric("cost", "Cost", Decision.cost, "minimize", level="decision", is_total=True),
    Metric("savings", "Savings", Decision.savings, "maximize", level="decision"),
)
AT_DECISION = (
    _at_decision("tp", "True positives", "maximize", is_count=True),
    _at_decision("fp", "False positives", "minimize", is_count=True),
    _at_decision("fn", "False negatives", "minimize", is_count=True),
    _at_decision("tn", "True negatives", "maximize", is_count=True),
    _at_decision("accuracy", "Accuracy", "maximize"),
    _at_decision("precision", "Precision", "maximize"),
    _at_decision("recall", "Recall", "maximize"),
    _at_decision("specificity", "Specificity", "maximize"),
    _at_decision("npv", "Negative predictive value", "maximize"),
    _at_decision("fpr", "False positive rate", "minimize"),
    _at_decision("fnr", "False negative rate", "minimize"),
    _at_decision("prevalence", "Prevalence"),
    _at_decision("detection_rate", "Detection rate"),
    _at_decision("detection_prevalence", "Detection prevalence"),
    _at_decision("f1", "F1", "maximize"),
    _at_decision("lift", "Lift", "maximize"),
    _at_decision("balanced_accuracy", "Balanced accuracy", "maximize"),
    _at_decision("mcc", "MCC", "maximize"),
    _at_decision("kappa", "Kappa", "maximize"),
    _at_decision("youden_j", "Youden's J", "maximize"),
    _at_decision("lr_plus", "Positive likelihood ratio", "maximize"),
    _at_decision("lr_minus", "Negative likelihood ratio", "minimize"),
    _at_decision("no_information_rate", "No-information rate"),
    _at_decision("accuracy_p_value", "p (accuracy above no information)", "minimize", is_compared=False),
    _at_decision("mcnemar_p_value", "p (McNemar)", is_compared=False),
)
