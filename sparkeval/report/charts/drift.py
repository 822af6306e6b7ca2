"""The scores of this run beside those of the reference."""

import numpy as np
import pyarrow as pa

from sparkeval.analysis.drift import score_cells
from sparkeval.core.cells import concatenate
from sparkeval.core.state import Group
from sparkeval.report.charts.chart import COLOURS, GREY, Chart, axis, layout, of_model, series
from sparkeval.report.charts.histograms import RANGE, outline
from sparkeval.report.facts import reference_name
from sparkeval.report.view import View, having
from sparkeval.stats.histograms import histogram


def drift(view: View) -> Chart | None:
    reference, measurer = view.result.reference, view.result.measurer
    if not (reference and measurer.score_cells() and reference.measurer.score_cells()):
        return None
    group = measurer.state.groups.index(Group(view.models[0]))
    sides = []
    for side, (own, wanted) in enumerate(((reference.measurer, reference.twin[group]), (measurer, group))):
        cells, classes = score_cells(own)
        cells = cells.take(cells["group"] == wanted)
        if classes > 1 or not len(cells):
            return None
        sides.append(cells.keyed(group=np.zeros(len(cells), np.intp), side=np.full(len(cells), side)))
    both = concatenate(sides)
    bins = pa.table(histogram(both, *both.range("score"), class_index=both["side"]))
    lines = [
        series(name, colour, RANGE + "<br>%{y:.3~%}", **outline(having(bins, class_name=side), colour))
        for side, (name, colour) in enumerate(((reference_name(view), GREY), ("this run", COLOURS[0])))
    ]
    task = view.result.task
    unit = "weight" if measurer.is_weighted else task.unit
    frame = layout(axis(task.drifting, exponentformat="e"), axis(f"Share of {unit}", tickformat="~%"))
    caption = "Pending rows are included. The end bins also hold the most extreme 0.1%."
    return Chart(of_model(view, "Scores now and before"), caption, lines, frame)
