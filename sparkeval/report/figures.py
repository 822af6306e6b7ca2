"""The charts by name, and each as a plotly figure."""

import textwrap
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from sparkeval.analysis.run_result import RunResult
from sparkeval.errors import ResultLookupError, SetupError, listed
from sparkeval.report.charts import groups
from sparkeval.report.charts.chart import Chart, literal
from sparkeval.report.charts.drift import drift
from sparkeval.report.tables.overall import models_left_out
from sparkeval.report.view import View
from sparkeval.report.wording import sentences

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Drawing(NamedTuple):
    """How to draw a chart. It gives None if there is nothing to show."""

    draw: Callable[[View], Chart | None]
    holds_one_model: bool = False


_OF_ANY_TASK = {draw.__name__: Drawing(draw) for draw in (groups.comparison, groups.slices, groups.windows)}
_OF_ANY_TASK["drift"] = Drawing(drift, holds_one_model=True)


def drawings(view: View) -> dict[str, Drawing]:
    return {**view.result.task.charts(), **_OF_ANY_TASK} if view.has_rows else {}


def require_plotly() -> None:
    if find_spec("plotly") is None:
        raise SetupError('Charts need plotly: install sparkeval\'s "report" extra, or run: pip install plotly')


def _drawn(view: View, name: str) -> Chart | None:
    chart = drawings(view)[name].draw(view)
    if chart is None or drawings(view)[name].holds_one_model or view.only_model is not None:
        return chart
    # The legend may take a line for each model.
    height = chart.layout["height"] + 20 * max(0, len(view.models) - 2)
    return replace(chart, layout=chart.layout | {"height": height}, note=sentences(chart.note, models_left_out(view)))


def charts(view: View, name: str) -> list[Chart]:
    """The chart with the models overlaid, or one for each model where they cannot be."""
    views = (
        [replace(view, only_model=model) for model in view.models] if drawings(view)[name].holds_one_model else [view]
    )
    return [chart for each in views if (chart := _drawn(each, name))]


def figure(result: RunResult, name: str, model: str | None = None, task: str | None = None) -> "Figure":
    """`model` draws that model alone. Without it, a chart that holds one model shows the baseline."""
    require_plotly()
    import plotly.graph_objects as go

    view = View(result, result.part(task), only_model=model)
    if model is not None and model not in view.all_models:
        named = f"The models are {listed(view.all_models)}." if any(view.all_models) else "Leave model out."
        raise ResultLookupError(f"model is {model!r}, but this result has no model of that name. {named}")
    chart = _drawn(view, name) if isinstance(name, str) and name in drawings(view) else None
    if chart is None:
        names = [known for known, drawing in drawings(view).items() if drawing.draw(view)]
        advice = f"Choose from {listed(names, len(names))}." if names else "It has nothing to draw."
        raise ResultLookupError(f"This result has no chart named {name!r}. {advice}")
    notes = [f"<sub>{literal(line)}</sub>" for line in textwrap.wrap(chart.note, 110)]
    room = 50 + 22 * len(notes)
    title = {"text": "<br>".join([literal(chart.title), *notes]), "x": 0.01, "y": 1, "yanchor": "top"}
    frame = chart.layout | {
        "title": title | {"pad": {"t": 24 if notes else 12}},
        "height": chart.layout["height"] + room + 40,
        "margin": chart.layout["margin"] | {"t": room + 20},
        "template": "none",
    }
    return go.Figure(chart.data, frame)
