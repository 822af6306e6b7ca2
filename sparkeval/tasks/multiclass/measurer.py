"""A multiclass task's state, as its metrics read it. Confusion counts stay sparse throughout."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Columns
from sparkeval.core.plan import BY_BUCKET
from sparkeval.core.state import State, join_matching_ranges
from sparkeval.core.task import Task
from sparkeval.stats.confusion import Confusion, Counts
from sparkeval.stats.delta import BUCKETS
from sparkeval.stats.estimates import NAN, Estimate, ratio
from sparkeval.stats.intervals import Rows
from sparkeval.stats.series import Series
from sparkeval.stats.sweep import Runs
from sparkeval.tasks.classification.by_class import ONE_CLASS, ByClassMeasurer
from sparkeval.tasks.multiclass.scores import swept_as

if TYPE_CHECKING:
    from sparkeval.tasks.multiclass.task import Multiclass


class MulticlassMeasurer(ByClassMeasurer):
    size_table = "confusion"
    task: Multiclass

    def __init__(self, task: Task, state: State, confidence_level: float) -> None:
        super().__init__(task, state, confidence_level)
        self._cells = state.tables["confusion"]
        self.list_places(*self._keys_of(self._cells))
        self._counts = self._against_rest("weight")
        self.matrices = Confusion(
            self._counts,
            partial(self._against_rest, "weight_squared"),
            partial(self._against_rest, "weight", by_bucket=True) if self.is_clustered else None,
        )

    def _keys_of(self, cells: Cells) -> list[Array]:
        return [self.keys_of(cells, name) for name in ("actual", "predicted")]

    def place_of(self, group: Array, class_index: Array) -> Array:
        """Any place will do for a class that the group does not list."""
        place: Array = np.searchsorted(self.place_keys, group * self.class_count + class_index)
        return place.clip(max=len(self.place_keys) - 1)

    def places_of(self, cells: Cells) -> list[Array]:
        """The places of each confusion cell's actual and predicted class."""
        return [self.places_at(cells, name) for name in ("actual", "predicted")]

    def _against_rest(self, name: str, *, by_bucket: bool = False) -> Counts:
        cells = self.state.tables["confusion" + BY_BUCKET * by_bucket]
        total = (self.by_bucket if by_bucket else self.total)("confusion", name)[self.place_group]
        actual, predicted = (
            place * BUCKETS + cells["bucket"] if by_bucket else place for place in self.places_of(cells)
        )
        is_right = actual == predicted
        tp, fp, fn = (
            np.bincount(place, cells[name] * is_counted, total.size).reshape(total.shape)
            for place, is_counted in ((actual, is_right), (predicted, ~is_right), (actual, ~is_right))
        )
        rest = total - tp - fp - fn
        return Counts(tp, fp, fn, np.where(rest > 1e-14 * total, rest, 0))

    def right_and_wrong(self) -> tuple[Rows, Rows]:
        weight, squares = (self.by_group(counts.tp) for counts in (self._counts, self.matrices.squares))
        by_bucket = None
        if self.is_clustered:
            by_bucket = self.by_bucket(
                "confusion", "weight", np.equal(*self._keys_of(self.state.tables["confusion" + BY_BUCKET]))
            )
        return Rows.split(self.all_rows, weight, squares, by_bucket)

    @cached_property
    def accuracy(self) -> Estimate:
        value = np.minimum(ratio(self.by_group(self._counts.tp), self.weight), 1)
        return Estimate(value, interval=cache(lambda confidence: confidence.proportion(*self.right_and_wrong())))

    @cached_property
    def _shares(self) -> tuple[Array, Array]:
        """Each class's share of its group's labels, and of its predictions."""
        actual, predicted = (self._counts.of(cells) / self.weight[self.place_group] for cells in ("tp fn", "tp fp"))
        return actual, predicted

    @cached_property
    def no_information_rate(self) -> Array:
        commonest = np.zeros(len(self.rows))
        np.maximum.at(commonest, self.place_group, np.nan_to_num(self._shares[0]))
        return commonest

    @cached_property
    def weighted_kappas(self) -> dict[str, Estimate]:
        actual, predicted = map(np.nan_to_num, self._shares)
        if not self.state.classes.are_ordered or not len(self.place_group):
            unknown = Estimate(np.full(len(self.rows), NAN), "the classes have no order: set classes")
            return {"kappa_linear": unknown, "kappa_quadratic": unknown}
        distance = np.abs(self._cells["actual"] - self._cells["predicted"]).astype(float)
        runs = Runs(self.place_group)
        actual_below, predicted_below = runs.running(actual), runs.running(predicted)
        crossing = actual_below * (1 - predicted_below) + predicted_below * (1 - actual_below)
        steps = np.diff(self.place_class, append=0)
        steps[runs.last] = 0
        means = [self.by_group(share * self.place_class) for share in (actual, predicted)]
        spreads = (
            self.by_group(share * (self.place_class - mean[self.place_group]) ** 2)
            for share, mean in zip((actual, predicted), means, strict=True)
        )
        by_chance = {
            "linear": self.by_group(crossing * steps),
            "quadratic": sum(spreads, (means[0] - means[1]) ** 2),
        }
        has_two = self.by_group(actual + predicted > 0) > 1
        return {
            f"kappa_{name}": Estimate(
                1
                - ratio(
                    self.total("confusion", "weight", distance**power) / self.weight,
                    by_chance[name] * has_two,
                ),
                ONE_CLASS,
            )
            for power, name in enumerate(by_chance, 1)
        }

    @cached_property
    def series(self) -> Series | None:
        if (cells := self.state.tables.get("sweep")) is None:
            return None
        first_place = cells["group"] * self.class_count
        if "rival" in cells:
            # Hand and Till's AUC is the mean of each class's, with every rival class given the same weight.
            is_negative = np.minimum(cells["rival"], 1)
            support = self.support[first_place + np.where(is_negative, cells["rival"] - 1, cells["class"])]
            cells = cells.with_values(balanced_weight=cells["weight"] / support)
            cells = join_matching_ranges(
                cells.keyed(**{"group": cells["group"], "class": cells["class"], "is_negative": is_negative})
            )
        return self.series_of(cells, swept_as(self.task.score_type))

    def bound_of_average(self) -> Array:
        return np.broadcast_to(self.hand_till.error_bound, len(self.rows))

    @cached_property
    def hand_till(self) -> Estimate:
        if self.series is None or "balanced_weight" not in (cells := self.series.cells):
            return Estimate(np.full(len(self.rows), NAN), "there are more than 20 classes")
        balanced = cells.with_values(weight=cells["balanced_weight"])
        auc = replace(self.series, cells=balanced, metrics=["roc_auc"]).estimate("roc_auc")
        return self.average(auc, ~np.isnan(auc.value) * 1.0, ONE_CLASS)

    def class_cells(self, role: str) -> list[Cells]:
        tables = [self._cells, *self.pending_cells]
        return [cells.with_keys(**{"class": cells[role]}) for cells in tables if role in cells]

    def confusion(self) -> Columns | None:
        cells = self._cells.regroup(["group", "actual", "predicted"])
        return cells.keys | {name: cells[name] for name in ("rows", "weight")}
