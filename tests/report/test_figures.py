import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logit
from sklearn import metrics
from sklearn.calibration import calibration_curve

from sparkeval import Binary, Forecast, Multiclass, Multilabel, Regression, SparkevalError, TimeWindow
from sparkeval.report.figures import figure
from tests.evaluating import evaluate_locally
from tests.report import examples

TASKS = Binary("y", "s"), Multiclass("y", "p"), Regression("y", "p"), Forecast("y", "p"), Multilabel("y", "p")
CHARTS = [*(name for task in TASKS for name in task.charts()), "comparison", "slices", "windows", "drift"]

BINARY = ["confusion", "roc", "precision_recall", "thresholds", "scores", "calibration", "gains", "lift"]
SMALL = {"y": [1, 0, 1, 0, 0, 1], "s": [0.8, 0.8, 0.4, 0.4, 0.4, 0.9]}


def small(name):
    return figure(evaluate_locally(SMALL, Binary("y", "s")), name)


@pytest.mark.parametrize(
    ("example", "names"),
    [
        (examples.binary, BINARY),
        (examples.binary_in_full, [*BINARY, "comparison", "slices", "windows"]),
        (examples.multiclass, ["confusion", "confusion_share", "roc", "calibration", "slices"]),
        (examples.many_classes, ["confusion", "confusion_share"]),
        (
            examples.regression,
            ["errors", "predicted_vs_actual", "error_by_size", "comparison", "slices", "windows"],
        ),
    ],
)
def test_a_refusal_lists_the_charts_that_can_be_drawn(example, names):
    for name in names:
        assert figure(example(), name).data
    for wrong in ["rocc", *(name for name in CHARTS if name not in names)][:2]:
        with pytest.raises(SparkevalError, match=f"no chart named '{wrong}'") as caught:
            figure(example(), wrong)
        assert re.findall(r"'(\w+)'", str(caught.value))[1:] == names


def test_the_docs_name_every_chart():
    docs = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")
    assert set(re.findall(r'^\| `"(\w+)"`', docs, re.MULTILINE)) == set(CHARTS)


def test_roc_is_scikit_learns_and_carries_thresholds_and_counts():
    fpr, tpr, _ = metrics.roc_curve(SMALL["y"], SMALL["s"], drop_intermediate=False)
    line, dot = small("roc").data
    assert (line.x, line.y) == (pytest.approx(fpr), pytest.approx(tpr))
    assert [list(point) for point in line.customdata[1:]] == [
        [0.9, 1, 0, 2, 3],
        [0.8, 2, 1, 1, 2],
        [0.4, 3, 3, 0, 0],
    ]
    assert (*dot.x, *dot.y) == pytest.approx((1 / 3, 2 / 3))


def test_the_area_under_the_precision_steps_is_average_precision():
    line = small("precision_recall").data[0]
    assert line.line.shape == "vh"
    area = np.diff([0, *line.x]) @ np.array(line.y)
    assert area == pytest.approx(metrics.average_precision_score(SMALL["y"], SMALL["s"]))


def test_gains_lift_and_thresholds_follow_the_ranking():
    gains, lift = small("gains").data[0], small("lift").data[0]
    assert (gains.x, gains.y) == (pytest.approx([0, 1 / 6, 1 / 2, 1]), pytest.approx([0, 1 / 3, 2 / 3, 1]))
    assert lift.y == pytest.approx([2, 4 / 3, 1])
    lines = {line.name: line for line in small("thresholds").data}
    assert lines["Precision"].x == (0.9, 0.8, 0.4)
    assert lines["Precision"].y == pytest.approx([1, 2 / 3, 1 / 2])
    assert lines["Recall"].y == pytest.approx([1 / 3, 2 / 3, 1])


def test_calibration_is_scikit_learns():
    observed, mean = calibration_curve(
        examples.clicks()["clicked"], examples.clicks()["p_old"], n_bins=10, strategy="uniform"
    )
    line = figure(examples.binary(), "calibration").data[0]
    assert (line.x, line.y) == (pytest.approx(mean), pytest.approx(observed))


def test_each_class_has_its_own_scores():
    table = examples.clicks()
    for label, outline in enumerate(figure(examples.binary(), "scores").data):
        widths, heights = np.diff(outline.x), np.array(outline.y[1:])
        mean = np.average(np.array(outline.x[1:]) - widths / 2, weights=widths * heights)
        assert mean == pytest.approx(table["p_old"][table["clicked"] == label].mean(), abs=0.01)


