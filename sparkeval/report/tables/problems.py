"""The table of the slices that the search found."""

from sparkeval.report.tables.display import Cell, DisplayTable, count, model_cell, plain, slice_cell
from sparkeval.report.tables.models import p_value
from sparkeval.report.view import View, having
from sparkeval.report.wording import left_out, sentences


def loss_name(view: View) -> str:
    loss = view.result.task.loss
    return "Loss" if loss is None else loss.title


def problem_slices(view: View, most: int) -> DisplayTable:
    table = view.result.table("problem_slices")
    room = max(most // len(view.models), 1)
    rows: list[dict[str, Cell]] = [
        {
            **slice_cell(view, row),
            **model_cell(view, model),
            view.result.task.unit.capitalize(): count(row["rows"]),
            loss_name(view): plain(row["loss"]),
            "Elsewhere": plain(row["loss_elsewhere"]),
            "p-value": p_value(row),
        }
        for model in view.models
        for row in having(table, model=model).slice(0, room).to_pylist()
    ]
    note = (
        "The worst first, by how much higher the loss is and how many rows it has. The p-values allow for the search."
    )
    return DisplayTable(
        "Problem slices", rows, sentences(note, left_out(len(rows), len(table), "slices", "problem_slices"))
    )
