"""Rows whose label has not arrived."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from sparkeval import (
    Binary,
    Forecast,
    InvalidRowsError,
    Mean,
    Multiclass,
    Multilabel,
    Ranking,
    Regression,
    SettingsError,
    evaluate,
    load,
    merge,
)
from tests.analysis.test_drift import drift_of
from tests.evaluating import evaluate_in_memory
from tests.oracles import lists_of, metric_row, predictions

ROWS = 600
TASKS = {
    "binary": Binary("y", "s", metrics={"gap": Mean("abs(:score - :label)")}),
    "calls": Binary("y", prediction="called"),
    "regression": Regression("amount", "estimate"),
    "forecast": Forecast("amount", quantiles={0.5: "estimate", 0.9: "estimate2"}),
    "classes": Multiclass("class", "guess"),
    "probabilities": Multiclass("class", probabilities="shares"),
    "tags": Multilabel("tags", "guessed"),
    "tag_scores": Multilabel("tags", probabilities="shares"),
    "lists": Ranking("tags", prediction="guessed"),
}


def table_of(seed):
    table, random = predictions(ROWS, seed), np.random.default_rng(seed)
    tags, guessed = (lists_of(random.random((ROWS, 4)) < 0.4) for _ in range(2))
    return pa.table(table | {"tags": tags, "guessed": guessed, "called": (table["s"] > 0.4).astype(int)})


def with_pending(table, is_pending):
    for name in ("y", "amount", "class", "tags"):
        labels = table[name].take(pa.array(np.arange(len(table)), mask=is_pending))
        table = table.set_column(table.column_names.index(name), name, labels)
    return table


def values(result, is_wanted):
    rows = result.metrics.to_pylist()
    keys = ("task", "slice_value", "metric", "class_name", "operating_point")
    return {tuple(row[key] for key in keys): row["value"] for row in rows if is_wanted(row["metric"])}


def test_they_count_in_the_drift_of_scores_and_in_no_other_metric(run):
    table, is_pending = table_of(1), np.arange(ROWS) % 3 == 0
    options = {"slices": "country", "weight": "w"}
    options["reference"] = evaluate_in_memory(table_of(0), TASKS, **options)
    result = run(with_pending(table, is_pending), TASKS, on_missing_label="pending", parts=2, **options)

    def is_drift(metric):
        return metric.startswith("score_")

    def is_measured(metric):
        return not metric.startswith(("score_", "estimated_", "rows_pending"))

    assert values(result, is_drift) == pytest.approx(values(evaluate_in_memory(table, TASKS, **options), is_drift))
    labelled = evaluate_in_memory(table.filter(~is_pending), TASKS, **options)
    assert values(result, is_measured) == pytest.approx(values(labelled, is_measured))
    in_france = (is_pending & (table["country"].to_numpy() == "FR")).sum()
    assert {result.value("rows_pending", task=task, slice={"country": "FR"}) for task in TASKS} == {in_france}
    assert "34% of the rows have no label yet" in metric_row(result, "mae", task="regression")["note"]
    assert (result.info["passes"], result.info["rows_pending"], len(result.dropped)) == (1, ROWS / 3, 0)


def test_one_pending_item_makes_its_query_pending(run):
    table = {"q": [1, 1, 2, 2, 2], "y": [1, 0, 1, float("nan"), 0], "s": [0.1, 0.9, 0.8, 0.5, 0.1]}
    result = run(table, Ranking("y", "s", query="q"), on_missing_label="pending")
    assert [result[name] for name in ("mrr", "rows", "rows_pending", "rows_dropped")] == [0.5, 2, 3, 0]


def test_a_pending_row_is_still_checked(run):
    table = {"y": [1.0, 0, float("nan"), None, 7], "s": [0.5, 0.5, 0.5, None, 0.5]}
    with pytest.raises(InvalidRowsError) as error:
        run(table, Binary("y", "s"), on_missing_label="pending")
    assert sorted(error.value.counts) == ["label 'y' is not 0/1, -1/+1 or false/true", "score 's' is null or NaN"]


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("is_typed", [True, False])
def test_a_table_with_no_labels_gives_a_result_that_merges(name, is_typed, tmp_path, without_spark):
    task, table = TASKS[name], with_pending(table_of(1), np.ones(ROWS, bool))
    if not is_typed:
        table = table.set_column(table.column_names.index(task.label), task.label, pa.nulls(ROWS))
    earlier = evaluate_in_memory(table_of(0), task)
    result = evaluate_in_memory(table, task, on_missing_label="pending", reference=earlier)
    assert (result["rows"], result["rows_pending"], result[task.headlines[0]]) == (0, ROWS, None)
    if "score_psi" in result:
        assert result["score_psi"] == pytest.approx(
            evaluate_in_memory(table_of(1), task, reference=earlier)["score_psi"]
        )
    assert f"{ROWS}" in str(result)
    result.write(tmp_path)
    both = merge([earlier, load(tmp_path)])
    assert (both["rows_pending"], both[task.headlines[0]]) == (ROWS, pytest.approx(earlier[task.headlines[0]]))


def test_a_csv_file_with_no_labels(tmp_path, without_spark):
    (tmp_path / "today.csv").write_text("y,s\n,0.9\n,0.6\n")
    task = Binary("y", "s", positive="fraud")
    earlier = evaluate({"y": ["fraud", "fine", "fine"], "s": [0.8, 0.1, 0.7]}, task)
    result = evaluate(tmp_path / "today.csv", task, on_missing_label="pending", reference=earlier)
    assert result["score_wasserstein"] == pytest.approx(stats.wasserstein_distance([0.9, 0.6], [0.8, 0.1, 0.7]))


def test_the_errors_name_the_setting():
    table = {"y": [1, None], "s": [0.5, 0.5]}
    with pytest.raises(InvalidRowsError, match="set on_missing_label to 'pending'"):
        evaluate_in_memory(table, Binary("y", "s"))
    with pytest.raises(SettingsError, match="beside negative_rate"):
        evaluate_in_memory(table, Binary("y", "s", negative_rate=0.1), on_missing_label="pending")


def searches(rows, seed, shift):
    """Items of queries. Some have no score, and so have a few whole queries."""
    random = np.random.default_rng(seed)
    query = random.integers(0, rows // 5, rows)
    score = np.where((random.random(rows) < 0.1) | (query % 50 == 7), np.nan, random.normal(shift, 1, rows).round(3))
    day = np.datetime64("2027-01-01") + (random.random(rows) < 0.8)
    table = {"q": query, "y": random.integers(0, 2, rows) * 1.0, "s": score, "market": query % 2, "day": day}
    return pd.DataFrame(table)


def assert_drift_of_top_scores(run, rows, **options):
    then, now, task = searches(rows, 0, 0), searches(rows, 1, 0.3), Ranking("y", "s", query="q")
    now.loc[(now.q % 3 == 0) & (now.index % 2 == 0), "y"] = np.nan
    earlier = evaluate_in_memory(pa.table(then), task, slices="market")
    result = run(pa.table(now), task, slices="market", window="day", reference=earlier, **options)
    now = now[now.groupby("q").y.transform(lambda y: y.notna().all()) | ("on_missing_label" in options)]
    now, then = (own.groupby("q").agg({"s": "max", "market": "min", "day": "min"}).dropna() for own in (now, then))
    values = result.to_pandas().set_index("metric")
    for place, ours, theirs in (
        (values.slice_key.isna() & values.window_start.isna(), now, then),
        ((values.slice_value == "1") & values.window_start.isna(), now[now.market == 1], then[then.market == 1]),
        (values.slice_key.isna() & (values.window_start.dt.day == 2), now[now.day.dt.day == 2], then),
    ):
        for name, expected in drift_of(ours.s, theirs.s).items():
            found = values[place].loc[name]
            assert abs(found.value - expected) <= found.error_bound + 1e-9, name
            assert found.value == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("options", [{"on_missing_label": "pending"}, {"on_invalid": "drop"}], ids=["pending", "drop"])
def test_a_rankings_drift_is_that_of_each_querys_top_score(run, options):
    assert_drift_of_top_scores(run, 3000, **options)


def test_a_large_rankings_drift_is_within_its_bound():
    assert_drift_of_top_scores(evaluate_in_memory, 150_000, on_missing_label="pending")
