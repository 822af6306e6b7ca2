from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics

from sparkeval import Binary, Gate, Multiclass, Regression
from sparkeval.report.answers import answers
from sparkeval.report.summary import summary
from sparkeval.report.view import View
from tests.evaluating import evaluate_locally
from tests.report import examples


def said(result):
    return answers(View(result, result.part()))


def of_errors(models, *, columns=None, **options):
    """A regression in which each model's predictions are its errors."""
    table = {"y": np.zeros(len(next(iter(models.values())))), **models, **(columns or {})}
    return evaluate_locally(table, Regression("y", list(models) if len(models) > 1 else "p"), **options)


@pytest.mark.parametrize(
    ("gates", "sentence"),
    [
        ([], "The run has no gates, so it neither passes nor fails."),
        (["mae < 3"], "The run passed the gate mae < 3."),
        (["mae < 3", "rmse < 3"], "The run passed all 2 gates."),
        (["rows > 5"], "The run failed its gate: rows > 5 got 2."),
        (["mae < 1", "rmse < 3"], "The run failed 1 of 2 gates: mae < 1 got 2.0000."),
        (["mae < 1", "rmse < 1"], "The run failed 2 of 2 gates: mae < 1 and rmse < 1."),
    ],
)
def test_the_first_sentence_says_whether_it_passed(gates, sentence):
    assert said(of_errors({"p": [1.0, 3.0]}, gates=gates))[0] == sentence


def not_applicable(result, *places):
    rows = result.gates.to_pylist()
    for place in places:
        rows[place] |= {"passed": None, "value": None, "note": "there is no reference yet"}
    result.saved_gates = pa.Table.from_pylist(rows, result.gates.schema)
    return result


def test_a_gate_that_is_not_applicable_neither_passes_nor_fails():
    result = not_applicable(of_errors({"p": [1.0, 3.0]}, gates=["mae < 1", "rmse < 3"]), 0)
    assert said(result)[:2] == ["The run passed the gate rmse < 3.", "The gate mae < 1 is not applicable."]
    assert "PASSED: 1 gate (1 not applicable)" in summary(result)
    assert "n/a   mae < 1: not applicable - there is no reference yet" in summary(result)
    assert 'class="banner pass"' in result.to_html()
    assert "NO VERDICT: 2 gates not applicable" in summary(not_applicable(result, 1))
    assert 'class="banner plain"' in result.to_html()


def test_a_gate_is_judged_where_it_is_applicable():
    result = of_errors({"p": [1.0, 2, 3]}, columns={"s": list("abc")}, slices="s", gates=Gate("mae < 2", slices=True))
    assert "FAIL  mae < 2: 1 of 2 checks failed, 1 not applicable" in summary(not_applicable(result, 2))


@pytest.mark.parametrize(
    ("shift", "claim"),
    [
        (-0.2, "new is better than old"),
        (0.2, "new is worse than old"),
        (0.0, "There is no clear difference between new and old"),
    ],
)
def test_the_comparison_is_a_paired_t_tests(shift, claim):
    old, new = np.random.default_rng(0).normal([[5], [5 + shift]], 0.5, (2, 2000))
    test = stats.ttest_rel(new, old)
    low, high = test.confidence_interval()
    sentence = said(of_errors({"old": old, "new": new}))[1]
    assert sentence.startswith(f"{claim} on MAE: {new.mean():.4f} against {old.mean():.4f}, a difference of ")
    ends = sentence.split("95% interval ")[1].split(",")[0].split(" to ")
    assert list(map(float, ends)) == pytest.approx([low, high], abs=1e-3)
    assert sentence.endswith("p < 0.0001)." if shift else f"p = {test.pvalue:.4f}).")


def test_of_many_models_the_best_is_named():
    noise = np.random.default_rng(0).random((4, 100))
    found = said(of_errors({name: size + noise[size - 1] for name, size in {"a": 3, "b": 4, "c": 1, "d": 2}.items()}))
    assert found[1] == "Of the 3 models compared with a, c does best on MAE."
    assert found[2].startswith("c is better than a on MAE")


