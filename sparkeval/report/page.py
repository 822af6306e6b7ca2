"""The report as one page that needs nothing else."""

import base64
import gzip
import html
import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from sparkeval.analysis.run_result import RunResult
from sparkeval.errors import SetupError
from sparkeval.report import facts
from sparkeval.report.charts.chart import Chart
from sparkeval.report.figures import charts, require_plotly
from sparkeval.report.markup import Html, definitions, jump, note, table_card, tag
from sparkeval.report.overview import anchor, overview, verdict
from sparkeval.report.summary import summary
from sparkeval.report.tables import changes, fairness, gates, models, overall, problems, slices, windows
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import View
from sparkeval.report.wording import sentences, shown

# The browser itself then refuses any request that the page might make.
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
# Databricks refuses a cell's output of over 10 MB. Only long tables of long names come near that.
_MAX_NOTEBOOK_BYTES = 8_000_000
# Jupyter strips the frame from an untrusted notebook. These rules hide the text summary only if the frame is there.
_NOTEBOOK_STYLE = Html(
    ".sparkeval-report:has(>iframe){height:820px;resize:vertical;overflow:hidden;padding-bottom:12px}"
    ".sparkeval-report:has(>iframe)>iframe{height:100%!important}"
    ".sparkeval-report>iframe~pre{display:none}"
)

Sections = dict[str, list[Chart | DisplayTable]]


def page(result: RunResult, most_rows: int = View.most_rows) -> str:
    require_plotly()
    views = [View(result, part, most_rows) for part in result.parts.values()]
    sections = [_sections(view) if view.has_rows else {} for view in views]
    drawn = [part for of_task in sections for parts in of_task.values() for part in parts if isinstance(part, Chart)]
    content = [
        tag("header", tag("h1", facts.title(views)), tag("p.subject", facts.subject(views)), verdict(views), id="top"),
        tag("noscript", note("The charts need JavaScript.")),
        *map(_task, views, sections),
        tag("footer", definitions("dl.inputs", facts.method(views[0]))),
    ]
    return document(f"{facts.title(views)}: {shown(result.run_id or result.info['source'])}", content, drawn)


def document(title: str, content: Sequence[Html], drawn: Sequence[Chart]) -> str:
    """A whole page. `drawn` has the charts of the content's cards, in their order."""
    specs = json.dumps([{"data": chart.data, "layout": chart.layout} for chart in drawn], separators=(",", ":"))
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", _asset("report.css")),
    )
    scripts = [
        tag("script", _packed_plotly(), type="text/plain", id="plotly"),
        tag("script", _packed(f"window.charts={specs}"), type="text/plain", id="chart-specs"),
        tag("script", _asset("report.js")),
    ]
    return "<!doctype html>" + tag("html", head, tag("body", tag("main", content), scripts), lang="en")


def notebook_view(result: RunResult) -> str:
    """The page in a sandboxed frame, so that neither its styles nor its scripts reach the notebook.

    Jupyter removes frames and styles from a notebook that it does not trust, which leaves the summary.
    """
    try:
        text = page(result)
        if len(html.escape(text).encode()) > _MAX_NOTEBOOK_BYTES:
            text = page(result, most_rows=100)
    except SetupError as error:
        return str(tag("pre", f"{summary(result)}\n\n{error}"))
    frame = tag(
        "iframe",
        srcdoc=text,
        sandbox="allow-scripts allow-downloads",
        title="sparkeval report",
        style="width:100%;height:820px;border:0",
    )
    return str(tag("div.sparkeval-report", tag("style", _NOTEBOOK_STYLE), frame, tag("pre", summary(result))))


def _sections(view: View) -> Sections:
    """Each holds tables, and charts by name. Those with nothing to show are left out."""
    sections: dict[str, Sequence[str | DisplayTable]] = {
        "Gates": [gates.failures(view)],
        "Models": [models.differences(view, with_tests=True), "comparison", models.differences_by_slice(view)],
        "Changes": [
            changes.changes(view),
            changes.estimates(view),
            "drift",
            changes.drift(view, view.most_rows),
            changes.changes_by_slice(view),
        ],
        "Problems": [problems.problem_slices(view, view.most_rows)],
        "Fairness": [*fairness.rates(view), *fairness.gaps(view)],
        **view.result.task.sections(view),
        "Slices": ["slices", slices.every_slice(view)],
        "Time": ["windows", windows.every_window(view)],
        "All metrics": [overall.all_metrics(view)],
    }

    def shown_as(part: str | DisplayTable) -> Sequence[Chart | DisplayTable]:
        return charts(view, part) if isinstance(part, str) else [part] if part.rows else []

    found_by_title = {title: [card for part in parts for card in shown_as(part)] for title, parts in sections.items()}
    return {title: found for title, found in found_by_title.items() if found}


def _task(view: View, sections: Sections) -> Html:
    is_one_of_several = len(view.run.parts) > 1
    return tag(
        "article",
        [tag("h2.title", view.title), tag("p.subject", facts.subject([view]))] if is_one_of_several else "",
        overview(view),
        tag(
            "nav",
            jump("Top", "top"),
            jump(f"{shown(view.result.name, 24)}:", anchor(view)) if is_one_of_several else "",
            (jump(title, anchor(view, title)) for title in sections),
        ),
        (tag("section", tag("h2", title), cards(parts), id=anchor(view, title)) for title, parts in sections.items()),
        id=anchor(view),
    )


def cards(parts: list[Chart | DisplayTable]) -> Html:
    return tag("div.cards", (_chart_card(part) if isinstance(part, Chart) else table_card(part) for part in parts))


def _chart_card(chart: Chart) -> Html:
    size = f"height:{chart.layout['height']}px;min-width:{chart.least_width}px"
    return tag(
        "div.card.wide" if chart.wide else "div.card",
        tag("h3", chart.title),
        note(sentences(chart.caption, chart.note)),
        tag("div.plot", tag("div.chart", role="img", aria_label=chart.title, style=size)),
    )


def _asset(name: str) -> Html:
    return Html(files("sparkeval.report").joinpath(name).read_text(encoding="utf-8"))


def _packed(script: str) -> Html:
    """The script, gzipped and in base64. That halves the size for a notebook, and leaves nothing to escape."""
    return Html(base64.b64encode(gzip.compress(script.encode(), compresslevel=6, mtime=0)).decode())


@cache
def _packed_plotly() -> Html:
    from plotly.offline import get_plotlyjs

    return _packed(get_plotlyjs())
