"""Decides whether slices need another read to be counted at the whole table's thresholds.

A threshold is chosen after the read, so it most often falls inside a cell of each slice. The next read keeps the
whole table's bins, which gives the same threshold, and splits the slices' cells there.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.stats.confusion import PROPORTIONS, Confusion
from sparkeval.stats.estimates import effective_rows
from sparkeval.stats.operating_points import Chosen

if TYPE_CHECKING:
    from sparkeval.settings import Settings
    from sparkeval.tasks.binary.measurer import BinaryMeasurer

# How many tolerances a slice's rates may be off at the default operating point. Its average precision has as many.
_DEFAULT_RULE_ALLOWANCE = 10


def edges_needed(measurer: BinaryMeasurer, settings: Settings, *, always: bool) -> dict[str | None, tuple[float, ...]]:
    """The chosen thresholds by model, or nothing if every slice's rates are within their allowance."""
    task, state = measurer.task, measurer.state
    is_shared = not task.operating_points_by_slice or settings.fairness
    if not (task.rules and is_shared) or state.is_whole_table.all():
        return {}
    is_in_use = task.operating_points is not None or task.has_costs
    is_in_use |= any(gate.operating_point for gate in settings.gates)
    is_in_use |= any(entry.operating_point for entry in settings.fairness)
    choices = measurer.shared_choices.values()
    if not (
        always or any(_is_loose(chosen, task.tolerance, is_in_use)[~state.is_whole_table].any() for chosen in choices)
    ):
        return {}
    edges: dict[str | None, set[float]] = {model: set() for model in task.models}
    for group in np.flatnonzero(state.is_whole_table).tolist():
        # Models that a column names share one table of cells, and so their edges.
        model = None if settings.model else state.groups[group].model
        edges[model] |= {float(chosen.threshold[group]) for chosen in choices if np.isfinite(chosen.threshold[group])}
    return {model: tuple(sorted(own)) for model, own in edges.items()}


def _is_loose(chosen: Chosen, tolerance: float, is_in_use: bool) -> Array:
    """Where binning may have moved recall, FPR or precision by more than is allowed.

    For the default rule, which nobody asked for, that is at least the sampling error.
    """
    confusion, is_loose = Confusion(chosen.counts, lambda: chosen.squares), np.zeros(len(chosen.threshold), bool)
    for name in ("recall", "fpr", "precision"):
        allowed, cells = np.full(len(is_loose), tolerance), PROPORTIONS[name][1]
        if not is_in_use:
            rows = np.nan_to_num(effective_rows(chosen.counts.of(cells), chosen.squares.of(cells)))
            # The largest half-width of a 95% interval for a proportion of that many rows.
            allowed = np.maximum(_DEFAULT_RULE_ALLOWANCE * tolerance, 1 / np.sqrt(rows))
        bound = np.minimum(chosen.bounded(name, confusion.estimate(name)).error_bound, 1)
        is_loose |= bound > allowed
    return is_loose
