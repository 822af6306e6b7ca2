"""The table of time windows."""

import pyarrow as pa

from sparkeval.report.tables.display import Cell, DisplayTable, estimate, model_cell
from sparkeval.report.view import ANY, View, having, keyed
from sparkeval.report.wording import left_out, sentences


def window_rows(view: View, metrics: list[str]) -> pa.Table:
    """Those metrics in each window, over all slices."""
    return view.leading(having(view.result.table("metrics"), metric=metrics, slice_key=None, window_start=ANY))


def every_window(view: View) -> DisplayTable:
    window = view.result.settings.window
    if window is None:
        return DisplayTable("", [])
    metrics = list(dict.fromkeys(["rows", *view.main_metrics(4)]))
    table = window_rows(view, metrics)
    starts = sorted(table["window_start"].unique().to_pylist(), reverse=True)
    latest = starts[: view.most_rows // len(view.models)]
    found = keyed(having(table, window_start=latest), "window_start", "model", "metric")
    names = {row["metric"]: view.metric_label(row) for row in view.overall.values()}
    rows: list[dict[str, Cell]] = [
        {
            window.every.capitalize(): view.window_name(start),
            **model_cell(view, model),
            **{names[metric]: estimate(view, found.get((start, model, metric))) for metric in metrics},
        }
        for start in latest
        for model in view.models
    ]
    cut = left_out(len(latest), len(starts), "windows", "metrics")
    return DisplayTable(f"Metrics by {window.every}", rows, sentences("The latest first.", cut))
