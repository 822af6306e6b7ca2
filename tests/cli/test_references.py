"""A job that compares itself with an earlier run, and the list of a target's runs."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from sparkeval import Binary, Fairness, Gate, StoreError, evaluate, load, previous_run
from sparkeval.cli.arguments import job_of, parse
from tests.cli.conftest import ROOT
from tests.evaluating import no_spark

DATA = ROOT / "examples/payments.csv"
PAYMENTS = pd.read_csv(DATA)


@pytest.fixture
def night(command, without_spark):
    def run(day, *flags, label="fraud"):
        job = ["binary", DATA, "--label", label, "--score", "score", "--on-missing-label", "pending"]
        with no_spark():
            return command(
                *job, "--where", f"day = '2027-01-0{day}'", "--output", "runs", "--run-id", f"day {day}", *flags
            )

    return run


def scores(day):
    return PAYMENTS.score[PAYMENTS.day == f"2027-01-0{day}"]


WATCHING = ("--reference", "runs", "--gate", "score_ks < 0.1", "--json")


def test_the_first_night_passes_and_so_does_its_rerun(night):
    for flags in ((), ("--reference-run-id", "day 0")):
        assert night(1, *WATCHING, *flags).code == 0
    (check,) = load("runs").gates.to_pylist()
    assert (check["passed"], check["note"]) == (None, "not applicable, as there is no earlier run to compare with")
    assert night(1, *WATCHING, "--gate", "roc_auc > 0.99").code == 3


def test_the_reference_is_the_last_earlier_run_that_fits_and_is_no_roll_up(night, command):
    night(1)
    night(2, label="amount > 100")
    night(3)
    assert command("merge", "runs", "day 1", "--output", "runs", "--run-id", "day 2 and before").code == 0
    outcome = night(3, *WATCHING)
    assert (outcome.code, load("runs", "day 3").info["reference"]["run_id"]) == (3, "day 1")
    assert outcome.value("score_ks") == pytest.approx(stats.ks_2samp(scores(3), scores(1)).statistic)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--reference", "rnus"), "holds no run before 'day 2'"),
        (("--reference", "runs", "--reference-run-id", "day 0"), "holds no run 'day 0'"),
        (("--reference", "runs", "--reference-run-id", "day 2"), "which is this run"),
        (("--reference", "runs", "--weight", "amount"), "'day 1' is the last, and its weight is None"),
        (("--reference-run-id", "day 1"), "needs --reference as well"),
    ],
)
def test_any_other_missing_reference_is_an_error(night, flags, cause):
    night(1)
    outcome = night(2, *flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


def test_in_python_a_first_run_goes_only_to_the_target_that_lacked_one(tmp_path, without_spark):
    def result():
        reference = previous_run(tmp_path / "runs", before="2")
        return evaluate({"y": [0, 1], "s": [0.2, 0.7]}, Binary("y", "s"), reference=reference)

    with pytest.raises(StoreError, match="holds no earlier run, and is not the target"):
        result().write(tmp_path / "rnus")
    result().write(tmp_path / "runs", run_id="1")
    assert result()["score_ks"] == 0


def test_history(night, command):
    for day in (3, 1, 2):
        night(day, "--gate", "roc_auc > 0.86", "--slice", "country")
    lines = command("history", "runs").out.splitlines()
    for day, verdict, line in zip((1, 2, 3), ("passed", "passed", "FAILED"), lines[2:], strict=True):
        rows = PAYMENTS[PAYMENTS.day == f"2027-01-0{day}"].dropna()
        assert line.split()[1:5] == [
            str(day),
            verdict,
            f"{len(rows):,}",
            f"{roc_auc_score(rows.fraud, rows.score):.4f}",
        ]
    assert [row["passed"] for row in command("history", "runs", "--json").rows if row["metric"] == "roc_auc"] == [
        True,
        True,
        False,
    ]
    assert command("history", "nowhere").code == 2
    pytest.importorskip("plotly")
    assert command("history", "runs", "--report", "pages/history.html").code == 0
    assert "of which 1 failed" in Path("pages/history.html").read_text()


def test_the_flags():
    job = job_of(
        parse(
            shlex.split(
                "binary --gate 'f1 > 0' --gate-windows data --label y --score s --cost-fp 2.5 --cost-fn amount "
                "--search a b --fairness sex --fairness-favourable negative --fairness age --fairness-min-rows 5 "
                "--window day --gate 'f1 > 0.1' --gate-windows latest --operating-points-by-slice --negative-rate 0.1"
            )
        )
    )
    task = Binary("y", "s", cost_fp=2.5, cost_fn="amount", operating_points_by_slice=True, negative_rate=0.1)
    assert (job.data, job.settings.task, job.settings.search) == ("data", task, ("a", "b"))
    assert job.settings.fairness == (Fairness("sex", favourable="negative"), Fairness("age", min_rows=5))
    assert job.settings.gates == (Gate("f1 > 0", windows=True), Gate("f1 > 0.1", windows="latest"))
