"""Charts that set slices, time windows or models side by side."""

from textwrap import wrap

from sparkeval.report.charts.chart import (
    Chart,
    Spec,
    annotation,
    axis,
    colour_of,
    error_bars,
    guide,
    layout,
    literal,
    model_series,
    stacked,
    translucent,
)
from sparkeval.report.tables.display import estimate
from sparkeval.report.tables.models import headline_differences
from sparkeval.report.tables.windows import window_rows
from sparkeval.report.view import Model, Row, View, having
from sparkeval.report.wording import counted, labels, left_out, sentences

_MAX_SLICES = 12
_MAX_WINDOWS = 1000
_MAX_PANELS = 3
_SHADE = {
    "type": "rect",
    "xref": "paper",
    "yref": "paper",
    "fillcolor": "rgba(0,158,115,0.12)",
    "line": {"width": 0},
    "layer": "below",
}


def _hover(view: View, row: Row, place: str, column: str = "value") -> str:
    figure = estimate(view, row, column)
    lines = [*wrap(place, 50), sentences(figure.text, figure.interval), counted(row["row_count"] or 0, "row")]
    return "<br>".join(map(literal, lines))


def _label(view: View, metric: str) -> str:
    return view.metric_label(next(row for (_, name), row in view.overall.items() if name == metric))


def _with_good_side(view: View, metric: str) -> str:
    return ": ".join(filter(None, [_label(view, metric), view.good_side(metric)]))


def _heading(text: str, top: float) -> Spec:
    """The title of one panel of several."""
    return annotation(text, x=0, xref="paper", xanchor="left", y=top, yref="paper", yanchor="bottom")


def _intervals(view: View, model: Model, rows: list[Row], column: str, places: list[str]) -> Spec:
    """Dots with whiskers from side to side."""
    return model_series(
        view,
        model,
        "%{customdata}",
        mode="markers",
        x=[row[column] for row in rows],
        error_x=error_bars(rows, column) | {"color": colour_of(view, model)},
        customdata=[_hover(view, row, place, column) for row, place in zip(rows, places, strict=True)],
    )


def slices(view: View) -> Chart | None:
    if not view.result.settings.slices:
        return None
    ranked = having(view.weakest, model=view.models)
    rows = ranked.slice(0, _MAX_SLICES).to_pylist()
    if not rows:
        return None
    dots, marks = [], []
    for model in view.models:
        if by_place := {place: row for place, row in enumerate(rows) if row["model"] == model}:
            found = list(by_place.values())
            dots.append(_intervals(view, model, found, "value", list(map(view.slice_name, found))))
            dots[-1]["y"] = list(by_place)
            marks.append(guide([found[0]["overall"]] * 2, [0, 1], yref="paper"))
            marks[-1]["line"] = marks[-1]["line"] | {"color": colour_of(view, model)}
    names = [literal(name).replace(", ", ",<br>", 1) for name in labels(list(map(view.slice_name, rows)), 32)]
    return Chart(
        "Weakest slices",
        sentences(
            f"{_with_good_side(view, rows[0]['metric'])}.",
            f"Bars are {view.level} intervals. The dotted line is the whole table.",
        ),
        dots,
        layout(
            axis(_label(view, rows[0]["metric"]), tickangle=0),
            axis(tickvals=list(range(len(rows))), ticktext=names, range=[len(rows) - 0.5, -0.5]),
            shapes=marks,
            height=100 + (34 if any("<br>" in name for name in names) else 22) * len(rows),
        ),
        left_out(len(rows), ranked.num_rows, "ranked slices", "weakest_slices()"),
        wide=True,
    )


def _over_time(view: View, model: Model, rows: list[Row]) -> list[Spec]:
    """A metric's line, and under it a band for each stretch of windows that has an interval."""
    times = [view.local_time(row["window_start"]).strftime("%Y-%m-%d %H:%M") for row in rows]
    outline: list[tuple[str | None, float | None]] = []
    stretch: list[tuple[str, Row]] = []
    for time, row in [*zip(times, rows, strict=True), ("", {"ci_low": None, "ci_high": None})]:
        if None not in (row["ci_low"], row["ci_high"]):
            stretch.append((time, row))
        elif stretch:
            outline += [(at, each["ci_low"]) for at, each in stretch]
            outline += [(at, each["ci_high"]) for at, each in reversed(stretch)] + [(None, None)]
            stretch = []
    band = model_series(view, model, "", x=[at for at, _ in outline], y=[end for _, end in outline])
    band |= {"mode": "none", "fill": "toself", "fillcolor": translucent(colour_of(view, model))}
    band |= {"hoverinfo": "skip", "hovertemplate": None, "showlegend": False}
    line = model_series(view, model, "%{customdata}", mode="lines+markers", x=times)
    line["marker"]["size"] = 5 if len(rows) <= 100 else 2
    line["line"]["width"] = 2 if len(rows) <= 100 else 1
    line["y"] = [row["value"] for row in rows]
    line["customdata"] = [_hover(view, row, view.window_name(row["window_start"])) for row in rows]
    return [band, line]


