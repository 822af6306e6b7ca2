"""The tables that compare groups of people."""

from collections.abc import Iterator

import pyarrow as pa

from sparkeval.report.tables.display import Cell, DisplayTable, Figure, count, model_cell
from sparkeval.report.view import Decision, Row, View, having, keyed
from sparkeval.report.wording import LONGEST, left_out, number, sentences, shown
from sparkeval.settings import Fairness

_TITLES = {
    "selection_rate": "Selection rate",
    "recall": "Recall",
    "fpr": "False positive rate",
    "precision": "Precision",
}


def compared(view: View) -> Iterator[tuple[Fairness, pa.Table]]:
    """Each of the run's fairness settings that has rows, with those rows."""
    for entry in view.result.settings.fairness if "demographic_parity_ratio" in view.result.catalogue else ():
        if (table := having(view.result.fairness(entry), model=view.models)).num_rows:
            yield entry, table


def group_name(value: str | None) -> str:
    return "(null)" if value is None else shown(value, 40)


def figure(row: Row, column: str) -> Figure:
    low, high = (row[f"{'' if column == 'value' else f'{column}_'}ci_{end}"] for end in ("low", "high"))
    interval = "" if None in (low, high) else f"[{number(low)}, {number(high)}]"
    return Figure(row[column], number(row[column]), interval, shown(row["note"], LONGEST) if row["note"] else "")


def _title(view: View, entry: Fairness, table: pa.Table) -> str:
    return sentences(f"Groups of {shown(entry.column, 40)}", Decision.of(table.slice(0, 1).to_pylist()[0]).words)


def rates(view: View) -> Iterator[DisplayTable]:
    """A row for each group."""
    for entry, table in compared(view):
        groups = having(table, metric="selection_rate").sort_by([("row_count", "descending")])
        found, kept = keyed(table, "model", "slice_value", "metric"), groups.slice(0, view.most_rows).to_pylist()
        rows: list[dict[str, Cell]] = [
            {
                "Group": group_name(row["slice_value"]),
                **model_cell(view, row["model"]),
                "Rows": count(row["row_count"]),
                **{
                    title: figure(found[row["model"], row["slice_value"], rate], "value")
                    for rate, title in _TITLES.items()
                },
                "Four-fifths rule": {True: "met", False: "NOT MET", None: ""}[row["four_fifths"]],
                "Note": row["note"] if row["row_count"] < entry.min_rows else "",
            }
            for row in sorted(kept, key=lambda row: view.models.index(row["model"]))
        ]
        note = "The selection rate is the share that is called positive."
        yield DisplayTable(
            _title(view, entry, table), rows, sentences(note, left_out(len(rows), len(groups), "groups", "fairness()"))
        )


def gaps(view: View) -> Iterator[DisplayTable]:
    """A row for each group and rate."""
    for entry, table in compared(view):
        found = [
            row
            for row in table.to_pylist()
            if row["slice_value"] != row["baseline_group"] and row["row_count"] >= entry.min_rows
        ]
        rows: list[dict[str, Cell]] = [
            {
                "Group": group_name(row["slice_value"]),
                **model_cell(view, row["model"]),
                "Against": group_name(row["baseline_group"]),
                "Rate": _TITLES[row["metric"]],
                "Difference": figure(row, "difference"),
                "Ratio": figure(row, "ratio"),
            }
            for row in found[: view.most_rows]
        ]
        yield DisplayTable(
            f"{_title(view, entry, table)}: gaps", rows, left_out(len(rows), len(found), "rows", "fairness()")
        )
