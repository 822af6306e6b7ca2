import re
import subprocess
import sys
import unicodedata
from datetime import datetime, timezone

import numpy as np
import pytest
from sklearn import metrics

from sparkeval import Binary, Gate, Multiclass, Regression, TimeWindow
from sparkeval.report.summary import summary
from tests.evaluating import evaluate_locally
from tests.report import examples


def block(text, title):
    """The lines under a title, each split into its cells."""
    found = next(part for part in text.split("\n\n") if part.startswith(title))
    return [re.split(r"\s{2,}", line.strip()) for line in found.splitlines()[1:]]


def test_carets_published_example_reads_the_same():
    table = {"y": [0] * 85 + [1] * 27 + [0] * 9 + [1] * 32, "p": [0] * 112 + [1] * 41}
    text = summary(evaluate_locally(table, Binary("y", prediction="p", positive=0)))
    assert text.startswith("Binary classification: 153 rows")
    assert "positive class: 0" in text
    assert ["accuracy", "0.7647", "[0.6894, 0.8294]"] in block(text, "Metrics")
    assert block(text, "Confusion matrix (rows: actual, columns: predicted)") == [
        ["actual \\ predicted", "1", "0"],
        ["1", "32", "27"],
        ["0", "9", "85"],
    ]


def test_threshold_metrics_name_their_threshold():
    table, rows = examples.clicks(), block(summary(examples.binary()), "Metrics")
    values = {row[0]: row[1] for row in rows if len(row) > 1}
    assert values["roc_auc"] == f"{metrics.roc_auc_score(table['clicked'], table['p_old']):.4f}"
    assert values["f1 at threshold 0.5"] == f"{metrics.f1_score(table['clicked'], table['p_old'] >= 0.5):.4f}"


def test_a_raw_score_is_shown_at_its_operating_point():
    table = {"y": [0, 0, 1, 0, 1, 1], "s": [10.0, 20, 30, 40, 50, 60]}
    text = summary(evaluate_locally(table, Binary("y", "s", score_type="raw")))
    assert block(text, "Confusion matrix at max f1")[1:] == [["0", "2", "1"], ["1", "0", "3"]]
    assert block(text, "Thresholds")[1][:2] == ["max f1", "30.0"]


def test_weighted_cells_say_that_they_are_weights():
    table = {"y": [1, 0, 1, 0], "s": [0.8, 0.6, 0.4, 0.1], "w": [2, 1.5, 1, 7]}
    rows = block(summary(evaluate_locally(table, Binary("y", "s"), weight="w")), "Confusion")
    assert rows[1:] == [["0", "7", "1.5000"], ["1", "1", "2"], ["Cells are sums of weight."]]


def test_the_class_table_gives_undefined_values_as_such():
    text = summary(evaluate_locally({"y": list("aabbc"), "p": list("abbda")}, Multiclass("y", "p")))
    assert block(text, "Per class") == [
        ["Class", "support", "precision", "recall", "f1"],
        ["a", "2", "0.5000", "0.5000", "0.5000"],
        ["b", "2", "0.5000", "0.5000", "0.5000"],
        ["c", "1", "n/a", "0.0000", "0.0000"],
        ["d", "0", "0.0000", "n/a", "0.0000"],
    ]


def test_failed_gates_come_first_and_say_where():
    text = summary(examples.binary_in_full())
    rows = block(text, "FAILED: 1 of 2 gates")
    assert rows[0] == ["FAIL", "roc_auc >= 0.82: 1 of 6 checks failed"]
    assert rows[1][0].endswith("(model challenger, country = BR)")
    assert rows[2][0] == "pass"
    assert "Dropped 25 invalid rows (0.1%)" in text
    assert block(text, "Dropped")[0][-1] == "25"


def test_a_near_miss_does_not_read_as_the_limit():
    result = evaluate_locally({"y": [0.0], "p": [0.800004]}, Regression("y", "p"), gates=["mae <= 0.8"])
    assert "FAIL  mae <= 0.8: 0.800004" in summary(result)


def test_a_failed_window_is_named_in_its_own_zone():
    table = {"y": [0.0], "p": [2.0], "at": [datetime(2025, 11, 2, 3, 30, tzinfo=timezone.utc)]}
    options = {"window": TimeWindow("at", timezone="Asia/Tokyo"), "gates": [Gate("mae < 1", windows=True)]}
    assert "2.0000 (2025-11-02)" in summary(evaluate_locally(table, Regression("y", "p"), **options))


@pytest.mark.parametrize(("models", "verdict"), [(["linear", "boosted"], "better"), (["boosted", "linear"], "worse")])
def test_a_lower_loss_is_better(models, verdict):
    table = examples.prices()
    baseline, challenger = (metrics.mean_absolute_error(table["price"], table[name]) for name in models)
    text = summary(evaluate_locally(table, Regression("price", models)))
    row = next(row for row in block(text, f"Differences: {models[1]} minus {models[0]}") if "mae" in row)
    assert float(row[2]) == pytest.approx(challenger - baseline, abs=1e-4)
    assert row[1] == verdict


