"""The ranking task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from sparkeval.core import fields as read
from sparkeval.core.expr import Expr
from sparkeval.core.fields import Columns, setting
from sparkeval.core.metric import Loss, Metric
from sparkeval.core.monitoring import SCORE_DRIFT
from sparkeval.core.task import Holds, Task, column, model_columns
from sparkeval.core.user_metrics import Ratio, UserMetric
from sparkeval.errors import SettingsError
from sparkeval.report.figures import Drawing
from sparkeval.tasks.ranking import metrics, report
from sparkeval.tasks.ranking.bound import BoundRanking
from sparkeval.tasks.ranking.measurer import RankingMeasurer
from sparkeval.tasks.ranking.query import GAINS, Query

if TYPE_CHECKING:
    from sparkeval.report.tables.display import DisplayTable
    from sparkeval.report.view import View


def _read_no_relevant(name: str, value: Any) -> str | int:
    if str(value).lower() == "skip":
        return "skip"
    return int(read.number("'skip', 0 or 1", lambda number: number in (0, 1))(name, value))


@dataclass(frozen=True)
class Ranking(Task):
    """The items of each query, put in order. Each metric is a mean over queries.

    Parameters
    ----------
    label
        The column of an item's relevance, which is above 0 for a relevant one. With `prediction`, the column of a
        query's relevant ids: an array, or a map of id to relevance. A SQL expression will do for any column.
    score
        The column that orders a query's items, highest first. An item with a null score was not retrieved. A list of
        columns, or a dict of name to column, compares models with the first.
    query
        The column of the query's id, such as a request's or a user's.
    prediction
        In place of `score` and `query`, for a row of each query: the column of its ranked ids, as an array with the
        best first. Several compare models.
    k
        The lengths at which to cut each list.
    gain
        What NDCG takes for an item's worth: "linear" for its relevance, or "exponential" for 2 ** relevance - 1.
    no_relevant
        For a query with no relevant item: "skip" to count it and leave it out, or its score, 0 or 1.
    ap_denominator
        What MAP at k divides by: "min" for the lesser of k and the number of relevant items, or "relevant" for that
        number.
    where
        A SQL filter for this task's rows alone.
    metrics
        Your own metrics of the table's rows by name, each a `Mean`, a `Sum` or a `Ratio`.

    Examples
    --------
    >>> from sparkeval import Ranking, evaluate
    >>> table = {"request": [1, 1, 2, 2], "clicked": [1, 0, 1, 0], "p": [0.9, 0.2, 0.3, 0.6]}
    >>> result = evaluate(table, Ranking("clicked", score="p", query="request", k=[1]))
    >>> result["mrr"], result["hit_rate_at_1"], result["queries"]
    (0.75, 0.5, 2.0)
    >>> table = {"bought": [[7], [3, 4]], "shown": [[7, 8], [9, 4]]}
    >>> evaluate(table, Ranking("bought", prediction="shown", k=[2]))["recall_at_2"]
    0.75
    """

    kind = "ranking"
    title = "Ranking"
    unit = "queries"
    drifting = "Top score of a query"
    bound = BoundRanking
    measurer = RankingMeasurer

    label: str = column("number", "the column of an item's relevance, or of a query's relevant ids")
    score: Columns | None = model_columns(
        "number", "the column that orders a query's items; several compare models, the first as the baseline", None
    )
    _: KW_ONLY
    query: str | None = setting(read.column, "the column of the query's id", None, holds="id")
    prediction: Columns | None = model_columns("list", "or else the column of each query's array of ranked ids", None)
    k: Sequence[int] = setting(
        read.several(read.whole(1)), "the lengths at which to cut each list", (10,), repeats=True
    )
    gain: str = setting(read.one_of(*GAINS), "linear, or exponential for 2 ** relevance - 1", "linear", defines=True)
    no_relevant: str | int = setting(
        _read_no_relevant, "skip a query with no relevant item, or score it 0 or 1", "skip", defines=True
    )
    ap_denominator: str = setting(
        read.one_of("min", "relevant"),
        "min or relevant: what MAP at k divides by, min(k, relevant items) or all",
        "min",
        defines=True,
    )

    def check(self) -> None:
        if [bool(self.score), bool(self.query)] != [not self.prediction] * 2:
            raise SettingsError(
                "Ranking needs score and query, for a table with a row for each query and item, "
                "or else prediction alone, for one with a row for each query."
            )

    def inputs(self, holds: Holds) -> list[str]:
        if self.query:
            return super().inputs(holds)
        return [self.label, *super().inputs(holds)] if holds == "list" else []

    def built_in(self) -> Iterable[Metric]:
        return metrics.metrics_of(self)

    def declared(self, name: str, metric: UserMetric) -> Metric:
        """A mean is over the table's rows, of which a query may have any number."""
        if self.query and metric.kind == "mean":
            metric = Ratio(metric.parts[0], "1", direction=metric.direction)
        return metric.declare(name)

    @property
    def headlines(self) -> list[str]:
        at_k = [f"{name}_at_{self.k[0]}" for name in metrics.TITLES_AT_K] if self.k else ["ndcg", "map"]
        leading = (*at_k, "mrr", "grouped_auc", *(self.metrics or ()))
        return [name for name in leading if name in self.catalogue]

    def is_scored(self, inputs: Any) -> Expr:
        """Whether a query counts in the means."""
        query: Query = inputs.query
        return query.relevant >= (1 if self.no_relevant == "skip" else 0)

    def query_value(self, of_query: Callable[[Query], Expr], inputs: Any) -> Expr:
        """A query's metric, with the score that `no_relevant` gives."""
        query: Query = inputs.query
        return of_query(query) + (query.relevant < 1) if self.no_relevant == 1 else of_query(query)

    def headline_value(self, inputs: Any) -> Expr:
        """A query's value of the first headline."""
        return self.query_value(lambda query: query.ndcg(self.k[0] if self.k else None), inputs)

    @property
    def monitored(self) -> tuple[str, ...]:
        """The score that drifts is each query's highest, as the query is the unit."""
        return SCORE_DRIFT if self.query else ()

    @property
    def loss(self) -> Loss:
        return Loss(
            f"1 - {self.catalogue[self.headlines[0]].title}",
            lambda query: 1 - self.headline_value(query),
            self.is_scored,
        )

    def charts(self) -> Mapping[str, Drawing]:
        return report.CHARTS

    def sections(self, view: View) -> Mapping[str, Sequence[str | DisplayTable]]:
        return {"Ranking": list(self.charts())}

    def described(self, view: View) -> Mapping[str, str]:
        """Models in columns share their queries."""
        models = view.all_models if view.result.settings.model else view.all_models[:1]
        scored, skipped = (
            sum((view.overall.get((model, name)) or {}).get("value") or 0 for model in models)
            for name in ("queries", "queries_skipped")
        )
        more = f", and {skipped:,.0f} with no relevant item skipped" if skipped else ""
        return {"queries": f"{scored:,.0f}{more}", "gain": self.gain}
