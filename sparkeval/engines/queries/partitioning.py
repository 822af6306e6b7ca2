"""Brings each query's rows together in bounded memory, by hashing them into partitions that spill to disk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array
from sparkeval.engines.hashing import buckets
from sparkeval.engines.kernel.columns import Batch
from sparkeval.engines.kernel.interpreter import Interpreter
from sparkeval.engines.queries.items import Items, is_within
from sparkeval.engines.queries.stage import Stage
from sparkeval.sources.spool import Spool, SpooledFragment

# Ranking a partition takes about ten times its size in memory, so a larger one is split again.
_MAX_BYTES = 2**25
# So many bytes are split at once, so that each partition's piece is worth a write.
_CHUNK_BYTES = 2**25
# Each split uses the next 7 bits of a hash. A partition that is still large after the last one holds a large query.
_BITS, _MAX_SPLITS = 7, 3
_PARTITIONS = 2**_BITS


class Partition(NamedTuple):
    pieces: Sequence[SpooledFragment]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (batch for piece in self.pieces for batch in piece.batches(columns))


def names_of(stage: Stage) -> list[str]:
    return [str(place) for place in range(len(stage.columns))]


def item_rows(stage: Stage, batches: Iterable[Batch]) -> Iterator[pa.RecordBatch]:
    """The rows that the task's filter keeps, in types that are the same from batch to batch."""
    columns, names = stage.columns, names_of(stage)
    for batch in batches:
        arrays = [batch.arrays[column] for column in columns]
        rows = pa.RecordBatch.from_arrays(
            [array.dictionary_decode() if pa.types.is_dictionary(array.type) else array for array in arrays], names
        )
        if stage.filters:
            values = Interpreter(batch.read, batch.rows)
            rows = rows.filter(
                pa.array(np.all([is_within(check, values[check.value]) for check in stage.filters], axis=0))
            )
        if len(rows):
            yield rows


def _first(rows: Iterator[pa.RecordBatch], size: int) -> tuple[list[pa.RecordBatch], bool]:
    """Batches of about that many bytes, and whether they are all that there are."""
    held = []
    for batch in rows:
        held.append(batch)
        if (size := size - batch.nbytes) < 0:
            return held, False
    return held, True


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    columns = zip(*(batch.columns for batch in batches), strict=True)
    return pa.RecordBatch.from_arrays([pa.concat_arrays(parts) for parts in columns], schema=batches[0].schema)


def _partition_of(ids: pa.Array, splits: int) -> Array:
    hashes = buckets(ids.view(pa.int64()) if pa.types.is_timestamp(ids.type) else ids, 2**30)
    # The high bits, as Spark's shuffle goes by the low ones of the same hash.
    partition = np.nan_to_num(hashes, copy=False).astype(np.int32) >> (30 - _BITS * (splits + 1))
    if ids.null_count or pa.types.is_floating(ids.type):
        # Rows with no query are all invalid, and may be any number.
        missing = np.flatnonzero(ids.is_null(nan_is_null=True).to_numpy(zero_copy_only=False))
        partition[missing] = missing
    return np.asarray(partition & (_PARTITIONS - 1), np.uint8)


def partitioned(stage: Stage, rows: Iterator[pa.RecordBatch], splits: int = 0) -> list[Partition]:
    """Hashes the rows into partitions by their query. `splits` is how many times they have been partitioned before."""
    spool, pieces = Spool(), [list[SpooledFragment]() for _ in range(_PARTITIONS)]
    key = stage.columns.index(stage.key[0])
    while held := _first(rows, _CHUNK_BYTES)[0]:
        partition = np.concatenate([_partition_of(batch.column(key), splits) for batch in held])
        chunk, sizes = _joined(held).take(np.argsort(partition, kind="stable")), np.bincount(partition)
        for its_pieces, end, size in zip(pieces, np.cumsum(sizes).tolist(), sizes.tolist(), strict=False):
            if size:
                its_pieces.append(spool.write([chunk.slice(end - size, size)]))
    return [Partition(its_pieces) for its_pieces in pieces]


def query_rows(stage: Stage, rows: Iterator[pa.RecordBatch], splits: int = 0) -> Iterator[Batch]:
    """A row for each query, given all their items in any order."""
    held, is_all = _first(rows, _MAX_BYTES)
    if not is_all and splits < _MAX_SPLITS:
        rest = chain((held.pop(0) for _ in range(len(held))), rows)
        yield from of_partitions(stage, partitioned(stage, rest, splits), splits + 1)
    elif held:
        items = _joined([*held, *rows])
        yield Items(stage, Batch(dict(zip(stage.columns, items.columns, strict=True)), len(items))).reduced()


def of_partitions(stage: Stage, partitions: Iterable[Partition], splits: int) -> Iterator[Batch]:
    """A row for each query in the partitions. Small ones are ranked together, as each call has a fixed cost."""
    names, waiting = names_of(stage), list[SpooledFragment]()
    for partition in partitions:
        if Partition([*waiting, *partition.pieces]).size > _MAX_BYTES // 16:
            yield from query_rows(stage, Partition(waiting).batches(names), splits)
            waiting = []
        waiting += partition.pieces
    yield from query_rows(stage, Partition(waiting).batches(names), splits)
