"""Gaps between groups, and the one threshold that they share."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from sparkeval import Binary, Fairness, Gate, Regression, ResultLookupError, SettingsError, load, merge
from tests.evaluating import evaluate_in_memory as evaluate
from tests.oracles import metric_row


def table_of(**groups):
    """From each group's tn, fp, fn and tp."""
    counts = np.ravel(list(groups.values()))
    cells = {"y": [0, 0, 1, 1] * len(groups), "p": [0, 1, 0, 1] * len(groups), "g": np.repeat(list(groups), 4)}
    return {name: np.repeat(values, counts) for name, values in cells.items()}


def by_group(table, metric):
    return {row["slice_value"]: row for row in table.to_pylist() if row["metric"] == metric}


def test_propublicas_counts_from_a_saved_run(tmp_path, without_spark):
    table = table_of(black=[990, 805, 532, 1369], white=[1139, 349, 461, 505])
    evaluate(table, Binary("y", prediction="p"), fairness="g").write(tmp_path)
    result = load(tmp_path)
    row = by_group(result.fairness("g", "white"), "fpr")["black"]
    assert [row["value"], row["baseline_value"]] == pytest.approx([0.4485, 0.2345], abs=5e-5)
    assert [row["ratio"], row["ratio_ci_low"], row["ratio_ci_high"]] == pytest.approx(
        [1.912093, 1.721239, 2.124108], abs=1e-6
    )
    assert result["equalized_odds_difference"] == pytest.approx(0.213925, abs=1e-6)
    assert result["demographic_parity_ratio"] == pytest.approx((854 / 2454) / (2174 / 3696))
    assert set(result.table("fairness")["baseline_group"].to_pylist()) == {"black"}


def test_newcombes_published_interval():
    """His first example: 56 of 70 against 48 of 80."""
    result = evaluate(table_of(a=[0, 0, 14, 56], b=[0, 0, 32, 48]), Binary("y", prediction="p"), slices="g")
    found = result.fairness("g")
    row = by_group(found, "recall")["a"]
    assert [row["difference_ci_low"], row["difference_ci_high"]] == pytest.approx([0.0524, 0.3339], abs=5e-5)
    assert by_group(found, "fpr")["a"]["difference"] is None


def test_the_four_fifths_rule_is_met_at_exactly_four_fifths():
    table = table_of(a=[95, 0, 0, 5], b=[96, 0, 0, 4], c=[97, 0, 0, 3], tiny=[5, 0, 0, 5])
    result = evaluate(
        table, Binary("y", prediction="p"), where="g != 'c'", fairness="g", gates="demographic_parity_ratio >= 0.8"
    )
    assert result.passed
    result = evaluate(table, Binary("y", prediction="p"), slices="g")
    rows = by_group(result.fairness("g", favourable="positive"), "selection_rate")
    assert [row["four_fifths"] for row in rows.values()] == [True, True, False, None]
    assert (rows["tiny"]["ratio"], rows["tiny"]["note"]) == (None, "left out, as it has fewer than 30 rows")
    rows = by_group(result.fairness("g", favourable="negative", min_rows=1), "selection_rate")
    assert [row["four_fifths"] for row in rows.values()] == [True, True, True, False]


@pytest.mark.parametrize("cluster", [None, "user"])
def test_intervals_hold_the_true_gaps(cluster):
    random, held = np.random.default_rng(0), []
    for _ in range(100):
        user = np.arange(1200) // (4 if cluster else 1)
        group = user % 2
        called = random.random(1200)[user] < np.array([0.4, 0.3])[group]
        table = {"user": user, "g": group, "y": random.integers(0, 2, 1200), "p": called}
        result = evaluate(table, Binary("y", prediction="p"), fairness=Fairness("g", baseline_group=0), cluster=cluster)
        row, parity = (
            by_group(result.table("fairness"), "selection_rate")["1"],
            metric_row(result, "demographic_parity_ratio"),
        )
        held.append(
            [
                row["difference_ci_low"] < -0.1 < row["difference_ci_high"],
                row["ratio_ci_low"] < 0.75 < row["ratio_ci_high"],
                parity["ci_low"] < 0.75 < parity["ci_high"],
            ]
        )
    assert min(np.sum(held, axis=0)) >= stats.binom.ppf(0.01, 100, 0.95)


def two_groups(rows, seed=0):
    random = np.random.default_rng(seed)
    group = (random.random(rows) < 0.3).astype(int)
    score = expit(random.normal(-1 + 0.3 * group, 1))
    return {"g": group, "s": score, "y": random.random(rows) < score, "amount": random.gamma(2, 9, rows)}


