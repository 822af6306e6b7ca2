"""The metrics of a regression task."""

from dataclasses import replace
from typing import Any

import numpy as np

from sparkeval.core import aggregators
from sparkeval.core import expr as f
from sparkeval.core.cells import Array
from sparkeval.core.expr import Expr
from sparkeval.core.metric import Metric, mean_metric, smooth_metric
from sparkeval.core.smooth import Needs, Smooth, Term
from sparkeval.stats.estimates import NAN, Estimate, Interval, ratio
from sparkeval.stats.intervals import Confidence
from sparkeval.tasks.regression.measurer import RegressionMeasurer

_CONSTANT_LABEL = "the label is constant"
_ZERO_LABELS = "every label is 0"
# Beyond this many standard deviations from 0, sums of the label's fourth power have lost their digits.
_FARTHEST_LABEL = 300


def _error(row: Any) -> Expr:
    error: Expr = row.prediction - row.label
    return error


def _squared_error(row: Any) -> Expr:
    return f.square(_error(row))


_MSE = mean_metric("mse", _squared_error, title="MSE", direction="minimize", least=0)


def _root_slope(state: RegressionMeasurer, group: Array, baseline: Array) -> Array:
    """The difference of two RMSEs is that of their squares over their sum."""
    rmse = np.sqrt(state.average("mse.sum"))
    return np.asarray(1 / np.maximum(rmse[group] + rmse[baseline], 1e-150))


_RMSE = replace(
    _MSE.amended(lambda state, mse: mse.transformed(np.sqrt, 0.5 / np.sqrt(np.maximum(mse.value, 1e-300)))),
    name="rmse",
    title="RMSE",
    paired=_MSE.paired and _MSE.paired.scaled(_root_slope),
)
_UNEXPLAINED = Smooth(
    [
        Term("mse", _squared_error, tails=("max",)),
        Term("label", lambda row: row.label, is_shared=True),
        Term("label_2", lambda row: f.square(row.label), is_shared=True),
    ],
    lambda mse, label, label_2: mse / (label_2 - label**2),
)


def _label_has_large_offset(state: RegressionMeasurer) -> Array:
    return np.asarray(state.moment("mean_x") ** 2 > _FARTHEST_LABEL**2 * state.variance("x"))


def _r2(state: RegressionMeasurer) -> Estimate:
    """The value comes from centred moments, which keep their digits."""
    unexplained = ratio(state.average("mse.sum"), state.variance("x"))

    def interval(confidence: Confidence) -> Interval:
        found = _UNEXPLAINED.skewed(state, unexplained, confidence)
        found = found.removed_where(
            _label_has_large_offset(state), "there is no interval, as the label is far from 0 for its spread"
        )
        return found.mirrored().transformed(lambda negated: 1 + negated, 1.0)

    return Estimate(1 - unexplained, _CONSTANT_LABEL, interval)


_R2 = replace(smooth_metric("r2", _UNEXPLAINED, title="R²", direction="maximize"), compute=_r2)
_R2 = replace(
    _R2,
    paired=_R2.paired
    and _R2.paired.scaled(lambda state, group, _: np.where(_label_has_large_offset(state), NAN, 1)[group]),
)


def _explained_variance(state: RegressionMeasurer) -> Estimate:
    bias, mse, of_label = state.average("bias.sum"), state.average("mse.sum"), state.variance("x")
    # Each form loses digits where the other keeps them: the first to a large bias, the second to a good fit.
    of_error = np.where(bias**2 < of_label, mse - bias**2, of_label + state.variance("y") - 2 * state.covariance)
    return Estimate(1 - ratio(np.maximum(of_error, 0), of_label), _CONSTANT_LABEL)


def _is_zero(row: Any) -> Expr:
    return f.equal(row.label, 0)


def _percent_error(row: Any) -> Expr:
    percent: Expr = abs(_error(row)) * (1 - _is_zero(row)) / (abs(row.label) + _is_zero(row))
    return percent


def _noting_zero_labels(state: RegressionMeasurer, mape: Estimate) -> Estimate:
    zeros = state.total("sums", "zero_label_rows")
    noted = mape.noting(zeros, lambda count: f"{count:,.0f} row{'s' * (count > 1)} with a label of 0 left out")
    return noted._replace(value=np.where(zeros < state.rows, mape.value, NAN))


def _relative_error(name: str, smooth: Smooth) -> Metric:
    return smooth_metric(
        name, smooth, title=name.upper(), direction="minimize", why=_ZERO_LABELS, interval=smooth.skewed
    )


_OF_NONZERO_LABELS = Smooth(
    [Term("percent_error", _percent_error, tails=("max",)), Term("zero_labels", _is_zero, is_shared=True)],
    lambda percent, zeros: percent / (1 - zeros),
)
_MAPE = replace(
    _relative_error("mape", _OF_NONZERO_LABELS).amended(_noting_zero_labels),
    needs=lambda row: {**_OF_NONZERO_LABELS.needs(row), "zero_label_rows": aggregators.total(_is_zero(row))},
)
_WAPE = _relative_error(
    "wape",
    Smooth(
        [Term("mae", lambda row: abs(_error(row))), Term("label_size", lambda row: abs(row.label), is_shared=True)],
        ratio,
    ),
)


def _rmsle_needs(row: Any) -> Needs:
    # Rows at or below -1 make it undefined; the floor only keeps their terms finite.
    prediction, label = (f.maximum(value + 1, 1e-17) for value in (row.prediction, row.label))
    return {"squared_log_error": f.square(f.log(prediction / label))}


def _rmsle(state: RegressionMeasurer) -> Estimate:
    has_logs = np.minimum(state.moment("min_x"), state.moment("min_y")) > -1
    value = np.where(has_logs, np.sqrt(state.average("squared_log_error")), NAN)
    return Estimate(value, "a label or prediction is -1 or less")


def _pearson(state: RegressionMeasurer) -> Estimate:
    correlation = ratio(state.covariance, np.sqrt(state.variance("x")) * np.sqrt(state.variance("y")))
    return Estimate(np.clip(correlation, -1, 1), "the label or the prediction is constant")


METRICS = (
    mean_metric("mae", lambda row: abs(_error(row)), title="MAE", direction="minimize", least=0),
    _MSE,
    _RMSE,
    _R2,
    Metric("explained_variance", "Explained variance", _explained_variance, "maximize"),
    mean_metric("bias", _error, title="Bias", ideal=0),
    Metric(
        "max_error",
        "Largest error",
        lambda state: Estimate(state.total("sums", "max_error")),
        "minimize",
        needs=lambda row: {"max_error": aggregators.maximum(abs(_error(row)))},
    ),
    _MAPE,
    Metric(
        "smape",
        "SMAPE",
        lambda state: Estimate(2 * state.average("symmetric_error")),
        "minimize",
        needs=lambda row: {
            "symmetric_error": abs(_error(row)) / f.maximum(abs(row.label) + abs(row.prediction), 5e-324)
        },
    ),
    _WAPE,
    Metric("rmsle", "RMSLE", _rmsle, "minimize", needs=_rmsle_needs),
    Metric("pearson", "Pearson correlation", _pearson, "maximize"),
)


def error_quantile(level: float) -> Metric:
    percent = f"p{level * 100:.10g}"
    return Metric(
        f"abs_error_{percent}", f"Absolute error, {percent}", lambda state: state.quantiles[level], "minimize"
    )