def windows(view: View) -> Chart | None:
    window = view.result.settings.window
    if window is None:
        return None
    metrics = list(dict.fromkeys([*view.main_metrics(_MAX_PANELS), "rows"]))
    table = window_rows(view, metrics)
    starts = sorted(table["window_start"].unique().to_pylist())
    if not starts:
        return None
    table = having(table, window_start=starts[-_MAX_WINDOWS:]).sort_by("window_start")
    panels = stacked(len(metrics), gap=0.07)
    times = axis(f"Start of the {window.every}, {window.timezone}", type="date", anchor=f"y{panels[-1][0]}")
    frame, data = layout(times, axis(), height=80 + 135 * len(metrics), annotations=[]), []
    frame["legend"] |= {"y": 1.05}
    frame["margin"] |= {"t": 24}
    for metric, (suffix, domain) in zip(metrics, panels, strict=True):
        frame["annotations"].append(_heading(_with_good_side(view, metric), domain[1]))
        frame[f"yaxis{suffix}"] = axis(domain=domain, rangemode="tozero" if metric == "rows" else "normal")
        for model in view.models:
            for trace in _over_time(view, model, having(table, metric=metric, model=model).to_pylist()):
                data.append(trace | {"yaxis": f"y{suffix}", "showlegend": trace["showlegend"] and not suffix})
    cut = left_out(_MAX_WINDOWS, len(starts), "windows, the latest", "metrics")
    return Chart("Metrics over time", f"Bands are {view.level} intervals.", data, frame, cut, wide=True)


def comparison(view: View) -> Chart | None:
    rows = [
        row
        for row in headline_differences(view)
        # For a metric with an ideal value, neither side is the better one.
        if row["model"] in view.models
        and None not in (row["ci_low"], row["ci_high"])
        and view.metric(row["metric"]).ideal is None
    ]
    metrics = list(dict.fromkeys(row["metric"] for row in rows))
    models = list(dict.fromkeys(row["model"] for row in rows))
    if not metrics:
        return None
    band = 14 * len(models) + 4
    height = len(metrics) * (band + 46) - 46
    frame, data = layout(axis(), axis(), height=height + 80, shapes=[], annotations=[], showlegend=True), []
    frame["legend"] |= {"y": 1 + 22 / height}
    frame["margin"] |= {"l": 14, "t": 48, "b": 32}
    for metric, (suffix, domain) in zip(metrics, stacked(len(metrics), gap=46 / height), strict=True):
        found = [row for row in rows if row["metric"] == metric]
        label = view.metric_label(found[0])
        # Each metric has its own scale, centred on no difference.
        reach = 1.45 * max(abs(row[end]) for row in found for end in ("ci_low", "ci_high")) or 1
        frame[f"xaxis{suffix}"] = axis(
            range=[-reach, reach],
            anchor=f"y{suffix}",
            exponentformat="e",
            nticks=5,
            tickangle=0,
            tickfont={"size": 10},
        )
        frame[f"yaxis{suffix}"] = axis(
            domain=domain,
            range=[len(models) - 0.5, -0.5],
            visible=False,
        )
        frame["annotations"].append(_heading(label, domain[1]))
        if sign := view.metric(metric).sign:
            good_half = {"x0": 0.5, "x1": 0.5 + sign / 2, "y0": domain[0], "y1": domain[1]}
            frame["shapes"].append(_SHADE | good_half)
            side = {"x": good_half["x1"], "xanchor": "right" if sign > 0 else "left", "xref": "paper"}
            level = {"y": sum(domain) / 2, "yanchor": "middle", "yref": "paper", "borderpad": 0, "font": {"size": 10}}
            frame["annotations"].append(annotation("better", **side, **level))
        frame["shapes"].append(guide([0, 0], domain, xref=f"x{suffix}", yref="paper"))
        for row in found:
            dot = _intervals(view, row["model"], [row], "difference", [label])
            place = {"y": [models.index(row["model"])], "xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
            data.append(dot | place | {"showlegend": not suffix})
    caption = (
        f"Model minus baseline, with {view.level} intervals. The shaded side is better. "
        "A bar that crosses the dotted line may be chance."
    )
    return Chart("Differences at a glance", caption, data, frame, wide=len(view.all_models) > 2)
