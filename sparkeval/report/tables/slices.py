"""The table of slices."""

import pyarrow.compute as pc

from sparkeval.report.tables.display import Cell, DisplayTable, count, estimate, model_cell, plain, slice_cell
from sparkeval.report.view import ANY, Row, View, having, keyed
from sparkeval.report.wording import left_out, sentences

_GROUP = ("model", "slice_key", "slice_value")


def _group(row: Row) -> tuple[str | None, ...]:
    return tuple(row[name] for name in _GROUP)


def _sureness(view: View) -> str:
    surest = pc.max(view.weakest["sure_shortfall"]).as_py()
    return "" if surest is None or surest > 0 else "No slice is behind by more than chance can explain."


def weakest(view: View, most: int) -> DisplayTable:
    """The head of the ranking, with only the metric that ranks it."""
    if not view.result.settings.slices:
        return DisplayTable("Weakest slices", [])
    rows: list[dict[str, Cell]] = [
        {
            **slice_cell(view, row),
            **model_cell(view, row["model"]),
            "Rows": count(row["row_count"]),
            view.metric_name(row["metric"]): estimate(view, row),
            "Whole table": plain(row["overall"]),
        }
        for row in view.weakest.slice(0, most).to_pylist()
    ]
    cut = left_out(len(rows), view.weakest.num_rows, "ranked slices", "weakest_slices()")
    return DisplayTable("Weakest slices", rows, sentences(_sureness(view), cut))


def every_slice(view: View) -> DisplayTable:
    """The weakest first, then those for which the ranking metric is undefined."""
    if not view.result.settings.slices:
        return DisplayTable("Slices", [])
    ranked = {_group(row): row for row in view.weakest.slice(0, view.most_rows).to_pylist()}
    ranking = [row["metric"] for row in ranked.values()][:1]
    metrics = list(dict.fromkeys([*ranking, *view.main_metrics(4)]))[:4]
    table = having(
        view.result.table("metrics"),
        metric=["rows", "rows_dropped", *metrics],
        slice_key=ANY,
        window_start=None,
    )
    sizes = having(table, metric="rows").sort_by([("value", "descending")])
    largest = sizes.slice(0, 2 * view.most_rows).to_pylist()
    groups = [*ranked.values(), *(row for row in largest if _group(row) not in ranked)][: view.most_rows]
    table = having(table, slice_value=[row["slice_value"] for row in groups])
    found = keyed(view.leading(table), *_GROUP, "metric")
    labels = {row["metric"]: view.metric_label(row) for row in view.overall.values()}
    rows: list[dict[str, Cell]] = []
    for group in groups:
        figures = {
            name: estimate(view, found.get((*_group(group), name))) for name in ("rows", "rows_dropped", *metrics)
        }
        rows.append(
            {
                **slice_cell(view, group),
                **model_cell(view, group["model"]),
                "Rows": figures["rows"],
                "Dropped": figures["rows_dropped"] if view.result.measurer.counts["rows_dropped"] else "",
                **{labels[metric]: figures[metric] for metric in metrics[:1]},
                "Behind by": plain(group.get("shortfall")),
                **{labels[metric]: figures[metric] for metric in metrics[1:]},
            }
        )
    order = [
        f"Weakest first, by how far {labels[metric]} is surely behind the whole table's, so that a small "
        "slice does not lead by chance."
        for metric in ranking
    ]
    which = "pairs of slice and model" if view.several_models else "slices"
    return DisplayTable(
        "Metrics by slice",
        rows,
        sentences(*order, _sureness(view), left_out(len(rows), sizes.num_rows, which, "metrics")),
    )
