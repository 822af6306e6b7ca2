"""The kernel over queries that Spark computes. One shuffle brings the rows of a query's items to the same task."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from sparkeval.core.plan import Plan
from sparkeval.engines.kernel import stages
from sparkeval.engines.kernel.reader import streamed_batches
from sparkeval.engines.kernel.stages import Packet
from sparkeval.engines.queries import lists, partitioning
from sparkeval.engines.queries.stage import Stage
from sparkeval.engines.spark.inputs import input_names, plan_inputs
from sparkeval.engines.spark.job import Job
from sparkeval.engines.spark.sizing import size_of
from sparkeval.engines.spark.sql.items import item_rows
from sparkeval.engines.spark.streamed import run_streamed
from sparkeval.sources.fragments import batch_rows
from sparkeval.sources.source import Source
from sparkeval.spark.shipping import task_count

# Ranking a row is about this many times the work of tallying one.
_WORK = 8
# A guess at the length of a list, which sets how many rows Spark sends at once.
_USUAL_IDS = 64


def packets(source: Source, stage: Stage, plan: Plan) -> list[Packet]:
    """The merged cells of `plan`, which is the stage's own with its scans shared."""
    size = size_of(source.frame)
    if size.input_bytes is None or not size.is_predictable:
        job = Job.of_unknown_size(plan)
    else:
        tasks = task_count(source.frame.sparkSession, size.input_bytes * _WORK)
        job = Job.of(plan, tasks, size.input_bytes, source.known_rows)
    if stage.key:
        rows, key = item_rows(source.frame, stage), input_names(stage.source)[stage.key[0]]
        rows = rows.repartition(job.tasks, key) if job.tasks else rows.repartition(key)
    else:
        rows = plan_inputs(source.frame, stage.source)
        rows = rows.coalesce(job.tasks) if job.tasks else rows
    return run_streamed(job, rows, partial(_tallying, stage, plan, job.buckets), size, _batch_rows(stage))


def _tallying(stage: Stage, plan: Plan, buckets: int, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    batches = streamed_batches(stage.columns, rows, _batch_rows(stage))
    if stage.key:
        queries = partitioning.query_rows(stage, partitioning.item_rows(stage, batches))
    else:
        queries = lists.query_rows(stage, batches)
    return stages.as_batches(stages.tally_batches(plan, queries, buckets))


def _batch_rows(stage: Stage) -> int:
    return batch_rows(0 if stage.key else max(stage.source.vector_length, _USUAL_IDS))
