"""Parquet through a Spark that has no Delta."""

import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from sparkeval.errors import SetupError, StoreError
from sparkeval.sources.locations import UnreachableError
from sparkeval.sources.spark.files import has_spark_delta
from sparkeval.spark.interop import is_connect, to_arrow
from sparkeval.store import targets
from sparkeval.tables import WRITTEN
from tests.sessions import UNCOMPILED
from tests.store import contract
from tests.store.faults import kill_at
from tests.store.sites import Site, local_site, make_record


@pytest.fixture(autouse=True, scope="module")
def uncompiled(spark):
    for key, value in UNCOMPILED.items():
        spark.conf.set(key, value)
    yield
    for key in UNCOMPILED:
        spark.conf.unset(key)


def out_of_reach(path):
    raise UnreachableError(path)


@pytest.fixture
def new_catalog(spark):
    def make():
        base = f"default.ctr{uuid.uuid4().hex}"
        return Site(f"table:{base}", "parquet", lambda name: to_arrow(spark.table(f"{base}_{name}")), lambda: spark)

    return make


@pytest.fixture
def new_folder(spark, tmp_path, monkeypatch):
    """Folders that only Spark can open."""
    monkeypatch.setattr(targets, "open_filesystem", out_of_reach)
    numbers = itertools.count()

    def make():
        number = next(numbers)

        def read(name):
            return to_arrow(spark.read.parquet(f"{tmp_path}/runs ?{number}?/{name}"))

        return Site(f"{tmp_path}/runs [{number}]", "parquet", read, lambda: spark)

    return make


@pytest.fixture(params=["new_catalog", "new_folder"])
def new_site(request, spark):
    return request.getfixturevalue(request.param)


def test_plain_spark_reads_what_pyarrow_wrote(spark, tmp_path, without_spark):
    site = local_site(tmp_path, "parquet")
    site.save("007")
    site.save("2027-01-01")
    for name in ["metrics", "comparison"]:
        frame = spark.read.parquet(str(tmp_path / name))
        assert frame.columns == WRITTEN[name].names
        assert frame.dtypes[:3] == [("run_id", "string"), ("model", "string"), ("window_start", "timestamp")]
    runs = spark.read.parquet(str(tmp_path / "runs"))
    assert sorted(row.run_id for row in runs.collect()) == ["007", "2027-01-01"]


@pytest.mark.usefixtures("few_tables")
def test_a_killed_rerun_loads_whole_and_the_next_save_repairs_it(new_site):
    site, run_id = new_site(), "it's ../${x}\\"
    site.save(run_id)
    kill_at(("commit", "gates"), partial(site.save, run_id, 2))
    assert site.read() == make_record(run_id, 2)
    assert not site.editions("runs")
    site.save("007")
    site.assert_holds({run_id: 2, "007": 1})


def test_a_catalog_refuses_what_it_cannot_take(spark, new_catalog):
    site = new_catalog()
    theirs = site.target.removeprefix("table:") + "_curves"
    spark.sql(f"CREATE TABLE {theirs} (id INT) USING parquet")
    with pytest.raises(StoreError, match=theirs):
        site.save("run")
    assert not spark.catalog.tableExists(theirs.replace("curves", "sparkeval_records"))
    with pytest.raises(StoreError, match="holds no saved runs"):
        site.read()
    with pytest.raises(StoreError, match=r"schema .*absent.* cannot be found"):
        Site("table:absent.ctr", "parquet", None, site.spark).check()
    site = new_catalog()
    site.format = "delta"
    assert not has_spark_delta(spark)
    with pytest.raises(SetupError, match="needs Delta, which this Spark lacks"):
        site.check()


def test_a_folder_that_only_spark_can_open_is_guarded_too(new_folder, tmp_path):
    site = new_folder()
    (folder := tmp_path / site.target / "deep").mkdir(parents=True)
    (folder / "theirs.csv").write_text("a,b")
    with pytest.raises(StoreError, match=r"theirs\.csv"):
        site.check()


def test_spark_reads_but_never_adds_to_what_pyarrow_wrote(spark, tmp_path, monkeypatch):
    site = local_site(tmp_path, "parquet")
    site.spark = lambda: spark
    site.save("run")
    monkeypatch.setattr(targets, "open_filesystem", out_of_reach)
    assert site.read() == make_record("run")
    with pytest.raises(StoreError, match="written through pyarrow"):
        site.save("other")


@pytest.mark.usefixtures("few_tables")
def test_a_bare_path_is_on_the_cluster_default_file_system(spark, tmp_path):
    if is_connect(spark):
        pytest.skip("A Spark Connect server on this machine is taken to share its disk")
    mounted = tmp_path / "mounted"
    mounted.mkdir()
    bare = tmp_path / "runs"
    settings = {
        f"fs.viewfs.mounttable.cluster.link.{tmp_path}": mounted.as_uri(),
        "fs.defaultFS": "viewfs://cluster",
    }
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        Site(str(bare), "parquet", None, lambda: spark).save("run")
    finally:
        for key in settings:
            spark.conf.unset(key)
    assert not bare.exists()
    site = local_site(mounted / "runs", "parquet")
    site.spark = lambda: spark
    site.assert_holds({"run": 1})


@pytest.mark.platform
class TestBasics(contract.Basics):
    pass


@pytest.mark.platform
@pytest.mark.usefixtures("few_tables")
class TestFaults(contract.Kills, contract.Races):
    def kills_at(self, steps, number):
        """A kill just after a write leaves the same tables as one just before the next, and Spark is slow."""
        return steps[number][0] != "written" or number == len(steps) - 1


@pytest.mark.platform
@pytest.mark.usefixtures("few_tables")
@pytest.mark.parametrize("new_site", ["new_catalog"], indirect=True)
class TestText(contract.Text):
    """Only a catalog puts a run's id into statements."""


@pytest.mark.platform
@pytest.mark.usefixtures("few_tables")
def test_threads_that_make_the_target_together_both_land(new_site):
    site = new_site()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda run_id: [site.save(run_id, edition) for edition in (1, 3)], "ab"))
    site.assert_holds({"a": 3, "b": 3})
