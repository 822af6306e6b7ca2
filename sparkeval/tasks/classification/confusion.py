"""The confusion matrix as a heatmap and as lines of text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparkeval.report.charts.chart import INK, Chart, axis, layout, literal, of_model
from sparkeval.report.summary import aligned, wrapped
from sparkeval.report.view import Model, View
from sparkeval.report.wording import UNDEFINED, amount, labels, percent, sentences, shown

_MAX_WITH_FIGURES = 12
_MAX_UNSLANTED_LETTERS = 28
# Cells with figures in them stay light enough for dark text.
_LIGHT_BLUES = [[0, "#F5F9FC"], [0.15, "#D5E7F4"], [1, "#78B7E2"]]
_BLUES = [[0, "#F5F9FC"], [0.15, "#C3DDF0"], [1, "#084A7A"]]


class Grid(NamedTuple):
    """Actual classes in rows. Where classes are left out, one more column holds predictions of them."""

    classes: list[str]
    weight: NDArray[np.float64]
    note: str = ""


def _note(view: View, found: Grid) -> str:
    return sentences("Cells are sums of weight." if view.result.measurer.is_weighted else "", found.note)


def as_lines(view: View, model: Model, found: Grid | None) -> list[str]:
    if found is None:
        return []
    headings = labels(found.classes, max(9, 72 // len(found.classes)))
    rows = [
        [name, *map(amount, weights)]
        for name, weights in zip(labels(found.classes, 24), found.weight.tolist(), strict=True)
    ]
    title = sentences(
        "Confusion matrix",
        f"of {view.model_name(model)}" if view.several_models else "",
        view.decisions[0].words if view.decisions else "",
        "(rows: actual, columns: predicted)",
    )
    lines = aligned([["actual \\ predicted", *headings], *rows], [False] + [True] * len(headings))
    return [title, *lines, *wrapped(_note(view, found))]


def _brief(weight: float) -> str:
    """A count that fits a small cell."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if weight >= 0.9995 * size:
            return f"{weight / size:.{2 if weight < 10 * size else 3}g}{suffix}"
    return f"{weight:.3g}"


def _cell_text(weight: float, share: float | None, classes: int, by_share: bool) -> str:
    part = UNDEFINED if share is None else literal(percent(share))
    if classes == 2:
        return f"<b>{amount(weight)}</b><br>{part}"
    if classes > _MAX_WITH_FIGURES or not weight:
        return ""
    if classes <= 5:
        return part if by_share else amount(weight) if weight < 1e6 else _brief(weight)
    if not by_share:
        return _brief(weight)
    return f"{share:.0%}" if share and 0.01 <= share <= 0.99 else "&lt;1%" if (share or 0) < 0.5 else "≈100%"


def heatmap(view: View, found: Grid | None, title: str, caption: str, *, by_share: bool) -> Chart | None:
    if found is None or not found.weight.any():
        return None
    size, width = found.weight.shape
    weights = found.weight.tolist()
    shares = [[weight / sum(row) if any(row) else None for weight in row] for row in weights]
    names = [*found.classes, "(all others)"][:width]
    ticks = [literal(name) for name in labels(names, 16)]
    hovers = [
        [
            literal(f"actual {shown(actual)}") + "<br>" + literal(f"predicted {shown(predicted)}") + "<br>"
            + literal(f"{view.unit} {amount(weight)}" + (f", {percent(share)} of the class" if share else ""))
            for predicted, weight, share in zip(names, *row, strict=True)
        ]
        for actual, *row in zip(found.classes, weights, shares, strict=True)
    ]  # fmt: skip
    trace = {
        "type": "heatmap",
        "z": shares if by_share else weights,
        "zmin": 0,
        "zmax": 1 if by_share else float(np.max(found.weight)),
        "text": [
            [_cell_text(weight, share, size, by_share) for weight, share in zip(*row, strict=True)]
            for row in zip(weights, shares, strict=True)
        ],
        "texttemplate": "%{text}",
        "textfont": {"size": 16 if size == 2 else 13 if size <= 5 else 10, "color": INK},
        "customdata": hovers,
        "hovertemplate": "%{customdata}<extra></extra>",
        "colorscale": _BLUES if size > _MAX_WITH_FIGURES else _LIGHT_BLUES,
        "showscale": size > _MAX_WITH_FIGURES,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": "~%" if by_share else ""},
        "xgap": 2 if size <= _MAX_WITH_FIGURES else 1,
        "ygap": 2 if size <= _MAX_WITH_FIGURES else 1,
    }
    # Cells sit at numbers, so that classes such as "7" and "007", or names cut alike, stay apart.
    style = {"showgrid": False, "tickfont": {"size": 12 if size <= _MAX_WITH_FIGURES else 9}}
    # Left to plotly, long labels slant to the right, where the last one has no room and is dropped.
    slant = -90 if size > _MAX_WITH_FIGURES else -40 if width * max(map(len, ticks)) > _MAX_UNSLANTED_LETTERS else 0
    frame = layout(
        axis("Predicted", tickvals=list(range(width)), ticktext=ticks, tickangle=slant, **style),
        axis("Actual", tickvals=list(range(size)), ticktext=ticks[:size], autorange="reversed", **style),
        height=340 if size <= 8 else 380 if size <= _MAX_WITH_FIGURES else 500,
    )
    return Chart(of_model(view, title), caption, [trace], frame, _note(view, found), least_width=440 * (size > 8))
