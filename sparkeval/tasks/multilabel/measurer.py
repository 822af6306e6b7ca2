"""A multilabel task's state, as its metrics read it."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Columns
from sparkeval.core.plan import BY_BUCKET
from sparkeval.core.state import State
from sparkeval.core.task import Task
from sparkeval.stats.confusion import Confusion, Counts
from sparkeval.stats.delta import BUCKETS
from sparkeval.stats.estimates import NoIntervalError
from sparkeval.stats.series import Series
from sparkeval.tasks.classification.by_class import ByClassMeasurer

# The bits of a cell's `holders`.
_ACTUAL, _PREDICTED, _BY_BASELINE = 1, 2, 4
# Each place has four counts in each of 64 buckets.
_MAX_CLUSTERED_PLACES = 100_000


class MultilabelMeasurer(ByClassMeasurer):
    def __init__(self, task: Task, state: State, confidence_level: float) -> None:
        super().__init__(task, state, confidence_level)
        self.list_places(self.keys_of(state.tables["classes"], "class"))
        by_bucket: Callable[[], Counts] | None = partial(self._counts, "weight", by_bucket=True)
        self.matrices = Confusion(
            self._counts("weight"),
            partial(self._counts, "weight_squared"),
            by_bucket if self.is_clustered else None,
            self._disagreements,
        )

    def _counts(self, name: str, *, by_bucket: bool = False) -> Counts:
        if by_bucket and len(self.place_keys) > _MAX_CLUSTERED_PLACES:
            raise NoIntervalError(
                f"with cluster, there is no interval for over {_MAX_CLUSTERED_PLACES:,} pairs of slice and class"
            )
        cells = self.state.tables["classes" + BY_BUCKET * by_bucket]
        total = (self.by_bucket if by_bucket else self.total)("sums", name)[self.place_group]
        place = self.places_at(cells, "class")
        place = place * BUCKETS + cells["bucket"] if by_bucket else place
        tp, fp, fn = (
            np.bincount(place, cells[name] * (cells["holders"] == holders), total.size).reshape(total.shape)
            for holders in (_ACTUAL | _PREDICTED, _PREDICTED, _ACTUAL)
        )
        rest = total - tp - fp - fn
        return Counts(tp, fp, fn, np.where(rest > 1e-12 * total, rest, 0))

    def _disagreements(self) -> tuple[Array, Array]:
        cells = self.state.tables["joint"]
        differs = (cells["holders"] & _PREDICTED > 0) != (cells["holders"] & _BY_BASELINE > 0)
        # A slice may not list a class that only the baseline predicts there.
        cells = cells.take(differs & np.isin(self.keys_of(cells, "class"), self.place_keys))
        place = self.places_at(cells, "class")
        positive, negative = (
            np.bincount(place, cells["weight_squared"] * (cells["holders"] & _ACTUAL == side), len(self.place_keys))
            for side in (_ACTUAL, 0)
        )
        return positive, negative

    @cached_property
    def series(self) -> Series | None:
        cells = self.state.tables.get("sweep")
        return None if cells is None else self.series_of(cells, "probability")

    def class_cells(self, role: str) -> list[Cells]:
        # A pending row's cells know of one set of labels alone, the predicted one, so it has the first bit.
        bits = {"classes": _ACTUAL} if role == "actual" else {"classes": _PREDICTED, "pending": 1}
        tables = self.state.tables
        return [tables[name].take(tables[name]["holders"] & bit > 0) for name, bit in bits.items() if name in tables]

    def confusion(self) -> Columns | None:
        return None
