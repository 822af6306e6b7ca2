"""Charts of the threshold sweep."""

import math
from collections.abc import Callable

import pyarrow as pa

from sparkeval.report.charts.chart import (
    COLOURS,
    INK,
    UNIT_RANGE,
    Chart,
    Spec,
    annotation,
    axis,
    guide,
    layout,
    model_series,
    of_model,
    series,
    values,
)
from sparkeval.report.view import ANY, Decision, Model, View
from sparkeval.report.wording import sentences
from sparkeval.tasks.classification.charts import AT_THRESHOLD, ROC_HOVER, curve, roc_layout

_MAX_LINEAR_LIFT = 25
_MAX_LINEAR_SPAN = 25
_LEADING = {"color": INK, "width": 1}
_FLAGGED = "top %{x:.3~%} by score<br>"


def curve_points(view: View, *needed: str) -> dict[Model, pa.Table]:
    """Each binary model's points at which the columns are defined."""
    found = {model: view.whole("curves", model=model, **dict.fromkeys(needed, ANY)) for model in view.models}
    return {model: points for model, points in found.items() if points.num_rows}


def _dots(view: View, x: str, y: str) -> list[Spec]:
    """Each model's place on its curve at the leading threshold."""
    dots = []
    for model in view.models:
        across, up = view.overall.get((model, x)), view.overall.get((model, y))
        if across and up and None not in (across["threshold"], across["value"], up["value"]):
            place = {"x": [across["value"]], "y": [up["value"]], "hoverinfo": "skip", "hovertemplate": None}
            dot = model_series(view, model, "", mode="markers", showlegend=False, **place)
            dot["marker"] |= {"size": 10, "line": {"color": "white", "width": 1.5}}
            dots.append(dot)
    return dots


def _dots_caption(view: View, dots: list[Spec]) -> str:
    return f"The dot is {view.decisions[0].words}." if dots else ""


def roc(view: View) -> Chart | None:
    lines = [
        model_series(view, model, ROC_HOVER, **curve(points, "fpr", "tpr", from_origin=True))
        for model, points in curve_points(view, "fpr", "tpr").items()
    ]
    dots = _dots(view, "fpr", "recall")
    caption = sentences("Nearer the upper left is better. The dotted line is chance.", _dots_caption(view, dots))
    return Chart("ROC curve", caption, lines + dots, roc_layout()) if lines else None


def precision_recall(view: View) -> Chart | None:
    sweeps = curve_points(view, "tpr", "precision")
    if not sweeps:
        return None
    hover = "precision %{y:.4f}<br>recall %{x:.4f}<br>" + AT_THRESHOLD
    # Steps, as average precision counts them: a straight line between two points overstates precision.
    lines = [
        model_series(view, model, hover, shape="vh", **curve(points, "tpr", "precision"))
        for model, points in sweeps.items()
    ]
    prevalences = {points["precision"][-1].as_py() for points in sweeps.values()}
    dots = _dots(view, "recall", "precision")
    return Chart(
        "Precision and recall",
        sentences("Higher is better. The dotted line is the share of positives.", _dots_caption(view, dots)),
        lines + dots,
        layout(
            axis("Recall", range=UNIT_RANGE),
            axis("Precision", rangemode="tozero"),
            shapes=[guide([0, 1], [share, share]) for share in sorted(prevalences)],
        ),
    )


def _named_thresholds(view: View, model: Model) -> dict[float, str]:
    names: dict[float, list[str]] = {}
    for row in view.whole("metrics", metric="tp", model=model, threshold=ANY).to_pylist():
        names.setdefault(row["threshold"], []).append(Decision.of(row).words.removeprefix("at "))
    return {threshold: ", ".join(shared) for threshold, shared in names.items()}


