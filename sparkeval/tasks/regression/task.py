"""The regression task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sparkeval.core import fields as read
from sparkeval.core.fields import Columns, setting
from sparkeval.core.metric import Metric
from sparkeval.core.monitoring import SCORE_DRIFT
from sparkeval.core.state import State
from sparkeval.core.task import Task, model_columns
from sparkeval.report.figures import Drawing
from sparkeval.tasks.regression import metrics, report
from sparkeval.tasks.regression.bound import BoundRegression
from sparkeval.tasks.regression.measurer import RegressionMeasurer


@dataclass(frozen=True)
class Regression(Task):
    """A number, predicted by a number.

    Parameters
    ----------
    label
        The column of true values. Wherever a column is asked for, a SQL expression will do.
    prediction
        The column of predictions. A list of columns, or a dict of name to column, compares models with the first.
    error_quantiles
        Quantiles of the absolute error; `()` for none.
    where
        A SQL filter for this task's rows alone.
    metrics
        Your own metrics by name, each a `Mean`, a `Sum` or a `Ratio`.

    Examples
    --------
    >>> from sparkeval import Regression, evaluate
    >>> result = evaluate({"y": [1, 2], "old": [3, 6], "new": [2, 3]}, Regression("y", ["old", "new"]))
    >>> result.value("mae", model="old"), result.value("mae", model="new")
    (3.0, 1.0)
    """

    kind = "regression"
    title = "Regression"
    leading = ("mae", "rmse", "wape", "r2", "bias", "mape", "max_error")
    bound = BoundRegression
    measurer = RegressionMeasurer

    prediction: Columns = model_columns("number")
    _: KW_ONLY
    error_quantiles: Sequence[float] = setting(
        read.several(read.number("between 0 and 1", lambda value: 0 < value < 1)),
        "quantiles of the absolute error",
        (0.5, 0.9, 0.99),
        repeats=True,
    )

    def built_in(self) -> Iterable[Metric]:
        return *metrics.METRICS, *map(metrics.error_quantile, self.error_quantiles)

    @property
    def monitored(self) -> tuple[str, ...]:
        return SCORE_DRIFT

    def meaning(self, state: State) -> dict[str, Any]:
        return super().meaning(state) | {"error_quantiles": bool(self.error_quantiles)}

    def charts(self) -> Mapping[str, Drawing]:
        return report.CHARTS
