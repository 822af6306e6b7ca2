"""The shipped examples, run on Spark as the docs say."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pytest
import yaml
from sklearn import metrics

from sparkeval import load
from sparkeval.sources.spark.files import has_spark_delta
from sparkeval.spark.interop import to_spark
from sparkeval.version import VERSION
from tests.cli.conftest import ROOT

VISITS = pd.read_csv(ROOT / "examples/visits.csv")


@pytest.fixture
def project(command, spark):
    """The command, in a folder that stands for the project's root."""
    for folder in ("conf", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    return command


def test_binary(project):
    outcome = project("run", "conf/binary.yaml", "--json")
    poor = VISITS[VISITS.health == "poor"]
    logged = outcome.value("roc_auc", model="boosted", slice_key="health", slice_value="poor")
    assert logged == pytest.approx(metrics.roc_auc_score(poor.visited, poor.p_boosted))
    assert Path("out/binary.html").exists()


def test_multiclass(project):
    digits = pd.read_csv("examples/digits.csv")
    expected = metrics.top_k_accuracy_score(digits.digit, digits.filter(regex=r"^p\d"), k=3)
    assert project("run", "conf/multiclass.yaml", "--json").value("top_3_accuracy") == pytest.approx(expected)


def test_regression(project):
    patients = pd.read_csv("examples/diabetes.csv")
    expected = metrics.r2_score(patients.progression, patients.forest)
    assert project("run", "conf/regression.yaml", "--json").value("r2", model="forest") == pytest.approx(expected)


def test_the_nightly_pages_query(project, spark):
    days = ["2027-01-01", "2027-01-02", "2027-01-03"]
    for day in days:
        project("run", "conf/payments.yaml", "--set", f"where=day = '{day}'", "--run-id", day)
    assert project("merge", "out/payments", "2027-01-*", "--output", "out/payments", "--run-id", "2027-01").code == 0

    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/nightly-job.md").read_text(), re.DOTALL)
    assert_is_the_payments_history(spark.sql(query.replace("`out/", f"`{Path.cwd()}/out/")).collect())


def assert_is_the_payments_history(history):
    assert [(row.run_id[-2:], row.passed) for row in history] == [("01", True), ("02", True), ("03", False)]
    labelled = pd.read_csv(ROOT / "examples/payments.csv").dropna(subset="fraud")
    for row in history:
        day = labelled[labelled.day == row.run_id]
        assert row.auc == pytest.approx(metrics.roc_auc_score(day.fraud, day.score), abs=5e-4)


def test_a_missing_column_is_named_without_a_trace(project):
    outcome = project("binary", "examples/visits.csv", "--label", "visted", "--score", "p_boosted")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert "'visited'" in outcome.err


@pytest.fixture
def predictions_table(spark):
    to_spark(spark, pa.Table.from_pandas(VISITS)).write.saveAsTable("default.predictions")
    yield "default.predictions"
    spark.sql("DROP TABLE default.predictions")


def test_the_databricks_notebook(spark, predictions_table, monkeypatch):
    widgets = {"predictions": predictions_table, "target": "table:default.notebook"}
    widgets |= {} if has_spark_delta(spark) else {"format": "parquet"}

    def declare(name, default, *choices):
        widgets.setdefault(name, default)

    shown = []
    dbutils = SimpleNamespace(widgets=SimpleNamespace(text=declare, dropdown=declare, get=widgets.__getitem__))
    runtime = SimpleNamespace(spark=spark, dbutils=dbutils, display=shown.append)
    monkeypatch.setitem(sys.modules, "databricks.sdk.runtime", runtime)
    runpy.run_path(str(ROOT / "examples/databricks/notebook.py"))

    rows = VISITS[VISITS.day == "2027-01-01"]
    saved = load("table:default.notebook", "2027-01-01")
    assert saved.value("brier", model="challenger") == pytest.approx(
        metrics.brier_score_loss(rows.visited, rows.p_boosted)
    )
    assert {row.baseline for row in shown[0].collect()} == {"champion"}


def test_the_databricks_job(command, spark, predictions_table):
    text = (ROOT / "examples/databricks/job.yml").read_text().replace("{{job.parameters.day}}", "2027-01-02")
    assert f"sparkeval-{VERSION}-py3-none-any.whl" in text
    stand_ins = {"/Volumes/ml/quality/conf": str(ROOT / "conf"), "/Volumes/ml/quality/": "", "ml.quality.": "default."}
    for theirs, ours in (stand_ins | ({} if has_spark_delta(spark) else {"=delta": "=parquet"})).items():
        text = text.replace(theirs, ours)
    (task,) = yaml.safe_load(text)["resources"]["jobs"]["sparkeval_nightly"]["tasks"]
    assert command(*task["python_wheel_task"]["parameters"]).code == 0

    rows = VISITS[VISITS.day == "2027-01-02"]
    saved = load("table:default.visits", "2027-01-02").value("roc_auc", model="challenger")
    assert saved == pytest.approx(metrics.roc_auc_score(rows.visited, rows.p_boosted))
    assert Path("reports/2027-01-02.html").exists()
