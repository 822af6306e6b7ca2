import json
import sys
import zipfile

import pytest
from pyarrow import csv, parquet

from sparkeval import load
from tests.cli.conftest import ROOT
from tests.cli.processes import BIN, run_process

pytestmark = pytest.mark.platform

FLAGS = {
    "two_class_example.csv": "binary --label truth --score Class1 --positive Class1",
    "hpc_cv.csv": "multiclass --label obs --prediction pred --probabilities VF=VF F=F M=M L=L "
    "--classes VF F M L --slice Resample",
    "mtcars.csv": "regression --label mpg --prediction prediction",
}


def submit(folder, *arguments, options=()):
    job = (BIN / "spark-submit", "--conf", "spark.ui.enabled=false", *options, ROOT / "jobs/evaluate.py")
    return run_process(*job, *arguments, cwd=folder, PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")


def submit_reference(folder, name, data, *flags, options=()):
    kind, *task = FLAGS[name].split()
    outcome = submit(folder, kind, data, *task, "--output", "out", "--json", *flags, options=options)
    assert outcome.code == 0, outcome.out + outcome.err
    return outcome


def assert_published(outcome, reference, name):
    (entry,) = [entry for entry in json.loads((reference / "published.json").read_text()) if entry["file"] == name]
    for expected in entry["runs"][0]["expect"]:
        ((key, value),) = expected.get("slice", {None: None}).items()
        found = outcome.value(expected["metric"], slice_key=key, slice_value=value)
        assert found == pytest.approx(expected["value"], abs=expected["tolerance"]), expected


def in_any_order(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


@pytest.mark.parametrize("name", FLAGS)
def test_a_csv_gives_the_published_values_and_parquet_that_spark_reads(name, reference, tmp_path, spark):
    outcome = submit_reference(tmp_path, name, reference / name)
    assert_published(outcome, reference, name)
    written = spark.read.parquet(str(tmp_path / "out/metrics")).collect()
    assert in_any_order(row.asDict() for row in written) == in_any_order(outcome.rows)


@pytest.fixture(scope="module")
def package_zip(tmp_path_factory):
    """The package under a version of its own, which tells it from the installed one."""
    path = tmp_path_factory.mktemp("shipped") / "sparkeval.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for file in (ROOT / "sparkeval").rglob("*"):
            if file == ROOT / "sparkeval/version.py":
                archive.writestr("sparkeval/version.py", f'{file.read_text()}\nVERSION = "0+zip"\n')
            elif "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(ROOT))
    return path


def test_from_a_zip_the_arrow_scanner_gives_them_too_and_writes_delta(reference, tmp_path, package_zip):
    deltalake, name = pytest.importorskip("deltalake"), "hpc_cv.csv"
    parquet.write_table(csv.read_csv(reference / name), tmp_path / "copy.parquet")
    flags = ("--output-format", "delta", "--report", "page.html")
    outcome = submit_reference(tmp_path, name, "copy.parquet", *flags, options=("--py-files", package_zip))
    assert_published(outcome, reference, name)
    info = load(tmp_path / "out").info
    assert (info["scanner"], info["version"]) == ("arrow", "0+zip")
    written = deltalake.DeltaTable(tmp_path / "out/metrics").to_pyarrow_table(engine="datafusion")
    assert in_any_order(written.to_pylist()) == in_any_order(outcome.rows)
    assert "<style" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--gate", "mae < 0"], 3, "mae < 0"),
        (["--where", "no_such_column > 1"], 2, "no_such_column"),
        (["--slise", "age"], 2, "--slice"),
    ],
)
def test_a_failure_keeps_its_exit_code_and_stays_off_standard_output(tmp_path, flags, code, message):
    task = ("--label", "progression", "--prediction", "ridge", "--json")
    outcome = submit(tmp_path, "regression", ROOT / "examples/diabetes.csv", *task, *flags)
    (told,) = [line for line in outcome.err.splitlines() if line.startswith("sparkeval: ")]
    assert outcome.code == code
    assert message in outcome.err.partition(told[:11])[2]
    assert bool(outcome.rows) == (code == 3)
    assert "py4j" not in outcome.err
