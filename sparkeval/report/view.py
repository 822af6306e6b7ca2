"""The rows of a result that the summary, the page and the charts all draw on."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.analysis.run_result import RunResult
from sparkeval.analysis.task_result import TaskResult
from sparkeval.core.metric import Metric
from sparkeval.report.wording import LONGEST, exact, labels, shown

Row = dict[str, Any]
Model = str | None
ANY = object()


def having(table: pa.Table, **wanted: Any) -> pa.Table:
    """The rows whose columns hold the value given, one of a list of values, or anything but null (ANY)."""
    for name, value in wanted.items():
        column = table[name]
        choices = value if isinstance(value, list) else [value]
        table = table.filter(column.is_valid() if value is ANY else pc.is_in(column, pa.array(choices, column.type)))
    return table


def keyed(table: pa.Table, *keys: str) -> dict[tuple[Any, ...], Row]:
    return {tuple(row[key] for key in keys): row for row in table.to_pylist()}


def _relation(value: str) -> str:
    """The search names a range of numbers like [200, 300)."""
    return "in" if re.fullmatch(r"[\[(][-+.\deinf]+, [-+.\deinf]+[\])]", value) else "="


class Decision(NamedTuple):
    """How a binary model's rows are called positive. With neither field, by the prediction column."""

    threshold: float | None = None
    operating_point: str | None = None

    @classmethod
    def of(cls, row: Row) -> "Decision":
        point = row["operating_point"]
        return cls(None if point else row["threshold"], point)

    @property
    def words(self) -> str:
        if self.operating_point:
            return f"at {shown(self.operating_point)}"
        return "" if self.threshold is None else f"at threshold {exact(self.threshold)}"

    def rows(self, table: pa.Table) -> pa.Table:
        if self.operating_point:
            return having(table, operating_point=self.operating_point)
        return having(table, operating_point=None, threshold=self.threshold)


@dataclass
class View:
    """One task of a run, how many of its rows and models there is room for, and what to call its metrics."""

    run: RunResult
    result: TaskResult
    most_rows: int = 1000
    most_models: int = 6
    # True to show "ROC AUC", and False to show "roc_auc", the name that gates and lookups take.
    has_titles: bool = True
    only_model: Model = None
    _whole: dict[str, pa.Table] = field(default_factory=dict)
    _model_names: dict[int, dict[Model, str]] = field(default_factory=dict)

    def metric(self, name: str) -> Metric:
        return self.result.catalogue[name]

    def metric_name(self, name: str) -> str:
        return self.metric(name).title if self.has_titles else name

    def good_side(self, name: str) -> str:
        """Such as "higher is better", or empty if neither side is."""
        metric = self.metric(name)
        if metric.ideal is not None:
            return f"{metric.ideal:g} is best"
        return {1: "higher is better", -1: "lower is better", 0: ""}[metric.sign]

    @property
    def title(self) -> str:
        return self.result.task.title + ("" if self.result.name is None else f", {shown(self.result.name)}")

    @property
    def has_rows(self) -> bool:
        return any(self.result.measurer.counts.values())

    def whole(self, name: str, **wanted: Any) -> pa.Table:
        """The rows of a result table that are of no slice or window, filtered as by `having`."""
        if name not in self._whole:
            self._whole[name] = self.result.table(name, whole_table_only=True)
        return having(self._whole[name], **wanted)

    @cached_property
    def all_models(self) -> list[Model]:
        """The baseline first."""
        names = self.whole("metrics")["model"].unique().to_pylist()
        # Beside named models, None stands for the rows that were dropped for naming none.
        names = [name for name in names if name is not None] or names
        return sorted(names, key=lambda name: name != self.result.baseline)

    @property
    def models(self) -> list[Model]:
        return self.all_models[: self.most_models] if self.only_model is None else [self.only_model]

    @property
    def several_models(self) -> bool:
        return len(self.all_models) > 1

    def model_name(self, model: Model, most: int = 40) -> str:
        if most not in self._model_names:
            names = [name for name in self.all_models if name is not None]
            self._model_names[most] = dict(zip(names, labels(names, most), strict=True))
        return "(null)" if model is None else self._model_names[most].get(model) or shown(model, most)

    @property
    def unit(self) -> str:
        return "weight" if self.result.measurer.is_weighted else "rows"

    @property
    def level(self) -> str:
        return f"{self.result.settings.confidence_level * 100:g}%"

    @cached_property
    def decisions(self) -> list[Decision]:
        """The first is the one that headlines and the confusion matrix show."""
        task = self.result.task
        return [Decision(*each) for each in sorted(task.decisions, key=lambda each: each != task.leading_decision)]

    def leading(self, table: pa.Table) -> pa.Table:
        """The rows that headlines show: none of single classes, and only those at the first decision."""
        table = having(table, class_name=None)
        others = [
            name for name, metric in self.result.catalogue.items() if metric.level not in ("decision", "fairness")
        ]
        is_other = pc.is_in(table["metric"], pa.array(others, pa.string()))
        at_decision = (decision.rows(table.filter(pc.invert(is_other))) for decision in self.decisions[:1])
        return pa.concat_tables([table.filter(is_other), *at_decision])

    @cached_property
    def overall(self) -> dict[tuple[Any, ...], Row]:
        """The whole table's leading rows, by model and metric."""
        return keyed(self.leading(self.whole("metrics")), "model", "metric")

    @cached_property
    def headlines(self) -> list[str]:
        """The metrics that the task leads with, then any others that gates test."""
        return self._present([*self.result.task.headlines, *self._gated])

    def main_metrics(self, most: int) -> list[str]:
        """Where there is room for only a few: the first headline, then those that gates test."""
        return self._present([*self.headlines[:1], *self._gated, *self.headlines])[:most]

    @property
    def _gated(self) -> list[str]:
        return [gate.condition.metric for gate in self.result.settings.gates]

    def _present(self, metrics: list[str]) -> list[str]:
        present = {metric for _, metric in self.overall}
        return [metric for metric in dict.fromkeys(metrics) if metric in present]

    def metric_label(self, row: Row) -> str:
        return f"{self.metric_name(row['metric'])} {Decision.of(row).words}".strip()

    @cached_property
    def weakest(self) -> pa.Table:
        """The slices that can be ranked, the weakest first."""
        return self.result.weakest_slices()

    def slice_name(self, row: Row) -> str:
        key, value = row["slice_key"], row["slice_value"]
        is_cross = (key,) not in self.result.settings.slices and key not in self.result.settings.search
        pairs = zip(json.loads(key), json.loads(value), strict=True) if is_cross else [(key, value)]
        return ", ".join(
            shown(column) + (" is null" if text is None else f" {_relation(text)} {shown(text, LONGEST)}")
            for column, text in pairs
        )

    def local_time(self, instant: datetime) -> datetime:
        window = self.result.settings.window
        # The zone's clock may be past the last year that Python has.
        with suppress(OverflowError):
            return instant.astimezone(ZoneInfo(window.timezone)) if window else instant
        return instant

    def window_name(self, start: datetime) -> str:
        window = self.result.settings.window
        every = window.every if window else "hour"
        pattern = {
            "hour": "%Y-%m-%d %H:%M %Z",
            "day": "%Y-%m-%d",
            "week": "week of %Y-%m-%d",
            "month": "%Y-%m",
        }
        return self.local_time(start).strftime(pattern[every])
