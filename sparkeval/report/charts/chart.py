"""What all charts share: their shape, colours and axes, and how users' text enters them."""

import html
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparkeval.report.view import Model, Row, View

Spec = dict[str, Any]

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY, INK = "#8B95A1", "#1C2530"
GUIDE = {"color": GREY, "width": 1, "dash": "dot"}
UNIT_RANGE = [-0.02, 1.02]


@dataclass(frozen=True)
class Chart:
    """`caption` says how to read it and `note` what it leaves out. These and `title` are plain text."""

    title: str
    caption: str
    data: list[Spec]
    layout: Spec
    note: str = ""
    wide: bool = False
    # In pixels. On a narrower screen the chart scrolls sideways.
    least_width: int = 0


def literal(text: str) -> str:
    """Text that plotly shows as it is, and does not read as its HTML, its templates or TeX."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def axis(title: str = "", **options: Any) -> Spec:
    return {
        "title": {"text": literal(title), "standoff": 8, "font": {"size": 12}},
        "gridcolor": "#EBEEF2",
        "zeroline": False,
        # Unseen ticks keep the labels off the plot.
        "ticks": "outside",
        "tickcolor": "white",
        "ticklen": 4,
        "automargin": True,
        "exponentformat": "B",
    } | options


def layout(xaxis: Spec, yaxis: Spec, **options: Any) -> Spec:
    return {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "height": 340,
        "margin": {"l": 52, "r": 14, "t": 12, "b": 44},
        "font": {"family": "system-ui, Segoe UI, Helvetica, Arial, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}, "align": "left"},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
    } | options


def stacked(panels: int, gap: float) -> list[tuple[str, list[float]]]:
    """For panels from top to bottom, the suffix of their axes' names and their share of the height."""
    height = (1 - gap * (panels - 1)) / panels
    tops = [1 - place * (height + gap) for place in range(panels)]
    return [(str(place + 1) if place else "", [max(0, top - height), top]) for place, top in enumerate(tops)]


def colour_of(view: View, model: Model) -> str:
    return COLOURS[view.all_models.index(model) % len(COLOURS)]


def translucent(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.18)"


def series(name: str, colour: str, hover: str, *, dash: str = "solid", **options: Any) -> Spec:
    """A line. One with a name is in the legend, and its name heads its hover."""
    heading = f"<b>{literal(name)}</b><br>" if name else ""
    return {
        "type": "scatter",
        "mode": "lines",
        "name": literal(name),
        "legendgroup": literal(name),
        "showlegend": bool(name),
        "line": {"color": colour, "width": 2, "dash": dash, "shape": options.pop("shape", "linear")},
        "marker": {"color": colour, "size": 7},
        "hovertemplate": f"{heading}{hover}<extra></extra>",
    } | options


def model_series(view: View, model: Model, hover: str, **options: Any) -> Spec:
    name = view.model_name(model, 28) if view.several_models else ""
    return series(name, colour_of(view, model), hover, **options)


def guide(x: list[float], y: list[float], **references: str) -> Spec:
    """A dotted line to compare with."""
    return {"type": "line", "x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1], "line": GUIDE} | references


def annotation(text: str, **options: Any) -> Spec:
    return {"text": literal(text), "showarrow": False} | options


def error_bars(rows: list[Row], column: str) -> Spec:
    def reach(end: str) -> list[float | None]:
        return [None if None in (row[end], row[column]) else abs(row[end] - row[column]) for row in rows]

    return {
        "type": "data",
        "array": reach("ci_high"),
        "arrayminus": reach("ci_low"),
        "thickness": 1.5,
        "width": 0,
    }


def values(table: pa.Table, *names: str) -> list[Any]:
    """One column as a list, or several as a list of rows."""
    columns: list[list[Any]] = [table[name].to_pylist() for name in names]
    return columns[0] if len(names) == 1 else [list(row) for row in zip(*columns, strict=True)]


def of_model(view: View, title: str) -> str:
    """The title of a chart that has room for one model."""
    return f"{title}: {view.model_name(view.models[0])}" if view.several_models else title