def test_heatmaps_have_actual_classes_in_rows():
    truth, guess = examples.animals()["animal"], examples.animals()["guess"]
    counts, shares = (figure(examples.multiclass(), name) for name in ("confusion", "confusion_share"))
    assert (counts.layout.yaxis.title.text, list(counts.layout.yaxis.ticktext)) == (
        "Actual",
        examples.ANIMALS,
    )
    np.testing.assert_array_equal(counts.data[0].z, metrics.confusion_matrix(truth, guess))
    np.testing.assert_allclose(shares.data[0].z, metrics.confusion_matrix(truth, guess, normalize="true"))


def test_a_cut_heatmap_keeps_the_worst_classes_and_their_whole_rows():
    drawn = figure(examples.many_classes(), "confusion")
    assert {"c0007", "c0008"} <= set(drawn.layout.yaxis.ticktext)
    assert drawn.layout.xaxis.ticktext[-1] == "(all others)"
    assert np.sum(drawn.data[0].z, axis=1).tolist() == [200] * 30
    assert "30 of 1,000 classes" in drawn.layout.title.text


def test_classes_that_look_like_one_number_keep_their_own_cells():
    result = evaluate_locally({"y": ["7", "a", "a"], "p": ["7", "7", "a"]}, Multiclass("y", "p"))
    drawn = figure(result, "confusion")
    assert (drawn.layout.xaxis.tickvals, drawn.layout.xaxis.ticktext) == ((0, 1), ("7", "a"))


def test_models_are_overlaid_or_chosen():
    result = examples.binary_in_full()
    assert [line.name for line in figure(result, "gains").data] == ["champion", "challenger"]
    table = examples.clicks()
    counts = metrics.confusion_matrix(table["clicked"][25:], table["p_new"][25:] >= 0.5, normalize="true")
    np.testing.assert_allclose(figure(result, "confusion", "challenger").data[0].z, counts)
    with pytest.raises(SparkevalError, match="'champion', 'challenger'"):
        figure(result, "roc", "contender")


def test_regression_charts_put_predictions_across():
    result = evaluate_locally({"y": [1.0, 3, 20, 30], "p": [4.0, 4, 10, 10]}, Regression("y", "p"))
    dots = figure(result, "predicted_vs_actual").data[0]
    assert (dots.x, dots.y) == (pytest.approx([4, 10]), pytest.approx([2, 25]))
    absolute, signed = figure(result, "error_by_size").data
    assert (absolute.y, signed.y) == (pytest.approx([2, 15]), pytest.approx([2, -15]))


def test_windows_are_the_latest_and_start_at_local_midnight():
    days = [date(2020, 1, 1) + timedelta(days) for days in range(1005)]
    table = {"y": [0.0] * 1005, "p": np.arange(1005.0), "day": days}
    result = evaluate_locally(table, Regression("y", "p"), window=TimeWindow("day", timezone="Asia/Tokyo"))
    drawn = figure(result, "windows")
    line = next(line for line in drawn.data if line.mode == "lines+markers")
    assert (line.x[0], line.y[0], len(line.x)) == ("2020-01-06 00:00", 5, 1000)
    assert "1,000 of 1,005 windows" in drawn.layout.title.text


@pytest.mark.parametrize("kind", ["rare", "common", "logit", "weighted"])
def test_crowded_scores_are_calibrated_in_bins_that_follow_them(kind):
    label, score = examples.frauds().values()
    label, score = (1 - label, 1 - score) if kind == "common" else (label, score)
    weight = np.where(label, 1.0, 3.0) if kind == "weighted" else np.ones(len(label))
    table = {"y": label, "s": logit(score) if kind == "logit" else score, "w": weight}
    task = Binary("y", "s", score_type="logit" if kind == "logit" else "probability")
    result = evaluate_locally(table, task, weight="w" if kind == "weighted" else None)
    rows, mean, observed = np.array(figure(result, "calibration").data[0].customdata).T
    assert (len(rows), rows.sum()) == (10, len(label))
    assert rows.max() < len(label) / 4
    bins = np.split(np.argsort(score), np.cumsum(rows[:-1]).astype(int))
    assert logit(mean) == pytest.approx([logit(np.average(score[bin], weights=weight[bin])) for bin in bins], abs=0.01)
    assert observed == pytest.approx([np.average(label[bin], weights=weight[bin]) for bin in bins], abs=2e-4)
