"""A regression task's state, as its metrics and charts read it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Columns, Derived, Measurer
from sparkeval.stats.estimates import Estimate, ratio
from sparkeval.stats.histograms import histogram
from sparkeval.stats.quantiles import error_quantiles

if TYPE_CHECKING:
    from sparkeval.tasks.regression.task import Regression

_MAX_BANDS = 50


class RegressionMeasurer(Measurer):
    """In the moments, x is the label and y the prediction."""

    derived: ClassVar[Derived] = {
        "label.sum": lambda state: state.moment("mean_x") * state.weight,
        "label_2.sum": lambda state: state.moment("xx") + state.moment("mean_x") ** 2 * state.weight,
        "label.squares": lambda state: state.sum("label_2*weight"),
        "label_size.squares": lambda state: state.sum("label_2*weight"),
        "zero_labels.squares": lambda state: state.sum("zero_labels*weight"),
        "percent_error*zero_labels": lambda state: np.zeros(len(state.rows)),
        # The largest error could have had either sign.
        "bias.max": lambda state: state.sum("mae.max"),
        "bias.min": lambda state: -state.sum("mae.max"),
    }
    derived_without_weights: ClassVar[Derived] = {"mse.max": lambda state: state.sum("mae.max") ** 2}
    task: Regression

    def average(self, name: str) -> Array:
        return ratio(self.total("sums", name), self.weight)

    def moment(self, name: str) -> Array:
        return self.total("moments", name)

    def variance(self, variable: str) -> Array:
        is_constant = self.moment(f"min_{variable}") == self.moment(f"max_{variable}")
        return np.where(is_constant, 0, ratio(np.maximum(self.moment(variable * 2), 0), self.weight))

    @property
    def covariance(self) -> Array:
        return np.asarray(self.moment("xy") / self.weight)

    @cached_property
    def quantiles(self) -> dict[float, Estimate]:
        levels = self.task.error_quantiles
        return dict(
            zip(levels, error_quantiles(self.state.tables["errors"], levels, self.rows, self.size), strict=True)
        )

    @property
    def is_exact(self) -> bool:
        """Never, so that a small table is read exactly: Spark's weighted covariance is imprecise for large labels."""
        return False

    def score_cells(self) -> list[Cells]:
        return [self.state.tables[name] for name in ("residuals", "predictions") if name in self.state.tables]

    def table(self, name: str) -> Columns | None:
        if name == "distribution":
            cells = self.state.tables["errors"]
            cells = cells.take(self.state.is_whole_table[cells["group"]])
            (low, high), is_under = cells.range("score"), cells["under"]
            return histogram(cells, np.where(is_under, -high, low), np.where(is_under, -low, high))
        return self._residuals() if name == "residuals" else None

    def _residuals(self) -> Columns | None:
        """Rows in bands of about equal weight, by the size of their prediction."""
        if not len(cells := self.state.tables["residuals"]):
            return None
        cells = cells.take(np.lexsort((cells["min_score"], cells["group"])))
        total = self.state.sum_by_group(cells, cells["weight"])
        reached = np.cumsum(cells["weight"] / total[cells["group"]])
        bands = np.clip(self.state.sum_by_group(cells, cells["rows"])[cells["group"]] // 10, 10, _MAX_BANDS)
        band = ((reached - cells["weight"] / total[cells["group"]] / 2) % 1 * bands).astype(int)
        joined = cells.keyed(group=cells["group"], band=band).regroup()
        mean = {name: joined[name] / joined["weight"] for name in ("prediction", "error", "mae", "mse")}
        return {name: joined[name] for name in ("group", "rows", "weight")} | {
            "prediction_low": joined["min_score"],
            "prediction_high": joined["max_score"],
            "mean_prediction": mean["prediction"],
            "mean_label": mean["prediction"] - mean["error"],
            "bias": mean["error"],
            "mae": mean["mae"],
            "rmse": np.sqrt(mean["mse"]),
        }
