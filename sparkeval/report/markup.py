"""HTML in which text stays text: whatever is not already `Html` is escaped."""

from collections.abc import Iterable
from html import escape

from sparkeval.report.tables.display import Cell, DisplayTable, Figure
from sparkeval.report.wording import in_full

_FEWEST_TO_FILTER = 16
_MAX_UNWRAPPED = 20


class Html(str):
    """Markup that is safe as it stands."""


def tag(name: str, /, *children: str | Iterable[str], **attributes: object) -> Html:
    """`name` may carry classes, as in "div.card". Underscores in attributes become hyphens."""
    element, *classes = name.split(".")
    named = {"class": " ".join(classes) or None} | attributes
    opening = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in named.items() if value is not None
    )
    parts = [part for child in children for part in ([child] if isinstance(child, str) else child)]
    inside = "".join(part if isinstance(part, Html) else escape(part, quote=False) for part in parts)
    return Html(f"<{element}{opening}>" + ("" if element in ("input", "meta") else f"{inside}</{element}>"))


def note(text: str) -> str:
    return tag("p.note", text) if text else ""


def jump(text: str, target: str) -> Html:
    """Scrolls to the element with that id. In a notebook's frame, a link to "#id" would load the notebook."""
    return tag("button.jump", text, type="button", data_to=target)


def definitions(name: str, facts: dict[str, str]) -> Html:
    return tag(name, (tag("div", tag("dt", term), tag("dd", text)) for term, text in facts.items()))


def _cell(cell: Cell) -> Html:
    if not isinstance(cell, Figure):
        return tag("td.long" if len(in_full(cell)) > _MAX_UNWRAPPED else "td", in_full(cell))
    interval = tag("small", cell.interval) if cell.interval else ""
    return tag("td.n", cell.text, interval, data_v=cell.value, title=cell.hint or None)


def table_card(table: DisplayTable) -> str:
    if not table.rows:
        return ""
    headings = table.headings
    head = (
        tag("th.n" if table.is_numeric(heading) else "th", tag("button", heading, type="button"), scope="col")
        for heading in headings
    )
    body = (tag("tr", (_cell(row.get(heading, "")) for heading in headings)) for row in table.rows)
    grid = tag("table", tag("thead", tag("tr", head)), tag("tbody", body), style=f"--columns:{len(headings)}")
    search = tag("input", type="search", placeholder="Filter rows", aria_label=f"Filter {table.title}")
    return tag(
        "div.card.wide" if table.wide else "div.card",
        tag("div.top", tag("h3", table.title), search if len(table.rows) >= _FEWEST_TO_FILTER else ""),
        note(table.note),
        tag("div.scroll", grid, tabindex=0),
        tag("p.matches", role="status"),
    )
