"""The metrics of a multiclass task."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparkeval.core import aggregators
from sparkeval.core import expr as f
from sparkeval.core.cells import Array
from sparkeval.core.metric import Metric, PairedTest, Pairing, share_metric
from sparkeval.core.smooth import Needs, Weighted
from sparkeval.stats.confusion import beats_chance
from sparkeval.stats.estimates import NAN, Estimate
from sparkeval.tasks.classification.by_class import ONE_CLASS, RANKING, of_class, ranking_averages
from sparkeval.tasks.classification.task import OF_PROBABILITIES, mcnemar
from sparkeval.tasks.multiclass.measurer import MulticlassMeasurer
from sparkeval.tasks.multiclass.over_classes import agreement, average

# Rounding can make a row's probabilities sum to a little over 1. The last term allows for the sum's own error.
_MAX_SURPLUS = 0.01 + 1e-9
_NOT_PROBABILITIES = "these are not probabilities: a row's sum to over 1.01 on average"
_ALL_ONE = "the labels or the predictions are all of one class"


def _pair_accuracy(state: MulticlassMeasurer, group: Array, baseline: Array) -> Pairing:
    weight, discordant = state.weight[group], state.total("pairs", "accuracy")[group]
    step = state.all_rows.next_weight[group]
    right, squares = state.accuracy.value, state.right_and_wrong()[0].squares
    gain = right[group] - right[baseline]
    variance = discordant - 2 * gain * (squares[group] - squares[baseline]) + gain**2 * state.weight_squared[group]
    return mcnemar(gain * weight, discordant, step, np.maximum(variance, 0) / weight**2, 2 * (step / weight) ** 2)


_MCNEMAR = PairedTest(
    _pair_accuracy,
    lambda challenger, baseline: {"accuracy": Weighted(f.differs(challenger.is_right, baseline.is_right), 2)},
)


def _averages(metric: Metric, *kinds: str) -> Iterator[Metric]:
    for how in kinds:
        name, title = f"{metric.name}_{how}", f"{metric.title} ({how})"
        if how == "micro" or name == "recall_weighted":
            yield replace(_ACCURACY, name=name, title=title)
        else:
            yield average(name, title, metric.name, how)


def _accuracy_p_value(state: MulticlassMeasurer) -> Estimate:
    return beats_chance(*state.right_and_wrong(), state.no_information_rate)


_ACCURACY = Metric("accuracy", "Accuracy", lambda state: state.accuracy, "maximize", paired=_MCNEMAR)
_PRECISION = of_class("precision", "Precision", "no row is predicted to be of this class")
_RECALL = of_class("recall", "Recall", "no row is of this class")
_F1 = of_class("f1", "F1", "no row is of this class or predicted to be")

OF_PREDICTIONS = (
    _ACCURACY,
    average("balanced_accuracy", "Balanced accuracy", "recall", "present"),
    agreement("mcc", "MCC", _ALL_ONE),
    agreement("kappa", "Kappa", ONE_CLASS),
    Metric("kappa_linear", "Kappa (linear)", lambda state: state.weighted_kappas["kappa_linear"], "maximize"),
    Metric("kappa_quadratic", "Kappa (quadratic)", lambda state: state.weighted_kappas["kappa_quadratic"], "maximize"),
    Metric("no_information_rate", "No-information rate", lambda state: Estimate(state.no_information_rate)),
    Metric("accuracy_p_value", "p (accuracy above no information)", _accuracy_p_value, "minimize", is_compared=False),
    *(mean for metric in (_PRECISION, _RECALL, _F1) for mean in _averages(metric, "macro", "micro", "weighted")),
    _PRECISION,
    _RECALL,
    of_class("specificity", "Specificity", "every row is of this class"),
    _F1,
)


def _if_probabilities(metric: Metric, ruled_out_as: str) -> Metric:
    """Undefined where the rows' values sum to too much, and with a note where they rule out the true class."""

    def compute(state: MulticlassMeasurer) -> Estimate:
        estimate = metric.compute(state)
        if state.task.score_type == "logit":
            return estimate
        if metric.name == "log_loss":
            estimate = estimate.noting(
                np.nan_to_num(state.sum("ruled_out") / state.weight),
                lambda share: f"the true class {ruled_out_as} in {share:.3g} of the rows, where the loss is capped",
            )
        is_unsound = state.sum("surplus") > _MAX_SURPLUS * state.weight
        return estimate._replace(value=np.where(is_unsound, NAN, estimate.value), why=_NOT_PROBABILITIES)

    return replace(metric, needs=lambda row: {**metric.needs(row), **row.soundness}, compute=compute)


def of_probabilities(*, are_top_few: bool) -> Iterator[Metric]:
    ruled_out_as = "is not listed, and so has probability 0," if are_top_few else "has probability 0"
    return (_if_probabilities(metric, ruled_out_as) for metric in OF_PROBABILITIES)


def top_k(k: int, *, are_top_few: bool) -> Metric:
    metric = share_metric(
        f"top_{k}_accuracy", lambda row: row.ahead < k, term=f"top_{k}", title=f"Top-{k} accuracy", direction="maximize"
    )

    def needs(row: Any) -> Needs:
        return {**metric.needs(row), f"top_{k}_unknown": aggregators.total(row.is_unlisted * (row.listed < k))}

    def noted(state: MulticlassMeasurer, share: Estimate) -> Estimate:
        remark = f"rows that list fewer than {k} classes, and not the true one, count as wrong"
        return share.noting(state.sum(f"top_{k}_unknown"), lambda rows: f"{remark}: {rows:,.0f} here")

    return replace(metric.amended(noted), needs=needs) if are_top_few else metric


OF_SCORES = (
    *(mean for metric in RANKING for mean in ranking_averages(metric, "macro", "weighted")),
    Metric("roc_auc_hand_till", "ROC AUC (Hand and Till)", lambda state: state.hand_till, "maximize"),
    *RANKING,
)
