"""Binned values against scikit-learn's exact ones: the bounds hold, and are as tight as promised."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics as sk

from sparkeval import Binary, DataError, Multiclass, Regression, merge
from sparkeval.engines import collecting
from tests import oracles
from tests.evaluating import evaluate_locally
from tests.oracles import assert_matches, metric_row

# From a well-spread logit to a score and its type.
SHAPES = {
    "well spread": (expit, "probability"),
    "rare event": (lambda logit: expit(logit - 6), "probability"),
    "saturated": (lambda logit: expit(12 * logit).astype(np.float32), "probability"),
    "narrow": (lambda logit: expit(logit / 30), "probability"),
    "sliver": (lambda logit: 0.5 + 1e-7 * logit, "probability"),
    "rounded": (lambda logit: expit(logit).round(2), "probability"),
    "crowded top": (lambda logit: np.where(logit > 3, 0.99 + 1e-9 * logit, expit(logit)), "probability"),
    "nested slivers": (lambda logit: 0.3 + np.sign(logit) * 10.0 ** (np.abs(logit) - 13), "probability"),
    "vanishing": (lambda logit: np.exp(-400 + 30 * logit), "probability"),
    "huge logits": (lambda logit: 1e5 * logit, "logit"),
    "raw": (lambda logit: 40 * logit, "raw"),
    "raw with an offset": (lambda logit: 1e9 + logit, "raw"),
}


def scored(shape, rows, seed):
    random = np.random.default_rng(seed)
    logit = random.normal(0, 1.5, rows)
    chance = expit(logit - 6 if shape == "rare event" else logit - 3 if shape == "crowded top" else logit)
    score, score_type = SHAPES[shape]
    table = {"y": (random.random(rows) < chance).astype(int), "s": score(logit)}
    return table | {
        "w": random.lognormal(0, 1, rows),
        "g": random.choice(3, rows, p=[0.8, 0.19, 0.01]),
    }, score_type


@given(
    shape=st.sampled_from(sorted(SHAPES)),
    seed=st.integers(0, 99),
    weight=st.sampled_from([None, "w"]),
    parts=st.integers(1, 4),
    tolerance=st.sampled_from([0.1, 0.01, 0.001]),
)
def test_a_bound_always_holds_the_exact_value(shape, seed, weight, parts, tolerance):
    table, score_type = scored(shape, 4000, seed)
    task = Binary("y", "s", score_type=score_type, tolerance=tolerance, operating_points_by_slice=seed % 2 == 0)
    result = evaluate_locally(table, task, weight=weight, slices="g", parts=parts, size_is_known=False, max_passes=1)
    weights = table["w"] if weight else np.ones(4000)
    for name, kept in ((None, table["g"] >= 0), ("0", table["g"] == 0)):
        y, s, w = table["y"][kept], table["s"][kept], weights[kept]
        assert_matches(result, oracles.ranking(y, s, w), is_exact=False, slice_value=name)
        precision, recall, _ = sk.precision_recall_curve(y, s, sample_weight=w)
        best = {"f1": np.max(2 * precision * recall / (precision + recall + 1e-300))}
        if name and not task.operating_points_by_slice:
            called = s >= result.value("threshold", operating_point="max f1")
            best = {"f1": sk.f1_score(y, called, sample_weight=w), "tp": w[called & (y == 1)].sum()}
        assert_matches(result, best, is_exact=False, slice_value=name, operating_point="max f1")


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("shape", SHAPES)
def test_bounds_are_within_the_tolerance(shape, weight):
    table, score_type = scored(shape, 160_000, 1)
    result = evaluate_locally(table, Binary("y", "s", score_type=score_type), weight=weight, slices="g", parts=2)
    weights = table["w"] if weight else np.ones(160_000)
    for name, allowed in ((None, (0.001, 0.005)), ("0", (0.005, 0.01)), ("1", (0.005, 0.01))):
        kept = table["g"] == int(name) if name else table["g"] >= 0
        exact = oracles.ranking(table["y"][kept], table["s"][kept], weights[kept])
        assert_matches(result, exact, is_exact=shape == "rounded" and not name, slice_value=name)
        for metric, most in zip(("roc_auc", "average_precision"), allowed, strict=True):
            row = metric_row(result, metric, slice_value=name)
            half_a_standard_error = (row["ci_high"] - row["ci_low"]) / 4 / 1.96 if name else 0
            assert row["error_bound"] <= max(most, half_a_standard_error)
    assert result.info["passes"] == 1 or shape not in (
        "well spread",
        "rare event",
        "saturated",
        "rounded",
        "raw",
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", ["well spread", "rare event", "saturated"])
def test_the_real_error_is_tiny_in_one_pass(shape, seed):
    table, _ = scored(shape, 150_000, seed)
    result, exact = evaluate_locally(table, Binary("y", "s")), oracles.ranking(table["y"], table["s"], None)
    assert min(table["y"].sum(), (1 - table["y"]).sum()) >= 1000
    assert result.info["passes"] == 1
    for name in ("roc_auc", "average_precision"):
        assert result[name] == pytest.approx(exact[name], abs=1e-5)


@pytest.mark.parametrize("shape", ["sliver", "raw with an offset", "crowded top"])
def test_crowded_scores_are_read_again(run, shape):
    table, score_type = scored(shape, 120_000, 2)
    task = Binary("y", "s", score_type=score_type)
    result, exact = run(table, task, slices="g"), oracles.ranking(table["y"], table["s"], None)
    assert_matches(result, exact, is_exact=False)
    assert metric_row(result, "roc_auc")["error_bound"] <= 0.001
    assert metric_row(result, "average_precision")["error_bound"] <= 0.005
    assert "crowded" in result.info["pass_reasons"][-1]
    once = run(table, task, max_passes=1)
    assert once.info["passes"] == 1
    assert_matches(once, exact, is_exact=False)


@pytest.mark.parametrize("shape", ["well spread", "rare event", "saturated"])
def test_a_long_tail_of_small_slices_needs_one_pass(shape):
    table = scored(shape, 300_000, 0)[0] | {"g": np.minimum(np.random.default_rng(0).zipf(1.3, 300_000), 3000)}
    assert evaluate_locally(table, Binary("y", "s"), slices="g").info["passes"] == 1


def test_each_slice_can_have_a_sliver_of_its_own():
    random = np.random.default_rng(0)
    group, logit = random.integers(0, 700, 350_000), random.normal(0, 3, 350_000)
    table = {"y": random.random(350_000) < expit(logit), "s": (group + 1) / 702 + 1e-8 * logit, "g": group}
    result = evaluate_locally(table, Binary("y", "s"), slices="g")
    for name in (0, 350, 699):
        exact = sk.roc_auc_score(table["y"][group == name], table["s"][group == name])
        assert result.value("roc_auc", slice={"g": name}) == pytest.approx(exact, abs=0.007)
    metrics = result.to_pandas().query("metric == 'roc_auc'")
    assert (metrics.error_bound <= np.maximum(0.005, (metrics.ci_high - metrics.ci_low) / 7.8)).all()


def test_each_class_can_have_a_sliver_of_its_own(run):
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (110_000, 3))
    y = (random.random((110_000, 1)) > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=1)
    shares = softmax(np.array([0, 1, 2]) + 1e-6 * logits, axis=1)
    result = run({"y": y, "p": list(shares)}, Multiclass("y", probabilities="p"))
    exact = {
        f"roc_auc_{name}": sk.roc_auc_score(y, shares, multi_class=kind)
        for name, kind in (("macro", "ovr"), ("hand_till", "ovo"))
    }
    assert_matches(result, exact, is_exact=False)
    assert max(metric_row(result, name)["error_bound"] for name in exact) <= 0.001


def test_a_small_table_of_unknown_size_is_read_again_and_exact():
    table, _ = scored("well spread", 20_000, 0)
    result = evaluate_locally(table, Binary("y", "s"), size_is_known=False)
    assert result.info["passes"] == 2
    assert_matches(result, oracles.ranking(table["y"], table["s"], None))


def test_tolerance_zero_is_exact(run):
    table, _ = scored("narrow", 130_000, 0)
    result = run(table, Binary("y", "s", tolerance=0), weight="w", slices="g", parts=2)
    assert_matches(result, oracles.binary(table["y"], table["s"], table["w"]))


def test_tolerance_zero_refuses_past_its_limit(run, monkeypatch):
    monkeypatch.setattr(collecting, "MAX_EXACT_CELLS", 100_000)
    with pytest.raises(DataError, match="tolerance"):
        run(scored("narrow", 130_000, 0)[0], Binary("y", "s", tolerance=0))


@pytest.mark.parametrize("errors", ["lognormal", "whole numbers", "mostly zero"])
def test_error_quantiles_are_within_one_percent(errors):
    random = np.random.default_rng(0)
    size = random.lognormal(0, 3, 120_000)
    size = {"lognormal": size, "whole numbers": size.round(), "mostly zero": size * (size > 10)}[errors]
    result = evaluate_locally({"y": 0 * size, "p": size * random.choice([-1, 1], 120_000)}, Regression("y", "p"))
    for percent in (50, 90, 99):
        row, exact = metric_row(result, f"abs_error_p{percent}"), np.percentile(size, percent)
        assert abs(row["value"] - exact) <= min(row["error_bound"] + 1e-12, 0.01 * exact)


def test_runs_with_different_bins_merge_within_their_bound():
    days = [
        scored(shape, rows, 3)[0] for shape, rows in (("sliver", 110_000), ("well spread", 110_000), ("rounded", 500))
    ]
    result = merge(evaluate_locally(day, Binary("y", "s"), slices="g") for day in days)
    y, s, group = (np.concatenate([day[name] for day in days]) for name in "ysg")
    assert_matches(result, oracles.binary(y, s, np.ones(len(y))), is_exact=False)
    assert_matches(result, oracles.ranking(y[group == 1], s[group == 1], None), is_exact=False, slice_value="1")
    assert metric_row(result, "roc_auc")["error_bound"] <= 0.001
