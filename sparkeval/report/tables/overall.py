"""Tables about the whole input."""

from decimal import ROUND_UP, Context

from sparkeval.report.facts import assumption
from sparkeval.report.tables.display import Cell, DisplayTable, Figure, count, estimate, model_cell
from sparkeval.report.view import Decision, View, having, keyed
from sparkeval.report.wording import UNDEFINED, left_out, sentences, shown

_ROUNDED_UP = Context(prec=2, rounding=ROUND_UP)


def models_left_out(view: View) -> str:
    return left_out(len(view.models), len(view.all_models), "models", "metrics")


def binning_note(view: View) -> str:
    rows = [view.overall.get((model, metric)) for model in view.models for metric in view.headlines]
    bounds: dict[str, float] = {}
    for row in rows:
        if row and row["error_bound"]:
            name = view.metric_label(row)
            bounds[name] = max(bounds.get(name, 0), row["error_bound"])
    moved = ", ".join(
        f"{name} by at most {float(_ROUNDED_UP.create_decimal(repr(bound))):g}" for name, bound in bounds.items()
    )
    return f"Binning can have moved {moved}." if bounds else ""


def _by_model(view: View, title: str, metrics: list[str], note: str) -> DisplayTable:
    rows: list[dict[str, Cell]] = []
    for metric in metrics:
        found = {model: view.overall.get((model, metric)) for model in view.models}
        figures = [estimate(view, row) for row in found.values()]
        if not (first := next(filter(None, found.values()), None)):
            continue
        # Trailing spaces keep the headings distinct if two models' names are cut to the same text.
        headings = [
            view.model_name(model) + " " * place if view.several_models else "Value"
            for place, model in enumerate(found)
        ]
        notes = dict.fromkeys(figure.hint for figure in figures if figure.hint)
        values = dict(zip(headings, figures, strict=True))
        rows.append({"Metric": view.metric_label(first), **values, "Note": "; ".join(notes)})
    return DisplayTable(title, rows, sentences(note, models_left_out(view)))


def headlines(view: View) -> DisplayTable:
    return _by_model(
        view, f"Metrics, with {view.level} intervals", view.headlines, sentences(assumption(view), binning_note(view))
    )


def all_metrics(view: View) -> DisplayTable:
    metrics = list(dict.fromkeys([*view.headlines, *(metric for _, metric in view.overall)]))
    return _by_model(view, "Every metric of the whole table", metrics, "")


def decisions(view: View, metrics: list[str]) -> DisplayTable:
    """Binary metrics at each threshold and operating point."""
    rows: list[dict[str, Cell]] = []
    table = view.whole("metrics", metric=metrics, model=view.models)
    for decision in view.decisions:
        found = keyed(decision.rows(table), "model", "metric")
        for model in view.models:
            values = [found.get((model, metric)) for metric in metrics]
            threshold = values[0]["threshold"] if values[0] else None
            rows.append(
                {
                    "Decision": _decision_name(decision),
                    **model_cell(view, model),
                    # Every digit, so that the threshold can be copied and gives the same counts.
                    "Threshold": Figure(threshold, UNDEFINED if threshold is None else repr(threshold)),
                    **{view.metric_name(name): estimate(view, row) for name, row in zip(metrics, values, strict=True)},
                }
            )
    cut = left_out(view.most_rows, len(rows), "rows", "metrics")
    return DisplayTable("Thresholds and operating points", rows[: view.most_rows], cut)


def _decision_name(decision: Decision) -> str:
    if decision.operating_point:
        return shown(decision.operating_point)
    return "prediction column" if decision.threshold is None else "fixed"


def dropped(view: View) -> DisplayTable:
    table = view.whole("dropped")
    if not view.result.settings.model:
        # Models in columns share their rows, so each one lists the same dropped rows.
        table = having(table, model=view.all_models[:1])
    totals = table.group_by("reason").aggregate([("rows", "sum")]).sort_by([("rows_sum", "descending")])
    return DisplayTable(
        "Dropped rows",
        [{"Reason": shown(row["reason"], 200), "Rows": count(row["rows_sum"])} for row in totals.to_pylist()],
    )
