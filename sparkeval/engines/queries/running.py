"""Runs a plan over queries on any engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from sparkeval.core.bound import Scanned
from sparkeval.core.plan import Plan
from sparkeval.engines.arrow import ArrowEngine, KernelEngine
from sparkeval.engines.kernel.columns import Batch
from sparkeval.engines.kernel.reader import Reader, reader_of
from sparkeval.engines.local import LocalEngine, map_shares
from sparkeval.engines.queries import lists, partitioning
from sparkeval.engines.queries.partitioning import Partition
from sparkeval.engines.queries.stage import Stage
from sparkeval.engines.spark import queries as streamed
from sparkeval.engines.spark.sql import items as sql_items
from sparkeval.engines.spark.sql import lists as sql_lists
from sparkeval.sources.source import Dataset, Fragment, Source
from sparkeval.sources.spool import spooled

if TYPE_CHECKING:
    from sparkeval.engines.choosing import Engine

# For less input than this, one more thread costs more than it saves.
_THREAD_BYTES = 2**20


def run_over_queries(engine: Engine, source: Source, plan: Plan) -> list[Scanned]:
    stage = Stage.of(plan)
    if not isinstance(engine, KernelEngine):
        query_rows = sql_items.query_rows if stage.key else sql_lists.query_rows
        scanned = engine.run(replace(source, open_frame=lambda: query_rows(source.frame, stage)), stage.plan)
    elif isinstance(engine, LocalEngine if stage.key else ArrowEngine):
        scanned = engine.run_kernel(stage.plan, partial(engine.packets, source, *_fragments(source, stage)))
    else:
        scanned = engine.run_kernel(stage.plan, partial(streamed.packets, source, stage))
    return stage.restored(scanned)


def _fragments(source: Source, stage: Stage) -> tuple[Dataset, Any]:
    """A dataset for the engine to share out, and a stand-in for `Reader` that gives a row for each query."""
    reader, dataset = reader_of(source, stage.columns, stage.source.vector_length), source.dataset
    assert isinstance(dataset, Dataset)
    if not stage.key:
        return dataset, _ListReader(stage, reader)
    if dataset.size < _THREAD_BYTES:
        rows = partitioning.item_rows(stage, reader.batches(dataset.fragments))
        return replace(dataset, fragments=[Partition(list(spooled(rows)))]), _PartitionReader(stage, 0)
    return replace(dataset, fragments=_partitions(stage, dataset, reader)), _PartitionReader(stage, 1)


class _ListReader(NamedTuple):
    stage: Stage
    reader: Reader

    def batches(self, fragments: Iterable[Fragment]) -> Iterator[Batch]:
        return lists.query_rows(self.stage, self.reader.batches(fragments))


class _PartitionReader(NamedTuple):
    stage: Stage
    splits: int

    def batches(self, partitions: Iterable[Partition]) -> Iterator[Batch]:
        return partitioning.of_partitions(self.stage, partitions, self.splits)


def _partitions(stage: Stage, dataset: Dataset, reader: Reader) -> list[Partition]:
    """Hashes all the rows into partitions by their query, on a thread for each share of the dataset."""
    shares = dataset.shares(min(dataset.size // _THREAD_BYTES + 1, pa.cpu_count()))

    def partitioned(batches: Iterator[Batch]) -> list[Partition]:
        return partitioning.partitioned(stage, partitioning.item_rows(stage, batches))

    with ThreadPoolExecutor(len(shares)) as pool:
        by_share = map_shares(pool, partitioned, reader, shares)
    return [Partition([piece for part in parts for piece in part.pieces]) for parts in zip(*by_share, strict=True)]
