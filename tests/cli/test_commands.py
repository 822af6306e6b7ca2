"""The commands from end to end, with the scan done in this process."""

import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pyarrow import csv
from sklearn.metrics import mean_absolute_error, roc_auc_score

from sparkeval import api as evaluation
from sparkeval import load
from sparkeval.cli import commands
from sparkeval.spark import session
from sparkeval.version import VERSION
from tests.evaluating import no_spark

BINARY = ("binary", "scores.csv", "--label", "y", "--score", "p")
Y, P = [0, 0, 1, 1, 0, 1], [0.1, 0.6, 0.4, 0.9, 0.2, 0.7]
DAYS = {"2027-01-01": ([1, 2], [2, 2]), "2027-01-02": ([3, 5], [7, 4]), "2027-02-01": ([0, 9], [10, 1])}


@pytest.fixture(autouse=True)
def scans(command, monkeypatch):
    """The data of each scan so far. Starting Spark fails the test."""
    seen, real_run = [], evaluation.run

    def run(data, settings, reference):
        seen.append(data)
        with no_spark():
            return real_run(csv.read_csv(data), settings, reference=reference)

    monkeypatch.setattr(evaluation, "run", run)
    monkeypatch.setattr(session, "_start_local", lambda: pytest.fail("Spark was started"))
    csv.write_csv(pa.table({"y": Y, "p": P, "g": list("aabbbb")}), "scores.csv")
    return seen


@pytest.fixture
def days(command):
    for day, (label, prediction) in DAYS.items():
        csv.write_csv(pa.table({"y": label, "p": prediction}), "day.csv")
        flags = ("--label", "y", "--prediction", "p", "--output", "out", "--run-id", day)
        assert command("regression", "day.csv", *flags).code == 0


def mae_of(*days):
    rows = [pair for day in days for pair in zip(*DAYS[day], strict=True)]
    return pytest.approx(mean_absolute_error(*zip(*rows, strict=True)))


def test_version(command):
    assert command("--version") == (0, f"sparkeval {VERSION}\n", "")


def test_the_summary_is_alone_on_standard_output(command):
    outcome = command(*BINARY, "--output", "out", "--run-id", "first")
    assert outcome.code == 0
    assert f"{roc_auc_score(Y, P):.4f}" in outcome.out
    assert outcome.err == "sparkeval: Wrote run 'first' to out\n"
    assert "Wrote" not in outcome.out


def test_json_is_the_metrics_table(command):
    outcome = command(*BINARY, "--slice", "g", "--operating-point", "fpr <= 0", "--output", "out", "--json")
    written = ds.dataset("out/metrics", partitioning="hive").to_table()
    assert outcome.value("roc_auc") == pytest.approx(roc_auc_score(Y, P))
    assert outcome.value("roc_auc", slice_key="g", slice_value="a") is None
    assert len(outcome.rows) == written.num_rows
    assert {row["run_id"] for row in outcome.rows} == set(written["run_id"].to_pylist())


def test_json_holds_infinities_as_text():
    table = pa.table({"threshold": [float("inf"), float("-inf")]})
    assert list(commands._json_lines(table)) == ['{"threshold": "Infinity"}', '{"threshold": "-Infinity"}']


def test_a_failed_gate_exits_3_after_everything_is_written(command):
    outcome = command(*BINARY, "--gate", "roc_auc >= 0.99", "--output", "out", "--report", "new/page.html")
    assert outcome.code == 3
    assert "roc_auc >= 0.99" in outcome.err
    assert not load("out").passed
    assert "roc_auc &gt;= 0.99" in Path("new/page.html").read_text(encoding="utf-8")
    assert command(*BINARY, "--gate", "roc_auc >= 0.5").code == 0


def test_invalid_rows_exit_2_and_write_nothing(command):
    Path("scores.csv").write_text("y,p\n1,0.5\n0,\n")
    outcome = command(*BINARY, "--output", "out", "--report", "new/page.html")
    assert (outcome.code, outcome.out) == (2, "")
    assert "Traceback" not in outcome.err
    assert os.listdir() == ["scores.csv"]


def test_a_bug_exits_1_with_its_trace(command, monkeypatch):
    monkeypatch.setattr(evaluation, "run", lambda *_, **__: 1 / 0)
    outcome = command(*BINARY)
    assert outcome.code == 1
    assert "ZeroDivisionError" in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--score-type", "logti"], "Did you mean 'logit'"),
        (["--report", "."], "is a folder"),
        (["--report", "./scores.csv"], "the job's own input"),
        (["--report", "scores.csv/inner/page.html"], "cannot be written"),
        (["--report", "s3://bucket/page.html"], "not on this machine"),
        (["--output", "scores.csv"], "scores.csv"),
    ],
)
def test_what_can_be_checked_is_refused_before_the_scan(command, scans, flags, message):
    outcome = command(*BINARY, *flags)
    assert (outcome.code, outcome.out, scans) == (2, "", [])
    assert message in outcome.err


