"""Estimates of how well a two-class model does on the rows that have no label yet.

The reference run shows what share of the rows at each score are positive. A pending row then counts as a positive
of that weight and a negative of the rest. This is known as confidence-based performance estimation.
"""

from functools import cached_property, partial

import numpy as np

from sparkeval.analysis.reference import NO_EARLIER_RUN, Reference
from sparkeval.core import monitoring
from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Measurer
from sparkeval.core.metric import Metric
from sparkeval.core.state import State
from sparkeval.stats.auc import roc_auc
from sparkeval.stats.confusion import Counts, value_of
from sparkeval.stats.estimates import NAN, Estimate, NoIntervalError
from sparkeval.stats.isotonic import isotonic
from sparkeval.stats.sweep import read_sweeps

_NOTE = "an estimate for the pending rows, which cannot see a change in how labels follow scores"
_WHY = "no row is pending here, or the reference lacks labelled rows of both classes"


def _middle(cells: Cells) -> Array:
    return np.asarray(cells["min_score"] / 2 + cells["max_score"] / 2)


class Estimator:
    """What the metrics of the level "estimate" get."""

    def __init__(self, measurer: Measurer, reference: Reference | None) -> None:
        self.state, self._reference = measurer.state, reference

    @cached_property
    def cells(self) -> Cells:
        if self._reference is None:
            raise NoIntervalError(NO_EARLIER_RUN)
        return _expected_labels(self.state, self._reference)


def _expected_labels(state: State, reference: Reference) -> Cells:
    """Each pending cell twice, as its expected positives and its expected negatives."""
    if "pending" not in state.tables or not (tables := reference.measurer.score_cells()):
        raise NoIntervalError(_WHY)
    pending, twin = state.tables["pending"], reference.twin[state.whole_table_of]
    chance = np.full(len(pending), NAN)
    for group in set(twin.tolist()):
        known = tables[0].take(tables[0]["group"] == group)
        if len(np.unique(known["is_negative"])) == 2:
            calibration = isotonic(_middle(known), known["weight"] * (known["is_negative"] == 0), known["weight"])
            own = twin[pending["group"]] == group
            chance[own] = np.interp(_middle(pending)[own], *calibration)
    weight = np.column_stack([chance, 1 - chance]).ravel() * np.repeat(pending["weight"], 2)
    twice = pending.take(np.repeat(np.arange(len(pending)), 2))
    twice = twice.with_keys(series=twice["group"], is_negative=np.tile([0, 1], len(pending)))
    return twice.with_values(weight=weight, weight_squared=weight**2).take(weight > 0)


def _estimate(name: str, estimator: Estimator) -> Estimate:
    cells, state = estimator.cells, estimator.state
    value = np.full(len(state.groups), NAN)
    if name == "roc_auc":
        for series, auc in read_sweeps(cells, lambda sweep: (sweep.runs.series, roc_auc(sweep).value)):
            value[series] = auc
    else:
        cell = cells["group"] * 4 + cells["calls_negative"] * 2 + cells["is_negative"]
        value = value_of(name, Counts(*np.bincount(cell, cells["weight"], 4 * len(value)).reshape(-1, 4).T))
    # There is no error bound, as the true labels are unknown.
    return Estimate(value, _WHY, error_bound=NAN, notes=dict.fromkeys(range(len(value)), _NOTE))


METRICS = tuple(
    Metric(
        name,
        f"Estimated {title}",
        partial(_estimate, name.removeprefix("estimated_")),
        "maximize",
        level="estimate",
        is_compared=False,
        needs_rows=False,
    )
    for name, title in zip(monitoring.ESTIMATES, ("ROC AUC", "accuracy", "precision", "recall", "F1"), strict=True)
)
