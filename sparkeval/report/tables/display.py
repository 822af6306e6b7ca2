"""A table that is ready to be shown."""

from dataclasses import dataclass
from typing import NamedTuple

from sparkeval.report.view import Model, Row, View
from sparkeval.report.wording import UNDEFINED, amount, digits_apart, number, shown


class Figure(NamedTuple):
    """A number in a table. `value` is what sorts; `hint` says why it is undefined."""

    value: float | None
    text: str
    interval: str = ""
    hint: str = ""


Cell = str | Figure


@dataclass(frozen=True)
class DisplayTable:
    """Each row maps a column's heading to its cell."""

    title: str
    rows: list[dict[str, Cell]]
    note: str = ""
    # Otherwise the page may put it beside another card.
    wide: bool = True

    @property
    def headings(self) -> list[str]:
        """Columns that are blank all the way down are left out."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in every if any(row.get(heading) for row in self.rows)]

    def is_numeric(self, heading: str) -> bool:
        return any(isinstance(row.get(heading), Figure) for row in self.rows)


def count(value: float | None) -> Figure:
    return Figure(value, amount(value))


def plain(value: float | None) -> Figure:
    return Figure(value, number(value))


def estimate(view: View, row: Row | None, column: str = "value") -> Figure:
    """A metric's value with its interval."""
    if row is None:
        return Figure(None, UNDEFINED)
    value, low, high = row[column], row["ci_low"], row["ci_high"]
    hint = shown(row["note"], 200) if row.get("note") else ""
    if view.metric(row["metric"]).is_count:
        return Figure(value, amount(value), hint=hint)
    digits = digits_apart(low, high)
    interval = "" if None in (low, high) else f"[{number(low, digits)}, {number(high, digits)}]"
    return Figure(value, number(value, digits), interval, hint)


def slice_cell(view: View, row: Row) -> dict[str, Cell]:
    return {"Slice": shown(view.slice_name(row), 48)}


def model_cell(view: View, model: Model) -> dict[str, Cell]:
    return {"Model": view.model_name(model) if view.several_models else ""}
