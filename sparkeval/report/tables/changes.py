"""Tables of what has changed since the reference run, and of the rows whose labels are pending."""

import pyarrow.compute as pc

from sparkeval.core import monitoring
from sparkeval.report.facts import reference_name
from sparkeval.report.tables import models
from sparkeval.report.tables.display import Cell, DisplayTable, count, estimate, model_cell, plain, slice_cell
from sparkeval.report.view import ANY, Row, View, having, keyed
from sparkeval.report.wording import left_out, sentences

# With no drift and n rows in each run, PSI over ten bins exceeds 56 / n about once in a thousand times.
_PSI_BY_CHANCE = 56
# PSI's usual reading: under 0.1 is little drift, and over 0.25 is much.
SOME_DRIFT, MUCH_DRIFT = 0.1, 0.25


def headline_changes(view: View) -> list[Row]:
    rows = view.leading(view.whole("changes", metric=view.headlines, model=view.models)).to_pylist()
    rows.sort(key=lambda row: (view.models.index(row["model"]), view.headlines.index(row["metric"])))
    return [row | {"is_change": True} for row in rows if row["value"] is not None]


def slice_changes(view: View, most: int) -> list[Row]:
    """For the first headline that slices have a test for. Sure losses are first."""
    table = models.by_loss(view, view.result.table("changes")) if view.result.settings.slices else None
    return [] if table is None else [row | {"is_change": True} for row in table.slice(0, most).to_pylist()]


def _cells(view: View, row: Row) -> dict[str, Cell]:
    verdict, change, p_value = models.difference_cells(view, row).values()
    values = {"Now": plain(row["value"]), "Before": plain(row["baseline_value"])}
    return {"Verdict": verdict, **values, "Change": change, "p-value": p_value}


def changes(view: View) -> DisplayTable:
    rows: list[dict[str, Cell]] = [
        {**model_cell(view, row["model"]), "Metric": view.metric_label(row), **_cells(view, row)}
        for row in headline_changes(view)
    ]
    return DisplayTable(f"Changes since {reference_name(view)}" if rows else "", rows)


def changes_by_slice(view: View) -> DisplayTable:
    if not (found := slice_changes(view, view.most_rows)):
        return DisplayTable("", [])
    rows: list[dict[str, Cell]] = [
        {
            **slice_cell(view, row),
            **model_cell(view, row["model"]),
            **_cells(view, row),
            "Rows": count(row["row_count"]),
        }
        for row in found
    ]
    more = "More may be in result.changes." if len(rows) == view.most_rows else ""
    note = sentences("Sure losses first. The p-values and verdicts allow for the number of slices.", more)
    return DisplayTable(f"{view.metric_label(found[0])} in each slice, since {reference_name(view)}", rows, note)


def _drift_metrics(view: View) -> list[str]:
    return [name for name in monitoring.DRIFT if name in view.result.catalogue and view.result.reference]


def drifted_slices(view: View) -> list[Row]:
    """Each slice's row of score PSI, with all its `rows` and the PSI `beyond_chance`, the highest first."""
    if "score_psi" not in _drift_metrics(view):
        return []
    table = having(view.result.table("metrics"), slice_key=ANY, window_start=None, model=view.models)
    psi = having(table, metric="score_psi")
    rows = psi["row_count"]
    if view.result.settings.has_pending:
        rows = pc.add(rows, having(table, metric=monitoring.PENDING_ROWS)["value"])
    beyond_chance = pc.subtract(psi["value"], pc.divide(float(_PSI_BY_CHANCE), pc.max_element_wise(rows, 1)))
    psi = psi.append_column("rows", rows).append_column("beyond_chance", beyond_chance)
    found: list[Row] = psi.sort_by([("beyond_chance", "descending")]).slice(0, view.most_rows).to_pylist()
    return found


def drift(view: View, most_slices: int) -> DisplayTable:
    """The whole table, and then the slices whose scores have moved the most."""
    if not (metrics := _drift_metrics(view)):
        return DisplayTable("", [])
    slices = drifted_slices(view)[:most_slices]
    table = having(view.result.table("metrics"), metric=metrics, window_start=None, model=view.models)
    wanted = having(table, slice_value=[None, *(row["slice_value"] for row in slices)])
    found = keyed(wanted, "model", "slice_key", "slice_value", "metric")
    places = [{"model": model, "slice_key": None, "slice_value": None} for model in view.models]
    rows: list[dict[str, Cell]] = [
        {
            **(slice_cell(view, row) if row["slice_key"] is not None else {"Slice": "whole table"}),
            **model_cell(view, row["model"]),
            **{
                view.metric_name(name): estimate(
                    view, found.get((row["model"], row["slice_key"], row["slice_value"], name))
                )
                for name in metrics
            },
        }
        for row in (*places, *slices)
    ]
    reading = f"A PSI under {SOME_DRIFT} is usually read as little drift, and one over {MUCH_DRIFT} as much."
    cut = left_out(len(slices), having(table, metric=metrics[0], slice_key=ANY).num_rows, "slices", "metrics")
    return DisplayTable(f"Drift since {reference_name(view)}", rows, sentences(reading, cut))


def estimates(view: View) -> DisplayTable:
    """Each estimate for the pending rows, beside what the labelled rows measure with the same calls."""
    rows: list[dict[str, Cell]] = []
    for name in (name for name in monitoring.ESTIMATES if name in view.result.catalogue):
        metric = name.removeprefix("estimated_")
        for model in (model for model in view.models if view.overall[model, name]["value"] is not None):
            measured = view.whole("metrics", metric=metric, model=model, operating_point=None).to_pylist()
            row = next(row for row in measured if row["threshold"] in (None, view.result.task.estimated_at))
            rows.append(
                {
                    "Metric": view.metric_label(row),
                    **model_cell(view, model),
                    "Measured on labelled rows": estimate(view, row),
                    "Estimated for pending rows": plain(view.overall[model, name]["value"]),
                }
            )
    note = "An estimate takes labels to follow scores as they did in the reference. It cannot see if they no longer do."
    return DisplayTable("Measured and estimated", rows, note)
