"""Reading a result: lookups, curves, operating points and summaries over slices."""

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from sparkeval import Binary, Multiclass, Regression, ResultLookupError
from tests.evaluating import evaluate_locally
from tests.oracles import metric_row, predictions

RULES = ["max f1", "max mcc", "precision >= 0.9", "recall >= 0.8", "fpr <= 0.01", "top 1%", "top 500"]


@pytest.mark.parametrize("rows", [5000, 150_000])
def test_operating_points_and_curves_reproduce_their_counts(rows):
    table = predictions(rows)
    task = Binary("y", "s", operating_points=RULES, operating_points_by_slice=True)
    result = evaluate_locally(table, task, weight="w", slices="country")
    for name, kept in ((None, table["y"] >= 0), ("DE", table["country"] == "DE")):
        y, s, w = (table[column][kept] for column in "ysw")
        fpr, tpr, thresholds = sk.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
        precision, recall, _ = sk.precision_recall_curve(y, s, sample_weight=w)
        ideal = {
            "precision >= 0.9": recall[precision >= 0.9].max(),
            "recall >= 0.8": tpr[tpr >= 0.8].min(),
            "fpr <= 0.01": tpr[fpr <= 0.01].max(),
            "top 1%": tpr[int(np.ceil(len(y) / 100))],
            "top 500": tpr[500],
        }
        for rule in RULES:
            row = metric_row(result, "recall", operating_point=rule, slice_value=name)
            flagged = s >= row["threshold"]
            fp = metric_row(result, "fp", operating_point=rule, slice_value=name)["value"]
            assert (row["value"], fp) == pytest.approx(
                (sk.recall_score(y, flagged, sample_weight=w), w[flagged & (y == 0)].sum())
            )
            assert rule not in ideal or abs(row["value"] - ideal[rule]) <= row["error_bound"] + 1e-9
        points = [row for row in result.curves.to_pylist() if row["slice_value"] == name]
        at = np.searchsorted(-thresholds, [-row["threshold"] for row in points])
        assert thresholds[at].tolist() == [row["threshold"] for row in points]
        assert [row["tpr"] for row in points] == pytest.approx(tpr[at])
        assert [row["fpr"] for row in points] == pytest.approx(fpr[at])
        assert len(points) <= 1100
        assert sk.auc([0, *fpr[at]], [0, *tpr[at]]) == pytest.approx(sk.auc(fpr, tpr), abs=1e-3)
        assert name or at[0] == 1


def test_a_rule_that_no_threshold_meets_is_undefined():
    result = evaluate_locally({"y": [0, 1], "s": [0.9, 0.1]}, Binary("y", "s", operating_points="precision >= 0.9"))
    row = metric_row(result, "recall", operating_point="precision >= 0.9")
    assert (row["value"], row["threshold"], row["note"].split(",")[0]) == (
        None,
        None,
        "no threshold meets the rule",
    )


def test_calibration_is_scikit_learns_at_the_edges_too(run):
    edges = np.linspace(0, 1, 11)
    s = np.clip(np.concatenate([edges, np.nextafter(edges, 2), np.nextafter(edges, -1), np.arange(11) / 10]), 0, 1)
    y = np.arange(len(s)) % 3 == 0
    table, (observed, predicted) = (
        run({"y": y, "s": s}, Binary("y", "s")).calibration,
        calibration_curve(y, s, n_bins=10, strategy="uniform"),
    )
    assert table["observed_rate"].to_pylist() == pytest.approx(observed)
    assert table["mean_score"].to_pylist() == pytest.approx(predicted)


def test_a_lookup_lists_what_it_could_mean():
    result = evaluate_locally(predictions(200), Binary("y", ["s", "s2"], thresholds=[0.3, 0.5]), slices="country")
    for keys, wanted in (
        ({}, "model=s2, threshold=0.5"),
        ({"model": "s"}, "threshold=0.3"),
        ({"slice": {"land": 1}}, "country"),
    ):
        with pytest.raises(ResultLookupError, match=wanted):
            result.value("recall", **keys)
    with pytest.raises(ResultLookupError, match="Did you mean 'roc_auc'"):
        result["rocauc"]
    with pytest.raises(ResultLookupError, match="matches no rows"):
        result.value("roc_auc", model="s", slice={"country": "XX"})


