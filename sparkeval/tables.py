"""The schemas of the result tables."""

import pyarrow as pa

_TEXT, _REAL, _COUNT = pa.string(), pa.float64(), pa.int64()
_INSTANT = pa.timestamp("us", tz="UTC")

GROUP = pa.schema(
    {
        "model": _TEXT,
        "window_start": _INSTANT,
        "window_end": _INSTANT,
        "slice_key": _TEXT,
        "slice_value": _TEXT,
    }
)
# The last column, so that it can be appended to a table that was saved without it.
TASK = pa.field("task", _TEXT)
_METRIC_KEYS = {"metric": _TEXT, "class_name": _TEXT, "operating_point": _TEXT, "threshold": _REAL}
_INTERVAL = {"ci_low": _REAL, "ci_high": _REAL}


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema([pa.field("run_id", _TEXT), *GROUP, *pa.schema(columns), TASK])


def _reals(names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), _REAL)


WRITTEN = {
    "metrics": _schema(**_METRIC_KEYS, value=_REAL, **_INTERVAL, error_bound=_REAL, row_count=_COUNT, note=_TEXT),
    "confusion": _schema(threshold=_REAL, actual=_TEXT, predicted=_TEXT, rows=_COUNT, weight=_REAL),
    "curves": _schema(
        class_name=_TEXT, **_reals("threshold tp fp fn tn tpr fpr precision f1 lift gain share_flagged")
    ).append(pa.field("cost", _REAL)),
    "calibration": _schema(
        **_reals("bin_low bin_high"), rows=_COUNT, **_reals("weight mean_score observed_rate"), **_INTERVAL
    ),
    "comparison": _schema(
        baseline=_TEXT,
        **_METRIC_KEYS,
        **_reals("value baseline_value difference ci_low ci_high p_value error_bound"),
        test=_TEXT,
        paired=pa.bool_(),
        row_count=_COUNT,
        note=_TEXT,
    ).append(pa.field("p_adjusted", _REAL)),
    "gates": _schema(rule=_TEXT, **_METRIC_KEYS, value=_REAL, passed=pa.bool_(), row_count=_COUNT, note=_TEXT),
    "dropped": _schema(reason=_TEXT, rows=_COUNT),
}
# Most runs have no rows for these tables, and then do not write to them.
OPTIONAL = {
    "changes": WRITTEN["comparison"],
    "fairness": _schema(
        metric=_TEXT,
        operating_point=_TEXT,
        **_reals("threshold value ci_low ci_high error_bound"),
        baseline_group=_TEXT,
        **_reals("baseline_value difference difference_ci_low difference_ci_high ratio ratio_ci_low ratio_ci_high"),
        four_fifths=pa.bool_(),
        row_count=_COUNT,
        note=_TEXT,
    ),
    "problem_slices": pa.schema(
        {
            **dict.fromkeys(("run_id", "model", "slice_key", "slice_value"), _TEXT),
            "rows": _COUNT,
            **_reals("loss loss_elsewhere p_adjusted"),
        }
    ).append(TASK),
}
WRITTEN |= OPTIONAL

# These feed the report and are worked out from the tally when asked for.
UNWRITTEN = {
    "distribution": _schema(class_name=_TEXT, bin_low=_REAL, bin_high=_REAL, weight=_REAL),
    "residuals": _schema(
        **_reals("prediction_low prediction_high"),
        rows=_COUNT,
        **_reals("weight mean_prediction mean_label bias mae rmse"),
    ),
}

SCHEMAS = WRITTEN | UNWRITTEN

GAINS = pa.schema({"band": _COUNT, **_reals("rows response_rate lift gain mean_score")})
ACROSS = pa.schema({"model": _TEXT, **_METRIC_KEYS, "mean": _REAL, "std": _REAL, "slices": _COUNT})
WEAKEST = _schema(
    metric=_TEXT, **_reals("value ci_low ci_high overall shortfall sure_shortfall"), row_count=_COUNT
).remove(0)