def test_rows_that_name_no_model_are_not_taken_for_one():
    columns = {"m": ["a", "a", "b", "b", None]}
    options = {"columns": columns, "model": "m", "on_invalid": "drop"}
    compared, apart = (said(of_errors({"p": [1.0, 3, 2, 4, 9]}, baseline=name, **options)) for name in ("a", None))
    assert compared[1].startswith("There is no clear difference between b and a on MAE: 3.0000 against 2.0000")
    assert compared[2] == "No other headline metric shows a clear difference."
    assert [sentence.split(" (")[0] for sentence in apart[1:]] == [
        "MAE of a is 2.0000",
        "MAE of b is 3.0000",
        "Set baseline to one of the models to test whether the others are better.",
    ]


def test_a_winner_that_loses_somewhere_is_told_on():
    old, new = np.tile([4.0, 6.0], 500), np.append(np.tile([1.0, 2.0], 475), np.tile([19.0, 21.0], 25))
    found = said(of_errors({"old": old, "new": new}, columns={"s": ["big"] * 950 + ["small"] * 50}, slices="s"))
    assert found[1].startswith("new is better than old on MAE: 2.4250 against 5.0000")
    assert "Of 6 other headline metrics, new is clearly better on Bias and worse on none." in found
    assert "new loses most surely to old where s = small: MAE is 20.00 against 5.0000." in found
    assert "new is weakest where s = small: MAE is 20.00 on 50 rows, against 2.4250 overall." in found


@pytest.mark.parametrize(
    ("bad_day", "sentence"),
    [
        (1.0, "The weakest day is 2026-03-05: MAE is 3.0000 on 200 rows, against 2.2036 overall."),
        (0.0, "The weakest day is 2026-03-06: MAE is 3.1000 on 4 rows, against 2.0044 overall. That may be chance."),
    ],
)
def test_a_small_window_leads_only_if_no_other_is_surely_behind(bad_day, sentence):
    day = np.append(np.repeat(range(5), 200), [5] * 4)
    error = np.append(np.tile([1.0, 3.0], 500), [0.1, 0.1, 0.1, 12.1]) + bad_day * (day == 4)
    days = [date(2026, 3, 1) + timedelta(int(number)) for number in day]
    assert said(of_errors({"p": error}, columns={"day": days}, window="day"))[-1] == sentence


def test_where_no_slice_is_surely_behind_the_worst_value_is_named():
    errors = {"a": [1.0, 3.0] * 50, "b": [1.2, 3.2] * 50, "c": [0.0, 8.0]}
    slices = [name for name in errors for _ in errors[name]]
    result = of_errors({"p": np.concatenate([*errors.values()])}, columns={"s": slices}, slices="s")
    assert said(result)[-1] == (
        "The model is weakest where s = c: MAE is 4.0000 on 2 rows, against 2.1188 overall. That may be chance."
    )


def test_the_weakest_class_has_the_lowest_f1_of_those_that_occur():
    truth, guess = list("aaabbbccc"), list("aaabbdcaa")
    f1 = metrics.f1_score(truth, guess, labels=["c"], average="macro")
    found = said(evaluate_locally({"y": truth, "p": guess}, Multiclass("y", "p")))
    assert found[-1] == f"The weakest class is c: F1 is {f1:.4f}, with a support of 3."


def test_a_weighted_base_rate_is_of_the_weight():
    table = {"y": [1, 0, 0], "s": [0.8, 0.6, 0.1], "w": [1, 20, 19]}
    assert said(evaluate_locally(table, Binary("y", "s"), weight="w"))[-1] == (
        "The base rate is 2.5%: 1 of 40 in weight are positive. "
        "Calling every row negative would give an accuracy of 0.9750."
    )


def test_the_summary_opens_with_the_answers():
    result = examples.binary_in_full()
    opening = " ".join(summary(result).split("\n\n")[1].split())
    assert opening == " ".join(answers(View(result, result.part(), has_titles=False)))
