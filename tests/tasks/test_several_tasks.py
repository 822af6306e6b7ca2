"""Several tasks from one read."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from sparkeval import (
    Binary,
    Gate,
    InvalidRowsError,
    MergeError,
    Multiclass,
    Regression,
    ResultLookupError,
    SettingsError,
    StoreError,
    load,
    merge,
)
from tests import oracles
from tests.evaluating import evaluate_locally
from tests.oracles import assert_matches, matrix_of, predictions

TASKS = {
    "click": Binary("y", "s"),
    "kind": Multiclass("class", probabilities="shares"),
    "watch": Regression("amount", "estimate", where="y = 1"),
}


@pytest.mark.parametrize("rows", [600, 110_000])
def test_each_task_has_its_own_rows(run, rows):
    table = predictions(rows)
    table["amount"][table["y"] == 0], table["s"][:50] = np.nan, np.inf
    result = run(table, TASKS, slices="country", weight="w", on_invalid="drop", max_passes=1, parts=2)
    table["shares"] = matrix_of(table["shares"])
    cases = {
        "click": (oracles.binary, ("y", "s", "w"), np.arange(rows) >= 50),
        "kind": (oracles.multiclass, ("class", "shares", "w"), np.ones(rows, bool)),
        "watch": (oracles.regression, ("amount", "estimate", "w"), table["y"] == 1),
    }
    for task, (oracle, names, is_own) in cases.items():
        for country in (None, "FR"):
            kept = is_own & ((table["country"] == country) | (country is None))
            expected = oracle(*(table[name][kept] for name in names)) | {"rows": kept.sum()}
            assert_matches(result, expected, is_exact=rows < 1000, task=task, slice_value=country)
    assert [result.value("rows_dropped", task=task) for task in TASKS] == [50, 0, 0]


def test_they_are_gated_saved_merged_and_reported_as_one_run(tmp_path, without_spark):
    gates = ["accuracy > 0.2", Gate("rows > 300", task="watch")]
    for day in range(2):
        evaluate_locally(predictions(400, day), TASKS, gates=gates).write(tmp_path, run_id=f"day {day}")
    assert pq.read_table(tmp_path / "runs")["passed"].to_pylist() == [False, False]
    assert set(pq.read_table(tmp_path / "metrics")["task"].to_pylist()) == set(TASKS)
    merged = merge([load(tmp_path, f"day {day}") for day in range(2)])
    assert merged.gates["task"].to_pylist() == list(TASKS)
    assert merged.value("rows", task="watch") == sum(predictions(400, day)["y"].sum() for day in range(2))
    assert merged["mae"] == merged.value("mae", task="watch")
    assert "Regression, watch:" in str(merged)
    with pytest.raises(ResultLookupError, match="Name one of 'click', 'kind'"):
        merged["accuracy"]
    alone = evaluate_locally(predictions(50), {"click": TASKS["click"]})
    with pytest.raises(MergeError, match="the set of tasks"):
        merge([merged, alone])
    with pytest.raises(StoreError, match="other tasks"):
        alone.write(tmp_path, run_id="day 0")
    pytest.importorskip("plotly")
    assert "Multiclass classification, kind" in merged.to_html()
    assert merged.plot("errors", task="watch").data


def test_an_error_names_its_task():
    with pytest.raises(InvalidRowsError, match="In the task 'watch'"):
        evaluate_locally(predictions(50) | {"amount": np.full(50, np.nan)}, TASKS)
    with pytest.raises(SettingsError, match="Did you mean 'watch'"):
        evaluate_locally(predictions(50), TASKS, gates=Gate("mae < 1", task="wach"))