def threshold_axis(points: pa.Table) -> tuple[Spec, Callable[[float], float]]:
    """The axis, and where on it a label goes. It is logarithmic if most scores are tiny, as with rare positives."""
    scores = values(points, "threshold", "share_flagged")
    median = next((score for score, flagged in scores if (flagged or 0) >= 0.5), 0)
    if scores[-1][0] > 0 and median < scores[0][0] / _MAX_LINEAR_SPAN:
        return axis(
            "Threshold", type="log", exponentformat="power", minexponent=2, dtick=1 if scores[-1][0] > 1e-7 else None
        ), math.log10
    return axis("Threshold", exponentformat="e"), float


def thresholds(view: View) -> Chart | None:
    model = view.models[0]
    points = curve_points(view).get(model)
    if points is None:
        return None
    shown_as = {"precision": "Precision", "tpr": "Recall", "f1": "F1", "fpr": "False positive rate"}
    lines = [
        series(name, colour, "%{y:.4f}<br>" + AT_THRESHOLD, dash=dash, **curve(points, "threshold", column))
        for (column, name), colour, dash in zip(
            shown_as.items(), COLOURS, ("solid", "solid", "solid", "dash"), strict=False
        )
    ]
    low, high = points["threshold"][-1].as_py(), points["threshold"][0].as_py()
    # A threshold far outside the scores would squeeze the curves into a corner.
    marks = {at: name for at, name in _named_thresholds(view, model).items() if low <= at <= high}
    across, position = threshold_axis(points)
    leading = view.overall.get((model, "tp"), {}).get("threshold")
    shapes = [guide([at, at], [0, 1]) | ({"line": _LEADING} if at == leading else {}) for at in marks]
    upright = {"y": 1, "yanchor": "top", "textangle": -90, "font": {"size": 11}, "bgcolor": "rgba(255,255,255,0.75)"}
    names = [
        # Neighbours are named on opposite sides of their lines, in case they are close.
        annotation(marks[at], x=position(at), xanchor="left" if place % 2 else "right", **upright)
        for place, at in enumerate(sorted(marks))
    ]
    return Chart(
        of_model(view, "Metrics against threshold"),
        sentences(
            "Scores at or above the threshold are positive.",
            "Upright lines are the thresholds in use." if marks else "",
            "The headlines use the solid one." if leading in marks and len(marks) > 1 else "",
        ),
        lines,
        layout(across, axis(range=UNIT_RANGE), shapes=shapes, annotations=names),
    )


def _flagged_axis(view: View) -> Spec:
    return axis(f"Share of {view.unit}, highest scores first", range=UNIT_RANGE, tickformat="~%")


def gains(view: View) -> Chart | None:
    hover = _FLAGGED + "finds %{y:.3~%} of positives<br>" + AT_THRESHOLD
    lines = [
        model_series(view, model, hover, **curve(points, "share_flagged", "gain", from_origin=True))
        for model, points in curve_points(view, "gain").items()
    ]
    found = axis("Share of positives found", range=UNIT_RANGE, tickformat="~%")
    frame = layout(_flagged_axis(view), found, shapes=[guide([0, 1], [0, 1])])
    caption = "The positives found by acting on the highest scores. Higher is better."
    return Chart("Cumulative gains", caption, lines, frame) if lines else None


def lift(view: View) -> Chart | None:
    hover = _FLAGGED + "lift %{y:.3f}<br>" + AT_THRESHOLD
    lines = [
        model_series(view, model, hover, **curve(points, "share_flagged", "lift"))
        for model, points in curve_points(view, "lift").items()
    ]
    across = _flagged_axis(view)
    # With rare positives, everything happens in the top hundredth.
    if any(max(line["y"]) > _MAX_LINEAR_LIFT for line in lines):
        across |= {"type": "log", "range": None, "dtick": 1, "tickformat": "~p"}
    frame = layout(across, axis("Lift", rangemode="tozero"), shapes=[guide([0, 1], [1, 1], xref="paper")])
    caption = "How many times more positives than a random choice holds. Higher is better."
    return Chart("Lift", caption, lines, frame) if lines else None
