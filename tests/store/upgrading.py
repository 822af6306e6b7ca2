"""Adds a run to a target of format 1. The target is the sample's tables, put where a backend keeps them."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from sparkeval import Binary, Regression, load
from sparkeval.spark.interop import to_spark
from sparkeval.store.backend import SCHEMAS, file_name
from tests.cli.conftest import ROOT
from tests.evaluating import evaluate_in_memory
from tests.oracles import predictions
from tests.test_history import SAMPLES

SAMPLE_TABLES = [name for name in SCHEMAS if (SAMPLES / "target" / name).exists()]


def sample_rows(name):
    """Without a column from the middle of some tables, as if that were new as well."""
    rows = pq.read_table(SAMPLES / "target" / name)
    return rows.select([column for column in rows.column_names if column not in ("error_bound", "scanner")])


def sample_frame(spark, name, *, is_partitioned):
    rows = sample_rows(name)
    keys = rows.select([key for key in ("run_id", "attempt") if key == "run_id" or name == "sparkeval_records"])
    run_keys = [[file_name(key) for key in keys.to_pylist()]]
    return to_spark(
        spark, rows.append_column("run_key", pa.chunked_array(run_keys, pa.string())) if is_partitioned else rows
    )


def put_sample_in_catalog(spark, base, format):
    for name in SAMPLE_TABLES:
        writer = sample_frame(spark, name, is_partitioned=format == "parquet").write.format(format)
        writer.partitionBy(*["run_key"] * (format == "parquet")).saveAsTable(f"{base}_{name}")


def assert_takes_a_new_run(target, read_metrics):
    """`read_metrics` gives that table's rows as a user's query would."""
    before = load(target, "binary")
    tasks = {"click": Binary("y", "s"), "watch": Regression("amount", "estimate")}
    result = evaluate_in_memory(predictions(50), tasks)
    result.write(target, run_id="new")
    rows = read_metrics()
    names = ["task", "metric", "value", "error_bound", "row_count", "note"]
    new = {tuple(row[name] for name in names) for row in rows if row["run_id"] == "new"}
    assert new == {tuple(row[name] for name in names) for row in result.metrics.to_pylist()}
    runs = {("binary", None), ("multiclass", None), ("regression", None), ("new", "click"), ("new", "watch")}
    assert {(row["run_id"], row["task"]) for row in rows} == runs
    old = sorted(row["value"] or 0 for row in rows if row["run_id"] != "new")
    assert old == sorted(value or 0 for value in sample_rows("metrics")["value"].to_pylist())
    assert (load(target, "binary").gates, load(target).info["rows"]) == (before.gates, 50)


def assert_history_shows_both(spark, table):
    """Runs the docs' query. `table` gives a result table's name in SQL."""
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/storage.md").read_text(), re.DOTALL)
    history = spark.sql(re.sub(r"ml\.quality\.ctr_(\w+)", lambda match: table(match[1]), query)).collect()
    new = predictions(50)
    assert {row.run_id for row in history} == {"binary", "multiclass", "new"}
    assert history[-1].value == pytest.approx(roc_auc_score(new["y"], new["s"]))
