"""The forecast task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from sparkeval.core import fields as read
from sparkeval.core.fields import Columns, by_model, setting
from sparkeval.core.metric import Loss, Metric
from sparkeval.core.task import Holds, model_columns
from sparkeval.errors import SettingsError, listed
from sparkeval.report.figures import Drawing
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import View
from sparkeval.tasks.forecast import metrics, report
from sparkeval.tasks.forecast.bound import BoundForecast
from sparkeval.tasks.forecast.levels import central_ranges, percent
from sparkeval.tasks.forecast.mase import MASE_OF_ROWS, MASE_OF_SERIES
from sparkeval.tasks.forecast.measurer import ForecastMeasurer
from sparkeval.tasks.regression.task import Regression

Quantiles = Mapping[float, str]
_read_level = read.number("between 0 and 1, such as 0.1", lambda value: 0 < value < 1)


def _read_levels(name: str, value: Any) -> dict[float, str]:
    if not isinstance(value, Mapping) or not value:
        raise read.refuse(name, value, "a dict of level to column, such as {0.1: 'p10', 0.9: 'p90'}")
    # Levels from numpy's arange are a little off, as 0.30000000000000004 is.
    levels = {
        round(_read_level(f"A level of {name}", level), 10): read.column(name, column)
        for level, column in value.items()
    }
    if len(levels) < len(value):
        raise read.refuse(name, value, "a dict that gives each level once")
    return dict(sorted(levels.items()))


def _read_quantiles(name: str, value: Any) -> dict[Any, Any]:
    if read.is_nested(value):
        return {read.name_text(name, model): _read_levels(name, levels) for model, levels in value.items()}
    return _read_levels(name, value)


@dataclass(frozen=True)
class Forecast(Regression):
    """A number, forecast by a point, by quantiles, or by both.

    Parameters
    ----------
    label
        The column of true values. Wherever a column is asked for, a SQL expression will do.
    prediction
        The point forecast; by default the 0.5 quantile. A dict of name to column compares models with the first.
    quantiles
        A dict of level to column. A dict of name to such dicts compares models with the first.
    scale
        The column of each series' in-sample naive MAE, which MASE needs.
    series
        The column that names each row's series. MASE then gives every series the same weight.
    error_quantiles
        Quantiles of the point forecast's absolute error; `()` for none.
    where
        A SQL filter for this task's rows alone.
    metrics
        Your own metrics by name, each a `Mean`, a `Sum` or a `Ratio`.

    Examples
    --------
    >>> from sparkeval import Forecast, evaluate
    >>> table = {"sold": [10, 20], "p25": [8, 12], "p50": [11, 14], "p75": [12, 16]}
    >>> result = evaluate(table, Forecast("sold", quantiles={0.25: "p25", 0.5: "p50", 0.75: "p75"}))
    >>> result["mae"], result["pinball_p25"], result["coverage_50"]
    (3.5, 1.25, 0.5)
    """

    kind = "forecast"
    title = "Forecast"
    bound = BoundForecast
    measurer = ForecastMeasurer

    prediction: Columns | None = model_columns(  # type: ignore[assignment]
        "number", "the point forecast, by default the 0.5 quantile; several compare models", None
    )
    _: KW_ONLY
    quantiles: Quantiles | Mapping[str, Quantiles] | None = setting(
        _read_quantiles, "a column for each level, or such a dict for each model", None, repeats=True, keyed_by="LEVEL"
    )
    scale: str | None = setting(read.column, "the column of each series' in-sample naive MAE", None, holds="number")
    series: str | None = setting(read.column, "the column that names each row's series", None, holds="label")

    @cached_property
    def quantiles_by_model(self) -> dict[str | None, Quantiles]:
        given: Any = self.quantiles
        return dict(given) if read.is_nested(given) else {None: given} if given else {}

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(next(iter(self.quantiles_by_model.values()), ()))

    @cached_property
    def points(self) -> dict[str | None, str]:
        """Each model's point forecast, if there is one."""
        medians = {model: columns[0.5] for model, columns in self.quantiles_by_model.items() if 0.5 in columns}
        return by_model(self.prediction) or medians

    @cached_property
    def models(self) -> tuple[str | None, ...]:
        return tuple(self.quantiles_by_model or self.points)

    def columns_of(self, model: str | None) -> dict[str, str]:
        columns = {"label": self.label, "prediction": self.points.get(model), "scale": self.scale}
        return {role: sql for role, sql in columns.items() if sql is not None}

    def inputs(self, holds: Holds) -> list[str]:
        quantiles = [sql for columns in self.quantiles_by_model.values() for sql in columns.values()]
        return super().inputs(holds) + (quantiles if holds == "number" else [])

    def check(self) -> None:
        if self.prediction is None and self.quantiles is None:
            raise SettingsError("Forecast needs prediction, quantiles or both, but has neither.")
        for model, columns in self.quantiles_by_model.items():
            if tuple(columns) != self.levels:
                raise SettingsError(
                    f"quantiles has the levels {list(columns)} for {model!r}, but {list(self.levels)} for "
                    f"{self.models[0]!r}. Give every model the same levels."
                )
        if self.points and set(self.points) != set(self.models):
            first, second = (listed(filter(None, names)) or "no model" for names in (self.points, self.models))
            raise SettingsError(
                f"prediction names {first}, but quantiles names {second}. Name the same models in both."
            )
        if self.scale and not self.points:
            raise SettingsError("scale is for MASE, which needs a point forecast. Add prediction or the 0.5 quantile.")
        if self.series and not self.scale:
            raise SettingsError("series is for MASE, which also needs scale. To report each series, put it in slices.")

    def built_in(self) -> Iterable[Metric]:
        yield from super().built_in() if self.points else ()
        yield from metrics.of_quantiles(self.levels) if self.levels else ()
        yield from [MASE_OF_SERIES if self.series else MASE_OF_ROWS] if self.scale else ()

    @property
    def headlines(self) -> list[str]:
        coverages = [f"coverage_{percent(high - low)}" for low, high in central_ranges(self.levels)[:1]]
        names = ["pinball", "weighted_quantile_loss", *coverages, "mase", "mae", "rmse", "wape", "bias"]
        return [name for name in (*names, *(self.metrics or ())) if name in self.catalogue]

    @property
    def monitored(self) -> tuple[str, ...]:
        return super().monitored if self.points else ()

    @property
    def loss(self) -> Loss | None:
        return Loss("Pinball loss", metrics.mean_pinball) if self.levels else super().loss

    def charts(self) -> Mapping[str, Drawing]:
        return {**report.CHARTS, **super().charts()}

    def sections(self, view: View) -> Mapping[str, Sequence[str | DisplayTable]]:
        return {"Quantiles": [*report.CHARTS, report.ranges(view)], "Errors": list(super().charts())}

    def summary(self, view: View) -> Iterable[list[str]]:
        return report.summary(view)

    def described(self, view: View) -> Mapping[str, str]:
        return {"quantiles": ", ".join(f"{level:g}" for level in self.levels)}