def test_a_report_without_plotly_is_refused_before_the_scan(command, scans, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    outcome = command(*BINARY, "--report", "page.html")
    assert (outcome.code, scans) == (1, [])
    assert '"report" extra' in outcome.err


def test_the_numbers_are_printed_when_they_cannot_be_written(command, monkeypatch):
    monkeypatch.setattr(commands, "_check_report", lambda *_: None)
    outcome = command(*BINARY, "--report", "scores.csv/page.html", "--json")
    assert outcome.code == 2
    assert "could not be written" in outcome.err
    assert outcome.value("rows") == len(Y)


@pytest.mark.usefixtures("days")
class TestSavedRuns:
    def test_merge_by_id_by_pattern_and_of_all(self, command):
        named = command("merge", "out", "2027-01-01", "2027-02-01", "--json")
        assert named.value("mae") == mae_of("2027-01-01", "2027-02-01")
        overlapping = command("merge", "out", "2027-01-*", "*-01-02", "2027-01-01", "--json")
        assert overlapping.value("mae") == mae_of("2027-01-01", "2027-01-02")
        assert command("merge", "out", "--json").value("mae") == mae_of(*DAYS)

    def test_a_pattern_passes_over_earlier_roll_ups(self, command):
        for _ in range(2):
            month = command("merge", "out", "2027-01*", "--output", "out", "--run-id", "2027-01", "--json")
            assert month.value("rows") == 4
        assert "Skipped '2027-01'" in month.err
        assert command("merge", "out", "2027-01", "2027-02-01", "--output", "out", "--run-id", "2027").code == 0
        assert command("merge", "out", "--json").value("rows") == 6

    def test_a_roll_up_stands_for_runs_that_are_not_chosen(self, command):
        command("merge", "out", "2027-01-*", "--output", "out", "--run-id", "month-1")
        assert command("merge", "out", "month-*", "2027-02-*", "--json").value("mae") == mae_of(*DAYS)

    @pytest.mark.parametrize(
        "runs", [("2027-01-01", "2027-01-01"), ("month-1", "2027-01-*"), ("month-*", "2027-01-01")]
    )
    def test_rows_are_never_counted_twice(self, command, runs):
        command("merge", "out", "2027-01-*", "--output", "out", "--run-id", "month-1")
        outcome = command("merge", "out", *runs)
        assert (outcome.code, outcome.out) == (2, "")
        assert "2027-01-01" in outcome.err

    def test_a_roll_up_never_replaces_one_of_its_parts(self, command):
        assert command("merge", "out", "--output", "out", "--run-id", "2027-01-01").code == 2
        assert load("out", "2027-01-01")["mae"] == mae_of("2027-01-01")

    def test_another_task_is_refused_before_the_scan_unless_it_may_replace(self, command, scans):
        job, before = (*BINARY, "--output", "out", "--run-id", "2027-01-01"), len(scans)
        assert (command(*job).code, len(scans)) == (2, before)
        assert command(*job, "--replace").code == 0
        assert load("out", "2027-01-01")["roc_auc"] == pytest.approx(roc_auc_score(Y, P))

    def test_a_pattern_that_matches_nothing_lists_the_runs(self, command):
        outcome = command("merge", "out", "2027-01-*", "2026-*")
        assert outcome.code == 2
        assert "matches '2026-*'. It holds '2027-01-01'" in outcome.err

    def test_a_roll_up_is_gated(self, command):
        assert command("merge", "out", "2027-01-*", "--gate", "mae < 2").code == 0
        assert command("merge", "out", "--gate", "mae < 2", "--output", "year").code == 3
        assert load("year")["mae"] == mae_of(*DAYS)

    def test_report_of_the_latest_run_and_of_a_named_one(self, command):
        assert command("report", "out", "--json").value("mae") == mae_of("2027-02-01")
        named = command("report", "out", "--run-id", "2027-01-02", "--report", "page.html", "--json")
        assert named.value("mae") == mae_of("2027-01-02")
        assert "2027-01-02" in Path("page.html").read_text(encoding="utf-8")
        assert command("report", "out", "--run-id", "1999").code == 2
