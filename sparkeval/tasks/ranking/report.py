"""The ranking task's charts."""

from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from sparkeval.report.charts.chart import Chart, axis, colour_of, error_bars, layout, model_series, series
from sparkeval.report.figures import Drawing
from sparkeval.report.view import View
from sparkeval.tasks.ranking.bound import BANDS
from sparkeval.tasks.ranking.metrics import TITLES_AT_K

if TYPE_CHECKING:
    from sparkeval.tasks.ranking.task import Ranking

_CAPTIONS = {
    "ndcg": "The discounted gain of the top k, as a share of the best that the query allows.",
    "precision": "The share of the top k that is relevant.",
    "recall": "The share of a query's relevant items that are in its top k.",
    "hit_rate": "The share of queries with a relevant item in their top k.",
}


def _by_k(name: str, view: View) -> Chart | None:
    cuts, title = sorted(cast("Ranking", view.result.task).k), TITLES_AT_K[name]
    lines = []
    for model in view.models:
        found = {k: view.overall.get((model, f"{name}_at_{k}")) for k in cuts}
        if rows := {k: row for k, row in found.items() if row and row["value"] is not None}:
            points = {"x": list(rows), "y": [row["value"] for row in rows.values()], "mode": "lines+markers"}
            bars = error_bars([*rows.values()], "value")
            lines.append(model_series(view, model, f"{title}@%{{x}}: %{{y:.4f}}", error_y=bars, **points))
    frame = layout(axis("k", type="category"), axis(title, rangemode="tozero"))
    caption = f"{_CAPTIONS[name]} Higher is better. Bars are {view.level} intervals."
    return Chart(f"{title} by k", caption, lines, frame) if lines and len(cuts) > 1 else None


def ndcg_distribution(view: View) -> Chart | None:
    state, title = view.result.state, view.metric(view.result.task.headlines[0]).title
    cells, bars = state.tables["bands"], []
    names = [*(f"{band / BANDS:g} to {(band + 1) / BANDS:g}" for band in range(BANDS)), "1"]
    for model in view.models:
        is_own = state.is_whole_table_of(model)
        weights = np.bincount(cells["band"], cells["scored"] * is_own[cells["group"]], BANDS + 1)
        if weights.any():
            name, colour = view.model_name(model, 28) if view.several_models else "", colour_of(view, model)
            spec = series(name, colour, f"{title} of %{{x}}: %{{y:.1%}}", x=names, y=(weights / weights.sum()).tolist())
            del spec["mode"], spec["line"]
            bars.append(spec | {"type": "bar", "marker": {"color": colour}})
    share = "Share of weight" if view.result.settings.weight else "Share of queries"
    frame = layout(axis(f"A query's {title}", type="category"), axis(share, tickformat="~%"))
    caption = "A mean can hide queries that fail. The last bar holds those that are ranked perfectly."
    return Chart(f"{title} of each query", caption, bars, frame) if bars else None


CHARTS = {"ndcg_distribution": Drawing(ndcg_distribution)} | {
    f"{name}_by_k": Drawing(partial(_by_k, name)) for name in _CAPTIONS
}
