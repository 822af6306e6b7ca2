"""The regression task's charts."""

from typing import Any

from sparkeval.report.charts.chart import (
    Chart,
    Spec,
    axis,
    colour_of,
    guide,
    layout,
    model_series,
    values,
)
from sparkeval.report.charts.histograms import RANGE, bin_hover, histogram_bins, outline
from sparkeval.report.figures import Drawing
from sparkeval.report.view import View

_GROUP_HOVER = "predictions from " + RANGE + "<br>%{customdata[2]:,} rows<br>"


def errors(view: View) -> Chart | None:
    fill = {"fill": "none"} if len(view.models) > 2 else {}
    lines = [
        model_series(view, model, bin_hover(view), **outline(bins, colour_of(view, model)) | fill)
        for model in view.models
        if (bins := histogram_bins(view, model=model))
    ]
    frame = layout(
        axis("Error (prediction minus label)"),
        axis(f"Share of {view.unit}", tickformat="~%"),
        shapes=[guide([0, 0], [0, 1], yref="paper")],
    )
    caption = "Narrower around 0 is better. The end bins also hold the most extreme 0.1% on their side."
    return Chart("Error distribution", caption, lines, frame) if lines else None


def _by_size(view: View, column: str, hover: str, **options: Any) -> list[Spec]:
    """For each model, a column of the groups of rows with like predictions."""
    return [
        model_series(
            view,
            model,
            f"{_GROUP_HOVER}mean prediction %{{x:,.6~g}}<br>{hover} %{{y:,.6~g}}",
            x=values(groups, "mean_prediction"),
            y=values(groups, column),
            customdata=values(groups, "prediction_low", "prediction_high", "rows"),
            **options,
        )
        for model in view.models
        if (groups := view.whole("residuals", model=model).sort_by("mean_prediction"))
    ]


def predicted_vs_actual(view: View) -> Chart | None:
    dots = _by_size(view, "mean_label", "mean label", mode="markers")
    reached = [value for dot in dots for value in dot["x"] + dot["y"] if value is not None]
    if not reached:
        return None
    ends = [min(reached), max(reached)]
    return Chart(
        "Predicted against actual",
        "Each dot is a group of rows with like predictions. Unbiased ones lie on the line.",
        dots,
        layout(axis("Mean prediction"), axis("Mean label"), shapes=[guide(ends, ends)]),
    )


def error_by_size(view: View) -> Chart | None:
    absolute = _by_size(view, "mae", "mean absolute error", mode="lines+markers")
    for line in absolute:
        line["marker"]["size"] = 4
    signed = _by_size(view, "bias", "bias", dash="dot", showlegend=False)
    frame = layout(axis("Mean prediction"), axis("Error", zeroline=True, zerolinecolor="#B8C0CA"))
    caption = (
        "Solid: mean absolute error, where lower is better. Dotted: bias, above zero where predictions are too high."
    )
    return Chart("Error by size of prediction", caption, absolute + signed, frame) if absolute else None


CHARTS = {draw.__name__: Drawing(draw) for draw in (errors, predicted_vs_actual, error_by_size)}
