"""The page's first screen: the verdict with its answers, dropped rows and the headline metrics."""

import math

from sparkeval.report import facts
from sparkeval.report.answers import answers
from sparkeval.report.charts.chart import colour_of
from sparkeval.report.markup import Html, definitions, jump, note, table_card, tag
from sparkeval.report.tables import gates, models, overall
from sparkeval.report.tables.display import Figure, estimate
from sparkeval.report.view import Decision, Model, Row, View
from sparkeval.report.wording import sentences

_MAX_MODELS_IN_TILES = 2
_MAX_TILES_ACROSS = 5
_TONES = {True: "pass", False: "fail", None: "plain"}
_MARKS = {True: "✓ pass", False: "✕ fail", None: "n/a"}


def anchor(view: View, section: str = "") -> str:
    """The id of a task's part of the page, or of one of its sections."""
    return "-".join(["task", str(list(view.run.parts).index(view.result.name)), *section.lower().split()])


def verdict(views: list[View]) -> Html:
    """One banner for the whole run, with each task's answers beside its gates."""
    found = [gates.outcomes(view) for view in views]
    tone = _TONES[gates.passed([outcome for of_task in found for outcome in of_task])]
    parts = (
        tag(
            "div.task",
            tag("h2", jump(view.title, anchor(view))) if len(views) > 1 else "",
            tag("ul.answers", (tag("li", sentence) for sentence in answers(view))),
            tag("ul.gates", (_gate(view, outcome) for outcome in outcomes)) if outcomes else "",
        )
        for view, outcomes in zip(views, found, strict=True)
    )
    line = gates.run_verdict(views)
    return tag(f"div.banner.{tone}", tag("strong", line) if line else "", parts, id="verdict")


def _gate(view: View, outcome: gates.Outcome) -> Html:
    got = outcome.lines[0] if outcome.passed is None else f"got {outcome.lines[0]}"
    return tag(
        "li",
        tag(f"span.mark.{_TONES[outcome.passed]}", _MARKS[outcome.passed]),
        tag(
            "div",
            tag("code", outcome.rule),
            f" {outcome.tally or got}",
            (tag("div.place", f"got {line}") for line in outcome.lines if outcome.tally),
            jump(f"Show {outcome.more:,} more", anchor(view, "Gates")) if outcome.more else "",
        ),
    )


def overview(view: View) -> list[str]:
    has_tiles = len(view.all_models) <= _MAX_MODELS_IN_TILES
    return [
        _dropped(view),
        *(_tiles(view) if has_tiles else [table_card(overall.headlines(view))]),
        definitions("dl.inputs", facts.inputs(view)),
    ]


def _dropped(view: View) -> str:
    line = facts.dropped_line(view)
    if not line:
        return ""
    reasons = (
        tag(
            "li",
            [tag("b", cell.text) if isinstance(cell, Figure) else tag("span", cell) for cell in row.values()][::-1],
        )
        for row in overall.dropped(view).rows
    )
    return tag("div.banner.warn.dropped", tag("strong", line), tag("ul", reasons))


def _tiles(view: View) -> list[str]:
    if not (count := len(view.headlines)):
        return []
    across = math.ceil(count / math.ceil(count / _MAX_TILES_ACROSS))
    differences = {(row["model"], row["metric"]): row for row in models.headline_differences(view)}
    tiles = tag(
        "div.tiles.several" if view.several_models else "div.tiles",
        (_tile(view, metric, differences.get((view.all_models[-1], metric))) for metric in view.headlines),
        style=f"--across:{across}",
    )
    return [
        tiles,
        note(sentences(f"Brackets hold {view.level} intervals.", facts.assumption(view), overall.binning_note(view))),
    ]


def _tile(view: View, metric: str, difference: Row | None) -> Html:
    rows = [row for model in view.all_models if (row := view.overall.get((model, metric)))]
    about = Decision.of(rows[0]).words or view.good_side(metric)
    return tag(
        "div.tile",
        tag("h3", view.metric_name(metric), " ", tag("small", about), title=view.good_side(metric) or None),
        tag("div.readings", (_reading(view, model, metric) for model in view.models)),
        _change(view, difference) if difference else tag("p"),
    )


def _reading(view: View, model: Model, metric: str) -> Html:
    figure = estimate(view, view.overall.get((model, metric)))
    name = tag("span.model", view.model_name(model, 24), style=f"--colour:{colour_of(view, model)}")
    return tag(
        "div.reading",
        name if view.several_models else "",
        tag("b", figure.text, title=figure.hint or None),
        tag("small", figure.hint if figure.value is None else figure.interval),
    )


def _change(view: View, row: Row) -> Html:
    """Two models' own intervals can overlap even where the difference is sure, so the tile gives its verdict."""
    verdict = models.verdict(view, row)
    tone = {"better": "pass", "worse": "fail"}.get(verdict, "plain")
    return tag(f"p.change.{tone}", "" if row["difference"] is None else f"{models.signed(view, row).text} ", verdict)
