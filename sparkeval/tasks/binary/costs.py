"""The report's part on which threshold pays: costs, and the gains table."""

from collections.abc import Iterator

from sparkeval.report.charts.chart import Chart, axis, layout, model_series
from sparkeval.report.tables.display import Cell, DisplayTable, Figure, count, model_cell, plain
from sparkeval.report.view import ANY, Decision, Model, View
from sparkeval.report.wording import amount, exact, percent
from sparkeval.settings.rules import MIN_COST, parse_operating_point
from sparkeval.tasks.binary.curves import curve_points, threshold_axis
from sparkeval.tasks.classification.charts import AT_THRESHOLD, curve


def answers(view: View, model: Model) -> Iterator[str]:
    rows = view.whole("metrics", metric="cost", model=model, value=ANY).to_pylist()
    for best in (
        row for row in rows if row["operating_point"] and parse_operating_point(row["operating_point"]).kind == MIN_COST
    ):
        whose = f" for {view.model_name(model)}" if view.several_models else ""
        choice = "to flag nothing" if best["threshold"] == float("inf") else f"the threshold {exact(best['threshold'])}"
        others = [
            f", against {amount(row['value'])} {Decision.of(row).words or 'as predicted'}"
            for row in rows
            if not row["operating_point"]
        ]
        yield f"The cheapest choice{whose} is {choice}: it costs {amount(best['value'])}{''.join(others[:1])}."


def cost(view: View) -> Chart | None:
    if not (found := curve_points(view, "cost")):
        return None
    hover = "cost %{y:,.6~r}<br>" + AT_THRESHOLD
    lines = [model_series(view, model, hover, **curve(points, "threshold", "cost")) for model, points in found.items()]
    # Flagging every row can cost so much that the lowest point would look flat.
    top = 2 * max(min(line["y"][0], line["y"][-1]) for line in lines)
    frame = layout(threshold_axis(next(iter(found.values())))[0], axis("Cost", range=[0, top] if top else None))
    return Chart("Cost against threshold", "Lower is better.", lines, frame)


def gains(view: View) -> DisplayTable:
    def share(value: float | None) -> Figure:
        return plain(value) if value is None else Figure(value, percent(value))

    rows: list[dict[str, Cell]] = [
        {
            "Band": str(row["band"]),
            **model_cell(view, model),
            "Rows": count(round(row["rows"])),
            "Mean score": plain(row["mean_score"]),
            "Share positive": plain(row["response_rate"]),
            "Lift": plain(row["lift"]),
            "Positives found so far": share(row["gain"]),
        }
        for model in (view.models if "roc_auc" in view.result.catalogue else ())
        for row in view.result.gains(10, None, model, None).to_pylist()
    ]
    return DisplayTable("Gains by tenth", rows, "Band 1 has the highest scores.")