def test_the_confusion_matrix_has_actual_classes_in_rows():
    table = predictions(500)
    result = evaluate_locally(table, Multiclass("class", "guess"), slices=[("country", "device")])
    kept = (table["country"] == "DE") & (table["device"] == 1)
    grid = result.confusion_matrix(slice={"device": 1, "country": "DE"})
    assert grid.to_numpy().tolist() == sk.confusion_matrix(table["class"][kept], table["guess"][kept]).tolist()
    assert (grid.index.name, grid.columns.name) == ("actual", "predicted")


def test_across_folds():
    table = {"y": [0] * 4, "p": [1, 3, 4, 9], "fold": [1, 1, 2, 3]}
    summary = evaluate_locally(table, Regression("y", "p"), slices="fold").across("fold").to_pylist()
    (row,) = [row for row in summary if row["metric"] == "mae"]
    assert (row["mean"], row["std"], row["slices"]) == pytest.approx((5, np.std([2, 4, 9], ddof=1), 3))


def test_a_tiny_slice_does_not_top_the_weakest():
    table = predictions(20_000)
    table["s"] = np.where(table["country"] == "FR", np.roll(table["s"], 1), table["s"])
    table["country"][:4], table["y"][:4], table["s"][:4] = "XX", [0, 0, 1, 1], [0.9, 0.9, 0.1, 0.1]
    weakest = evaluate_locally(table, Binary("y", "s"), slices="country").weakest_slices().to_pydict()
    assert weakest["slice_value"][0] == "FR"
    assert weakest["value"][weakest["slice_value"].index("XX")] == 0


@pytest.mark.parametrize(
    "metric",
    ["mae", "mse", "rmse", "mape", "smape", "wape", "rmsle", "max_error", "bias", "abs_error_p50", "abs_error_p99"],
)
@pytest.mark.parametrize("rows", [[3, 3, 4], [10, 10, 10], [1, 1, 8]])
def test_the_worst_slice_comes_first_by_every_metric(metric, rows):
    table = {"y": [10.0] * sum(rows), "p": np.repeat([15.0, 30, 10], rows), "g": np.repeat(list("abc"), rows)}
    weakest = evaluate_locally(table, Regression("y", "p"), slices="g").weakest_slices(metric)
    assert weakest["slice_value"][0].as_py() == "b"


def test_slices_are_ranked_at_the_operating_point_that_was_asked_for():
    # At 0.5 every positive is found, but the top three rows miss one in slice a.
    table = {"y": [1, 1, 1, 0, 1], "s": [0.9, 0.6, 0.8, 0.1, 0.7], "g": list("aabbb")}
    task = Binary("y", "s", operating_points="top 60%")
    worst = evaluate_locally(table, task, slices="g").weakest_slices("recall").to_pylist()[0]
    assert (worst["slice_value"], worst["value"], worst["overall"]) == ("a", 0.5, 0.75)


def test_bias_and_calibration_ratio_go_by_distance_from_the_ideal():
    table = {"y": [1, 0] * 3, "p": [0.6, 0.6, 0.1, 0.1, 0.5, 0.5], "g": list("aabbcc")}
    for task, metric, shortfall in ((Regression("y", "p"), "bias", 0.3), (Binary("y", "p"), "calibration_ratio", 0.6)):
        worst = evaluate_locally(table, task, slices="g").weakest_slices(metric).to_pylist()[0]
        assert (worst["slice_value"], worst["shortfall"]) == ("b", pytest.approx(shortfall))


def test_chart_tables_add_up():
    table = predictions(120_000)
    result = evaluate_locally(table, Regression("amount", "estimate"))
    for band in result.residuals.to_pylist():
        kept = (table["estimate"] >= band["prediction_low"]) & (table["estimate"] <= band["prediction_high"])
        assert (band["rows"], band["mean_label"]) == pytest.approx((kept.sum(), table["amount"][kept].mean()))
    bins = result.distribution.to_pydict()
    exact = np.histogram(table["estimate"] - table["amount"], [-np.inf, *bins["bin_low"][1:], np.inf])[0]
    assert bins["weight"] == pytest.approx(exact, rel=0.02, abs=15)
