"""The metrics of a ranking task: each a weighted mean over queries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from sparkeval.core import aggregators
from sparkeval.core.cells import Array
from sparkeval.core.expr import Expr
from sparkeval.core.metric import Metric, PairedTest, Pairing, smooth_metric
from sparkeval.core.smooth import Needs, Smooth, Term
from sparkeval.stats.estimates import Estimate, Interval, ratio
from sparkeval.stats.intervals import Confidence
from sparkeval.tasks.ranking.measurer import SCORED, RankingMeasurer, kept_as, noted
from sparkeval.tasks.ranking.query import Query

if TYPE_CHECKING:
    from sparkeval.tasks.ranking.task import Ranking

# The metrics that there are at each k.
TITLES_AT_K = {"ndcg": "NDCG", "map": "MAP", "precision": "Precision", "recall": "Recall", "hit_rate": "Hit rate"}


def _mean(name: str, title: str, value: Callable[[Any], Expr], weight: Term, why: str) -> Metric:
    """The mean of a value from 0 to 1, over the queries as a term weighs them."""
    mean = Smooth([Term(name, lambda inputs: value(inputs) * weight.of_row(inputs)), weight], ratio)

    def interval(state: RankingMeasurer, value: Array, confidence: Confidence) -> Interval:
        spread = mean.spread(state.among(weight.name))
        return confidence.of_rare_share(value, spread, spread.size / spread.design_effect)

    def needs(inputs: Any) -> Needs:
        return {kept: need for kept, need in mean.needs(inputs).items() if kept_as(kept) == kept}

    def pair(state: RankingMeasurer, group: Array, baseline: Array) -> Pairing:
        sample = state.among(weight.name)
        return Pairing("paired mean", mean.paired_variance(sample, group, baseline), sample.size[group] - 1)

    metric = smooth_metric(name, mean, title=title, direction="maximize", why=why, interval=interval)
    metric = replace(metric, needs=needs, paired=PairedTest(pair, mean.paired_needs))
    return metric.amended(lambda state, estimate: estimate._replace(notes=state.unscored_notes))


def _has_both_kinds(inputs: Any) -> Expr:
    query: Query = inputs.query
    return query.pairs > 0


def _noting_one_kind(state: RankingMeasurer, auc: Estimate) -> Estimate:
    ending = "whose items are all relevant or all irrelevant left out"
    notes = noted(state.rows - state.total("sums", "auc_queries"), f"query {ending}", f"queries {ending}")
    both = {group: f"{note}; {auc.notes[group]}" for group, note in notes.items() if group in auc.notes}
    return auc._replace(notes={**auc.notes, **notes, **both})


_AUC = _mean(
    "grouped_auc",
    "Grouped AUC",
    lambda inputs: inputs.query.auc(),
    Term("auc_rows", lambda inputs: inputs.query.rows * _has_both_kinds(inputs), is_shared=True),
    "no query has both a relevant and an irrelevant item",
)
_GROUPED_AUC = replace(
    _AUC.amended(_noting_one_kind),
    needs=lambda inputs: {**_AUC.needs(inputs), "auc_queries": aggregators.total(_has_both_kinds(inputs))},
)


def metrics_of(task: Ranking) -> Iterator[Metric]:
    scored = Term(SCORED, task.is_scored, is_shared=True)

    def mean(name: str, title: str, of_query: Callable[[Query], Expr]) -> Metric:
        return _mean(name, title, partial(task.query_value, of_query), scored, "no query has a relevant item")

    at_k: dict[str, Callable[..., Expr]] = {
        "ndcg": Query.ndcg,
        "map": partial(Query.average_precision, denominator=task.ap_denominator),
        "precision": Query.precision,
        "recall": Query.recall,
        "hit_rate": Query.hit_rate,
    }
    for k in task.k:
        for name, of_query in at_k.items():
            yield mean(f"{name}_at_{k}", f"{TITLES_AT_K[name]}@{k}", partial(of_query, k=k))
    yield mean("ndcg", "NDCG", Query.ndcg)
    yield mean("map", "MAP", Query.average_precision)
    yield mean("mrr", "MRR", Query.reciprocal_rank)
    if task.query:
        yield _GROUPED_AUC

    def counts(inputs: Any) -> Needs:
        values = {"queries": task.is_scored(inputs), "table_rows": inputs.query.rows, "unscored_rows": inputs.unscored}
        return {name: aggregators.total(value) for name, value in values.items()}

    count = partial(Metric, needs=counts, is_count=True, is_compared=False)
    yield count("queries", "Queries", lambda state: Estimate(state.total("sums", "queries")))
    yield count(
        "queries_skipped", "Queries skipped", lambda state: Estimate(state.rows - state.total("sums", "queries"))
    )
