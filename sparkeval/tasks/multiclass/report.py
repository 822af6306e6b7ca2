"""The multiclass task's part of the summary and the report."""

from collections.abc import Iterator
from functools import partial

from sparkeval.report.charts.chart import Chart
from sparkeval.report.figures import Drawing
from sparkeval.report.summary import table_lines
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import View
from sparkeval.tasks.classification.charts import calibration, roc_by_class
from sparkeval.tasks.classification.confusion import as_lines, heatmap
from sparkeval.tasks.classification.tables import per_class
from sparkeval.tasks.multiclass.tables import confused_pairs, grid

_MAX_CLASSES_DRAWN = 30
_MAX_CLASSES_PRINTED = 12


def _confusion(view: View, *, by_share: bool) -> Chart | None:
    title, caption = "Confusion matrix", "Bluer cells hold more; mistakes lie off the diagonal."
    if by_share:
        title, caption = "Confusion matrix by row share", "Each row adds up to 100%; the diagonal is recall."
    return heatmap(view, grid(view, view.models[0], _MAX_CLASSES_DRAWN), title, caption, by_share=by_share)


CHARTS = {
    "confusion": Drawing(partial(_confusion, by_share=False), holds_one_model=True),
    "confusion_share": Drawing(partial(_confusion, by_share=True), holds_one_model=True),
    "roc": Drawing(roc_by_class, holds_one_model=True),
    "calibration": Drawing(partial(calibration, across="Mean probability of the top class", up="Share that is right")),
}


def sections(view: View) -> dict[str, list[str | DisplayTable]]:
    return {
        "Confusion": ["confusion", "confusion_share", confused_pairs(view)],
        "Classes": [per_class(view), "roc", "calibration"],
    }


def summary(view: View) -> Iterator[list[str]]:
    if len(view.result.classes) <= _MAX_CLASSES_PRINTED:
        yield from (as_lines(view, model, grid(view, model, _MAX_CLASSES_PRINTED)) for model in view.models)
    else:
        yield table_lines(confused_pairs(view))
    yield table_lines(per_class(view), intervals=False)
