"""Decides whether a read's error bounds are within the tolerance, and if not, where the next needs finer bins."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparkeval.core.binning import Binning, Ramps
from sparkeval.core.cells import Array, Cells

if TYPE_CHECKING:
    from sparkeval.tasks.classification.measurer import ClassificationMeasurer

# The error bound that each metric may have, as a multiple of the tolerance: for the whole table, and for a slice.
_ALLOWED = {"roc_auc": (1, 5), "average_precision": (5, 10)}
_MAX_RAMPS = 500
_FEW_ROWS = 10


def refined(measurer: ClassificationMeasurer, binning: Binning) -> Binning | None:
    """Better bins, or None if every bound is within its allowance."""
    task, state, series = measurer.task, measurer.state, None if binning.exact else measurer.series
    if series is None:
        return None
    is_whole_table = state.is_whole_table[series.group]
    is_loose = np.zeros(len(series.group), bool)
    for name, (whole, part) in _ALLOWED.items():
        estimate = series.estimate(name)
        rows = np.minimum(*series.sizes) if name == "roc_auc" else series.sizes.positive
        # A handful of rows cannot estimate their own spread, and would force a second read for nothing.
        by_value = np.sqrt(estimate.value * (1 - estimate.value) / rows)
        allowed = np.fmax(part * task.tolerance, np.where(rows < _FEW_ROWS, by_value, series.error(name)) / 2)
        is_loose |= estimate.error_bound > np.where(is_whole_table, whole * task.tolerance, allowed)
    # The bound of an average over classes is checked only for the whole table, as it has no standard error to compare
    # with in a slice.
    is_loose |= is_whole_table & (measurer.bound_of_average()[series.group] > task.tolerance)
    if not is_loose.any():
        return None
    cells = series.cells.take(is_loose[series.cells["series"]])
    label = cells["series"] * 2 + cells["is_negative"]
    weights = [cells[name] for name in ("weight", "balanced_weight") if name == "weight" or name in cells]
    share = np.max([weight / np.bincount(label, weight)[label] for weight in weights], axis=0)
    # A cell is crowded if it holds a large share of its label's weight, compared with the tolerance.
    crowding = share / (task.tolerance * np.where(is_whole_table[cells["series"]], 1, 5))
    is_crowded = (cells["min_score"] < cells["max_score"]) & (crowding > 0.25)
    ramps, is_widespread = dict(binning.ramps), False
    for model in task.models:
        is_of_model = np.array([model in (None, group.model) for group in state.groups])[cells["group"]]
        if (chosen := is_crowded & is_of_model).any():
            added, is_cut = _ramps_over(cells.take(chosen), crowding[chosen])
            ramps[model], is_widespread = (*ramps.get(model, ()), added), is_widespread or is_cut
    return Binning(
        fineness=binning.fineness * (16 if is_widespread else 1),
        slice_detail=binning.slice_detail * (2 if (is_loose & ~is_whole_table).any() else 1),
        ramps=ramps,
    )


def _ramps_over(cells: Cells, crowding: Array) -> tuple[Ramps, bool]:
    """Even bins across each crowded cell, and whether there were too many to serve them all."""
    # The worst cells only, because each ramp adds to the query.
    worst = np.argsort(-crowding)[:_MAX_RAMPS]
    low, high = cells["min_score"][worst], cells["max_score"][worst]
    wanted = np.clip(np.ceil(8 * crowding[worst]), 4, 2**14)
    starts = np.unique(np.append(low, high))
    counts = np.zeros(len(starts) - 1)
    for first, last, bins in zip(np.searchsorted(starts, low), np.searchsorted(starts, high), wanted, strict=True):
        shares = np.diff(starts[first : last + 1]) / (starts[last] - starts[first])
        counts[first:last] = np.maximum(counts[first:last], np.ceil(shares * bins))
    return Ramps(tuple(starts.tolist()), tuple(counts.astype(int).tolist())), len(crowding) > _MAX_RAMPS
