"""Looks things up in one task's result: a value, a confusion matrix, the weakest slices and the like."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sparkeval import tables
from sparkeval.analysis import slices
from sparkeval.analysis.gains import gains
from sparkeval.analysis.lookup import choices_in, groups_named, narrowed
from sparkeval.analysis.metric_table import Block, as_arrow, taken
from sparkeval.analysis.task_tables import TaskTables
from sparkeval.core import monitoring
from sparkeval.core.fields import label_text
from sparkeval.core.measurer import Columns
from sparkeval.core.metric import Metric
from sparkeval.core.state import joined
from sparkeval.errors import ResultLookupError, SettingsError, listed, suggestion
from sparkeval.settings import Fairness

if TYPE_CHECKING:
    import pandas as pd

_MAX_GRID_CLASSES = 10_000


class TaskResult(TaskTables):
    """One task's tables, with the lookups that `RunResult` offers and documents."""

    @cached_property
    def _values(self) -> dict[str, Columns]:
        """The columns of each metric that has been looked up. They have no intervals, which cost far more."""
        return {}

    def value(
        self,
        metric: str,
        *,
        slice: Mapping[str, Any] | None = None,
        model: Any = None,
        class_name: Any = None,
        threshold: float | None = None,
        operating_point: str | None = None,
        window: str | date | None = None,
    ) -> float | None:
        asked = {"slice": slice, "model": model, "class_name": class_name, "threshold": threshold}
        asked |= {"operating_point": operating_point, "window": window}
        named = groups_named(self.state.groups, self.settings, slice, window, model)
        if metric not in self._values:
            self._values[metric] = self.metric_table.columns(Block.values, [self._metric_named(metric).name])
        if not (columns := self._values[metric]):
            raise ResultLookupError(f"{metric!r} matches no rows.")
        candidates = np.flatnonzero(named[columns["group"]])
        keys = {
            "operating_point": None if operating_point is None else self.metric_table.names.find(operating_point),
            "class_name": None if class_name is None else self._class_names.find(label_text(class_name)),
            "threshold": threshold,
        }
        rows = narrowed(columns, candidates, keys)
        if len(rows) != 1:
            given = "".join(f", {name}={value!r}" for name, value in asked.items() if value is not None)
            choices = choices_in(
                self._as_table(taken(columns, rows if len(rows) else candidates), tables.WRITTEN["metrics"])
            )
            raise ResultLookupError(
                f"{metric!r}{given} matches {len(rows) or 'no'} rows."
                + (f" Name one of: {choices}." if choices else "")
            )
        value = float(columns["value"][rows[0]])
        return None if np.isnan(value) else value

    def why_undefined(self, metric: str, class_name: str | None = None) -> str:
        """The note of the first such value that is undefined."""
        rows = self._as_table(self.metric_table.columns(metrics=[metric]), tables.SCHEMAS["metrics"]).to_pylist()
        return str(next(row["note"] for row in rows if row["value"] is None and row["class_name"] == class_name))

    def _metric_named(self, metric: str) -> Metric:
        if metric not in (known := self.catalogue):
            raise ResultLookupError(f"This result has no metric {metric!r}. {suggestion(metric, known)}")
        return known[metric]

    def confusion_matrix(
        self,
        *,
        slice: Mapping[str, Any] | None = None,
        model: Any = None,
        threshold: float | None = None,
        window: str | date | None = None,
    ) -> pd.DataFrame:
        import pandas as pd

        columns, count = self._columns("confusion"), len(self.classes)
        if columns is None or count > _MAX_GRID_CLASSES:
            raise ResultLookupError(
                f"A confusion matrix needs predictions or a threshold, and at most {_MAX_GRID_CLASSES:,} classes."
            )
        named = groups_named(self.state.groups, self.settings, slice, window, model)
        columns = {"threshold": np.full(len(columns["group"]), np.nan)} | columns
        cells = taken(columns, narrowed(columns, np.flatnonzero(named[columns["group"]]), {"threshold": threshold}))
        if named.sum() != 1 or len(np.unique(cells["threshold"])) != 1:
            choices = choices_in(self._as_table(cells, tables.WRITTEN["confusion"]))
            raise ResultLookupError(
                f"Name one of these confusion matrices: {choices}." if choices else "No confusion matrix matches."
            )
        values = cells["weight" if self.measurer.is_weighted else "rows"]
        grid = np.zeros((count, count), values.dtype)
        grid[cells["actual"], cells["predicted"]] = values
        return pd.DataFrame(grid, pd.Index(self.classes, name="actual"), pd.Index(self.classes, name="predicted"))

    def fairness(self, entry: Fairness) -> pa.Table:
        if not self.task.can_give(monitoring.FAIRNESS[0]):
            raise ResultLookupError("fairness needs a task of two classes with a threshold or predictions.")
        if (entry.column,) not in self.settings.slices:
            raise ResultLookupError(
                f"{entry.column!r} is not among the slices: {listed(self.settings.slices) or 'none'}."
            )
        return self._as_table(self._fairness(entry), tables.SCHEMAS["fairness"])

    def gains(self, bands: int, slice: Mapping[str, Any] | None, model: Any, window: str | date | None) -> pa.Table:
        if not self.task.can_give(monitoring.ESTIMATED_AUC):
            raise ResultLookupError("A gains table needs a task of two classes with a score.")
        named = np.flatnonzero(groups_named(self.state.groups, self.settings, slice, window, model)).tolist()
        if len(named) != 1:
            models = [self.state.groups[group].model for group in named]
            raise ResultLookupError(
                f"Name one of the models {listed(models)}." if models else "No gains table matches."
            )
        (cells,) = self.measurer.score_cells()
        if not len(cells := cells.take(cells["group"] == named[0])):
            return tables.GAINS.empty_table()
        with np.errstate(all="ignore"):
            return as_arrow(gains(cells, bands), tables.GAINS, bands)

    def across(self, column: str | tuple[str, ...]) -> pa.Table:
        if not (found := self.settings.slices_named((column,) if isinstance(column, str) else column)):
            raise ResultLookupError(f"{column!r} is not among the slices: {listed(self.settings.slices) or 'none'}.")
        with np.errstate(all="ignore"):
            values = self.metric_table.columns(Block.values)
            return self._as_table(slices.across(values, self.state, joined(found[0])), tables.ACROSS)

    def weakest_slices(self, metric: str | None = None, limit: int | None = None) -> pa.Table:
        about = self._metric_named(metric or self.task.headlines[0])
        with np.errstate(all="ignore"):
            # A metric such as recall has a block for each threshold, and the one that the report leads with counts.
            _, point = self.task.leading_decision or (None, None)
            blocks = self.metric_table.blocks([about.name])
            block = min(blocks, key=lambda block: block.places.operating_point != point, default=None)
            if (
                not (about.direction or about.ideal is not None)
                or about.level in ("class", "fairness")
                or block is None
            ):
                raise SettingsError(
                    f"Slices cannot be ranked by {about.name!r}. Name an overall metric such as a headline one."
                )
            columns = slices.weakest(block, self.state)
        return self._as_table(columns, tables.WEAKEST).slice(0, limit)
