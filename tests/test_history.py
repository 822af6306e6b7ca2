"""Saved runs: loading them, and rolling them up."""

import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from sparkeval import Binary, MergeError, Multiclass, Regression, StoreError, load, merge
from sparkeval.analysis import task_tables
from sparkeval.tables import OPTIONAL, WRITTEN
from tests import oracles
from tests.evaluating import evaluate_locally
from tests.oracles import assert_matches, matrix_of, predictions
from tests.store.sites import read_delta

SCORED = Binary("y", "s")
# The samples stay as they are for good: they stand for what users have stored.
SAMPLES = Path(__file__).parent / "samples" / "format-1"


def test_a_loaded_run_has_the_tables_that_were_written(tmp_path):
    result = evaluate_locally(predictions(500), Binary("y", ["s", "s2"]), slices="country", gates="roc_auc > 0.99")
    result.write(tmp_path, run_id="it's/a run")
    loaded = load(tmp_path, "it's/a run")
    assert (loaded.passed, loaded.settings, loaded.info) == (False, result.settings, result.info)
    for name in ("metrics", "confusion", "curves", "calibration", "comparison", "gates"):
        assert loaded.table(name).to_pylist() == pq.read_table(tmp_path / name).to_pylist() != []


def test_days_roll_up_into_a_month(tmp_path):
    days = [predictions(101_000, day) for day in range(3)]
    for day, table in enumerate(days):
        evaluate_locally(table, SCORED, slices="country", weight="w").write(tmp_path, run_id=f"day {day}")
    month = merge([load(tmp_path, f"day {day}") for day in range(3)])
    y, s, w, country = (np.concatenate([day[name] for day in days]) for name in ("y", "s", "w", "country"))
    assert_matches(month, oracles.binary(y, s, w), is_exact=False)
    kept = country == "FR"
    assert_matches(month, oracles.binary(y[kept], s[kept], w[kept]), is_exact=False, slice_value="FR")
    month.write(tmp_path, run_id="month")
    assert load(tmp_path, "month").info["merged_from"] == ["day 0", "day 1", "day 2"]
    with pytest.raises(MergeError, match="'day 1'"):
        merge([load(tmp_path, "month"), load(tmp_path, "day 1")])


def test_classes_are_matched_by_name():
    first = evaluate_locally(
        {"y": list("ab"), "p": [[0.9, 0.1], [0.4, 0.6]]},
        Multiclass("y", probabilities="p", classes=list("ab")),
    )
    second = evaluate_locally(
        {"y": list("aa"), "p": [[0.7, 0.3], [0.2, 0.8]]},
        Multiclass("y", probabilities="p", classes=list("ba")),
    )
    shares = np.array([[0.9, 0.1], [0.4, 0.6], [0.3, 0.7], [0.8, 0.2]])
    merged = merge([first, second])
    assert merged.confusion_matrix().to_dict("index") == {"a": {"a": 2, "b": 1}, "b": {"a": 0, "b": 1}}
    assert merged["roc_auc_hand_till"] == pytest.approx(oracles.ranking([0, 1, 0, 0], shares[:, 1], None)["roc_auc"])


def test_the_same_run_twice_is_refused():
    result = evaluate_locally(predictions(50), SCORED)
    with pytest.raises(MergeError, match="twice"):
        merge([result, merge([result])])


@pytest.mark.parametrize(
    ("task", "options", "named"),
    [
        (Regression("y", "s"), {}, "task"),
        (Binary("y", "s2"), {}, "score"),
        (Binary("y", "s", positive=0), {}, "positive"),
        (Binary("y", "s", thresholds=0.3), {}, "thresholds"),
        (SCORED, {"weight": "w"}, "weight"),
        (SCORED, {"slices": "country"}, "slices"),
    ],
)
def test_runs_that_do_not_fit_are_refused(task, options, named):
    with pytest.raises(MergeError, match=f"do not fit together: {named} is"):
        merge([evaluate_locally(predictions(50), SCORED), evaluate_locally(predictions(50), task, **options)])


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_a_run_saved_in_format_1_opens_and_merges(kind, tmp_path):
    table = pq.read_table(SAMPLES / "rows.parquet")
    saved = load(shutil.copytree(SAMPLES / "target", tmp_path / "target"), kind)
    names = {"binary": ("y", "s"), "multiclass": ("class", "shares"), "regression": ("amount", "estimate")}[kind]
    columns = [
        matrix_of(table[name].combine_chunks()) if name == "shares" else table[name].to_numpy()
        for name in (*names, "w")
    ]
    model = saved.settings.task.models[0]
    assert_matches(saved, getattr(oracles, kind)(*columns), is_exact=False, model=model)
    options = {name: getattr(saved.settings, name) for name in ("slices", "weight", "window")}
    merged = merge([saved, evaluate_locally(table, saved.settings.task, **options)])
    assert merged.value("weight", model=model) == pytest.approx(2 * columns[-1].sum())
    merged.write(tmp_path / "target", run_id="merged")
    assert set(pq.read_table(tmp_path / "target" / "metrics")["run_id"].to_pylist()) >= {kind, "merged"}


