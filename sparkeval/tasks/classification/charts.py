"""The charts of calibration and of each class's ROC curve, and the parts of a curve."""

from typing import Any

import pyarrow as pa

from sparkeval.report.charts.chart import (
    COLOURS,
    UNIT_RANGE,
    Chart,
    Spec,
    axis,
    colour_of,
    error_bars,
    guide,
    layout,
    model_series,
    of_model,
    series,
    values,
)
from sparkeval.report.charts.histograms import RANGE
from sparkeval.report.view import ANY, View
from sparkeval.report.wording import labels, left_out, number

_MAX_CLASS_CURVES = 10
_COUNTS = ("threshold", "tp", "fp", "fn", "tn")
# The threshold has every digit. Rounded up, it would leave out the row that it came from.
AT_THRESHOLD = (
    "threshold %{customdata[0]}<br>TP %{customdata[1]:,.12~r}   FP %{customdata[2]:,.12~r}"
    "<br>FN %{customdata[3]:,.12~r}   TN %{customdata[4]:,.12~r}"
)
ROC_HOVER = "true positive rate %{y:.4f}<br>false positive rate %{x:.4f}<br>" + AT_THRESHOLD


def curve(points: pa.Table, x: str, y: str, *, from_origin: bool = False) -> dict[str, Any]:
    trace = {"x": values(points, x), "y": values(points, y), "customdata": values(points, *_COUNTS)}
    if from_origin:
        _, tp, fp, fn, tn = trace["customdata"][0]
        origin = {"x": 0, "y": 0, "customdata": ["above every score", 0, 0, tp + fn, fp + tn]}
        return {name: [origin[name], *trace[name]] for name in trace}
    # A line through one point would draw nothing.
    return trace | {"mode": "lines" if points.num_rows > 1 else "markers"}


def roc_layout(**options: Any) -> Spec:
    return layout(
        axis("False positive rate", range=UNIT_RANGE),
        axis("True positive rate", range=UNIT_RANGE),
        shapes=[guide([0, 1], [0, 1])],
        **options,
    )


def calibration(view: View, across: str, up: str) -> Chart | None:
    hover = "scores from " + RANGE + "<br>%{customdata[2]:,} rows<br>mean score %{x:.4~g}<br>observed %{y:.4~g}"
    lines = [
        model_series(
            view,
            model,
            hover,
            mode="lines+markers",
            x=values(bins, "mean_score"),
            y=values(bins, "observed_rate"),
            error_y=error_bars(bins.to_pylist(), "observed_rate") | {"color": colour_of(view, model)},
            customdata=values(bins, "bin_low", "bin_high", "rows"),
        )
        for model in view.models
        if (bins := view.whole("calibration", model=model).sort_by("bin_low"))
    ]
    frame = layout(axis(across, range=UNIT_RANGE), axis(up, range=UNIT_RANGE), shapes=[guide([0, 1], [0, 1])])
    caption = f"A calibrated model follows the dotted line. Bars are {view.level} intervals."
    return Chart("Calibration", caption, lines, frame) if lines else None


def roc_by_class(view: View) -> Chart | None:
    model = view.models[0]
    areas = view.whole("metrics", metric="roc_auc", model=model, class_name=ANY, value=ANY).sort_by("value")
    lines, lowest = [], areas.slice(0, _MAX_CLASS_CURVES).to_pylist()
    names = labels([row["class_name"] for row in lowest], 20)
    for place, row in enumerate(lowest):
        points = view.whole("curves", class_name=row["class_name"], model=model, fpr=ANY, tpr=ANY)
        if points.num_rows:
            lines.append(
                series(
                    f"{names[place]} ({number(row['value'], 3)})",
                    COLOURS[place % len(COLOURS)],
                    ROC_HOVER,
                    dash="solid" if place < len(COLOURS) else "dash",
                    **curve(points, "fpr", "tpr", from_origin=True),
                )
            )
    if not lines:
        return None
    legend = {
        "x": 0.99,
        "xanchor": "right",
        "y": 0.02,
        "tracegroupgap": 0,
        "bgcolor": "rgba(255,255,255,0.8)",
    }
    return Chart(
        of_model(view, "ROC curve per class"),
        "Each class against the rest, with its AUC, lowest first. Nearer the upper left is better.",
        lines,
        roc_layout(legend=legend),
        left_out(len(lines), len(view.result.classes), "classes, those with the lowest AUC", "curves"),
    )
