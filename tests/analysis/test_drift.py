"""Drift, changes and estimates against numpy, scipy and scikit-learn."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import sparkeval
from sparkeval import Binary, Gate, Mean, Multiclass, Regression, SettingsError, load, merge, previous_run
from tests.evaluating import evaluate_in_memory as evaluate
from tests.oracles import delong_error, matrix_of, metric_row, predictions


def psi(p, q):
    return np.sum((p - q) * np.log(p / q))


def drift_of(now, then):
    edges = np.unique(np.quantile(then, np.arange(1, 10) / 10))
    p, q = (np.bincount(np.searchsorted(edges, own), minlength=len(edges) + 1) / len(own) for own in (now, then))
    p, q = p[p + q > 0], q[p + q > 0]
    return {
        "score_psi": psi(p, q),
        "score_js_distance": jensenshannon(p, q, base=2),
        "score_ks": stats.ks_2samp(now, then, method="asymp").statistic,
        "score_wasserstein": stats.wasserstein_distance(now, then),
    }


def moved(rows, seed):
    table = predictions(rows, seed)
    return table | {"s": expit(table["logit"] * 1.2 + 0.3), "estimate": table["estimate"] * 1.1 + 0.5}


@pytest.mark.parametrize(("task", "column"), [(Binary("y", "s"), "s"), (Regression("amount", "estimate"), "estimate")])
@pytest.mark.parametrize("rows", [3000, 150_000])
@pytest.mark.parametrize("digits", [1, 12])
def test_score_drift(task, column, rows, digits):
    then, now = predictions(rows, 0), moved(rows + 17, 1)
    for table in (then, now):
        table[column] = table[column].round(digits)
    result = evaluate(now, task, slices="country", reference=evaluate(then, task, slices="country"))
    for country in (None, "FR"):
        scores = [table[column][(table["country"] == country) | (country is None)] for table in (now, then)]
        for name, expected in drift_of(*scores).items():
            row = metric_row(result, name, slice_value=country)
            assert abs(row["value"] - expected) <= row["error_bound"] + 1e-9, name
            assert row["value"] == pytest.approx(expected, rel=0.03)
            assert row["error_bound"] <= (0 if rows < 100_000 else 0.1 if country else 0.02)


def test_the_published_shares():
    def labels(*counts):
        return {"y": np.repeat(["a", "b", "c"], counts), "p": np.repeat(["a", "b", "c"], counts)}

    task = Multiclass("y", "p")
    result = evaluate(labels(50, 30, 20), task).against(evaluate(labels(40, 30, 30), task))
    found = [result[name] for name in ("label_psi", "score_psi", "score_js_distance")]
    assert found == pytest.approx([0.062861, 0.062861, 0.106199], abs=1e-6)


def test_a_new_class_gets_half_a_row_in_the_reference():
    task = Multiclass("y", "y")
    result = evaluate({"y": ["a", "b", "c", "c"]}, task, reference=evaluate({"y": ["b", "c"]}, task))
    row = metric_row(result, "label_psi")
    assert row["value"] == pytest.approx(psi(np.array([1, 1, 2]) / 4, np.array([0.5, 1, 1]) / 2.5))
    assert "half a row" in row["note"]


def test_the_class_that_moved_most_gives_the_drift_of_probabilities():
    then, now, task = predictions(2000, 0), predictions(1500, 1), Multiclass("class", probabilities="shares")
    result = evaluate(now, task, reference=evaluate(then, task))
    by_class = [*map(drift_of, matrix_of(now["shares"]).T, matrix_of(then["shares"]).T)]
    for name in by_class[0]:
        assert result[name] == pytest.approx(max(own[name] for own in by_class))


def test_whole_weights_drift_as_repeated_rows():
    then, now = predictions(500, 0), moved(400, 1)
    for table in (then, now):
        table["w"] = np.ceil(table["w"] * 2).astype(int)
    result = evaluate(now, Binary("y", "s"), weight="w", reference=evaluate(then, Binary("y", "s"), weight="w"))
    expected = drift_of(*(np.repeat(table["s"], table["w"]) for table in (now, then)))
    for name in ("score_ks", "score_wasserstein"):
        assert result[name] == pytest.approx(expected[name])


def test_each_window_is_compared_with_all_of_the_reference():
    then, now = predictions(2000, 0), moved(2000, 1)
    now["day"] = np.where(np.arange(2000) < 1000, "2027-01-01", "2027-01-02")
    now["s"][:1000] = then["s"][:1000]
    gates = [Gate("score_ks < 0.06", windows="latest"), Gate("score_ks < 0.06", windows=True)]
    result = evaluate(now, Binary("y", "s"), window="day", gates=gates, reference=evaluate(then, Binary("y", "s")))
    assert result.value("score_ks", window="2027-01-02") == pytest.approx(
        drift_of(now["s"][1000:], then["s"])["score_ks"]
    )
    assert result.gates["passed"].to_pylist() == [False, True, False]


def test_predictions_that_lie_close_together_are_read_again_for_a_drift_gate():
    random, task = np.random.default_rng(0), Regression("p", "p")
    then, now = ({"p": random.normal(mean, 0.2, 120_000)} for mean in (290, 290.1))
    options = {"gates": "score_psi < 0.2"}
    result = evaluate(now, task, reference=evaluate(then, task, reference=previous_run("none"), **options), **options)
    assert result["score_psi"] == pytest.approx(drift_of(now["p"], then["p"])["score_psi"], rel=0.01)


def test_changes_have_the_tests_of_independent_samples():
    then, now = predictions(20_000, 0), moved(30_000, 1)
    tasks = {"click": Binary("y", "s"), "size": Regression("amount", "estimate")}
    result = evaluate(now, tasks, slices=[("country", "device")]).against(
        evaluate(then, tasks, slices=[("device", "country")])
    )
    errors = [np.abs(table["estimate"] - table["amount"]) for table in (now, then)]
    welch, row = stats.ttest_ind(*errors, equal_var=False), metric_row(result, "mae", "changes")
    assert row["difference"] == pytest.approx(errors[0].mean() - errors[1].mean())
    assert [row["ci_low"], row["ci_high"]] == pytest.approx(list(welch.confidence_interval()), rel=0.005)

    aucs = [sk.roc_auc_score(table["y"], table["s"]) for table in (now, then)]
    error = np.hypot(*(delong_error(table["y"], table["s"]) for table in (now, then)))
    row = metric_row(result, "roc_auc", "changes")
    assert row["p_value"] == pytest.approx(2 * stats.norm.sf(abs(aucs[0] - aucs[1]) / error), rel=1e-6)

    kept = (then["country"] == "FR") & (then["device"] == 1)
    row = metric_row(result, "roc_auc", "changes", slice_value='["FR", "1"]')
    assert row["baseline_value"] == pytest.approx(sk.roc_auc_score(then["y"][kept], then["s"][kept]))


def test_users_who_come_back_make_a_change_surer():
    random = np.random.default_rng(0)
    user, habit = np.arange(20_000) % 500, random.normal(0, 3, 500)
    then, now = (
        {"user": user, "y": 0 * user, "p": habit[user] + random.normal(shift, 0.1, 20_000)} for shift in (0, 0.05)
    )
    run = [evaluate(table, Regression("y", "p"), cluster="user") for table in (now, then)]
    row, own = metric_row(run[0].against(run[1]), "bias", "changes"), metric_row(run[0], "bias")
    assert row["test"] == "jackknife"
    assert row["ci_low"] < 0.05 < row["ci_high"]
    assert row["ci_high"] - row["ci_low"] < (own["ci_high"] - own["ci_low"]) / 10


def test_gates_on_changes_and_a_slice_that_is_new():
    then, now = predictions(5000, 0), predictions(5000, 1)
    now["country"] = np.where(now["country"] == "DE", "IT", now["country"])
    gates = ["roc_auc.change > -0.05", "log_loss.change.ci_high < -0.1", Gate("score_psi < 0.2", slices=True)]
    earlier = evaluate(then, Binary("y", "s"), slices="country")
    checks = evaluate(now, Binary("y", "s"), slices="country", gates=gates, reference=earlier).gates.to_pylist()
    failed = [(row["metric"], row["slice_value"]) for row in checks if not row["passed"]]
    assert failed == [("log_loss", None), ("score_psi", "IT")]
    assert "the reference has no such slice" in next(row["note"] for row in checks if row["slice_value"] == "IT")


def test_a_metric_of_ones_own_is_compared_only_with_the_same_sql():
    def run(sql):
        return evaluate(predictions(200), Regression("amount", "estimate", metrics={"big": Mean(sql)}))

    assert metric_row(run(":prediction>5").against(run(":prediction > 5")), "big", "changes")["difference"] == 0
    assert metric_row(run(":prediction > 6").against(run(":prediction > 5")), "big", "changes")["difference"] is None


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        (Regression("y", "s"), {}, "its task is 'binary'"),
        (Binary("device", "s"), {}, "its label is 'y'"),
        (Binary("y", "s", positive=0), {}, "its positive is '1'"),
        (Binary("y", "s", score_type="raw"), {}, "its score_type is 'probability'"),
        (Binary("y", "s"), {"weight": "w"}, "its weight is None"),
        ({"click": Binary("y", "s")}, {}, "one task with no name"),
    ],
)
def test_a_reference_that_does_not_fit_is_refused_before_the_scan(task, options, cause):
    with pytest.raises(SettingsError, match=cause):
        sparkeval.evaluate("no/such/files", task, reference=evaluate(predictions(50), Binary("y", "s")), **options)


@pytest.mark.parametrize("gate", ["score_psi < 0.2", "roc_auc.change > 0", "estimated_f1 > 0.5"])
def test_a_gate_that_needs_a_reference_is_refused_without_one(gate):
    with pytest.raises(SettingsError, match="needs a reference"):
        evaluate(predictions(50), Binary("y", "s"), gates=gate)


def test_a_run_is_not_compared_with_itself():
    first, second = (evaluate(predictions(50, seed), Binary("y", "s")) for seed in (0, 1))
    for reference in (first, merge([first, second])):
        with pytest.raises(SettingsError, match="is this run, or a roll-up that holds it"):
            first.against(reference)


def test_a_run_opens_whole_after_its_reference_is_replaced(tmp_path, without_spark):
    evaluate(predictions(500, 0), Binary("y", "s")).write(tmp_path, run_id="monday")
    result = evaluate(moved(500, 1), Binary("y", "s"), reference=load(tmp_path), gates="score_psi < 0.01")
    result.write(tmp_path, run_id="tuesday")
    evaluate(predictions(500, 2), Binary("y", "s")).write(tmp_path, run_id="monday")
    loaded = load(tmp_path, "tuesday")
    assert (loaded.changes, loaded.metrics, loaded.passed) == (result.changes, result.metrics, False)
    assert set(loaded.changes["baseline"].to_pylist()) == {"monday"}
    assert merge([loaded]).passed

    def saved_changes():
        return len(ds.dataset(tmp_path / "changes").to_table())

    assert saved_changes() == len(result.changes)
    evaluate(moved(500, 1), Binary("y", "s")).write(tmp_path, run_id="tuesday")
    assert saved_changes() == 0


@pytest.mark.parametrize(("rows", "tolerance"), [(3000, 1e-9), (150_000, 1e-3)])
@pytest.mark.parametrize("weight", [None, "w"])
def test_estimates_for_pending_rows(rows, tolerance, weight):
    then, now, task = predictions(rows, 0), moved(rows, 1), Binary("y", "s", thresholds=[0.6, 0.3])
    is_pending = np.arange(rows) % 4 > 0
    table = now | {"y": pa.array(now["y"], mask=is_pending)}
    earlier = evaluate(then, task, weight=weight)
    result = evaluate(table, task, weight=weight, slices="country", on_missing_label="pending", reference=earlier)
    calibration = IsotonicRegression(out_of_bounds="clip").fit(then["s"], then["y"], then["w"] if weight else None)
    for country in (None, "FR"):
        kept = is_pending & ((now["country"] == country) | (country is None))
        chance, score, y = (
            calibration.predict(now["s"][kept]),
            np.tile(now["s"][kept], 2),
            np.repeat([1, 0], kept.sum()),
        )
        options = {"sample_weight": np.append(chance, 1 - chance) * (np.tile(now["w"][kept], 2) if weight else 1)}
        expected = {"roc_auc": sk.roc_auc_score(y, score, **options)}
        for name in ("accuracy", "precision", "recall", "f1"):
            expected[name] = getattr(sk, f"{name}_score")(y, score >= 0.6, **options)
        for name, value in expected.items():
            row = metric_row(result, f"estimated_{name}", slice_value=country)
            assert row["value"] == pytest.approx(value, abs=tolerance)
            assert row["note"].startswith("an estimate")


def test_a_total_cost_has_no_change_as_it_follows_the_size_of_the_table():
    task, day = Binary("y", "s", cost_fp=1, cost_fn=5), predictions(300, 0)
    twice = {name: np.concatenate([day[name]] * 2) for name in ("y", "s")}
    changes = evaluate(twice, task, reference=evaluate(day, task)).to_pandas("changes")
    assert "cost" not in set(changes.metric)
    assert changes.query("metric == 'savings'").difference.abs().max() == pytest.approx(0)
