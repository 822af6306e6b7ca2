"""The binary task's part of the summary and the report."""

from collections.abc import Iterator

import numpy as np

from sparkeval.report.charts.chart import (
    COLOURS,
    Chart,
    axis,
    layout,
    of_model,
    series,
)
from sparkeval.report.charts.histograms import bin_hover, histogram_bins, outline
from sparkeval.report.figures import Drawing
from sparkeval.report.summary import table_lines
from sparkeval.report.tables import overall
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import Model, View
from sparkeval.report.wording import sentences, shown
from sparkeval.tasks.binary import costs, curves
from sparkeval.tasks.binary.calibration import calibration
from sparkeval.tasks.classification.confusion import Grid, as_lines, heatmap


def _grid(view: View, model: Model) -> Grid | None:
    # From the metrics, because the confusion table has no rows for operating points.
    counts = [view.overall.get((model, name), {}).get("value") for name in ("tn", "fp", "fn", "tp")]
    return None if None in counts else Grid(list(view.result.classes), np.array(counts).reshape(2, 2))


def _confusion(view: View) -> Chart | None:
    title = sentences("Confusion matrix", view.decisions[0].words if view.decisions else "")
    # By count, a rare positive class would leave its row blank.
    return heatmap(
        view, _grid(view, view.models[0]), title, "Coloured by the share of each actual class.", by_share=True
    )


def _scores(view: View) -> Chart | None:
    lines = [
        series(f"{side}: {shown(name, 24)}", colour, bin_hover(view), **outline(bins, colour))
        for side, name, colour in zip(("Negative", "Positive"), view.result.classes, COLOURS, strict=False)
        if (bins := histogram_bins(view, model=view.models[0], class_name=name))
    ]
    frame = layout(axis("Score", exponentformat="e"), axis("Share of the class", tickformat="~%"))
    caption = "Each class adds up to 100%. The end bins also hold the most extreme 0.1%."
    return Chart(of_model(view, "Scores by actual class"), caption, lines, frame) if lines else None


CHARTS = {
    "confusion": Drawing(_confusion, holds_one_model=True),
    "roc": Drawing(curves.roc),
    "precision_recall": Drawing(curves.precision_recall),
    "thresholds": Drawing(curves.thresholds, holds_one_model=True),
    "cost": Drawing(costs.cost),
    "scores": Drawing(_scores, holds_one_model=True),
    "calibration": Drawing(calibration),
    "gains": Drawing(curves.gains),
    "lift": Drawing(curves.lift),
}


def _of_costs(view: View) -> list[str]:
    return [name for name in ("cost", "savings") if name in view.result.catalogue]


def sections(view: View) -> dict[str, list[str | DisplayTable]]:
    at_decisions = overall.decisions(
        view, [*_of_costs(view), "precision", "recall", "f1", "specificity", "tp", "fp", "fn", "tn"]
    )
    return {
        "Ranking": ["roc", "precision_recall", "gains", "lift", costs.gains(view)],
        "Decisions": ["confusion", "thresholds", "cost", at_decisions],
        "Scores": ["scores", "calibration"],
    }


def summary(view: View) -> Iterator[list[str]]:
    yield from (as_lines(view, model, _grid(view, model)) for model in view.models)
    # A lone named threshold is already in the headlines; an operating point's threshold is not.
    if len(view.decisions) > 1 or any(decision.operating_point for decision in view.decisions):
        yield table_lines(overall.decisions(view, [*_of_costs(view), "precision", "recall", "f1"]), intervals=False)
