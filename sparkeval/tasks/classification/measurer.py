"""What the classification tasks all read from a state: sweeps of scores, and calibration."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sparkeval.core.binning import Binning
from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Columns, Measurer
from sparkeval.core.plan import BY_BUCKET
from sparkeval.stats.curves import points_allowed
from sparkeval.stats.delta import sums_by_bucket
from sparkeval.stats.estimates import Estimate, ratio
from sparkeval.stats.intervals import Rows
from sparkeval.stats.series import Series
from sparkeval.tasks.classification.refinement import refined

if TYPE_CHECKING:
    from sparkeval.settings import Settings
    from sparkeval.tasks.classification.task import Classification


class ClassificationMeasurer(Measurer):
    task: Classification

    @cached_property
    def series(self) -> Series | None:
        raise NotImplementedError

    def confusion(self) -> Columns | None:
        raise NotImplementedError

    def of_sweep(self, name: str) -> Estimate:
        assert self.series, "only a task with scores lists the metrics of a sweep"
        return self.series.estimate(name)

    def bound_of_average(self) -> Array:
        """For each group, the error bound of an average over classes that their own bounds do not cover."""
        return np.zeros(len(self.rows))

    def refined(self, binning: Binning, settings: Settings) -> Binning | None:
        return refined(self, binning)

    def score_cells(self) -> list[Cells]:
        return [self.state.tables["sweep"]] if "sweep" in self.state.tables else []

    def table(self, name: str) -> Columns | None:
        tables = {"confusion": self.confusion, "curves": self._curves, "calibration": self._calibration}
        return tables[name]() if name in tables else None

    def _curves(self) -> Columns | None:
        if self.series is None:
            return None
        if not (chunks := self.series.curves(points_allowed(self.state.is_whole_table[self.series.group]))):
            return None
        columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        series = columns.pop("series")
        return columns | {"group": self.series.group[series], "class_name": self.series.class_index[series]}

    @cached_property
    def _calibration_bins(self) -> Cells:
        cells = self.state.tables["counts"]
        values = {name: cells[name] for name in ("rows", "weight", "weight_squared")}
        values["probability"] = cells["probability.sum"]
        is_hit = cells["is_negative"] == 0
        hits = {"hits": cells["weight"] * is_hit, "hit_squares": cells["weight_squared"] * is_hit}
        return Cells(cells.keys, values | hits).regroup(["group", "calibration_bin"])

    def calibration_error(self) -> Estimate:
        bins = self._calibration_bins
        return Estimate(ratio(self.state.sum_by_group(bins, np.abs(bins["probability"] - bins["hits"])), self.weight))

    def _calibration(self) -> Columns | None:
        if "calibration_bin" not in self.state.tables.get("counts", ()):
            return None
        bins = self._calibration_bins
        weight, hits = self._bins_by_bucket() if self.is_clustered else (None, None)
        every = Rows(bins["weight"], bins["weight_squared"], bins["weight_squared"] / bins["weight"], weight)
        interval = self.confidence.proportion(*Rows.split(every, bins["hits"], bins["hit_squares"], hits))
        return {name: bins[name] for name in ("group", "rows", "weight")} | {
            "bin_low": bins["calibration_bin"] / 10,
            "bin_high": (bins["calibration_bin"] + 1) / 10,
            "mean_score": bins["probability"] / bins["weight"],
            "observed_rate": np.minimum(bins["hits"] / bins["weight"], 1),
            "ci_low": interval.low,
            "ci_high": interval.high,
        }

    def _bins_by_bucket(self) -> list[Array]:
        """Each calibration bin's weight in each bucket, and that of its hits."""
        bins, cells = self._calibration_bins, self.state.tables["counts" + BY_BUCKET]
        bin = np.searchsorted(*(table["group"] * 10 + table["calibration_bin"] for table in (bins, cells)))
        return [
            sums_by_bucket(bin, cells["bucket"], weight, len(bins))
            for weight in (cells["weight"], cells["weight"] * (cells["is_negative"] == 0))
        ]
