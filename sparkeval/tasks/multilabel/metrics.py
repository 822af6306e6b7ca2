"""The metrics of a multilabel task. As in scikit-learn, 0/0 counts as 0."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparkeval.core import aggregators
from sparkeval.core import expr as f
from sparkeval.core.cells import Array
from sparkeval.core.expr import Expr
from sparkeval.core.metric import Metric, PairedTest, Pairing, mean_metric, share_metric, smooth_metric
from sparkeval.core.smooth import Smooth, Term
from sparkeval.stats.confusion import Counts, value_of
from sparkeval.stats.delta import BUCKETS, clustered
from sparkeval.stats.estimates import NAN, Estimate, Interval, NoIntervalError, Spread, ratio
from sparkeval.stats.intervals import Confidence
from sparkeval.tasks.classification.by_class import RANKING, SUPPORT, ranking_averages
from sparkeval.tasks.multilabel.measurer import MultilabelMeasurer

# Each metric is the hits divided by a count. These are its title and that count.
_RATIOS: dict[str, tuple[str, Callable[[Any, Any, Any], Any]]] = {
    "precision": ("Precision", lambda actual, predicted, hits: predicted),
    "recall": ("Recall", lambda actual, predicted, hits: actual),
    "f1": ("F1", lambda actual, predicted, hits: (actual + predicted) * 0.5),
    "jaccard": ("Jaccard index", lambda actual, predicted, hits: actual + predicted - hits),
}
_COUNTS = (
    Term("actual", lambda row: row.actual, is_shared=True),
    Term("predicted", lambda row: row.predicted),
    Term("hits", lambda row: row.hits),
)
_NEEDS_CLUSTER = "there is no interval without cluster, as a row's labels go together; a row's id will do"


def _zero_if_undefined(estimate: Estimate) -> Estimate:
    noted = estimate.noting(np.isnan(estimate.value), lambda _: "this is 0/0, which counts as 0")
    return noted._replace(value=np.nan_to_num(estimate.value), notes={**estimate.notes, **noted.notes})


def _of_class(name: str, title: str) -> Metric:
    def pair(state: MultilabelMeasurer, place: Array, baseline: Array) -> Pairing:
        variance, padding = state.matrices.paired_variances(name, place, baseline)
        return Pairing("paired delta", variance, padding=padding)

    def compute(state: MultilabelMeasurer) -> Estimate:
        return _zero_if_undefined(state.of_class(name))

    return Metric(name, title, compute, "maximize", level="class", paired=PairedTest(pair))


def _of_rows(name: str, title: str, smooth: Smooth, rows_of: Callable[[MultilabelMeasurer], Array]) -> Metric:
    """A function of sums over rows that lies from 0 to 1. `rows_of` says how many rows it rests on."""

    def interval(state: MultilabelMeasurer, value: Array, confidence: Confidence) -> Interval:
        spread = smooth.spread(state)
        return confidence.of_rare_share(np.clip(value, 0, 1), spread, rows_of(state) / np.fmax(spread.design_effect, 1))

    metric = smooth_metric(name, smooth, title=title, direction="maximize", interval=interval)
    return replace(metric, paired=metric.paired and metric.paired._replace(needs_large_sample=True))


def _micro(name: str, title: str) -> Metric:
    whole = _RATIOS[name][1]

    def rows_of(state: MultilabelMeasurer) -> Array:
        # Where most rows have no label, it rests on the few that have.
        labels = whole(*(state.sum(f"{term.name}.sum") / state.weight for term in _COUNTS))
        return np.asarray(state.size * np.minimum(labels, 1))

    smooth = Smooth(_COUNTS, lambda actual, predicted, hits: ratio(hits, whole(actual, predicted, hits)))
    metric = _of_rows(f"{name}_micro", f"{title} (micro)", smooth, rows_of)
    return metric.amended(lambda _, estimate: _zero_if_undefined(estimate))


def _samples(name: str, title: str) -> Metric:
    def whole(row: Any) -> Expr:
        count: Expr = _RATIOS[name][1](row.actual, row.predicted, row.hits)
        return count

    def noted(state: MultilabelMeasurer, mean: Estimate) -> Estimate:
        return mean.noting(state.sum(f"{name}_undefined"), lambda rows: _counted_as_zero(rows, "row", "rows"))

    term = Term(f"{name}_samples", lambda row: row.hits / f.maximum(whole(row), 0.5))
    metric = _of_rows(term.name, f"{title} (samples)", Smooth([term], lambda mean: mean), lambda state: state.size)
    return replace(
        metric.amended(noted),
        needs=lambda row: {**metric.needs(row), f"{name}_undefined": aggregators.total(f.equal(whole(row), 0))},
    )


def _counted_as_zero(count: float, one: str, several: str) -> str:
    return f"0/0 counts as 0 in {count:,.0f} {one if count == 1 else several}"


def _over_classes(name: str, title: str, how: str) -> Metric:
    """A macro average is over every class of the whole table, so that slices compare."""

    def mean_of(state: MultilabelMeasurer, counts: Counts) -> Array:
        """The counts have a column for each sample."""

        def total(values: Array) -> Array:
            return np.stack([state.by_group(column) for column in values.T], axis=1)

        values, support = np.nan_to_num(value_of(name, counts)), counts.of("tp fn")
        if how == "macro":
            return ratio(total(values), len(state.classes))
        return ratio(total(values * support), total(support))

    def interval(state: MultilabelMeasurer, mean: Array, confidence: Confidence) -> Interval:
        """The state lacks the covariances of classes, so only leaving out buckets of clusters shows the spread."""
        if (buckets := state.matrices.by_bucket) is None:
            raise NoIntervalError(_NEEDS_CLUSTER)
        rest = Counts(*(cell.sum(axis=1, keepdims=True) - cell for cell in buckets))
        shifts = (np.nan_to_num(mean_of(state, rest)) - mean[:, None]).reshape(-1, BUCKETS)
        weights = state.support if how == "weighted" else np.ones(len(state.support))
        shares, own = weights / state.by_group(weights)[state.place_group], state.of_class(name).value
        if_independent = state.by_group(np.nan_to_num(shares**2 * own * (1 - own) / state.rows_behind(name)))
        spread = clustered(Spread(np.sqrt(if_independent), state.size), shifts, state.bucket_weight)
        return state.average_interval(name, mean, weights, spread, confidence)

    def compute(state: MultilabelMeasurer) -> Estimate:
        counts = state.matrices.counts
        mean, is_defined = (
            mean_of(state, Counts(*np.array(counts)[:, :, None]))[:, 0],
            ~np.isnan(value_of(name, counts)),
        )
        counted = len(state.classes) if how == "macro" else state.by_group(state.support > 0)
        undefined = counted - state.by_group(is_defined & ((how == "macro") | (state.support > 0)))
        estimate = Estimate(mean, interval=lambda confidence: interval(state, mean, confidence))
        return _zero_if_undefined(estimate.noting(undefined, lambda count: _counted_as_zero(count, "class", "classes")))

    return Metric(f"{name}_{how}", f"{title} ({how})", compute, "maximize")


def mistakes(row: Any) -> Expr:
    count: Expr = row.actual + row.predicted - row.hits * 2
    return count


def _one_over_class_count(state: MultilabelMeasurer) -> float:
    return 1 / (len(state.classes) or NAN)


def _hamming_loss() -> Metric:
    """The classes may be known only after the scan, so the sums are of each row's mistakes."""

    def share(state: MultilabelMeasurer, mean: Estimate) -> Estimate:
        scale = _one_over_class_count(state)
        return mean.transformed(lambda count: np.minimum(count * scale, 1), scale)._replace(why="no row has a label")

    metric = mean_metric("hamming_loss", mistakes, title="Hamming loss", direction="minimize", least=0)
    paired = metric.paired and metric.paired.scaled(lambda state, *_: _one_over_class_count(state))
    return replace(metric.amended(share), paired=paired)


def _averages() -> Iterator[Metric]:
    for name, (title, _) in _RATIOS.items():
        yield _micro(name, title)
        yield from (_over_classes(name, title, how) for how in ("macro", "weighted"))
        yield _samples(name, title)


OF_PREDICTIONS = (
    share_metric("exact_match", lambda row: f.equal(mistakes(row), 0), title="Exact match", direction="maximize"),
    _hamming_loss(),
    *_averages(),
    *(_of_class(name, title) for name, (title, _) in _RATIOS.items()),
    SUPPORT,
)
OF_SCORES = (*(mean for metric in RANKING for mean in ranking_averages(metric, "macro")), *RANKING)
