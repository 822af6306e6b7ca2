"""The few sentences that open the summary and the page."""

from collections.abc import Iterator

from sparkeval.report.monitoring_answers import (
    has_change,
    what_changed,
    what_is_pending,
    where_the_loss_is_high,
    who_is_treated_worse,
)
from sparkeval.report.tables import gates, models
from sparkeval.report.tables.display import estimate
from sparkeval.report.tables.windows import window_rows
from sparkeval.report.view import ANY, Model, Row, View, having
from sparkeval.report.wording import LONGEST, amount, counted, listing, number, percent, shown

# Below this share of the rarer class, accuracy says little.
_RARE = 0.05


def answers(view: View) -> list[str]:
    """Plain text. Each question yields its sentences, or none where it does not apply."""
    counts = view.result.measurer.counts
    if not (counts["rows"] or counts["rows_pending"]):
        return [*_did_it_pass(view), "There are no valid rows to evaluate."]
    model = _subject(view)
    changes = [*what_changed(view, model), *what_is_pending(view, model)]
    if not counts["rows"]:
        return [*_did_it_pass(view), *changes]
    return [
        *_did_it_pass(view),
        *(() if has_change(view, model) else _how_good(view)),
        *_which_is_better(view),
        *_where_it_loses(view),
        *changes,
        *where_the_loss_is_high(view, model),
        *_weakest_slice(view),
        *_weakest_window(view),
        *_weakest_class(view),
        *who_is_treated_worse(view, model),
        *view.result.task.answers(view, model),
        *_base_rate(view),
    ]


def _did_it_pass(view: View) -> Iterator[str]:
    found = gates.outcomes(view)
    failed, passed, skipped = ([each for each in found if each.passed is state] for state in (False, True, None))
    subject = "The run" if len(view.run.parts) == 1 else "This task"
    if failed:
        which = f"{len(failed):,} of {len(failed + passed):,} gates" if passed or failed[1:] else "its gate"
        rules = (
            f"{failed[0].rule} got {failed[0].lines[0]}" if len(failed) == 1 else listing([*(f.rule for f in failed)])
        )
        yield f"{subject} failed {which}: {rules}."
    elif passed:
        yield f"{subject} passed {f'all {len(passed):,} gates' if passed[1:] else f'the gate {passed[0].rule}'}."
    elif not skipped:
        yield f"{subject} has no gates, so it neither passes nor fails."
    if skipped:
        rules = listing([outcome.rule for outcome in skipped])
        yield f"The gates {rules} are not applicable." if skipped[1:] else f"The gate {rules} is not applicable."


def _how_good(view: View) -> Iterator[str]:
    """With several models, the comparison says this."""
    if view.whole("comparison").num_rows or not view.headlines:
        return
    for model in view.models[:3]:
        row = view.overall[model, view.headlines[0]]
        figure, name = estimate(view, row), view.metric_label(row)
        name += f" of {view.model_name(model)}" if view.several_models else ""
        if figure.value is None:
            yield f"{name} is undefined{figure.hint and f': {figure.hint}'}."
        else:
            yield f"{name} is {figure.text}{figure.interval and f' ({models.interval_words(view, figure)})'}."
    if view.several_models:
        yield "Set baseline to one of the models to test whether the others are better."


def _best_challenger(view: View) -> Row | None:
    """Its row of the comparison, for the first headline on which models can be compared."""
    rows = [row for row in models.headline_differences(view) if row["difference"] is not None]
    return min(rows, key=lambda row: (view.headlines.index(row["metric"]), -models.gain(view, row)), default=None)


def _against_baseline(view: View, row: Row) -> str:
    return " against ".join(estimate(view, row, column).text for column in ("value", "baseline_value"))


def _which_is_better(view: View) -> Iterator[str]:
    if (row := _best_challenger(view)) is None:
        if view.whole("comparison").num_rows:
            yield "The models cannot be compared, as their headline metrics are undefined."
        return
    name, baseline = view.model_name(row["model"]), view.model_name(view.result.baseline)
    metric, verdict, difference = view.metric_label(row), models.verdict(view, row), models.signed(view, row)
    if len(view.all_models) > 2:
        yield f"Of the {len(view.all_models) - 1:,} models compared with {baseline}, {name} does best on {metric}."
    claim = {
        "better": f"{name} is better than {baseline}",
        "worse": f"{name} is worse than {baseline}",
        "unclear": f"There is no clear difference between {name} and {baseline}",
        "equal": f"{name} equals {baseline}",
        "ahead, untested": f"{name} is ahead of {baseline}",
        "behind, untested": f"{name} is behind {baseline}",
    }.get(verdict, f"{name} differs from {baseline}")
    p_value = models.p_value(row).text
    sureness = "it has no test, so it may be chance"
    if difference.interval:
        sureness = (
            f"{models.interval_words(view, difference)}, p {f'< {p_value[1:]}' if '<' in p_value else f'= {p_value}'}"
        )
    yield f"{claim} on {metric}: {_against_baseline(view, row)}, a difference of {difference.text} ({sureness})."
    yield from _other_metrics(view, row)


def _other_metrics(view: View, main: Row) -> Iterator[str]:
    """Those that disagree with the main one are named, and those that agree may only be counted."""
    rows = [row for row in models.headline_differences(view) if row["model"] == main["model"] and row != main]
    claims = []
    for verdict in ("better", "worse"):
        names = [view.metric_label(row) for row in rows if models.verdict(view, row) == verdict]
        is_counted = verdict == models.verdict(view, main) and len(names) > 2
        claims.append(f"{verdict} on {len(names) if is_counted else listing(names or ['none'])}")
    if rows and not {"better", "worse"} & {models.verdict(view, row) for row in rows}:
        yield "No other headline metric shows a clear difference."
    elif rows:
        others = counted(len(rows), "other headline metric")
        yield f"Of {others}, {view.model_name(main['model'])} is clearly {' and '.join(claims)}."


