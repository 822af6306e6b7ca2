"""The search for problem slices."""

import json

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from benchmarks.search_study import SCENARIOS, false_alarms, planted_pair
from sparkeval import (
    Binary,
    DataError,
    Forecast,
    Multiclass,
    Multilabel,
    Ranking,
    Regression,
    SettingsError,
    load,
    merge,
)
from tests.evaluating import evaluate_in_memory as evaluate
from tests.oracles import lists_of

ERRORS = Regression("y", "p")


def found(result):
    return [(row["slice_key"], row["slice_value"]) for row in result.problem_slices.to_pylist()]


def test_a_planted_pair_of_half_a_percent_comes_first():
    table, columns = planted_pair(1_000_000, np.random.default_rng(0))
    result = evaluate(table, ERRORS, search=columns)
    assert found(result) == [('["country", "device"]', '["7", "2"]')]
    assert result.info["passes"] == 1


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_chance_alone_is_rarely_reported(scenario):
    assert false_alarms(scenario, runs=20, rows=5000) <= stats.binom.ppf(0.99, 20, 0.05)


def test_the_test_is_welchs_with_benjamini_and_yekutielis_adjustment():
    random = np.random.default_rng(0)
    g = np.repeat(list("abcd"), 500)
    loss = random.exponential(np.where(g == "a", 1.5, 1))
    (row,) = evaluate({"y": 0 * loss, "p": loss, "g": g}, ERRORS, search="g").problem_slices.to_pylist()
    welch = stats.ttest_ind(loss[g == "a"], loss[g != "a"], equal_var=False, alternative="greater")
    assert row["p_adjusted"] == pytest.approx(welch.pvalue * 4 * (1 + 1 / 2 + 1 / 3 + 1 / 4))
    assert [row["rows"], row["loss"], row["loss_elsewhere"]] == pytest.approx(
        [500, loss[:500].mean(), loss[500:].mean()]
    )


def test_a_column_that_only_goes_with_the_cause_is_not_reported():
    random = np.random.default_rng(0)
    country, device = random.integers(0, 5, (2, 50_000))
    language = np.where(random.random(50_000) < 0.7, country, random.integers(0, 5, 50_000))
    loss = random.exponential(1 + 2.0 * (country == 1) + 0.6 * (device == 3))
    table = {"y": 0 * loss, "p": loss, "country": country, "language": language, "device": device}
    slices = found(evaluate(table, ERRORS, search=["language", "country", "device"]))
    assert [entry for entry in slices if "[" not in entry[0]] == [("country", "1"), ("device", "3")]


def mixed_table(rows, seed=0):
    """Each task's predictions are bad where the amount is missing, and from 200 to 300 in 2021."""
    random = np.random.default_rng(seed)
    amount = np.where(random.random(rows) < 0.1, np.nan, random.uniform(200, 500, rows).round())
    amount[(amount >= 250) & (amount < 300)] -= 50
    year, y = random.integers(2020, 2023, rows), random.integers(0, 2, rows)
    is_bad = np.isnan(amount) | ((amount < 250) & (year == 2021))
    guess = np.where(random.random(rows) < np.where(is_bad, 0.7, 0.1), 1 - y, y)
    return {
        "amount": pa.array(amount, mask=np.isnan(amount) & (year == 2020)),
        "year": year,
        "shop": random.choice(["x", "y"], rows),
        "y": y,
        "guess": guess,
        "s": 0.2 + 0.6 * guess,
        "tags": lists_of(np.eye(3, dtype=bool)[y]),
        "guessed": lists_of(np.eye(3, dtype=bool)[guess]),
    }


def test_every_task_on_every_engine(run):
    tasks = {
        "binary": Binary("y", "s"),
        "calls": Binary("y", prediction="guess"),
        "classes": Multiclass("y", "guess"),
        "tags": Multilabel("tags", "guessed"),
        "regression": Regression("y", "s"),
        "forecast": Forecast("y", quantiles={0.9: "s"}),
        "lists": Ranking("tags", prediction="guessed"),
    }
    result = run(mixed_table(6000), tasks, search=["amount", "year", "shop"], parts=2)
    for task in tasks:
        rows = [row for row in result.problem_slices.to_pylist() if row["task"] == task]
        assert {row["slice_value"] for row in rows} == {None, json.dumps(["[200, 250)", "2021"])}, task
    assert result.info["passes"] == 1


def test_queries_of_items_are_searched_and_must_not_vary(run):
    query = np.arange(2400) // 2
    is_hit = np.arange(2400) % 2
    table = {
        "q": query,
        "y": is_hit * (query % 7 > 0),
        "s": np.where(query % 4 == 0, -is_hit, is_hit),
        "g": query % 4,
        "place": is_hit,
    }
    result = run(table, Ranking("y", "s", query="q", k=1), search="g")
    assert [(row["slice_value"], row["rows"], row["loss"]) for row in result.problem_slices.to_pylist()] == [
        ("0", 257, 1)
    ]
    with pytest.raises(DataError, match="searched column 'place' differs"):
        run(table, Ranking("y", "s", query="q"), search="place")


def test_saved_runs_merge_into_the_search_of_all_their_rows(tmp_path, without_spark):
    whole, columns = pa.table(mixed_table(8000)), ["amount", "year", "shop"]
    for day, (start, rows, order) in enumerate([(0, 20, 1), (20, 7980, -1)]):
        evaluate(whole.slice(start, rows), Binary("y", "s"), search=columns[::order]).write(tmp_path, run_id=str(day))
    merged, expected = (
        merge([load(tmp_path, "0"), load(tmp_path, "1")]),
        evaluate(whole, Binary("y", "s"), search=columns),
    )
    assert found(merged) == found(expected)
    assert merged.problem_slices["p_adjusted"].to_numpy() == pytest.approx(
        expected.problem_slices["p_adjusted"].to_numpy()
    )


def test_numbers_that_look_few_at_first_are_cut_in_another_read():
    x = np.append(np.zeros(20_000), np.random.default_rng(0).uniform(1, 4, 150_000))
    result = evaluate({"y": 0 * x, "p": 1.0 + (x >= 3), "x": x}, ERRORS, search="x")
    assert (found(result), result.info["passes"]) == ([("x", "[3, 4)")], 2)


@pytest.mark.parametrize("name", ["email", "user_id", "ticket"])
@pytest.mark.parametrize("leading", [0, 20_000])
def test_ids_are_refused_by_name(name, leading):
    ids = np.append(np.zeros(leading * (name != "ticket"), int), np.arange(3000))
    table = {"y": 0 * ids, "p": 0 * ids, name: ids.astype(str) if name == "email" else ids}
    with pytest.raises(DataError, match=f"search has '{name}'.* If it is an id"):
        evaluate(table, ERRORS, search=name)


def test_a_task_with_no_loss_is_refused():
    with pytest.raises(SettingsError, match="search needs a loss"):
        evaluate(mixed_table(10), Binary("y", "s", score_type="raw"), search="year")