def test_null_empty_and_crossed_slices_are_told_apart():
    table = {"y": [0.0] * 3, "p": [9.0, 8.0, 7.0], "s": [None, "null", ""], "t": ["x"] * 3}
    result = evaluate_locally(table, Regression("y", "p"), slices=[("s", "t")], gates=[Gate("mae < 1", slices=True)])
    assert block(summary(result), "FAILED")[1:] == [
        ["9.0000 (s is null, t = x)"],
        ["8.0000 (s = null, t = x)"],
        ['7.0000 (s = "", t = x)'],
    ]


def test_slices_that_are_ahead_come_last_and_chance_is_called_chance():
    errors = {"big": [1.0, 3.0] * 200, "small": [1.0, 9.0]}
    table = {"y": [0.0] * 402, "p": errors["big"] + errors["small"], "s": ["big"] * 400 + ["small"] * 2}
    rows = block(summary(evaluate_locally(table, Regression("y", "p"), slices=["s"])), "Weakest")
    assert [row[0] for row in rows[1:]] == [
        "s = small",
        "s = big",
        "No slice is behind by more than chance can explain.",
    ]


def test_a_thousand_classes_fit_a_screen_or_two():
    text = summary(examples.many_classes())
    assert len(text.splitlines()) < 60
    assert block(text, "Most confused pairs")[1] == ["c0007", "c0008", "200", "100.0%"]
    assert block(text, "Per class")[1][0] == "c0007"
    assert "of 1,000 classes" in text


def test_ten_thousand_slices_fit_a_screen():
    text = summary(examples.many_slices())
    assert len(text.splitlines()) < 40
    assert block(text, "Weakest slices")[1][0] == "shop = 1234"
    assert block(text, "FAILED")[1] == ["75.00 (shop = 1234)"]
    assert "and 9,997 more" in text


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_control_characters_do_not_reach_the_terminal(kind):
    texts = ["\x1b[2J", "a\rb", "\x07", "\x9b31m", "\u202eabc", "a\nb"]
    text = summary(examples.named(texts, kind))
    assert r"\x1b[2J" in text
    assert {letter for letter in text if unicodedata.category(letter) in ("Cc", "Cf")} == {"\n"}


def test_wide_letters_keep_the_columns_in_line():
    text = summary(evaluate_locally({"y": ["東京", "Oslo"], "p": ["東京", "Oslo"]}, Multiclass("y", "p")))
    lines = text.split("Per class\n")[1].splitlines()[:3]
    assert len({len(line.replace("東京", "wide")) for line in lines}) == 1


def test_importing_the_report_does_not_load_plotly():
    code = "import sys, sparkeval.report.page; print('plotly' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_long_names_that_differ_in_the_middle_stay_apart():
    text = summary(examples.long_names())
    assert len({row[0] for row in block(text, "Per class")[1:21]}) == 20
    assert len({row[0] for row in block(text, "Weakest slices")[1:6]}) == 5


def test_metrics_that_gates_test_join_those_that_users_look_at_first():
    names = [row[0] for row in block(summary(examples.seven_failed_gates()), "Metrics")]
    assert {"normalized_entropy", "calibration_ratio", "ks", "fp at threshold 0.5"} <= set(names)
    assert "wape" in [row[0] for row in block(summary(examples.regression()), "Metrics")]


def test_an_operating_point_leads_even_beside_a_prediction_column():
    table = {"y": [0, 1, 0, 1], "a": [0.1, 0.2, 0.3, 0.4], "b": [0.1, 0.3, 0.2, 0.4], "p": [0, 0, 0, 0]}
    task = Binary("y", ["a", "b"], prediction={"a": "p", "b": "p"}, operating_points="top 2")
    rows = block(summary(evaluate_locally(table, task)), "Differences")
    assert [row[:3] for row in rows if row[0].startswith("recall")] == [
        ["recall at top 2", "ahead, untested", "+0.5000"]
    ]


@pytest.mark.parametrize(("shifts", "verdict"), [((-3, -1), "better"), ((1, -3), "worse"), ((-2, 2), "unclear")])
def test_the_bias_nearer_to_zero_is_better(shifts, verdict):
    noise = np.tile([-0.5, 0.5], 50)
    table = {"y": np.zeros(100), "old": noise + shifts[0], "new": shifts[1] - noise}
    rows = block(summary(evaluate_locally(table, Regression("y", ["old", "new"]))), "Differences")
    assert next(row[1] for row in rows if row[0] == "bias") == verdict


def test_several_tasks_open_with_one_verdict():
    assert summary(examples.other_tasks()).splitlines()[:2] == [
        "Evaluation of 3 tasks: 20,000 rows from a table",
        "FAILED: 1 of 2 gates, in price",
    ]
