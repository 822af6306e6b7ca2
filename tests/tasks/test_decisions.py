"""Costs, gains, and the corrections for sampled negatives."""

import numpy as np
import pytest
from scipy.special import logit

from sparkeval import Binary, SettingsError
from tests import oracles
from tests.evaluating import evaluate_in_memory as evaluate
from tests.oracles import assert_matches, metric_row, predictions


def test_the_published_costs(run):
    table = {"y": [0, 1, 1, 0], "p": [0, 1, 0, 0], "fp": [4, 1, 2, 2], "fn": [1, 3, 3, 1]}
    result = run(table, Binary("y", prediction="p", cost_fp="fp", cost_fn="fn"))
    assert (result["cost"], result["savings"]) == (3, 0.5)


@pytest.mark.parametrize("rows", [2000, 150_000])
@pytest.mark.parametrize(("cost_fn", "weight"), [(5, None), ("amount", None), ("amount", "w")])
def test_the_cheapest_threshold(rows, cost_fn, weight):
    table = predictions(rows)
    result = evaluate(table, Binary("y", "s", cost_fp=2, cost_fn=cost_fn), weight=weight)
    y, s = table["y"] == 1, table["s"]
    if_wrong = np.where(y, table.get(cost_fn, cost_fn), 2) * table.get(weight, 1)
    order = np.argsort(-s)
    costs = if_wrong[y].sum() + np.cumsum(np.where(y, -if_wrong, if_wrong)[order])
    row, threshold = (metric_row(result, name, operating_point="min cost") for name in ("cost", "threshold"))
    assert row["value"] == pytest.approx(if_wrong[(s >= threshold["value"]) != y].sum())
    assert (
        row["value"] - costs.min() <= row["error_bound"] + 1e-6 <= (1e-3 * if_wrong.sum() if rows > 100_000 else 1e-6)
    )
    assert abs(threshold["value"] - s[order][costs.argmin()]) <= threshold["error_bound"]
    at_half = if_wrong[(s >= 0.5) != y].sum()
    assert result["savings"] == pytest.approx(1 - at_half / min(if_wrong[y].sum(), if_wrong[~y].sum()))
    point = result.curves.to_pylist()[40]
    assert point["cost"] == pytest.approx(if_wrong[(s >= point["threshold"]) != y].sum())


def test_flagging_nothing_can_be_cheapest():
    table = {"y": [0, 1, 0], "s": [0.9, 0.5, 0.1], "g": ["a", "a", "b"]}
    result = evaluate(table, Binary("y", "s", cost_fp=10, cost_fn=1), slices="g")
    for place in (None, {"g": "a"}):
        found = [
            result.value(name, operating_point="min cost", slice=place) for name in ("threshold", "cost", "tp", "fp")
        ]
        assert found == [np.inf, 1, 0, 0]
    assert "min cost" in str(result)


def test_gains_split_a_tie_in_proportion():
    table = {"y": [1, 1, 0, 0, 1, 0], "s": [0.9, 0.5, 0.5, 0.5, 0.5, 0.1]}
    gains = evaluate(table, Binary("y", "s")).gains(2).to_pydict()
    expected = {
        "band": [1, 2],
        "rows": [3, 3],
        "response_rate": [2 / 3, 1 / 3],
        "lift": [4 / 3, 2 / 3],
        "gain": [2 / 3, 1],
    }
    assert gains == {
        name: pytest.approx(values) for name, values in (expected | {"mean_score": [1.9 / 3, 1.1 / 3]}).items()
    }


@pytest.mark.parametrize(("rows", "tolerance"), [(5000, 1e-9), (200_000, 5e-4)])
def test_gains_are_those_of_the_sorted_rows(rows, tolerance):
    table = predictions(rows)
    gains = evaluate(table, Binary("y", ["s2", "s"])).gains(model="s")
    for column, name in (("y", "response_rate"), ("s", "mean_score")):
        expected = table[column][np.argsort(-table["s"])].reshape(10, -1).mean(axis=1)
        assert gains[name].to_numpy() == pytest.approx(expected, abs=tolerance)


def test_sampled_negatives_stand_for_the_full_traffic(run):
    table = predictions(2000)
    result = run(table, Binary("y", "s", negative_rate=0.1, operating_points=["top 1%", "top 500"]), weight="w")
    stands_for = np.where(table["y"], 1, 10)
    assert_matches(result, oracles.binary(table["y"], table["s"], table["w"] * stands_for) | {"rows": 2000})
    traffic = np.sort(np.repeat(table["s"], stands_for))[::-1]
    assert result.value("threshold", operating_point="top 500") == traffic[499]
    assert result.value("threshold", operating_point="top 1%") == traffic[-(-len(traffic) // 100) - 1]


@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_a_model_trained_on_sampled_negatives_is_corrected(run, score_type):
    table = predictions(2000)
    # Keeping a fifth of the negatives multiplies the odds by five.
    odds = 5 * table["s"] / (1 - table["s"])
    table["inflated"] = odds / (1 + odds) if score_type == "probability" else logit(odds / (1 + odds))
    result = run(table, Binary("y", "inflated", score_type=score_type, training_negative_rate=0.2))
    assert_matches(result, oracles.binary(table["y"], table["s"], np.ones(2000)))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cost_fp": 1}, "go together"),
        ({"cost_fp": -1, "cost_fn": 1}, "at least 0"),
        ({"operating_points": "min cost"}, "needs cost_fp and cost_fn"),
        ({"negative_rate": 10}, "at most 1"),
        ({"training_negative_rate": 0.1, "score_type": "raw"}, "a probability or a logit"),
    ],
)
def test_mistakes_are_named(fields, cause):
    with pytest.raises(SettingsError, match=cause):
        Binary("y", "s", **fields)


def test_a_score_and_a_prediction_of_the_same_name_are_one_model():
    table = {"y": [0, 1], "good": [0.1, 0.9], "bad": [0.9, 0.1], "right": [0, 1], "wrong": [1, 0]}
    result = evaluate(table, Binary("y", {"a": "good", "b": "bad"}, prediction={"b": "wrong", "a": "right"}))
    assert [result.value(metric, model="a") for metric in ("roc_auc", "accuracy")] == [1, 1]
    assert [result.value(metric, model="b") for metric in ("roc_auc", "accuracy")] == [0, 0]