@pytest.fixture
def delta_sample(tmp_path, without_spark):
    pytest.importorskip("deltalake")
    return shutil.copytree(SAMPLES / "delta-target", tmp_path / "target")


def test_a_delta_target_in_format_1_opens_whole(delta_sample):
    rows = pq.read_table(SAMPLES / "rows.parquet").to_pandas()
    saved = load(delta_sample, "two models")
    for model, score in (("champion", "s"), ("challenger", "s2")):
        assert_matches(saved, oracles.binary(rows.y, rows[score], rows.w), model=model)
        for (day, device), part in rows.groupby(["day", "device"]):
            found = saved.value("roc_auc", model=model, window=day, slice={"device": device})
            assert found == pytest.approx(oracles.ranking(part.y, part[score], part.w)["roc_auc"])
    for name in WRITTEN.keys() - OPTIONAL.keys():
        stored = read_delta(delta_sample / name).filter(pc.field("run_id") == "two models")
        found, stored = saved.to_pandas(name)[stored.column_names], stored.to_pandas()
        if name in ("metrics", "comparison"):
            assert found.note[found.ci_low.notna()].str.contains("weights as unrelated").all()
            found.loc[found.ci_low.notna(), "note"] = stored.note
        assert_frame_equal(found, stored)


def test_format_1_keeps_its_intervals_in_a_copy_and_loses_those_of_unknown_sums_in_a_merge(tmp_path):
    saved = load(shutil.copytree(SAMPLES / "target", tmp_path / "target"), "binary")
    stored = pq.read_table(SAMPLES / "target" / "metrics").filter(pc.field("run_id") == "binary")
    saved.write(tmp_path / "copy")
    for result in (saved, load(tmp_path / "copy")):
        assert result.metrics["ci_low"].to_pylist() == stored["ci_low"].to_pylist()
    options = {name: getattr(saved.settings, name) for name in ("slices", "weight", "window")}
    merged = merge([saved, evaluate_locally(pq.read_table(SAMPLES / "rows.parquet"), saved.settings.task, **options)])
    for name in ("roc_auc", "average_precision", "log_loss"):
        for table in ("metrics", "comparison"):
            row = oracles.metric_row(merged, name, table, model=saved.settings.task.models[1], window_start=None)
            assert (row["value"] is None, row["ci_low"], "saved without" in row["note"]) == (False, None, True)


@pytest.mark.parametrize(
    ("run_id", "passed"),
    [("two models", False), ("misspelt gate", True), ("reversed cross", False), ("missing challenger", True)],
)
def test_a_saved_verdict_stands_whatever_the_gates_would_say_today(delta_sample, tmp_path, run_id, passed):
    stored = [row | {"task": None} for row in read_delta(delta_sample / "gates").to_pylist() if row["run_id"] == run_id]
    load(delta_sample, run_id).write(tmp_path / "copy")
    for saved in (load(delta_sample, run_id), load(tmp_path / "copy", run_id)):
        assert (saved.passed, saved.gates.to_pylist()) == (passed, stored)
        assert ("PASSED" if passed else "FAILED") in str(saved)


def saved(target, run_id, seed, task=SCORED):
    evaluate_locally(predictions(50, seed), task).write(target, run_id=run_id)
    return load(target, run_id)


def test_runs_of_two_targets_that_share_an_id_merge(tmp_path):
    regions = [saved(tmp_path / region, "monday", seed) for seed, region in enumerate(("eu", "us"))]
    for _ in range(2):
        merge(regions).write(tmp_path / "world", run_id="monday")
    assert load(tmp_path / "world")["rows"] == 100


