"""The kernel as a Spark job: tasks tally their rows, and the driver or a second stage merges their cells."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from sparkeval.core.plan import Plan
from sparkeval.engines.kernel import stages
from sparkeval.engines.kernel.stages import Packet
from sparkeval.errors import DataError
from sparkeval.sources.source import NeedsSpark
from sparkeval.spark.interop import spark_errors, spark_message
from sparkeval.spark.shipping import BatchFunction, shipped

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# A bucket's cells are merged at once, and a small input with many slices can have a cell for each row.
_BUCKET_BYTES, _MIN_BUCKETS, _MAX_BUCKETS = 40 * 2**20, 16, 256
_MAX_TASKS_MERGED_ON_DRIVER = 32
# A task's cells grow with the square of the classes: ten make about 30 MB.
_MAX_CLASS_PAIRS_MERGED_ON_DRIVER = 400
_MAX_ROWS_MERGED_ON_DRIVER = 2_000_000


class Job(NamedTuple):
    plan: Plan
    # None if Spark decides, from an input of unknown size.
    tasks: int | None
    # The parts into which each task splits its cells for the second stage. With one, the driver merges them.
    buckets: int

    @classmethod
    def of(cls, plan: Plan, tasks: int, size: int, known_rows: int | None) -> Job:
        """`size` is that of the input, in bytes."""
        buckets = min(max(2 * tasks, _MIN_BUCKETS, size // _BUCKET_BYTES), _MAX_BUCKETS)
        return cls(plan, tasks, 1 if _driver_can_merge(plan, tasks, known_rows) else buckets)

    @classmethod
    def of_unknown_size(cls, plan: Plan) -> Job:
        return cls(plan, None, _MAX_BUCKETS // 4)

    def packets(self, rows: DataFrame, tally: BatchFunction) -> DataFrame:
        """The DataFrame of packets: `tally` over the rows, then a shuffle and a merge if there are several buckets."""
        packets = rows.mapInArrow(shipped(tally), stages.PACKET_SCHEMA)
        if self.buckets == 1:
            return packets
        # With no number of partitions, Spark coalesces those that turn out small.
        keys = ("output", "bucket")
        shuffled = (
            packets.repartition(min(self.tasks, self.buckets), *keys) if self.tasks else packets.repartition(*keys)
        )
        merge = partial(stages.merging, self.plan, self.buckets)
        return shuffled.sortWithinPartitions(*keys).mapInArrow(shipped(merge), stages.PACKET_SCHEMA)

    def merged(self, collected: pa.Table) -> list[Packet]:
        """The merged packets, from the collected rows of `packets`. Raises any error that a task sent instead."""
        received = list(stages.packets_in(collected.to_batches()))
        for packet in received:
            if packet.output in (stages.REFUSED, stages.UNREADABLE):
                kind = DataError if packet.output == stages.REFUSED else NeedsSpark
                raise kind(packet.cells.to_pybytes().decode())
        return stages.merge_all(self.plan, received) if self.buckets == 1 else received


def _driver_can_merge(plan: Plan, tasks: int, known_rows: int | None) -> bool:
    if known_rows is not None and known_rows * max(plan.vector_length, 1) <= _MAX_ROWS_MERGED_ON_DRIVER:
        return True
    if plan.unbounded or any(table.grouping or (table.name == "confusion" and table.labels) for table in plan.tables):
        return False
    return tasks <= _MAX_TASKS_MERGED_ON_DRIVER and tasks * plan.vector_length**2 <= _MAX_CLASS_PAIRS_MERGED_ON_DRIVER


@contextmanager
def failing_over(problem: str) -> Iterator[None]:
    """Turns a failed job into NeedsSpark, so that another route is tried, unless someone cancelled it."""
    failures: tuple[type[Exception], ...] = (ImportError, *spark_errors())
    try:
        yield
    except failures as error:
        if "cancel" in spark_message(error).lower():
            raise
        raise NeedsSpark(f"{problem} ({spark_message(error)})") from error
