"""A target of format 1 takes new runs, and then shows both."""

import os
import shutil

import pyarrow.parquet as pq
import pytest

from sparkeval.store import targets
from sparkeval.store.backend import SCHEMAS
from tests.store.sites import local_site, read_delta
from tests.store.test_spark import out_of_reach
from tests.store.upgrading import (
    SAMPLE_TABLES,
    assert_history_shows_both,
    assert_takes_a_new_run,
    put_sample_in_catalog,
    sample_frame,
    sample_rows,
)
from tests.test_history import SAMPLES


def test_a_folder_of_parquet(tmp_path, without_spark):
    target = shutil.copytree(SAMPLES / "target", tmp_path / "target")
    assert_takes_a_new_run(target, lambda: pq.read_table(target / "metrics").to_pylist())
    for name in SAMPLE_TABLES:
        schema = SCHEMAS[name]
        assert all(pq.read_schema(file) == schema for file in (target / name).glob("*.parquet"))


def test_the_next_save_finishes_an_upgrade_that_was_killed_and_leaves_a_damaged_file(tmp_path, without_spark):
    target = shutil.copytree(SAMPLES / "target", tmp_path / "target")
    damaged, upgraded, narrow = sorted((target / "metrics").iterdir())
    damaged.write_bytes(b"PAR1")
    os.utime(damaged, (0, 0))
    pq.write_table(pq.read_table(upgraded, schema=SCHEMAS["metrics"]), upgraded)
    local_site(target, "parquet").save("new")
    assert (damaged.read_bytes(), pq.read_schema(narrow)) == (b"PAR1", SCHEMAS["metrics"])


def test_a_folder_of_delta(tmp_path, without_spark):
    deltalake = pytest.importorskip("deltalake")
    for name in SAMPLE_TABLES:
        deltalake.write_deltalake(tmp_path / name, sample_rows(name))
    assert_takes_a_new_run(tmp_path, lambda: read_delta(tmp_path / "metrics").to_pylist())


def test_a_catalog_of_parquet(spark, few_tables):
    put_sample_in_catalog(spark, "default.old", "parquet")
    assert_takes_a_new_run("table:default.old", lambda: spark.table("default.old_metrics").collect())
    assert_history_shows_both(spark, "default.old_{}".format)


def test_a_folder_that_only_spark_can_open(spark, tmp_path, monkeypatch, few_tables):
    monkeypatch.setattr(targets, "open_filesystem", out_of_reach)
    for name in SAMPLE_TABLES:
        sample_frame(spark, name, is_partitioned=True).write.parquet(str(tmp_path / name), partitionBy="run_key")
    assert_takes_a_new_run(tmp_path, lambda: spark.read.parquet(str(tmp_path / "metrics"), mergeSchema=True).collect())
    assert_history_shows_both(spark, lambda name: f"parquet.`{tmp_path / name}`")
