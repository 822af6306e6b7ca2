"""Compaction: joins a slice's score bins before they reach the driver, so that its memory grows with slices, not rows.

A slice may keep about `compact_to` bins. Each block of consecutive bins *earns* a part of those in proportion to its
weight, so bins stay fine where the scores are dense and are joined where they are sparse.
"""

import math

import numpy as np

from sparkeval.core import expr as f
from sparkeval.core.cells import Cells, factorize
from sparkeval.core.expr import Column, Expr
from sparkeval.core.plan import Aggregation
from sparkeval.engines.kernel.interpreter import computed
from sparkeval.engines.kernel.partial import dimension_names

# Bins are joined within aligned blocks of this many, so the joined bins of any two runs nest.
BLOCK_BINS = 32
# Past this many slices, bins are twice as wide.
# A task's cells would otherwise outgrow its memory, and most pairs of bins would be joined in the end anyway.
MANY_SLICES = 4096
# A block's share of its slice's positives plus its share of the negatives, times the table's `compact_to`.
BINS_EARNED = Column("bins_earned", "bins_earned", "float")
SLICE_ROWS = Column("slice_rows", "slice_rows", "float")


def bins_to_join() -> Expr:
    """How many of a block's bins become one: a power of two, which leaves the block about the bins that it earned."""
    # In a small slice one row moves a metric by more than the tolerance, and there is little to save.
    earned = f.number(BINS_EARNED) * (1000 / f.number(SLICE_ROWS) + 1) + 1e-9
    # The square root gives the sparse tails more than their share, which average precision needs at high scores.
    wanted = earned + f.exp(f.log(earned) * 0.5) * 1.5
    # Nearly ceil(log2(wanted)). With a true ceiling, rounding errors would decide at an exact power of two.
    halvings = f.floor(f.log(wanted) * (1 / math.log(2)) + 0.999)
    sizes = [BLOCK_BINS >> step for step in range(BLOCK_BINS.bit_length())]
    return f.pick(sizes, f.clip(halvings, 0, len(sizes) - 1))


def compact(table: Aggregation, cells: Cells) -> Cells:
    """The cells with their bins joined. Each slice must be whole, as its shares of weight decide the joins."""
    if not table.compact_to or not len(cells):
        return cells
    parts = table.unfold(cells["key"])
    # A series is the bins of one slice and class, and a side is its positives or its negatives.
    series = factorize(*(cells[name] for name in dimension_names(table)), parts.get("class", 0 * cells["key"]))[1]
    side = series * 2 + (parts[next(iter(table.codes))] > 0)
    share = cells["weight"] / np.bincount(side, cells["weight"])[side]
    examples, block = factorize(series, parts["bin"] // BLOCK_BINS)
    inputs = {
        f.number(BINS_EARNED): np.bincount(block, share) * table.compact_to,
        f.number(SLICE_ROWS): np.bincount(series, cells["rows"])[series[examples]],
    }
    joined = computed(bins_to_join(), inputs)
    parts["bin"] &= -joined.astype(np.int64)[block]
    return cells.with_keys(key=table.fold(parts)).regroup()


def coarsened(table: Aggregation, cells: Cells) -> Cells:
    """Joins each pair of bins if the table has MANY_SLICES or more.

    A Spark task or thread that saw that many slices has done so already. This gives the others' cells the same grid.
    """
    if not table.compact_to or len(cells) < MANY_SLICES or not (is_odd := cells["key"] // table.code_count % 2).any():
        return cells
    dimensions = [cells[name] for name in dimension_names(table)]
    if len(factorize(*dimensions)[0]) < MANY_SLICES:
        return cells
    return Cells(
        cells.keys | {"key": cells["key"] - is_odd * table.code_count}, cells.values, table.cell_type
    ).regroup()
