"""The two stages of a scan, which are like map and reduce: tally rows into cells, and merge the cells.

They run on threads or in Spark's Python workers. Cells travel as packets, so the JVM moves bytes and never rows.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array, Cells
from sparkeval.core.plan import MAX_EXACT_CELLS, Aggregation, Plan
from sparkeval.engines.kernel.columns import Batch
from sparkeval.engines.kernel.compaction import compact
from sparkeval.engines.kernel.encoding import DictionaryEncoder
from sparkeval.engines.kernel.kernel import Kernel
from sparkeval.engines.kernel.partial import (
    PendingCells,
    check_combinations,
    dimension_names,
    from_partial,
    to_partial,
    trimmed,
)
from sparkeval.engines.kernel.reader import Reader
from sparkeval.engines.limits import UNEVENNESS, too_many_cells
from sparkeval.errors import DataError
from sparkeval.sources.source import Fragment, NeedsSpark, fragments_of_task

PACKET_SCHEMA = "output int, bucket int, cells binary"
# A packet with one of these as its `output` holds the message of a DataError or of a NeedsSpark. Raising instead
# would make Spark retry the task, and bury the cause in a trace.
REFUSED, UNREADABLE = -1, -2
# A packet with this `output` says why the task could not compile its loops. It comes as well as the task's cells.
INTERPRETED = -3
_MIN_MERGED_NUMBERS = 10_000_000
_MIN_COMBINED_BYTES = 2**29


class Packet(NamedTuple):
    """Some cells of the table `plan.outputs()[output]`. Packets with the same output and bucket are merged together."""

    output: int
    bucket: int
    # A table is packed into bytes only when it leaves the process.
    cells: pa.Table | pa.Buffer


def packets_in(batches: Iterable[pa.RecordBatch]) -> Iterator[Packet]:
    for batch in filter(len, batches):
        outputs, buckets, cells = batch.columns
        # Slices of the column's buffer, because a scalar would be a copy.
        offsets, data = cells.buffers()[1:]
        ends = np.frombuffer(offsets, np.int64 if pa.types.is_large_binary(cells.type) else np.int32)[cells.offset :]
        for row, (output, bucket) in enumerate(zip(outputs.to_pylist(), buckets.to_pylist(), strict=True)):
            yield Packet(output, bucket, data[ends[row] : ends[row + 1]])


def as_batches(packets: Iterator[Packet]) -> Iterator[pa.RecordBatch]:
    """Each packet as a batch of one row for Spark, with any DataError or NeedsSpark as the last."""

    def batch(packet: Packet) -> pa.RecordBatch:
        packed = _packed(packet.cells) if isinstance(packet.cells, pa.Table) else packet.cells
        offsets = pa.py_buffer(np.array([0, packed.size], np.int32))
        cells = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, packed])
        numbers = [pa.array([number], pa.int32()) for number in packet[:2]]
        return pa.RecordBatch.from_arrays([*numbers, cells], list(Packet._fields))

    try:
        yield from map(batch, packets)
    except DataError as error:
        yield batch(Packet(REFUSED, 0, pa.py_buffer(str(error).encode())))
    except NeedsSpark as error:
        yield batch(Packet(UNREADABLE, 0, pa.py_buffer(str(error).encode())))


def _packed(partial: pa.Table) -> pa.Buffer:
    def write(sink: pa.NativeFile) -> int:
        with pa.ipc.new_stream(sink, partial.schema) as writer:
            writer.write_table(partial)
        return int(sink.tell())

    # A dry run gives the size, which saves copying a buffer each time that it grows.
    packed = pa.allocate_buffer(write(pa.MockOutputStream()))
    write(pa.FixedSizeBufferWriter(packed))
    return packed


def unpacked(packet: Packet) -> pa.Table:
    return packet.cells if isinstance(packet.cells, pa.Table) else pa.ipc.open_stream(packet.cells).read_all()


def _is_spread(table: Aggregation) -> bool:
    """Whether the table may have so many cells that they are hashed into buckets, to be merged in parallel."""
    has_many_for_a_slice = table.grouping and table.key is not None
    return bool(table.exact or table.labels or table.per_class or has_many_for_a_slice)


def _buckets_of(table: Aggregation, partial: pa.Table, buckets: int) -> Array:
    """Each cell's bucket, which is the same in every task. A slice's bins stay together if they are to be compacted."""
    parts = []
    for name in dimension_names(table):
        column = partial[name].chunk(0)
        # Python has no dates past the year 9999.
        values = column.dictionary
        if pa.types.is_temporal(values.type):
            values = values.view(f"int{values.type.bit_width}")
        hashes = [zlib.crc32(repr(value).encode()) for value in values.to_pylist()]
        parts.append(np.array(hashes, np.uint64)[column.indices.to_numpy()])
    parts += [partial[name].to_numpy().view(np.uint64) for name in table.exact]
    if table.per_class:
        parts.append(table.unfold(partial["key"].to_numpy())["class"].view(np.uint64))
    mixed = np.zeros(len(partial), np.uint64)
    for part in parts:
        mixed = (mixed ^ part ^ (part >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(40)).astype(np.int32) % buckets).astype(np.int16)


def tally_batches(plan: Plan, batches: Iterable[Batch], buckets: int) -> Iterator[Packet]:
    """Runs the kernel, and splits the cells of large tables into that many buckets."""
    outputs, kernel = plan.outputs(), Kernel(plan)
    for output, partial in kernel.tally(batches):
        if buckets == 1 or not _is_spread(outputs[output]):
            yield Packet(output, 0, partial)
            continue
        bucket_of = _buckets_of(outputs[output], partial, buckets)
        order, ends = np.argsort(bucket_of, kind="stable"), np.cumsum(np.bincount(bucket_of))
        for bucket, rows in enumerate(np.split(order, ends[:-1])):
            if len(rows):
                yield Packet(output, bucket, trimmed(partial.take(rows)))
    if kernel.obstacle:
        yield Packet(INTERPRETED, 0, pa.table({"obstacle": [kernel.obstacle]}))


def merge_cells(
    table: Aggregation, partials: Iterable[pa.Table], share: float = 1
) -> tuple[Cells, list[DictionaryEncoder]]:
    """Merges partials into cells. If they are `share` of the table, they may use that share of the limits."""
    encoders = [DictionaryEncoder() for _ in table.dimensions]
    held, next_merge = PendingCells(), _MIN_MERGED_NUMBERS

    def merged() -> Cells:
        cells = held.drain()
        # Where scores or classes choose the bucket too, each bucket may see every slice.
        check_combinations(table, cells, 1 if table.exact or table.per_class else share)
        if table.exact and len(cells) > MAX_EXACT_CELLS * share:
            raise too_many_cells()
        return cells

    for partial in partials:
        held.add(from_partial(table, partial, encoders))
        if held.size > next_merge:
            held.add(merged())
            next_merge = max(next_merge, 2 * held.size)
    return merged(), encoders


def merge_packets(plan: Plan, sorted_packets: Iterable[Packet], buckets: int, is_last: bool = True) -> Iterator[Packet]:
    """One packet for each output and bucket. With `is_last`, no more cells will come, so bins are compacted."""
    outputs = plan.outputs()
    for (output, bucket), packets in groupby(sorted_packets, lambda packet: packet[:2]):
        if output < 0:
            yield from packets
            continue
        table = outputs[output]
        share = min(UNEVENNESS / buckets, 1) if _is_spread(table) else 1
        cells, encoders = merge_cells(table, map(unpacked, packets), share)
        yield Packet(output, bucket, to_partial(table, compact(table, cells) if is_last else cells, encoders))


def merge_all(plan: Plan, packets: Iterable[Packet], is_last: bool = True, buckets: int = 1) -> list[Packet]:
    return list(merge_packets(plan, sorted(packets, key=lambda packet: packet[:2]), buckets, is_last))


def combined(plan: Plan, packets: Iterable[Packet]) -> list[Packet]:
    """The packets, merged whenever they pile up, so that memory grows with the cells and not the rows."""
    held: list[Packet] = []
    size, limit = 0, _MIN_COMBINED_BYTES
    for packet in packets:
        held.append(packet)
        if (size := size + unpacked(packet).get_total_buffer_size()) > limit:
            held = merge_all(plan, held, is_last=False)
            size = sum(unpacked(part).get_total_buffer_size() for part in held)
            limit = max(limit, 2 * size)
    return held


def tallying(
    plan: Plan, reader: Reader, shares: Sequence[Sequence[Fragment]], buckets: int, tasks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The first stage: from the numbers of shares of the files to packets."""
    fragments = fragments_of_task(shares, tasks)
    return as_batches(tally_batches(plan, reader.batches(fragments), buckets))


def merging(plan: Plan, buckets: int, packets: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The second stage: from sorted packets to one for each bucket."""
    return as_batches(merge_packets(plan, packets_in(packets), buckets))
