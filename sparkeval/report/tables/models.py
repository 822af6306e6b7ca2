"""Tables of the differences between models."""

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.report.tables.display import Cell, DisplayTable, Figure, count, estimate, slice_cell
from sparkeval.report.view import ANY, Row, View, having
from sparkeval.report.wording import UNDEFINED, left_out, sentences, shown


def headline_differences(view: View) -> list[Row]:
    rows = view.leading(view.whole("comparison", metric=view.headlines, model=view.all_models)).to_pylist()
    places = {model: place for place, model in enumerate(view.all_models)}
    return sorted(rows, key=lambda row: (places[row["model"]], view.headlines.index(row["metric"])))


def p_value(row: Row) -> Figure:
    """Adjusted for the number of slices. A run of format 1 has only the plain one."""
    value = row["p_value"] if row["p_adjusted"] is None else row["p_adjusted"]
    return Figure(value, UNDEFINED if value is None else "<0.0001" if value < 1e-4 else f"{value:.4f}")


def gain(view: View, row: Row) -> float:
    """How much better than the baseline a row of the comparison is. It is 0 for a metric with no good side."""
    metric = view.metric(row["metric"])
    if metric.ideal is None:
        return float(metric.sign * row["difference"])
    return float(abs(row["baseline_value"] - metric.ideal) - abs(row["value"] - metric.ideal))


def _lie_either_side(view: View, row: Row, ideal: float) -> bool:
    """Whether the ideal may lie midway between the two models, so that either could be the nearer to it."""
    if row.get("is_change"):
        return bool((row["value"] - ideal) * (row["baseline_value"] - ideal) < 0)
    both = [view.overall[model, row["metric"]] for model in (row["model"], view.result.baseline)]
    lows, highs = ([each[end] for each in both] for end in ("ci_low", "ci_high"))
    return None in lows + highs or bool(sum(lows) <= 2 * ideal <= sum(highs))


def verdict(view: View, row: Row) -> str:
    """Only "better" and "worse" claim that a difference is more than chance."""
    if row["difference"] is None:
        return "undefined"
    metric, is_ahead = view.metric(row["metric"]), gain(view, row) > 0
    has_good_side = metric.sign or metric.ideal is not None
    side = "higher" if row["difference"] > 0 else "lower"
    if None in (row["ci_low"], row["ci_high"]):
        if not row["difference"]:
            return "equal"
        return f"{side if not has_good_side else 'ahead' if is_ahead else 'behind'}, untested"
    if row["ci_low"] <= 0 <= row["ci_high"] or (row["p_adjusted"] or 0) > 1 - view.result.settings.confidence_level:
        return "unclear"
    if metric.ideal is not None and _lie_either_side(view, row, metric.ideal):
        return "unclear"
    return side if not has_good_side else "better" if is_ahead else "worse"


def signed(view: View, row: Row) -> Figure:
    figure = estimate(view, row, "difference")
    return figure._replace(text="+" * ((figure.value or 0) > 0) + figure.text)


def interval_words(view: View, figure: Figure) -> str:
    return f"{view.level} interval {figure.interval[1:-1].replace(', ', ' to ')}"


def difference_cells(view: View, row: Row) -> dict[str, Cell]:
    # The verdict is first, where a narrow screen still shows it.
    return {"Verdict": verdict(view, row), "Difference": signed(view, row), "p-value": p_value(row)}


def _challenger_name(view: View, row: Row) -> str:
    """With one challenger, the table's title names it."""
    return view.model_name(row["model"]) if len(view.all_models) > 2 else ""


def _against(view: View) -> str:
    challenger = view.model_name(view.all_models[-1]) if len(view.all_models) == 2 else "each model"
    return f"{challenger} minus {view.model_name(view.result.baseline)}"


def _pairing(table: pa.Table) -> str:
    if False in table["paired"].unique().to_pylist():
        return "The models have different rows, so the tests are unpaired."
    return "The tests are paired: the models share their rows."


def _why_untested(rows: list[Row]) -> list[str]:
    reasons = dict.fromkeys(row["note"] for row in rows if row["ci_low"] is None and row["note"])
    return [f"Untested: {shown(reason, 200)}." for reason in reasons]


def differences(view: View, *, with_tests: bool) -> DisplayTable:
    found = headline_differences(view)
    rows: list[dict[str, Cell]] = [
        {
            "Model": _challenger_name(view, row),
            "Metric": view.metric_label(row),
            **difference_cells(view, row),
            "Test": shown(row["test"] or "none") if with_tests else "",
        }
        for row in found[: view.most_rows]
    ]
    return DisplayTable(
        f"Differences: {_against(view)}",
        rows,
        sentences(
            _pairing(view.whole("comparison")),
            *_why_untested(found),
            left_out(len(rows), len(found), "rows", "comparison"),
        ),
        wide=len(view.all_models) > 2,
    )


def slices_by_loss(view: View) -> pa.Table | None:
    """The slices' rows of the comparison, for the first headline that they have a test for. Sure losses are first."""
    if not (view.result.settings.slices and view.whole("comparison").num_rows):
        return None
    return by_loss(view, view.result.table("comparison"))


def by_loss(view: View, table: pa.Table) -> pa.Table | None:
    """The slices' rows of a table of differences, for the first headline with a test. Significant losses are first."""
    table = view.leading(having(table, metric=view.headlines, model=view.all_models, slice_key=ANY, window_start=None))
    tested = having(table, ci_low=ANY)["metric"].unique().to_pylist()
    metric = next((name for name in view.headlines if name in tested and view.metric(name).sign), None)
    if metric is None:
        return None
    table = having(table, metric=metric)
    direction = view.metric(metric).sign
    best_case = pc.multiply(table["ci_high" if direction > 0 else "ci_low"], direction)
    is_sure = pc.less_equal(table["p_adjusted"].fill_null(0), 1 - view.result.settings.confidence_level)
    order = {
        "sure loss": pc.if_else(is_sure, pc.min_element_wise(best_case, 0.0), 0.0),
        "gain": pc.multiply(table["difference"], direction),
    }
    return table.take(pc.sort_indices(pa.table(order), [(key, "ascending") for key in order]))


def differences_by_slice(view: View) -> DisplayTable:
    if (table := slices_by_loss(view)) is None:
        return DisplayTable("", [])
    found = table.slice(0, view.most_rows).to_pylist()
    rows: list[dict[str, Cell]] = [
        {
            **slice_cell(view, row),
            "Model": _challenger_name(view, row),
            **difference_cells(view, row),
            "Rows": count(row["row_count"]),
        }
        for row in found
    ]
    cut = left_out(len(rows), table.num_rows, "rows", "comparison")
    return DisplayTable(
        f"{view.metric_label(found[0])} in each slice: {_against(view)}",
        rows,
        sentences(
            "Sure losses first, then from least to most favourable.",
            "The p-values are not adjusted for the number of slices."
            if table["p_adjusted"].null_count == len(table)
            else "The p-values and verdicts allow for the number of slices. Each interval holds for its slice alone.",
            cut,
        ),
    )
