"""Runs saved through Delta's own Spark library, to a path and to the catalog."""

import re
import shutil
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from sparkeval import StoreError, evaluate, load
from sparkeval.spark.interop import to_arrow
from sparkeval.store import target_locations
from tests.cli.conftest import ROOT, command  # noqa: F401
from tests.cli.test_examples import assert_is_the_payments_history
from tests.connectors.tables import TASK, scores
from tests.store.contract import assert_sound
from tests.store.faults import at_step, kill_at
from tests.store.job import kill, running
from tests.store.sites import Site, make_record
from tests.store.upgrading import assert_history_shows_both, assert_takes_a_new_run, put_sample_in_catalog
from tests.test_history import SAMPLES


@pytest.fixture
def folder(spark, tmp_path, few_tables):
    path = f"{tmp_path}/my runs"
    return Site(path, "delta", lambda name: to_arrow(spark.read.format("delta").load(f"{path}/{name}")), lambda: spark)


@pytest.fixture
def catalog(spark, few_tables):
    base = f"default.ctr{uuid.uuid4().hex}"
    return Site(f"table:{base}", None, lambda name: to_arrow(spark.table(f"{base}_{name}")), lambda: spark)


@pytest.mark.parametrize("kind", ["folder", "catalog"])
def test_a_rerun_is_killed_and_a_rival_lands_while_it_is_repaired(request, kind):
    site, run_id = request.getfixturevalue(kind), "it's ../${env:HOME}\\"
    site.save(run_id)
    kill_at(("commit", "gates"), partial(site.save, run_id, 2))
    assert site.read() == make_record(run_id, 2)
    # The first commit to the table is for the job's own run, and the second repairs the other.
    with at_step(("commit", "metrics"), partial(site.save, run_id, 3), occurrence=2):
        site.save("007")
    site.assert_holds({run_id: 3, "007": 1})


def test_a_save_from_another_thread_keeps_the_earlier_runs(catalog):
    catalog.save("first")
    with ThreadPoolExecutor() as pool:
        pool.submit(catalog.save, "second").result()
    catalog.assert_holds({"first": 1, "second": 1})


def test_rival_threads_that_make_catalog_tables_both_land(catalog):
    with ThreadPoolExecutor() as pool:
        list(pool.map(catalog.save, "ab"))
    catalog.assert_holds({"a": 1, "b": 1})


def test_rival_drivers_both_land_and_a_killed_one_loses_nothing(folder, spark_options):
    with running(folder, ("once", 1, 1), ("again", 1, 100), spark_options=spark_options) as (once, again):
        assert once.wait(300) == 0
        finished = int(again.stdout.readline())
        time.sleep(2)
        assert kill(again) == -signal.SIGKILL
        finished += len(again.stdout.readlines())
    edition = assert_sound(folder, "again", [finished, finished + 1])
    folder.save("next")
    folder.assert_holds({"once": 1, "again": edition, "next": 1})


def test_spark_and_deltalake_take_turns_at_a_target_of_format_1(spark, tmp_path, monkeypatch):
    target = shutil.copytree(SAMPLES / "delta-target", tmp_path / "target")
    result = evaluate(scores(spark), TASK, gates="roc_auc > 0.5")
    result.write(target, run_id="by spark")
    assert load(target, "misspelt gate").passed
    if not target_locations.why_no_deltalake():
        with monkeypatch.context() as patch:
            patch.setattr(target_locations, "has_spark_delta", lambda spark: False)
            load(target, "by spark").write(target, run_id="by spark")
    assert load(target).metrics == result.metrics
    assert spark.read.format("delta").load(f"{target}/runs").count() == 5
    assert spark.read.format("delta").load(f"{target}/metrics").select("run_id", "task").distinct().count() == 5


def test_a_catalog_target_of_format_1_takes_a_new_run(spark, few_tables):
    put_sample_in_catalog(spark, "default.old", "delta")
    assert_takes_a_new_run("table:default.old", lambda: spark.table("default.old_metrics").collect())
    assert_history_shows_both(spark, "default.old_{}".format)


def test_a_save_leaves_what_users_added_to_a_catalog_table(catalog, spark):
    catalog.save("first")
    table = catalog.target.removeprefix("table:") + "_metrics"
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (team = 'ads')")
    catalog.save("second")
    assert spark.sql(f"SHOW TBLPROPERTIES {table} (team)").first().value == "ads"


def test_a_catalog_target_of_parquet_stays_parquet(catalog, spark):
    catalog.format = "parquet"
    catalog.save("first")
    catalog.format = None
    catalog.save("second")
    catalog.assert_holds({"first": 1, "second": 1})
    catalog.format = "delta"
    with pytest.raises(StoreError, match="holds runs as parquet"):
        catalog.check()


def test_the_nightly_page_runs_with_its_catalog_target(spark, command):  # noqa: F811
    page = (ROOT / "docs/nightly-job.md").read_text()
    target = re.search(r"`(table:[\w.]+)`", page)[1].replace("table:ml.", "table:spark_catalog.")
    spark.sql("CREATE DATABASE quality")
    for name in ("conf", "examples"):
        Path(name).symlink_to(ROOT / name)
    # The shell expands the page's commands, and this process runs them, as its catalog lasts.
    echo = "sparkeval() { printf '%s\\t' \"$@\"; echo; }\n"
    script = echo + "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("out/payments", target)
    codes = []
    for line in subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout.splitlines():
        words = line.split("\t")[:-1]
        codes.append(command(*words, *(["--output", target, "--reference", target] if words[0] == "run" else [])).code)
    assert codes == [0, 0, 3, 0, 0]

    (query,) = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    query = re.sub(r"parquet\.`out/payments/(\w+)`", r"quality.payments_\1", query)
    assert_is_the_payments_history(spark.sql(query).collect())
    assert spark.sql("DESCRIBE DETAIL quality.payments_metrics").first().format == "delta"
    assert Path("out/january.html").exists()
