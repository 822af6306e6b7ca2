"""The streamed route: Spark computes the rows, and hands them to the kernel as Arrow batches."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from sparkeval.core.bound import Scanned
from sparkeval.core.plan import Plan
from sparkeval.engines.arrow import KernelEngine
from sparkeval.engines.kernel import stages
from sparkeval.engines.kernel.reader import streamed_batches
from sparkeval.engines.kernel.stages import Packet
from sparkeval.engines.spark.inputs import plan_inputs
from sparkeval.engines.spark.job import Job, failing_over
from sparkeval.engines.spark.sizing import Size
from sparkeval.sources.fragments import batch_rows
from sparkeval.sources.source import Source
from sparkeval.spark.batching import batched_by_rows
from sparkeval.spark.interop import is_connect, to_arrow
from sparkeval.spark.shipping import BatchFunction

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The most input for one task. Long tasks save fixed costs and cells to merge, but take longer to redo if lost.
_MAX_TASK_BYTES = 2**29
# A guess for a Spark Connect client, which cannot see the cores that decide how Spark splits its input.
_USUAL_TASK_BYTES = 2**25


class StreamedEngine(KernelEngine):
    name = "spark"

    def __init__(self, size: Size) -> None:
        self._size = size

    def run(self, source: Source, plan: Plan) -> list[Scanned]:
        return self.run_kernel(plan, partial(self._packets, source))

    def _packets(self, source: Source, plan: Plan) -> list[Packet]:
        rows, job = self._job(plan_inputs(source.frame, plan), plan, source.known_rows)
        return run_streamed(
            job, rows, partial(_tallying, plan, job.buckets), self._size, batch_rows(plan.vector_length)
        )

    def _job(self, rows: DataFrame, plan: Plan, known_rows: int | None) -> tuple[DataFrame, Job]:
        """The rows and their job. The rows are coalesced where that leaves no core idle while Spark computes them."""
        size = self._size
        if size.input_bytes is None:
            return rows, Job.of_unknown_size(plan)
        if size.suits_one_task:
            rows, tasks = rows.coalesce(1), 1
        elif is_connect(rows) or not size.is_predictable:
            tasks = math.ceil(size.input_bytes / _USUAL_TASK_BYTES)
        else:
            cores = rows.sparkSession.sparkContext.defaultParallelism
            tasks = cores * math.ceil(size.input_bytes / (cores * _MAX_TASK_BYTES))
            rows = rows.coalesce(tasks)
        return rows, Job.of(plan, tasks, size.input_bytes, known_rows)


def run_streamed(job: Job, rows: DataFrame, tally: BatchFunction, size: Size, max_batch_rows: int) -> list[Packet]:
    """Runs `tally` on the rows inside Spark's tasks, and returns the merged cells. Raises NeedsSpark if that fails."""
    with failing_over("the kernel could not run on the executors"):
        packets = job.packets(rows, tally)
        # Batch sizes also apply to the DataFrame's own Python functions, which may rely on the caller's settings.
        if size.runs_python or size.is_small:
            return job.merged(to_arrow(packets))
        with batched_by_rows(packets, max_batch_rows) as quicker:
            return job.merged(to_arrow(quicker))


def _tallying(plan: Plan, buckets: int, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    batches = streamed_batches(plan.columns(), rows, batch_rows(plan.vector_length))
    return stages.as_batches(stages.tally_batches(plan, batches, buckets))
