"""Databricks and the clouds, as far as mocks on this machine can play them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.fs
import pytest

from sparkeval import Binary, DataError, Regression, SetupError, evaluate, load
from sparkeval.engines.spark import sizing
from sparkeval.sources import locations, resolve
from sparkeval.store import target_locations, targets
from sparkeval.store.spark_delta import is_delta_table
from tests.evaluating import evaluate_locally
from tests.sources.sources import TASK, opened, write_parquet, write_text


@pytest.fixture
def left_to_spark(monkeypatch):
    """Gives the paths that Spark is asked to read by itself."""

    def spark_source(paths, *rest):
        return SimpleNamespace(paths=paths, snapshot=True)

    monkeypatch.setattr(resolve, "spark_source", spark_source)
    return lambda path, spark: opened(path, spark).paths


@pytest.fixture
def databricks(monkeypatch):
    """A session on a cluster that has Delta."""
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "16.4")
    monkeypatch.setattr(target_locations, "has_spark_delta", lambda spark: True)
    monkeypatch.setattr(target_locations, "SparkDeltaFolder", lambda target, spark, path: path)
    return SimpleNamespace()


@pytest.mark.parametrize(
    ("path", "here", "for_spark"),
    [
        ("/dbfs/runs", "/dbfs/runs", "dbfs:/runs"),
        ("/Workspace/me/runs", "/Workspace/me/runs", "file:///Workspace/me/runs"),
        ("/Volumes/c/s/v/runs", "/Volumes/c/s/v/runs", "/Volumes/c/s/v/runs"),
        ("~/runs", "/home/me/runs", "file:///home/me/runs"),
    ],
)
def test_a_mounted_path_is_one_place_to_python_and_spark(databricks, monkeypatch, path, here, for_spark):
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setattr("os.path.isdir", lambda path: True)
    target = targets._locate(path, lambda: databricks)
    assert (target.root, target.backend("delta")) == (here, for_spark)

    monkeypatch.setattr(resolve, "list_files", lambda place, paths: (paths[0], place.url(paths[0])))
    monkeypatch.setattr(resolve, "_open_listing", lambda listing, *rest: SimpleNamespace(snapshot=listing))
    assert opened(path, databricks).snapshot == (here, for_spark)


def test_dbfs_without_its_mount_is_left_to_spark(databricks, left_to_spark):
    assert left_to_spark("/dbfs/scores", databricks) == ["dbfs:/scores"]
    assert targets._locate("/dbfs/runs", lambda: databricks).path == "dbfs:/runs"


def test_a_folder_of_parquet_is_no_delta_table_on_databricks():
    from pyspark.errors import AnalysisException

    def load(path):
        raise AnalysisException("[DELTA_MISSING_TRANSACTION_LOG] Incompatible format detected.\n\nYou are trying to")

    spark = SimpleNamespace(read=SimpleNamespace(format=lambda name: SimpleNamespace(load=load)))
    assert not is_delta_table(spark, "dbfs:/runs/sparkeval_records")


@pytest.mark.parametrize(
    "url", ["abfss://box@account.dfs.core.windows.net/a b/runs", "hdfs://node:8020/a b/runs", "gs://bucket/a b/runs"]
)
def test_a_delta_target_keeps_its_host(monkeypatch, without_spark, url):
    deltalake, asked = pytest.importorskip("deltalake"), []
    monkeypatch.setattr(deltalake.DeltaTable, "is_deltatable", asked.append)
    folder = target_locations.ArrowFolder(url, None, SimpleNamespace(type_name="other"), "/a b/runs", url)
    folder.backend("delta").read("runs", ["run_id"], {})
    assert asked == [url.replace(" ", "%20") + "/runs"]


def test_an_old_deltalake_is_not_used(tmp_path, spark, monkeypatch, without_spark):
    pytest.importorskip("deltalake").write_deltalake(tmp_path / "table", pa.table({"y": [1], "p": [0.5]}))
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "1.1.4" if name == "deltalake" else version(name))
    with pytest.raises(SetupError, match=r"deltalake 1\.1\.4 is older than 1\.8"):
        evaluate(tmp_path / "table", TASK, spark=spark)
    with pytest.raises(SetupError, match=r"deltalake 1\.1\.4"):
        evaluate_locally({"y": [1], "p": [0.5]}, TASK).write(tmp_path / "runs", "delta")


class _Unavailable(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(503)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


def test_google_storage_that_gives_no_token_is_soon_left_to_spark(tmp_path, monkeypatch, left_to_spark):
    server = HTTPServer(("127.0.0.1", 0), _Unavailable)
    host = f"127.0.0.1:{server.server_port}"
    user = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "testing")
    keys = json.dumps(user | {"type": "authorized_user", "token_uri": f"http://{host}/token"})
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(write_text(tmp_path / "keys.json", keys)))
    monkeypatch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", f"http://{host}")
    for name in ("GCE_METADATA_ROOT", "GCE_METADATA_HOST"):
        monkeypatch.setenv(name, host)
    # pyarrow's own limit is 15 minutes, for which the rest of this test would hang.
    options = locations.open_filesystem("gs://bucket/scores")[0].__reduce__()[1][0]
    assert 0 < options["retry_time_limit"].total_seconds() < 10
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        assert left_to_spark("gs://bucket/scores", SimpleNamespace()) == ["gs://bucket/scores"]
    finally:
        server.shutdown()


class _ListsButDenies(pa.fs.FSSpecHandler):
    """This machine's files, of which those with `denied` in their name can be listed and not opened."""

    def __init__(self):
        self.local = pa.fs.LocalFileSystem()

    def get_type_name(self):
        return "local"

    def get_file_info(self, paths):
        return self.local.get_file_info(paths)

    def get_file_info_selector(self, selector):
        return self.local.get_file_info(selector)

    def open_input_file(self, path):
        if "denied" in path:
            raise OSError("AWS Error ACCESS_DENIED during GetObject operation")
        return self.local.open_input_file(path)

    open_input_stream = open_input_file


