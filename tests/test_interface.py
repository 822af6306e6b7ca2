"""The interface explains itself, and takes what users have."""

import doctest
import inspect
import pickle
from dataclasses import MISSING, fields

import numpy as np
import pyarrow as pa
import pytest

import sparkeval
from sparkeval import Binary, InvalidRowsError, Multiclass, Regression, SettingsError, evaluate, load, merge
from sparkeval.settings import Settings
from sparkeval.spark.interop import to_spark
from tests.cli.conftest import command  # noqa: F401
from tests.evaluating import evaluate_in_memory
from tests.oracles import predictions
from tests.sources.sources import write_text


@pytest.mark.parametrize(
    "name",
    [
        "evaluate",
        "Binary",
        "Multiclass",
        "Regression",
        "Forecast",
        "Multilabel",
        "Ranking",
        "Evaluator",
        "Fairness",
        "previous_run",
        "Mean",
        "Sum",
        "Ratio",
        "Gate",
        "TimeWindow",
        "merge",
    ],
)
def test_a_docstring_names_every_parameter_and_its_example_runs(name):
    documented = getattr(sparkeval, name)
    (example,) = doctest.DocTestFinder(recurse=False).find(documented, name, globs={})
    outcome = doctest.DocTestRunner().run(example)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)
    text = documented.__doc__ + (sparkeval.Mean.__doc__ if name == "Sum" else "")
    listed = {word.strip() for line in text.splitlines() for word in line.split(",")}
    assert set(inspect.signature(documented).parameters) - listed <= {"misspelt"}


def test_every_setting_is_a_keyword_with_the_same_default():
    parameters = inspect.signature(evaluate).parameters
    for entry in fields(Settings):
        assert parameters[entry.name].default == (
            inspect.Parameter.empty if entry.default is MISSING else entry.default
        )
    with pytest.raises(SettingsError, match="Did you mean 'slices'"):
        evaluate({"y": [1], "s": [0.5]}, Binary("y", "s"), slice="y")


@pytest.mark.parametrize("kind", [list, np.array])
def test_labels_and_predictions_get_the_right_call(kind):
    with pytest.raises(SettingsError, match=r"Call it like evaluate\(\{'y': y, 'p': p\}"):
        evaluate(kind([0, 1]), kind([0.2, 0.7]))


def test_a_result_tells_its_metrics_and_pickles():
    result = evaluate_in_memory(predictions(50), Binary("y", "s"))
    assert ("roc_auc" in result, "mae" in result) == (True, False)
    assert pickle.loads(pickle.dumps(result)).metrics == result.metrics


TASKS = [
    (Binary("y", ["s", "s2"]), {"slices": "country", "weight": "w"}),
    (Multiclass("class", probabilities="shares"), {}),
    (Multiclass("class", "guess"), {"model": "country", "baseline": "DE"}),
    (Regression("amount", "estimate"), {"slices": "country"}),
]


def assert_is_empty_and_merges(empty, task, options, folder):
    assert (empty.info["rows"], empty.passed, "0 rows" in str(empty)) == (0, False, True)
    empty.write(folder)
    full = evaluate_in_memory(predictions(200), task, **options)
    assert merge([load(folder), full]).metrics["value"].to_pylist() == pytest.approx(full.metrics["value"].to_pylist())


@pytest.mark.parametrize(("task", "options"), TASKS)
def test_an_empty_table_gives_a_result_that_merges(tmp_path, without_spark, task, options):
    empty = evaluate(pa.table(predictions(1)).slice(0, 0), task, gates=f"{task.headlines[0]} >= 0", **options)
    assert_is_empty_and_merges(empty, task, options, tmp_path)
    pytest.importorskip("plotly")
    assert "FAILED" in empty.to_html()


@pytest.mark.parametrize(("task", "options"), TASKS)
def test_an_empty_batch_gives_a_result_that_merges(spark, tmp_path, task, options):
    batch = to_spark(spark, pa.table(predictions(1))).limit(0)
    assert_is_empty_and_merges(
        evaluate(batch, task, gates=f"{task.headlines[0]} >= 0", **options), task, options, tmp_path
    )


def test_the_command_fails_on_a_filter_that_leaves_nothing(command, tmp_path):  # noqa: F811
    write_text(tmp_path / "a.csv", "y,p\n1,0.5\n")
    assert command("binary", "a.csv", "--label", "y", "--score", "p", "--where", "p > 1").code == 2


def test_an_array_of_one_is_its_element(run):
    table = {"y": [0, 1, 1], "p": [[0.25], [0.75], [0.5]]}
    assert run(table, Regression("y", "p"))["mae"] == pytest.approx(1 / 3)
    assert run(table, Binary("y", "p"))["brier"] == 0.125
    with pytest.raises(InvalidRowsError, match="1 where prediction 'p' does not have 1 element"):
        run({"y": [0, 1], "p": [[0.25], [0.5, 0.5]]}, Regression("y", "p"))


@pytest.mark.parametrize("size_is_known", [True, False])
def test_a_probability_just_outside_its_range_is_rounding(run, monkeypatch, size_is_known):
    if not size_is_known:
        monkeypatch.setattr("sparkeval.passes.EXACT_ROWS", 0)
    scores = np.array([1.00001, -0.00001, 0.5, 1.0])
    result = run({"y": [1, 0, 0, 0], "s": scores}, Binary("y", "s"))
    assert (result["brier"], result["roc_auc"]) == (1.25 / 4, 1)
    shares = {"y": [1, 0, 0, 0], "p": np.column_stack([1 - scores, scores]).tolist()}
    assert run(shares, Multiclass("y", probabilities="p"))["brier"] == 2.5 / 4
    with pytest.raises(InvalidRowsError, match="outside"):
        run({"y": [1], "s": [1.001]}, Binary("y", "s"))
