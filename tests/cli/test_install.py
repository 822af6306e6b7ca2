"""The package, installed into new environments outside the checkout."""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.cli.conftest import ROOT
from tests.cli.processes import run_process

pytestmark = pytest.mark.platform

DATA = ROOT / "examples/visits.csv"
JOB = ("binary", DATA, "--label", "visited", "--score", "p_boosted", "--json")


def succeed(*arguments, cwd):
    outcome = run_process(*arguments, cwd=cwd, PYTHONPATH="")
    assert outcome.code == 0, outcome.out + outcome.err
    return outcome


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files that git does not ignore, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    names = succeed("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).out.splitlines()
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    succeed("git", "init", cwd=folder)
    succeed("git", "add", ".", cwd=folder)
    succeed("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def install(tmp_path):
    """Installs a requirement into this test's environment, and gives the path of the command."""
    succeed(sys.executable, "-m", "venv", "env", cwd=tmp_path)

    def into_environment(requirement):
        succeed(tmp_path / "env/bin/pip", "install", "--no-compile", requirement, cwd=tmp_path)
        return tmp_path / "env/bin/sparkeval"

    yield into_environment
    shutil.rmtree(tmp_path / "env")


def assert_runs_the_main_job(command, folder):
    kind = "delta" if sys.version_info >= (3, 11) else "parquet"
    outcome = succeed(command, *JOB, "--output", "out", "--output-format", kind, "--report", "page.html", cwd=folder)
    visits = pd.read_csv(DATA)
    assert outcome.value("roc_auc") == pytest.approx(roc_auc_score(visits.visited, visits.p_boosted))
    assert (folder / "page.html").exists()


def run_the_tutorial(folder, *options):
    empty = Path(tempfile.mkdtemp(dir=folder))
    succeed(folder / "env/bin/python", ROOT / "tests/docs/examples.py", ROOT / "docs/tutorial.md", *options, cwd=empty)
    assert (empty / "report.html").exists()


def test_a_wheel_needs_no_pyspark_and_brings_it_only_with_an_extra(install, wheel, tmp_path):
    command = install(f"{wheel}[report,delta]")
    assert_runs_the_main_job(command, tmp_path)
    on_spark = run_process(command, *JOB, "--scanner", "sql", cwd=tmp_path, PYTHONPATH="")
    assert (on_spark.code, on_spark.err.count("\n")) == (1, 1)
    assert "pyspark is not installed" in on_spark.err
    install(f"{wheel}[spark]")
    run_the_tutorial(tmp_path, "--submit")


def test_from_a_git_url(install, repository, tmp_path):
    # Older versions of pip refuse a URL with no host.
    url = repository.as_uri().replace("file://", "git+file://localhost", 1)
    install(f"sparkeval[report] @ {url}")
    run_the_tutorial(tmp_path)
