"""The mean absolute scaled error: over rows, or over series."""

from dataclasses import replace
from typing import Any

import numpy as np

from sparkeval.core import aggregators
from sparkeval.core import expr as f
from sparkeval.core.cells import Array, factorize
from sparkeval.core.expr import Expr
from sparkeval.core.metric import Metric, PairedTest, Pairing, smooth_metric
from sparkeval.core.plan import BY_BUCKET
from sparkeval.core.smooth import Smooth, Term
from sparkeval.stats.delta import clustered, jackknife_shifts, sums_by_bucket
from sparkeval.stats.estimates import Estimate, Interval, Spread, ratio, unbiased
from sparkeval.stats.intervals import Confidence
from sparkeval.tasks.forecast.measurer import ForecastMeasurer

_NO_SCALE = "every scale is 0"


def has_scale(row: Any) -> Expr:
    return f.differs(row.scale, 0)


def scaled_error(row: Any) -> Expr:
    """The absolute error divided by the scale, or 0 where the scale is 0."""
    scaled: Expr = abs(row.prediction - row.label) * has_scale(row) / (row.scale + (1 - has_scale(row)))
    return scaled


def _noting_zero_scales(metric: Metric) -> Metric:
    def noted(state: ForecastMeasurer, mase: Estimate) -> Estimate:
        zeros = state.sum("zero_scale_rows")
        return mase.noting(zeros, lambda count: f"{count:,.0f} row{'s' * (count > 1)} with a scale of 0 left out")

    return replace(
        metric.amended(noted),
        needs=lambda row: {**metric.needs(row), "zero_scale_rows": aggregators.total(1 - has_scale(row))},
    )


_OF_ROWS = Smooth(
    [Term("scaled_error", scaled_error, tails=("max",)), Term("has_scale", has_scale, is_shared=True)], ratio
)
MASE_OF_ROWS = _noting_zero_scales(
    smooth_metric("mase", _OF_ROWS, title="MASE", direction="minimize", why=_NO_SCALE, interval=_OF_ROWS.skewed)
)


def _mean(state: ForecastMeasurer, of_series: Array) -> tuple[Array, Spread]:
    """The mean over each group's series and its spread, with each series as one observation."""
    cells, total = state.series, state.state.sum_by_group
    count = total(cells, np.ones(len(cells)))
    mean = ratio(total(cells, of_series), count)
    variance = total(cells, (of_series - mean[cells["group"]]) ** 2) / count**2
    return mean, Spread(np.sqrt(unbiased(variance, count)), count, count - 1)


def _of_clusters(state: ForecastMeasurer, independent: Spread) -> Spread:
    """The mean over series is a mean over rows, in which each series' weights add up to 1."""
    cells = state.state.tables["series" + BY_BUCKET]
    series = factorize(cells["group"], cells["series"])[1]
    share = np.nan_to_num(ratio(1.0, np.bincount(series, cells["has_scale"])))[series]
    errors, weight = (
        sums_by_bucket(cells["group"], cells["bucket"], cells[name] * share, len(state.rows))
        for name in ("scaled_error", "has_scale")
    )
    return clustered(independent, jackknife_shifts(ratio, [errors, weight]), weight)


def _of_series(state: ForecastMeasurer) -> Estimate:
    cells = state.series
    mean, spread = _mean(state, cells["mase"])

    def interval(confidence: Confidence) -> Interval:
        largest = np.zeros(len(mean))
        np.maximum.at(largest, cells["group"], cells["mase"])
        found = confidence.skewed(
            mean, _of_clusters(state, spread) if state.is_clustered else spread, (largest - mean) / spread.size
        )
        return found.removed_where(
            (spread.size < 2) & (not state.is_clustered), "there is no interval for a single series"
        )

    return Estimate(mean, _NO_SCALE, interval)


def _pair(state: ForecastMeasurer, group: Array, baseline: Array) -> Pairing:
    """Models that share their rows have the same series, in the same order."""
    cells, twin = state.series, np.arange(len(state.rows))
    twin[group] = baseline
    first = np.searchsorted(cells["group"], np.arange(len(twin)))
    same_series = np.arange(len(cells)) + (first[twin] - first)[cells["group"]]
    _, spread = _mean(state, cells["mase"] - cells["mase"][same_series])
    variance = spread.error[group] ** 2
    return Pairing("paired mean", np.nan_to_num(variance) if state.is_clustered else variance, spread.size[group] - 1)


MASE_OF_SERIES = _noting_zero_scales(Metric("mase", "MASE", _of_series, "minimize", paired=PairedTest(_pair)))
