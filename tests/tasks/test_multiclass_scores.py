"""Multiclass from logits, from margins, and from the likeliest few classes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import log_softmax, softmax
from sklearn import metrics as sk

from sparkeval import InvalidRowsError, Multiclass, SettingsError, load, merge
from tests import oracles
from tests.cli.conftest import ROOT, command  # noqa: F401
from tests.evaluating import evaluate_in_memory, evaluate_locally
from tests.oracles import assert_matches, matrix_of, metric_row, predictions


def test_logits_and_margins(run):
    table = predictions(1000)
    y, w = table["class"], table["w"]
    scores = np.log(matrix_of(table["shares"])) + np.random.default_rng(0).normal(0, 500, (1000, 1))
    tasks = {kind: Multiclass("class", probabilities="scores", score_type=kind) for kind in ("logit", "raw")}
    result = run(table | {"scores": scores.tolist()}, tasks, weight="w")
    expected = oracles.multiclass(y, softmax(scores, axis=1), w)
    assert_matches(result, expected, task="logit")
    of_margins = {name: expected[name] for name in ("accuracy", "f1_macro", "top_2_accuracy")}
    of_margins["roc_auc_macro"] = sk.roc_auc_score(np.eye(4)[y], scores, sample_weight=w)
    assert_matches(result, of_margins, task="raw")
    assert {"log_loss", "brier", "ece"}.isdisjoint(tasks["raw"].catalogue)


@pytest.mark.parametrize("score_type", ["logit", "raw"])
def test_binned_scores_with_clusters(score_type):
    table = predictions(4000)
    scores = np.log(shares := matrix_of(table["shares"])) * (1 if score_type == "logit" else 30)
    task = Multiclass("class", probabilities="scores", score_type=score_type)
    options = {"size_is_known": False, "max_passes": 1, "cluster": "amount"}
    result = evaluate_locally(table | {"scores": scores.tolist()}, task, **options)
    assert_matches(result, {("roc_auc", "1"): sk.roc_auc_score(table["class"] == 1, shares[:, 1])}, is_exact=False)
    row, error = metric_row(result, "roc_auc", class_name="1"), oracles.delong_error(table["class"] == 1, shares[:, 1])
    assert row["ci_high"] - row["ci_low"] == pytest.approx(2 * 1.96 * error, rel=0.3)


def test_the_loss_of_logits_has_no_cap_and_scores_get_advice():
    table = {"y": [0, 1], "z": [[-900.0, 900.0], [0.0, 0.0]]}
    result = evaluate_in_memory(table, Multiclass("y", probabilities="z", score_type="logit"))
    assert result["log_loss"] == pytest.approx(-np.diag(log_softmax(table["z"], axis=1)).mean())
    with pytest.raises(InvalidRowsError, match="set score_type to 'logit' or 'raw'"):
        evaluate_in_memory(table, Multiclass("y", probabilities="z"))
    maps = pa.array([[("a", 1.0), ("b", 2.0)]], pa.map_(pa.string(), pa.float64()))
    with pytest.raises(SettingsError, match="is a map"):
        evaluate_in_memory({"y": ["a"], "z": maps}, Multiclass("y", probabilities="z", score_type="logit"))


def top_few(shares, count):
    """The likeliest classes, their probabilities, and the whole matrix with the rest as 0."""
    labels, kept = np.argsort(-shares, axis=1)[:, :count], np.zeros_like(shares)
    np.put_along_axis(kept, labels, top := np.take_along_axis(shares, labels, axis=1), axis=1)
    return labels, top, kept


@pytest.mark.filterwarnings("ignore:.*sum to one")
def test_the_top_few_give_the_metrics_of_the_whole_vector_with_the_rest_as_zero(run):
    table = predictions(1000, classes=8)
    y, w, shares = table["class"], table["w"], matrix_of(table["shares"])
    labels, top, kept = top_few(shares, 3)
    table |= {"top": labels.tolist(), "p": top.tolist(), "name": y.astype(str), "names": [*map(str, labels.tolist())]}
    tasks = {
        "numbers": Multiclass("class", top_labels="top", top_probabilities="p", top_k=[2, 3]),
        "text": Multiclass("name", top_labels=["names", "top"], top_k=[2, 3]),
    }
    result = run(table, tasks, weight="w", parts=2)
    whole = oracles.multiclass(y, shares, w) | {
        "top_3_accuracy": sk.top_k_accuracy_score(y, shares, k=3, sample_weight=w)
    }
    whole["log_loss"] = np.average(-np.log(np.maximum(kept[np.arange(1000), y], np.finfo(float).eps)), weights=w)
    whole["brier"] = np.average(((np.eye(8)[y] - kept) ** 2).sum(axis=1), weights=w)
    for name, task in tasks.items():
        expected = {
            key: value for key, value in whole.items() if (key if isinstance(key, str) else key[0]) in task.catalogue
        }
        for model in task.models:
            assert_matches(result, expected, task=name, model=model)
    assert "is not listed" in metric_row(result, "log_loss")["note"]


def test_rows_of_the_top_few_that_are_short_or_invalid(run):
    rows = [
        ("b", ["a", "b"], [0.5, 0.25]),
        ("c", ["a"], [0.75]),
        ("a", [], []),
        ("a", None, [1.0]),
        ("a", ["a", "b"], [1.0]),
        ("a", ["a", "b"], [0.5, None]),
        ("a", ["a", "b"], [0.25, 0.5]),
    ]
    table = dict(zip(("y", "top", "p"), map(list, zip(*rows, strict=True)), strict=True))
    result = run(table, Multiclass("y", top_labels="top", top_probabilities="p"), on_invalid="drop")
    assert (result["accuracy"], result["top_2_accuracy"], result["brier"]) == (0, 0.5, (0.25 + 0.5625 + 1.5625) / 2)
    assert metric_row(result, "top_2_accuracy")["note"].endswith("count as wrong: 1 here")
    assert sorted(result.dropped["reason"].to_pylist()) == [
        "top_labels 'top' is empty",
        "top_labels 'top' is null or NaN",
        "top_probabilities 'p' has a value that is not in [0, 1]",
        "top_probabilities 'p' is not as long as 'top'",
        "top_probabilities 'p' is not in falling order",
    ]


def test_top_k_accuracy_has_a_paired_test():
    gained, lost, same = 30, 12, 158
    old, new = [[0, 2]] * gained + [[0, 1]] * (lost + same), [[0, 1]] * gained + [[0, 2]] * lost + [[0, 1]] * same
    result = evaluate_in_memory({"y": [1] * 200, "old": old, "new": new}, Multiclass("y", top_labels=["old", "new"]))
    row = metric_row(result, "top_2_accuracy", "comparison")
    # Bonett and Price's standard error.
    error = np.sqrt((gained + lost + 2) / 202 - ((gained - lost) / 202) ** 2) / np.sqrt(202)
    assert (row["difference"], row["ci_high"] - row["ci_low"]) == pytest.approx((0.09, 2 * 1.96 * error), rel=0.02)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"top_probabilities": "p"}, "needs top_labels"),
        ({"top_labels": "top", "prediction": "p"}, "takes the place of"),
        ({"top_labels": ["a", "b"], "top_probabilities": "p"}, "a column for each of top_labels"),
        ({"prediction": "p", "score_type": "logit"}, "describes probabilities"),
    ],
)
def test_settings_that_do_not_fit(fields, message):
    with pytest.raises(SettingsError, match=message):
        Multiclass("y", **fields)


def test_the_job_file_of_the_top_few(command, tmp_path, without_spark):  # noqa: F811
    pytest.importorskip("plotly")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    digits = pd.read_csv("examples/digits.csv")
    for name, half in (("a", "ink = 'light'"), ("b", "ink != 'light'")):
        assert command("run", ROOT / "conf/top_classes.yaml", "--set", f"where={half}", "--run-id", name).code == 0
    merged = merge(load("out/top_classes", name) for name in "ab")
    assert merged["top_3_accuracy"] == pytest.approx(
        sk.top_k_accuracy_score(digits.digit, digits.filter(regex=r"^p\d"), k=3)
    )
    assert merged.plot("calibration").data


def test_a_decimal_label_matches_the_text_that_spells_it(run):
    table = {"y": pa.array([Decimal("0.35")]), "top": [["0.35", "0.5"]]}
    assert run(table, Multiclass("y", top_labels="top", top_k=[1]))["top_1_accuracy"] == 1
