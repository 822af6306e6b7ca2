"""A target's runs, with their verdicts and main metrics: as text, and as a page that charts them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from sparkeval.report.charts.chart import COLOURS, Chart, axis, error_bars, layout, literal, series
from sparkeval.report.figures import require_plotly
from sparkeval.report.markup import tag
from sparkeval.report.page import cards, document
from sparkeval.report.summary import table_lines
from sparkeval.report.tables.display import Cell, DisplayTable, count, plain
from sparkeval.report.view import Row
from sparkeval.report.wording import counted, number, sentences, shown

_VERDICTS = {True: "passed", False: "FAILED", None: "no gates"}
_MAX_TICKS = 12


class History(NamedTuple):
    target: str
    # In the order of their ids, with the columns of the table of runs.
    runs: Sequence[Row]
    # A row for each run, task, model and main metric of the whole table.
    values: Sequence[Row]
    titles: Mapping[str, str]

    @property
    def table(self) -> pa.Table:
        runs = {run["run_id"]: {name: run[name] for name in ("passed", "rows", "merged_from")} for run in self.runs}
        return pa.Table.from_pylist([row | runs[row["run_id"]] for row in self.values])


def _listing(history: History, names: Mapping[str, str]) -> DisplayTable:
    by_run: dict[str, dict[tuple[str | None, str | None], dict[str, Cell]]] = {}
    for row in history.values:
        cells = by_run.setdefault(row["run_id"], {}).setdefault((row["task"], row["model"]), {})
        cells[names.get(row["metric"], row["metric"])] = plain(row["value"])
    rows: list[dict[str, Cell]] = [
        {
            "Run": shown(run["run_id"], 40) + " (roll-up)" * (run["passes"] == 0),
            "Verdict": _VERDICTS[run["passed"]],
            "Labelled rows": count(run["rows"]),
            "Task": shown(task, 24) if task else "",
            "Model": shown(model, 24) if model is not None else "",
            **cells,
        }
        for run in history.runs
        for (task, model), cells in by_run.get(run["run_id"], {(None, None): {}}).items()
    ]
    return DisplayTable(f"{counted(len(history.runs), 'run')} in {shown(history.target, 160)}", rows)


def history_lines(history: History) -> list[str]:
    return table_lines(_listing(history, {}))


def _charts(history: History) -> Iterator[Chart]:
    """One for each task and metric. Roll-ups are left out, as their rows are those of other runs."""
    runs = [run for run in history.runs if run["passes"] != 0] or history.runs
    place = {run["run_id"]: at for at, run in enumerate(runs)}
    ticks = list(range(len(runs)))[:: -(len(runs) // _MAX_TICKS + 1)]
    across = axis(
        "Run",
        tickvals=ticks,
        ticktext=[literal(shown(runs[at]["run_id"], 20)) for at in ticks],
        range=[-0.5, len(runs) - 0.5],
    )
    lines: dict[tuple[str | None, str], dict[str | None, list[Row]]] = {}
    for row in history.values:
        if row["run_id"] in place and row["value"] is not None:
            lines.setdefault((row["task"], row["metric"]), {}).setdefault(row["model"], []).append(row)
    for (task, metric), by_model in lines.items():
        data = []
        for at, (model, rows) in enumerate(by_model.items()):
            colour, verdicts = COLOURS[at % len(COLOURS)], [runs[place[row["run_id"]]]["passed"] for row in rows]
            line = series("" if model is None else shown(model, 28), colour, "%{customdata}", mode="lines+markers")
            line["marker"] |= {"symbol": ["x" if passed is False else "circle" for passed in verdicts], "size": 11}
            hovers = (
                f"{shown(row['run_id'])}: {number(row['value'])}, {_VERDICTS[passed]}"
                for row, passed in zip(rows, verdicts, strict=True)
            )
            points = {"x": [place[row["run_id"]] for row in rows], "y": [row["value"] for row in rows]}
            data.append(
                line
                | points
                | {"customdata": [*map(literal, hovers)], "error_y": error_bars(rows, "value") | {"color": colour}}
            )
        title = sentences(f"{shown(task)}:" if task else "", history.titles[metric])
        yield Chart(title, "A cross is a run that failed. Bars are intervals.", data, layout(across, axis()))


def history_page(history: History) -> str:
    require_plotly()
    charts, listing = [*_charts(history)], _listing(history, history.titles)
    failed = sum(run["passed"] is False for run in history.runs)
    header = tag("header", tag("h1", "History"), tag("p.subject", f"{listing.title}, of which {failed:,} failed"))
    return document(
        f"History: {shown(history.target)}",
        [header, tag("section", tag("h2", "Main metrics"), cards([*charts, listing]))],
        charts,
    )
