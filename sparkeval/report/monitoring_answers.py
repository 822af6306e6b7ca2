"""The opening sentences on what changed, what is pending, where the loss is high, and whom the model treats worse."""

from collections.abc import Iterator

from sparkeval.report.facts import reference_name
from sparkeval.report.tables import changes, fairness, models, problems
from sparkeval.report.tables.display import estimate
from sparkeval.report.view import ANY, Decision, Model, Row, View, having
from sparkeval.report.wording import counted, listing, number, percent, shown


def _of(view: View, model: Model) -> str:
    return f" of {view.model_name(model)}" if view.several_models else ""


def _from_to(view: View, row: Row) -> str:
    return f"from {number(row['baseline_value'])} to {number(row['value'])}"


def has_change(view: View, model: Model) -> bool:
    """Whether the sentence on what changed gives the main metric's value, for the only model."""
    rows = [row for row in changes.headline_changes(view) if row["difference"] is not None]
    return (
        bool(rows) and not view.several_models and (rows[0]["model"], rows[0]["metric"]) == (model, view.headlines[0])
    )


def what_changed(view: View, model: Model) -> Iterator[str]:
    if "reference" not in view.run.info:
        return
    if not view.result.reference:
        yield "There is no earlier run to compare with."
        return
    rows = [row for row in changes.headline_changes(view) if row["model"] == model and row["difference"] is not None]
    for main in rows[:1]:
        claim = {"better": "has improved", "worse": "has got worse", "unclear": "shows no clear change"}
        verdict, change = models.verdict(view, main), models.signed(view, main)
        sureness = f"{change.text}, {models.interval_words(view, change)}" if change.interval else "untested"
        name = view.metric_label(main) + _of(view, model)
        found = f"{claim.get(verdict, 'has moved')}: {_from_to(view, main)} ({sureness})"
        yield f"Since {reference_name(view)}, {name} {found}."
    if worse := [view.metric_label(row) for row in rows[1:] if models.verdict(view, row) == "worse"]:
        yield f"Of the other headline metrics, {listing(worse)} {'have' if worse[1:] else 'has'} got worse."
    for row in [row for row in changes.slice_changes(view, view.most_rows) if row["model"] == model][:1]:
        if models.verdict(view, row) == "worse":
            yield f"{view.metric_label(row)} has got worse where {view.slice_name(row)}: {_from_to(view, row)}."
    yield from _drift(view, model)


def _drift(view: View, model: Model) -> Iterator[str]:
    claims = []
    for what, metric in (("scores", "score_psi"), ("labels", "label_psi")):
        if (psi := view.overall.get((model, metric), {}).get("value")) is not None:
            how = "little" if psi < changes.SOME_DRIFT else "somewhat" if psi < changes.MUCH_DRIFT else "a lot"
            claims.append(
                f"the {what}{_of(view, model) * (what == 'scores')} have drifted {how} (PSI {number(psi, 3)})"
            )
    if claims:
        yield f"T{', and '.join(claims)[1:]}."
    for row in [row for row in changes.drifted_slices(view) if row["model"] == model][:1]:
        if (row["beyond_chance"] or 0) > changes.SOME_DRIFT + (view.overall[model, "score_psi"]["value"] or 0):
            yield f"The scores have drifted most where {view.slice_name(row)} (PSI {number(row['value'], 3)})."


def what_is_pending(view: View, model: Model) -> Iterator[str]:
    labelled, pending = (view.result.measurer.counts[name] for name in ("rows", "rows_pending"))
    if not pending:
        return
    if labelled:
        share = percent(pending / (labelled + pending))
        yield f"Labels are pending for {counted(pending, 'row')} ({share}). The measured metrics are of the others."
    else:
        yield f"Labels are pending for all {counted(pending, 'row')}, so nothing is measured yet."
    if (row := view.overall.get((model, "estimated_roc_auc"))) and row["value"] is not None:
        name = view.metric_name("roc_auc") + _of(view, model)
        yield f"For the pending rows, {name} is estimated at {estimate(view, row).text} from the scores alone."


def where_the_loss_is_high(view: View, model: Model) -> Iterator[str]:
    if not view.result.settings.search or not view.result.measurer.counts["rows"]:
        return
    found = having(view.result.table("problem_slices"), model=model)
    for row in found.slice(0, 1).to_pylist():
        which = "one problem slice," if len(found) == 1 else f"{len(found):,} problem slices. The worst is"
        loss = problems.loss_name(view)
        loss = (loss[0].lower() + loss[1:] if loss[1].islower() else loss) + _of(view, model)
        size = f"{row['rows']:,} {view.result.task.unit}"
        yield (
            f"The search found {which} where {view.slice_name(row)}: "
            f"{loss} is {number(row['loss'])} on {size}, against {number(row['loss_elsewhere'])} elsewhere."
        )
    if not found.num_rows:
        yield "The search found no slice whose loss is surely higher than elsewhere."


def who_is_treated_worse(view: View, model: Model) -> Iterator[str]:
    for entry, table in fairness.compared(view):
        groups = having(table, model=model, metric="selection_rate", difference=ANY).sort_by("value").to_pylist()
        if len(groups) < 2:
            continue
        lowest, highest = (
            f"{percent(row['value'])} of the rows where {view.slice_name(row)}" for row in (groups[0], groups[-1])
        )
        decision, name = Decision.of(groups[0]).words, view.model_name(model) if view.several_models else "the model"
        sentence = f"{decision and f'{decision}, '}{name} flags {highest}, and {lowest}."
        yield sentence[0].upper() + sentence[1:] if decision or not view.several_models else sentence
        if failing := [fairness.group_name(row["slice_value"]) for row in groups if row["four_fifths"] is False]:
            yield f"The four-fifths rule is not met for {listing(failing)}."
        elif entry.favourable:
            yield f"The four-fifths rule is met for every group of {shown(entry.column, 40)} that is large enough."
