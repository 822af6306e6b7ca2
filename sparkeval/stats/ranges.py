"""How much of a cell lies beyond a given score, when only the cell's lowest and highest scores are known."""

from typing import NamedTuple

import numpy as np

from sparkeval.core.cells import Array, Cells


class Bounded(NamedTuple):
    """An estimate, and the least and the most that the truth can be."""

    least: Array
    likely: Array
    most: Array

    @property
    def error_bound(self) -> Array:
        return np.asarray(np.maximum(self.likely - self.least, self.most - self.likely))


def share_above(cells: Cells, threshold: Array) -> Bounded:
    """The share of each cell's weight that is at or above a threshold. `threshold` has an entry for each cell.

    A cell that straddles it has one row at each end of its range, and the rest are taken to be spread evenly.
    """
    low, high = cells.range("score")
    shares = Bounded(*((low >= threshold).astype(float) for _ in Bounded._fields))
    split = np.flatnonzero((low < threshold) & (threshold <= high))
    rows, inside = cells["rows"][split], (high[split] / 2 - threshold[split] / 2) / (high[split] / 2 - low[split] / 2)
    above = 1 + (rows - 2) * np.nan_to_num(inside)
    if "weight" in cells or "cost" in cells:
        # Any one row may hold nearly all of the cell's weight.
        shares.likely[split], shares.most[split] = above / rows, 1
    else:
        shares.least[split], shares.likely[split], shares.most[split] = 1 / rows, np.rint(above) / rows, 1 - 1 / rows
    return shares
