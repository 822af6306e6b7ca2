import itertools
import os
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import settings

from sparkeval import evaluate
from sparkeval.store import target_locations, targets
from sparkeval.store.backend import SCHEMAS
from sparkeval.tables import WRITTEN
from tests.evaluating import evaluate_compiled, evaluate_in_memory, evaluate_locally, write_parts
from tests.s3_server import s3_bucket, s3_server  # noqa: F401
from tests.sessions import session_options
from tests.store.sites import keep_few_tables

os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["DO_NOT_TRACK"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

_WITHOUT_SPARK = {"kernel": evaluate_locally, "compiled": evaluate_compiled, "memory": evaluate_in_memory}


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="reach Spark through Spark Connect")
    parser.addoption("--remote", help="the URL of a Spark Connect server that is already running")
    parser.addoption("--ansi", choices=["true", "false"], help="set Spark's ANSI mode")
    parser.addoption("--jars", help="a folder of connectors for Spark, which tests/connectors needs")


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name == "connectors" and not config.getoption("jars") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.platform)
        route = item.callspec.params.get("run") if hasattr(item, "callspec") else None
        if route in ("arrow", "compiled") and item.path.parent.name != "engines":
            item.add_marker(pytest.mark.kernel_logic)


@pytest.fixture(scope="session")
def spark_options(request, tmp_path_factory):
    jars = request.config.getoption("jars")
    return session_options(tmp_path_factory.mktemp("warehouse"), jars, lambda: request.getfixturevalue("s3_server"))


@pytest.fixture(scope="session")
def spark(request, spark_options):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder
    options = dict(spark_options)
    if remote := request.config.getoption("remote"):
        builder, options = builder.remote(remote), {}
    else:
        builder = builder.remote("local[2]") if request.config.getoption("connect") else builder.master("local[2]")
    if ansi := request.config.getoption("ansi"):
        options["spark.sql.ansi.enabled"] = ansi
    session = builder.config(map=options).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def without_spark(monkeypatch):
    """Hides the session that an earlier test may have left running."""
    for module in (target_locations, targets):
        monkeypatch.setattr(module, "spark_is_there", lambda: False)


@pytest.fixture
def few_tables():
    whole = [(tables, dict(tables)) for tables in (WRITTEN, SCHEMAS)]
    keep_few_tables()
    yield
    for tables, content in whole:
        tables.clear()
        tables.update(content)


@pytest.fixture(scope="session")
def reference():
    """The folder of public prediction tables and their published values."""
    if "SPARKEVAL_REFERENCE" not in os.environ:
        pytest.skip("SPARKEVAL_REFERENCE does not name the folder of published reference tables")
    return Path(os.environ["SPARKEVAL_REFERENCE"])


@pytest.fixture(params=[*_WITHOUT_SPARK, *(pytest.param(name, marks=pytest.mark.spark) for name in ("sql", "arrow"))])
def run(request, tmp_path, monkeypatch):
    """Evaluates a table or a dict of columns: with no JVM from files and memory, and with each scanner on Spark."""
    if request.param in _WITHOUT_SPARK:
        return _WITHOUT_SPARK[request.param]
    session, folders = request.getfixturevalue("spark"), itertools.count()
    monkeypatch.setattr("sparkeval.engines.choosing._MAX_DRIVER_SCORES", -1)

    def on_spark(table, task, *, parts=1, **options):
        write_parts(pa.table(table), data := tmp_path / f"table-{next(folders)}", parts)
        result = evaluate(data, task, spark=session, scanner=request.param, **options)
        assert (result.info["engine"], result.info["scanner"]) == ("spark", request.param)
        return result

    return on_spark