@pytest.mark.parametrize("names", [["denied.parquet"], ["a.parquet", "denied.parquet"], ["denied.csv"]], ids=str)
def test_spark_reads_a_file_that_pyarrow_may_only_list(tmp_path, spark, monkeypatch, names):
    for name in names:
        write_text(tmp_path / name, "y,p\n1,0.5\n") if name.endswith("csv") else write_parquet(tmp_path / name)
    filesystem = pa.fs.PyFileSystem(_ListsButDenies())
    monkeypatch.setattr(
        "sparkeval.sources.listing.open_filesystem", lambda path: (filesystem, path.removeprefix("file:"))
    )
    result = evaluate(tmp_path, TASK, spark=spark)
    assert (result["rows"], result.info["scanner"]) == (len(names), "sql")


def test_spark_loads_a_run_that_pyarrow_may_only_list(tmp_path, spark, monkeypatch):
    evaluate_locally({"y": [1], "p": [0.5]}, TASK).write(tmp_path / "denied")
    filesystem = pa.fs.PyFileSystem(_ListsButDenies())
    monkeypatch.setattr(targets, "open_filesystem", lambda path: (filesystem, path))
    assert load(tmp_path / "denied", spark=spark)["rows"] == 1


def test_a_filtered_table_is_never_read_by_one_task(spark, monkeypatch):
    """Whatever the plan calls its filter. The rows that it keeps are at the very end."""
    monkeypatch.setattr("sparkeval.engines.choosing.size_of", lambda frame: sizing.Size(is_worth_sampling=True))
    frame = spark.range(0, 800, 1, 8).where("id + rand(1) >= 798").selectExpr("id AS y", "id AS p", "id % 2 AS g")
    monkeypatch.setattr(type(frame), "coalesce", lambda frame, tasks: pytest.fail(f"{tasks} task reads it all"))
    assert evaluate(frame, Regression("y", "p"), slices="g")["rows"] == 2


def test_a_column_of_ids_is_refused_from_the_first_rows(spark):
    frame = spark.range(0, 10**12, 1, 10**4).selectExpr("id % 2 AS y", "0.5D AS p", "id")
    with pytest.raises(DataError, match="'id' makes more than 250,000 slices"):
        evaluate(frame, Binary("y", "p"), slices="id")
