"""Histograms for the report, from cells that know their range."""

import numpy as np

from sparkeval.core.cells import Array, Cells

_BINS = 50
_TAIL = 0.001


def _ends(middle: Array, weight: Array) -> Array:
    order = np.argsort(middle)
    reached = np.cumsum(weight[order]) / weight.sum()
    return middle[order].take(np.searchsorted(reached, [_TAIL, 1 - _TAIL]), mode="clip")


def histogram(cells: Cells, low: Array, high: Array, class_index: Array | int = -1) -> dict[str, Array] | None:
    """By group and class, in the same bins for all. Each cell spans from `low` to `high`."""
    if not len(cells):
        return None
    weight, class_index = cells["weight"], np.broadcast_to(class_index, len(cells))
    ends = [
        _ends((low + high)[class_index == index] / 2, weight[class_index == index]) for index in np.unique(class_index)
    ]
    edges = np.histogram_bin_edges(ends, _BINS if cells["rows"].sum() >= 1000 else _BINS // 2)
    # A wide cell's weight is spread along its range. At one point, it would leave spikes and gaps in the histogram.
    along = np.linspace(0.05, 0.95, 10 if len(cells) < 100_000 else 1)[:, None]
    bin = np.searchsorted(edges[1:-1], low + along * (high - low), "right")
    groups, group = np.unique(cells["group"], return_inverse=True)
    classes, place = np.unique(class_index, return_inverse=True)
    shape = (len(groups), len(classes), len(edges) - 1)
    slot = np.ravel_multi_index((group, place, bin), shape)
    weights = np.bincount(slot.ravel(), np.tile(weight / len(along), len(along)), int(np.prod(shape)))
    group, place, bin = np.indices(shape).reshape(3, -1)
    return {
        "group": groups[group],
        "class_name": classes[place],
        "bin_low": edges[bin],
        "bin_high": edges[bin + 1],
        "weight": weights,
    }
