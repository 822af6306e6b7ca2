"""The engine that needs no Spark: the kernel, on a thread for each core of this machine."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import takewhile
from typing import TypeVar

import pyarrow as pa

from sparkeval.core.plan import Plan
from sparkeval.engines.arrow import ArrowEngine
from sparkeval.engines.kernel import stages
from sparkeval.engines.kernel.columns import Batch
from sparkeval.engines.kernel.reader import Reader
from sparkeval.engines.kernel.stages import Packet
from sparkeval.sources.source import Dataset, Fragment, NeedsSpark, Source

# For less input than this, merging one more thread's cells costs more than the thread saves.
_THREAD_BYTES = 4 * 2**20
_MAX_BUCKETS = 32

_Result = TypeVar("_Result")


def _thread_count(dataset: Dataset) -> int:
    return int(min(dataset.size // _THREAD_BYTES + 1, pa.cpu_count()))


def map_shares(
    pool: ThreadPoolExecutor,
    consume: Callable[[Iterator[Batch]], _Result],
    reader: Reader,
    shares: Sequence[Sequence[Fragment]],
) -> list[_Result]:
    """Calls `consume` on each share's batches, in parallel. After an error or Ctrl-C, no thread gets another batch."""
    ended = threading.Event()

    def run(share: Sequence[Fragment]) -> _Result:
        return consume(takewhile(lambda _: not ended.is_set(), reader.batches(share)))

    try:
        futures = [pool.submit(run, share) for share in shares]
        wait(futures, return_when=FIRST_EXCEPTION)
    finally:
        ended.set()
    return [future.result() for future in futures]


class LocalEngine(ArrowEngine):
    name = "local"

    def packets(self, source: Source, dataset: Dataset, reader: Reader, plan: Plan) -> Iterable[Packet]:
        # Each thread has a fixed share, so that sums are added in the same order on every run.
        shares = dataset.shares(_thread_count(dataset))
        # Cells are hashed into buckets, so that threads can merge them in parallel too.
        buckets = 1 if len(shares) == 1 else min(4 * len(shares), _MAX_BUCKETS)

        def tally(batches: Iterator[Batch]) -> list[Packet]:
            try:
                return stages.combined(plan, stages.tally_batches(plan, batches, buckets))
            except pa.ArrowException as error:
                raise NeedsSpark(f"pyarrow could not convert the data ({error})") from error

        if len(shares) == 1:
            return stages.merge_all(plan, tally(reader.batches(shares[0])))
        with ThreadPoolExecutor(len(shares)) as pool:
            tallies = map_shares(pool, tally, reader, shares)
            by_bucket: dict[int, list[Packet]] = {}
            # Popped, so that a bucket's cells are freed once they are merged.
            while tallies:
                for packet in tallies.pop(0):
                    by_bucket.setdefault(packet.bucket, []).append(packet)
            merged = pool.map(lambda at: stages.merge_all(plan, by_bucket.pop(at), True, buckets), sorted(by_bucket))
            return [packet for packets in merged for packet in packets]