def _where_it_loses(view: View) -> Iterator[str]:
    table, best = models.slices_by_loss(view), _best_challenger(view)
    if table is None or best is None:
        return
    for row in having(table, model=best["model"]).slice(0, 1).to_pylist():
        if models.verdict(view, row) == "worse":
            name, baseline = view.model_name(row["model"]), view.model_name(view.result.baseline)
            found = f"{view.metric_label(row)} is {_against_baseline(view, row)}"
            yield f"{name} loses most surely to {baseline} where {view.slice_name(row)}: {found}."


def _subject(view: View) -> Model:
    """The model whose weak places matter, which is the best challenger if there is one."""
    return best["model"] if (best := _best_challenger(view)) else view.models[0]


def _its(view: View, model: Model) -> str:
    return f"{view.model_name(model)}'s" if view.several_models else "The"


def _against_overall(view: View, row: Row) -> str:
    overall = view.overall[row["model"], row["metric"]]
    return (
        f"{view.metric_label(overall)} is {estimate(view, row).text} on {counted(row['row_count'], 'row')}, "
        f"against {estimate(view, overall).text} overall"
    )


def _weakest_slice(view: View) -> Iterator[str]:
    if not view.result.settings.slices:
        return
    model = _subject(view)
    name = view.model_name(model) if view.several_models else "The model"
    ranked = having(view.weakest, model=model)
    if not ranked.num_rows:
        return
    row = ranked.slice(0, 1).to_pylist()[0]
    if (row["sure_shortfall"] or 0) > 0:
        yield f"{name} is weakest where {view.slice_name(row)}: {_against_overall(view, row)}."
    elif view.result.settings.search:
        # The search has given a surer answer.
        return
    elif row["shortfall"] > 0:
        # No slice is surely behind, so the one with the worst value is named.
        row = ranked.sort_by([("shortfall", "descending")]).slice(0, 1).to_pylist()[0]
        yield f"{name} is weakest where {view.slice_name(row)}: {_against_overall(view, row)}. That may be chance."
    else:
        yield f"{name} is no weaker in any slice than overall."


def _weakest_window(view: View) -> Iterator[str]:
    window, model = view.result.settings.window, _subject(view)
    overall = view.overall.get((model, view.headlines[0])) if view.headlines else None
    if window is None or overall is None or overall["value"] is None:
        return
    sign = view.metric(overall["metric"]).sign
    rows = having(window_rows(view, [overall["metric"]]), model=model, value=ANY).to_pylist()
    behind = [row for row in rows if sign * (overall["value"] - row["value"]) > 0]
    if len(rows) < 2 or not behind:
        return
    # Among many windows some look bad by chance, so each one's interval is widened to allow for their number.
    confidence = view.result.measurer.confidence
    widening = confidence.bonferroni(len(rows)).z / confidence.z

    def rank(row: Row) -> tuple[float, float]:
        """How far the window is surely behind, and how far it is behind."""
        shortfall, best_case = sign * (overall["value"] - row["value"]), row["ci_high" if sign > 0 else "ci_low"]
        return 0 if best_case is None else max(0, shortfall - widening * abs(best_case - row["value"])), shortfall

    row = max(behind, key=rank)
    doubt = "" if rank(row)[0] else " That may be chance."
    start = view.window_name(row["window_start"]).removeprefix("week of ")
    yield f"{_its(view, model)} weakest {window.every} is {start}: {_against_overall(view, row)}.{doubt}"


def _weakest_class(view: View) -> Iterator[str]:
    model = _subject(view)
    supports = view.whole("metrics", metric="support", model=model, class_name=ANY)
    support = {row["class_name"]: row["value"] for row in supports.select(["class_name", "value"]).to_pylist()}
    present = [name for name, weight in support.items() if weight]
    scores = view.whole("metrics", metric="f1", model=model, class_name=present, value=ANY)
    if scores.num_rows < 2:
        return
    row = scores.sort_by([("value", "ascending"), ("row_count", "descending")]).slice(0, 1).to_pylist()[0]
    if row["value"] < 1:
        yield (
            f"{_its(view, model)} weakest class is {shown(row['class_name'], LONGEST)}: {view.metric_name('f1')} is "
            f"{number(row['value'])}, with a support of {amount(support[row['class_name']])}."
        )


def _base_rate(view: View) -> Iterator[str]:
    """Of a task with a positive class."""
    model = view.models[0]
    for row in view.whole("metrics", metric="prevalence", model=model, value=ANY).slice(0, 1).to_pylist():
        share, total = row["value"], view.overall[model, view.unit]["value"]
        positives = share * total if view.unit == "weight" else round(share * total)
        rate = f"{share * 100:.2g}%" if 1e-6 <= share < 0.01 else percent(share)
        whose = f" for {view.model_name(model)}" if view.result.settings.model else ""
        counts = f"{amount(round(positives, 6))} of {amount(total)} {'in weight' if view.unit == 'weight' else 'rows'}"
        commoner, warning = "negative" if share < 0.5 else "positive", ""
        if 0 < min(share, 1 - share) < _RARE:
            warning = f" Calling every row {commoner} would give an accuracy of {number(max(share, 1 - share))}."
        yield f"The base rate{whose} is {rate}: {counts} are positive.{warning}"