def test_every_slice_is_counted_at_the_whole_tables_threshold(run):
    table = two_groups(110_000)
    gate = Gate("demographic_parity_ratio >= 0.8", operating_point="top 5%")
    result = run(table, Binary("y", "s", operating_points="top 5%"), fairness="g", gates=gate, parts=2)
    flagged = table["s"] >= result.value("threshold", operating_point="top 5%")
    shares = [flagged[table["g"] == group].mean() for group in (0, 1)]
    assert flagged.mean() == pytest.approx(0.05, abs=1e-3)
    for group, share in enumerate(shares):
        row = metric_row(result, "detection_prevalence", operating_point="top 5%", slice_value=str(group))
        assert (row["value"], row["error_bound"]) == (pytest.approx(share), 0)
    assert result.gates["value"].to_pylist() == pytest.approx([shares[0] / shares[1]])
    assert (result.passed, result.info["pass_reasons"][1:]) == (False, ["to count each slice at the chosen thresholds"])


def test_choosing_in_each_slice_does_not_hide_a_gap():
    task = Binary("y", "s", operating_points="top 5%", operating_points_by_slice=True)
    result = evaluate(two_groups(20_000), task, fairness="g")
    assert result.value("detection_prevalence", operating_point="top 5%", slice={"g": 1}) == pytest.approx(
        0.05, abs=1e-3
    )
    assert by_group(result.fairness("g"), "selection_rate")["1"]["value"] > 0.065


@pytest.mark.parametrize("weight", [None, "amount"])
def test_with_no_second_read_the_bounds_hold_and_a_gate_takes_the_worse_end(weight):
    days = [two_groups(120_000, seed) for seed in range(2)]
    task = Binary("y", "s", operating_points=["top 5%", "max f1"], cost_fp=2, cost_fn="amount")
    gate = Gate("recall >= 0", slices=True, operating_point="top 5%")
    result = merge([evaluate(day, task, slices="g", weight=weight, gates=gate, max_passes=1) for day in days])
    g, s, y, amount = (np.concatenate([day[name] for day in days]) for name in days[0])
    for rule in task.rules:
        flagged, w = s >= result.value("threshold", operating_point=rule), (amount if weight else 1.0) * (g == 1)
        tp, cost = (w * (flagged & y)).sum(), (w * (flagged != y) * np.where(y, amount, 2)).sum()
        expected = {"recall": tp / (w * y).sum(), "precision": tp / (w * flagged).sum(), "cost": cost}
        for name, value in expected.items():
            row = metric_row(result, name, operating_point=rule, slice_value="1")
            assert abs(row["value"] - value) <= row["error_bound"] * (1 + 1e-9) + 1e-9 * value
            assert row["value"] == pytest.approx(value, rel=0.01)
    row = metric_row(result, "recall", operating_point="top 5%", slice_value="1")
    assert result.gates["value"][1].as_py() == pytest.approx(row["value"] - row["error_bound"])
    assert row["error_bound"] > 0


def test_the_default_rule_takes_no_second_read():
    assert evaluate(two_groups(400_000), Binary("y", "s"), slices="g").info["passes"] == 1


def test_mistakes_are_named():
    table = two_groups(200)
    with pytest.raises(SettingsError, match="fairness needs a task of two classes"):
        evaluate(table, Regression("amount", "s"), fairness="g")
    with pytest.raises(SettingsError, match="needs fairness to name a column"):
        evaluate(table, Binary("y", "s"), gates="equalized_odds_difference < 0.1")
    with pytest.raises(SettingsError, match=r"is at 'top 1%', but the task's .* are 0.5, 'max f1'"):
        evaluate(table, Binary("y", "s"), fairness=Fairness("g", operating_point="top 1%"))
    with pytest.raises(ResultLookupError, match="'g' is not among the slices"):
        evaluate(table, Binary("y", "s")).fairness("g")
    with pytest.raises(SettingsError, match="baseline_group is '7', but 'g' holds '0', '1'"):
        evaluate(table, Binary("y", "s"), slices="g").fairness("g", 7)


def test_a_job_whose_baseline_group_has_no_rows_is_still_saved(tmp_path, without_spark):
    evaluate(two_groups(200), Binary("y", "s"), fairness=Fairness("g", baseline_group=7)).write(tmp_path)
    assert set(load(tmp_path).table("fairness")["baseline_group"].to_pylist()) == {"0"}
