"""The row expressions and aggregations of a regression task."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparkeval.core import expr as f
from sparkeval.core.aggregators import extremes
from sparkeval.core.binning import Binning
from sparkeval.core.bound import LARGEST, BoundTask
from sparkeval.core.plan import Aggregation, Code

if TYPE_CHECKING:
    from sparkeval.tasks.regression.task import Regression

# The middle of such a bin is within 0.9% of every error in it.
_ERROR_BINS = 64
_TINY = 1e-300


class BoundRegression(BoundTask):
    host = "residuals"
    task: Regression

    def task_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        tables = []
        for model, row in self.inputs.items():
            error, pair = row.prediction - row.label, {"x": row.label, "y": row.prediction}
            moments = Aggregation(
                "moments", self.sums(extremes(pair)), model, moments=(row.label, row.prediction), shares_with="sums"
            )
            tables.append(Aggregation("moments", self.sums(), model, exact=pair) if binning.exact else moments)
            if self.task.error_quantiles or whole_table:
                size = f.rough_log(f.clip(abs(error), _TINY, LARGEST))
                bin = None if binning.exact else f.floor(size * _ERROR_BINS)
                tables.append(
                    self.sweep("errors", abs(error), bin, self.sums(), model=model, codes={"under": Code(error < 0, 2)})
                )
            tables.append(self._predictions("residuals" if whole_table else "predictions", model, binning, whole_table))
        return tables

    def pending_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        return [self._predictions("pending", model, binning, whole_table) for model in self.inputs]

    def _predictions(self, name: str, model: str | None, binning: Binning, whole_table: bool) -> Aggregation:
        """Cells by the size of the prediction, for drift. Those of the residuals also sum its errors, for charts."""
        row = self.inputs[model]
        error = row.prediction - row.label
        errors = {"prediction": row.prediction, "error": error, "mae": abs(error), "mse": f.square(error)}
        bin = binning.drift_bin(row.prediction, model, whole_table=whole_table)
        return self.sweep(
            name, row.prediction, bin, self.sums_with_size(errors if name == "residuals" else {}), model=model
        )
