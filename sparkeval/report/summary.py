"""The short text that `print(result)` and the command line show."""

import textwrap
import unicodedata

from sparkeval.analysis.run_result import RunResult
from sparkeval.report import facts
from sparkeval.report.answers import answers
from sparkeval.report.tables import changes, fairness, gates, models, overall, problems, slices
from sparkeval.report.tables.display import Cell, DisplayTable, Figure
from sparkeval.report.view import View
from sparkeval.report.wording import Shortened, in_full, labels, listing

_WIDTH = 100


def summary(result: RunResult) -> str:
    views = [View(result, part, most_rows=20, most_models=3, has_titles=False) for part in result.parts.values()]
    if len(views) == 1:
        blocks = [_opening(views[0]), _answers(views[0]), *_details(views[0])]
    else:
        blocks = [
            [line for line in (f"{facts.title(views)}: {facts.subject(views)}", gates.run_verdict(views)) if line]
        ]
        blocks += [[view.title, *_answers(view, indent="  ")] for view in views]
        for view in views:
            blocks += [["-" * _WIDTH, *_opening(view)], *_details(view)]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _details(view: View) -> list[list[str]]:
    blocks = [_gates(view), _dropped(view)]
    if not view.has_rows:
        return blocks
    monitoring = [*map(table_lines, (changes.changes(view), changes.drift(view, 3), changes.estimates(view)))]
    if view.result.measurer.counts["rows_pending"] and not view.result.measurer.counts["rows"]:
        return blocks + monitoring
    return [
        *blocks,
        table_lines(overall.headlines(view)),
        table_lines(models.differences(view, with_tests=False)),
        *monitoring,
        *view.result.task.summary(view),
        table_lines(problems.problem_slices(view, 5)),
        table_lines(slices.weakest(view, 5)),
        *(table_lines(table, intervals=False) for table in fairness.rates(view)),
    ]


def wrapped(text: str, first: str = "  ", later: str = "  ") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )


def _answers(view: View, indent: str = "") -> list[str]:
    return [line for sentence in answers(view) for line in wrapped(sentence, indent, indent + "  ")]


def _opening(view: View) -> list[str]:
    lines = [f"{view.title}: {facts.subject([view])}", ""]
    for name, text in facts.inputs(view).items():
        fact = f"  {name}: {text}"
        if lines[-1] and len(lines[-1] + fact) >= _WIDTH:
            lines.append("")
        lines[-1] += f" {fact}" if lines[-1] else fact
    return lines


def _gates(view: View) -> list[str]:
    outcomes = gates.outcomes(view)
    lines = [gates.verdict(outcomes)] if outcomes else []
    for outcome in outcomes:
        mark = {True: "pass", False: "FAIL", None: "n/a "}[outcome.passed]
        if outcome.tally:
            more = [f"and {outcome.more:,} more in result.gates"] if outcome.more else []
            lines.append(f"  {mark}  {outcome.rule}: {outcome.tally}")
            lines += [f"          {line}" for line in outcome.lines + more]
        else:
            lines.append(f"  {mark}  {outcome.rule}: {outcome.lines[0]}")
    return lines


def _dropped(view: View) -> list[str]:
    line = facts.dropped_line(view)
    return [line, *table_lines(overall.dropped(view))[2:]] if line else []


def table_lines(table: DisplayTable, *, intervals: bool = True) -> list[str]:
    if not table.rows:
        return []
    columns, to_the_right = [], []
    for heading in (heading for heading in table.headings if heading != "Note"):
        cells = [row.get(heading, "") for row in table.rows]
        columns.append([heading.strip(), *_texts(cells)])
        to_the_right.append(table.is_numeric(heading))
        spans = [cell.interval if isinstance(cell, Figure) else "" for cell in cells]
        if intervals and any(spans):
            columns.append(["", *spans])
            to_the_right.append(False)
    rows = [list(row) for row in zip(*columns, strict=True)]
    return [table.title, *aligned(rows, to_the_right), *_footnotes(table), *wrapped(table.note)]


def _footnotes(table: DisplayTable) -> list[str]:
    """A column of notes would not fit beside the numbers. Each names its rows by their first cells."""
    names: dict[Cell, list[str]] = {}
    for row in table.rows:
        if note := row.get("Note"):
            names.setdefault(note, []).append(str(row[table.headings[0]]))
    return [line for note, rows in names.items() for line in wrapped(f"{listing(rows)}: {note}.")]


def _texts(cells: list[Cell]) -> list[str]:
    """A column's cells, in which names that were cut still differ from each other."""
    texts = [cell.text if isinstance(cell, Figure) else cell for cell in cells]
    cut = [text for text in texts if isinstance(text, Shortened)]
    apart = iter(labels([in_full(text) for text in cut], max(map(len, cut), default=0)))
    return [next(apart) if isinstance(text, Shortened) else text for text in texts]


def _width(text: str) -> int:
    """The columns that a terminal gives the text."""
    return sum(
        0 if unicodedata.combining(letter) else 2 if unicodedata.east_asian_width(letter) in "WF" else 1
        for letter in text
    )


def aligned(rows: list[list[str]], to_the_right: list[bool]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - _width(text)) for text, width in zip(row, widths, strict=True)]
        cells = zip(row, gaps, to_the_right, strict=True)
        lines.append("".join(f"  {gap}{text}" if right else f"  {text}{gap}" for text, gap, right in cells).rstrip())
    return lines
