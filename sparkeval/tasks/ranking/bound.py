"""The checks and the row expressions of a ranking task."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from sparkeval.core import aggregators
from sparkeval.core import expr as f
from sparkeval.core import queries as q
from sparkeval.core.binning import Binning
from sparkeval.core.bound import LARGEST, BoundTask, finite, named, not_missing
from sparkeval.core.expr import Column, Expr
from sparkeval.core.lists import as_list, find_lists
from sparkeval.core.plan import Aggregation, Check, Code
from sparkeval.core.schema import LABELS, LISTS, NUMBERS, Schema, require
from sparkeval.errors import SettingsError
from sparkeval.tasks.ranking.query import GAINS, MAX_RELEVANCE, Query

if TYPE_CHECKING:
    from sparkeval.settings import Settings
    from sparkeval.tasks.ranking.task import Ranking

# The report's histogram has a bar for each tenth, and one for the queries that are ranked perfectly.
BANDS = 10


class BoundRanking(BoundTask):
    """A model's inputs are its `query`, and the count of its items that have no score."""

    task: Ranking

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        if self.task.query:
            self._check_constant_columns()
            for inputs in self.inputs.values():
                # A mean over rows is the ratio of their sum to their count, which is its second term.
                inputs.user = {name: [*map(q.query_sum, own), inputs.query.rows] for name, own in inputs.user.items()}

    def number(self, setting: str, name: str) -> Expr:
        require(self.schema, setting, name, NUMBERS, "a number")
        return super().number(setting, name)

    def bind(self) -> Mapping[str | None, Any]:
        return self._bind_items() if self.task.query else self._bind_lists()

    def _bind_lists(self) -> Mapping[str | None, Any]:
        task, gain, most = self.task, GAINS[self.task.gain], MAX_RELEVANCE[self.task.gain]
        label = self._ids("label", task.label, ("map",), "an array of the relevant ids, or a map of id to relevance")
        if label.kind == "map":
            for high, fault in ((math.inf, "is null, NaN or negative"), (most, f"is above {most:g}")):
                reason = f"{named('label', label)} has a relevance that {fault}"
                self.checks.append(Check(q.relevance_outside(label, 0, high), 0, 0, reason))
        inputs: dict[str | None, Any] = {}
        for model in task.models:
            ranked = self._ids(
                "prediction", task.columns_of(model)["prediction"], (), "an array of ids, the best first"
            )
            order = q.order(f.raw(label), gain, f.raw(ranked))
            for role, column in [("prediction", ranked), *([] if inputs else [("label", label)])]:
                self.checks.append(Check(q.repeats(column, order), 0, 0, f"{named(role, column)} has an id twice"))
            query = Query(order, q.order(f.raw(label), gain), f.constant(1))
            inputs[model] = SimpleNamespace(query=query, unscored=f.constant(0))
        return inputs

    def _ids(self, role: str, name: str, other_kinds: tuple[str, ...], wanted: str) -> Column:
        field = find_lists(self.schema, role, name)
        if field.column.kind not in (*LISTS, "text", *other_kinds):
            raise SettingsError(
                f"{role} must be {wanted}, but {name!r} is {field.type_name}. "
                "For a table with a row for each item, give score and query in place of prediction."
            )
        column = as_list(self, role, field.column)
        self.checks.append(Check(q.null_ids(column), 0, 0, f"{named(role, column)} has a null id"))
        return column

    def _bind_items(self) -> Mapping[str | None, Any]:
        task, gain = self.task, GAINS[self.task.gain]
        kinds = (*LABELS, "date", "timestamp", "local_time")
        key = [require(self.schema, "query", str(task.query), kinds, "an id: a number, text, a date or a time").column]
        key += [self.schema.find("model", self.settings.model).column] if self.settings.model else []
        self.checks.append(not_missing("query", key[0]))
        relevance, label, most = self.number("label", task.label), f"label {task.label!r}", MAX_RELEVANCE[task.gain]
        self.checks.append(Check(relevance, 0, math.inf, f"{label} is negative"))
        self.checks.append(Check(relevance, 0, most, f"{label} is above {most:g}, which makes its gain too large"))
        inputs = {}
        for model in task.models:
            score = require(self.schema, "score", task.columns_of(model)["score"], NUMBERS, "a number").column
            self.checks.append(finite(named("score", score), f.number(score))[-1])
            orders = q.order(relevance, gain, f.number(score)), q.order(relevance, gain)
            inputs[model] = SimpleNamespace(
                query=Query(*orders, q.query_sum(f.constant(1))),
                unscored=q.query_sum(1 - f.present(score)),
                top_score=q.query_max(f.number(score)),
            )
        self.checks.append(Check(q.beside_invalid(key), 0, 0, "another row of the same query is invalid"))
        return inputs

    def _check_constant_columns(self) -> None:
        settings = self.settings
        given = [("slice", name) for cross in settings.slices for name in cross]
        given += [("searched column", name) for name in settings.search]
        given += [(role, name) for role in ("weight", "cluster") if (name := getattr(settings, role))]
        for role, name in dict.fromkeys(given):
            column: Column = self.schema.find(
                {"slice": "slices", "searched column": "search"}.get(role, role), name
            ).column
            reason = f"{named(role, column)} differs between the rows of one query"
            advice = f"A query is scored as a whole, so its {role} must be the same in all of its rows."
            self.checks.append(Check(q.varies(column), 0, 0, reason, advice, "fatal"))

    def pending_check(self) -> Check:
        """One pending item makes its query pending."""
        check = super().pending_check()
        return check._replace(value=q.in_any_item(1 - check.value), low=0, high=0) if self.task.query else check

    def _top_scores(self, name: str, binning: Binning, whole_table: bool) -> list[Aggregation]:
        """Cells of each query's highest score, for drift. Arrays of ranked ids have no scores."""
        tables = []
        for model, inputs in self.inputs.items() if self.task.query else ():
            score, codes = f.maximum(inputs.top_score, -LARGEST), {"has_score": Code(inputs.top_score >= -LARGEST, 2)}
            bin = binning.drift_bin(score, model, whole_table=whole_table)
            tables.append(self.sweep(name, score, bin, self.sums_with_size(), model=model, codes=codes))
        return tables

    def pending_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        return self._top_scores("pending", binning, whole_table)

    def task_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        return self._top_scores("top_scores", binning, whole_table) + [
            Aggregation(
                "bands",
                {"scored": aggregators.total(self.task.is_scored(inputs) * (self.weight or 1))},
                model,
                # A value that is on an edge but for rounding goes above it.
                codes={"band": Code(f.floor(self.task.headline_value(inputs) * BANDS + 1e-9), BANDS + 1)},
            )
            for model, inputs in self.inputs.items()
            if whole_table
        ]
