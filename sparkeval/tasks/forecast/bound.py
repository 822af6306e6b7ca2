"""The row expressions and aggregations of a forecast task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from sparkeval.core import expr as f
from sparkeval.core.binning import Binning
from sparkeval.core.bound import LARGEST, not_missing
from sparkeval.core.expr import Expr
from sparkeval.core.plan import Aggregation, Check
from sparkeval.core.schema import LABELS, require
from sparkeval.core.state import Classes, value_text
from sparkeval.tasks.forecast.mase import has_scale, scaled_error
from sparkeval.tasks.regression.bound import BoundRegression

if TYPE_CHECKING:
    from sparkeval.tasks.forecast.task import Forecast

_TOO_MANY_SERIES = "Leave series out: MASE is then the mean over rows, which is the same if each series has as many."


class BoundForecast(BoundRegression):
    """A model's inputs are `label`, `quantiles` by level, and `prediction` and `scale` if the task has them."""

    task: Forecast

    def bind(self) -> Mapping[str | None, Any]:
        task = self.task
        quantiles = {
            model: {level: self.number("quantile", sql) for level, sql in columns.items()}
            for model, columns in task.quantiles_by_model.items()
        }
        inputs = super().bind()
        for model, row in inputs.items():
            row.quantiles = quantiles.get(model, {})
        if task.scale:
            self.checks.append(Check(inputs[task.models[0]].scale, 0, LARGEST, f"scale {task.scale!r} is negative"))
        self._series = None
        if task.series:
            self._series = require(self.schema, "series", task.series, LABELS, "a number or text").column
            self.checks.append(not_missing("series", self._series))
        # A median that is also the point forecast is checked once, as a quantile.
        distinct = {check[:3]: check for check in reversed(self.checks)}
        self.checks = [check for check in self.checks if distinct[check[:3]] is check]
        return inputs

    def task_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        tables = super().task_aggregations(binning, whole_table=whole_table) if self.task.points else []
        for model, row in self.inputs.items() if self._series else ():
            assert self._series
            sums = {"scaled_error": scaled_error(row), "has_scale": has_scale(row)}
            table = Aggregation(
                "series", self.sums(sums), model, labels={"series": f.raw(self._series)}, if_too_many=_TOO_MANY_SERIES
            )
            tables += [table, *([self.by_bucket(table, sums)] if self.cluster else [])]
        return tables

    def pending_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        return super().pending_aggregations(binning, whole_table=whole_table) if self.task.points else []

    def class_places(self, label: Expr, values: Sequence[Any], classes: Classes) -> list[int]:
        """A series is known by 63 bits of its name's hash, so runs merge with no list of names."""
        digests = (blake2b(str(value_text(value)).encode(), digest_size=8).digest() for value in values)
        return [int.from_bytes(digest, "little") >> 1 for digest in digests]