def test_a_rerun_does_not_merge_with_its_earlier_attempt_even_after_a_move(tmp_path):
    earlier = saved(tmp_path / "old", "monday", 0)
    merge([earlier, saved(tmp_path / "old", "tuesday", 1)]).write(tmp_path / "old", run_id="week")
    with pytest.raises(MergeError, match="'monday'"):
        merge([earlier, saved(f"file://{tmp_path}/old/", "monday", 2)])
    moved = (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(MergeError, match="'monday'"):
        merge([load(moved, "week"), load(moved, "monday")])


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (lambda days: merge(days), "is one of the runs in this roll-up"),
        (lambda days: merge(days[1:]), "is not a roll-up"),
        (lambda days: evaluate_locally(predictions(9), Regression("y", "s")), "has the task 'binary'"),
        (lambda days: evaluate_locally(predictions(9), Binary("device", "s")), "has the label 'y'"),
    ],
)
def test_only_a_rerun_replaces_a_run_unasked(tmp_path, other, why):
    days = [saved(tmp_path, day, seed) for seed, day in enumerate(("monday", "tuesday"))]
    result = other(days)
    with pytest.raises(StoreError, match=why):
        result.write(tmp_path, run_id="monday")
    assert load(tmp_path, "monday").metrics == days[0].metrics
    result.write(tmp_path, run_id="monday", replace=True)
    assert load(tmp_path, "monday").metrics == result.metrics


def test_a_rerun_may_change_its_other_settings(tmp_path):
    saved(tmp_path, "monday", 0)
    assert saved(tmp_path, "monday", 0, Binary("y", "s2", thresholds=0.3)).settings.task.score == "s2"


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_a_run_of_many_slices_is_written_in_parts(tmp_path, monkeypatch, without_spark, format):
    pytest.importorskip("deltalake" if format == "delta" else "pyarrow")
    read = read_delta if format == "delta" else pq.read_table
    table = predictions(600) | {"shop": np.arange(600) % 23}
    tasks = {"click": Binary("y", "s"), "watch": Regression("amount", "estimate")}
    whole, parted = (evaluate_locally(table, tasks, slices="shop") for _ in range(2))
    monkeypatch.setattr(task_tables, "_GROUPS_PER_PART", 5)
    monkeypatch.setattr(task_tables, "_ROWS_PER_PIECE", 100)
    assert parted.part("click").is_large("metrics")
    parted.write(tmp_path, format, "run")
    places = ("task", "slice_value", "metric", "operating_point", "threshold", "actual", "predicted", "bin_low")
    for name in ("metrics", "confusion", "curves", "calibration"):
        found, expected = read(tmp_path / name), whole.table(name)
        keys = [key for key in places if key in found.column_names]
        found, expected = (
            rows.drop(["run_id"]).to_pandas().sort_values(keys, ignore_index=True) for rows in (found, expected)
        )
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-12)


def test_format_1_keeps_a_threshold_for_each_slice_and_serves_as_a_reference(tmp_path):
    target = shutil.copytree(SAMPLES / "target", tmp_path / "target")
    stored = pq.read_table(target / "metrics").filter((pc.field("run_id") == "binary") & (pc.field("metric") == "f1"))
    saved = load(target, "binary")
    merged = merge([saved]).metrics.filter(pc.field("metric") == "f1")
    assert merged["threshold"].to_pylist() == stored["threshold"].to_pylist()
    assert len(set(stored.filter(pc.field("operating_point") == "max f1")["threshold"].to_pylist())) > 2
    rows = pq.read_table(SAMPLES / "rows.parquet")
    for earlier in (saved, load(target, "regression")):
        again = evaluate_locally(rows, earlier.settings.task, weight=earlier.settings.weight, reference=earlier)
        for row in again.metrics.filter(pc.field("metric") == "score_ks").to_pylist():
            assert row["value"] <= row["error_bound"] + 1e-9 < 0.1


@pytest.mark.parametrize("run_id", [date(2027, 1, 1), 20270101])
def test_a_run_loads_by_the_date_or_number_that_it_was_written_under(tmp_path, run_id):
    evaluate_locally(predictions(20), SCORED).write(tmp_path, run_id=run_id)
    assert load(tmp_path, run_id).run_id == str(run_id)


def test_merge_asks_for_a_list_when_given_one_result():
    with pytest.raises(MergeError, match="a list of results"):
        merge(evaluate_locally(predictions(20), SCORED))
