"""One way to call rows positive: the prediction column, a named threshold or an operating point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.stats.confusion import Confusion, Counts
from sparkeval.stats.estimates import Estimate, ratio
from sparkeval.stats.operating_points import UNMET, Chosen


class Decision(NamedTuple):
    """What the metrics of the level "decision" get. Each array has an entry for each group."""

    confusion: Confusion
    threshold: Array
    # What the rows in each cell of the confusion matrix cost if they are called wrongly.
    get_costs: Callable[[], Counts]
    # For an operating point.
    chosen: Chosen | None = None

    def estimate(self, name: str) -> Estimate:
        estimate = self.confusion.estimate(name)
        return estimate if self.chosen is None else self.chosen.bounded(name, estimate)

    def threshold_estimate(self) -> Estimate:
        if self.chosen is None:
            return Estimate(self.threshold, "the prediction column has no threshold")
        return _within(self.threshold, self.chosen.threshold_range)

    def cost(self) -> Estimate:
        if self.chosen is None:
            return Estimate(self.get_costs().of("fp fn"))
        return _within(self.chosen.cost, self.chosen.cost_range)

    def savings(self) -> Estimate:
        """The share that is saved of the cheaper of flagging every row and flagging none."""
        cheaper = np.minimum(*map(self.get_costs().of, ("tp fn", "fp tn")))
        savings = self.cost().transformed(lambda cost: 1 - ratio(cost, cheaper), ratio(1, cheaper))
        return savings._replace(why="flagging every row or none costs nothing")


def _within(value: Array, ends: Array) -> Estimate:
    return Estimate(value, UNMET, error_bound=np.nan_to_num(np.abs(ends - value).max(axis=0), posinf=np.inf))
