"""The results of a run's tasks, as one set of tables."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkeval import tables
from sparkeval.analysis.task_result import TaskResult
from sparkeval.analysis.task_tables import Earlier, whole_table_rows
from sparkeval.core.fields import whole
from sparkeval.core.measurer import COUNTS, Measurer
from sparkeval.core.state import State
from sparkeval.errors import ResultLookupError, SettingsError, few_listed, listed, suggestion
from sparkeval.settings import Fairness, Settings

if TYPE_CHECKING:
    import pandas as pd


_MAX_BANDS = 100_000


def _table_property(name: str) -> Any:
    return property(lambda self: self.table(name), doc=f"The {name} table.")


class RunResult:
    """What the states of a run show. `info` says how they were made."""

    metrics, confusion, curves = map(_table_property, ("metrics", "confusion", "curves"))
    calibration, comparison, gates = map(_table_property, ("calibration", "comparison", "gates"))
    dropped, distribution, residuals = map(_table_property, ("dropped", "distribution", "residuals"))

    changes, problem_slices = map(_table_property, ("changes", "problem_slices"))
    # A saved verdict stands, whatever this release would make of the same gates.
    saved_verdict: bool | None = None
    saved_gates: pa.Table | None = None

    def __init__(
        self,
        measured: Mapping[str | None, Measurer | State],
        settings: Settings,
        info: Mapping[str, Any],
        run_id: str | None = None,
        reference: RunResult | None = None,
    ) -> None:
        """`info["reference"]` describes the reference. On a job's first run it is there although `reference` is not."""
        self.settings, self.run_id, self.reference = settings, run_id, reference
        self.parts: dict[str | None, TaskResult] = {}
        for name, task in settings.tasks.items():
            given = measured[name]
            measurer = given if isinstance(given, Measurer) else task.measurer(task, given, settings.confidence_level)
            earlier = Earlier(reference.run_id, reference.parts[name]) if reference else Earlier()
            self.parts[name] = TaskResult(
                name, measurer, settings.for_task(name), earlier if "reference" in info else None
            )
        facts = {name: {**part.measurer.counts, **part.measurer.facts} for name, part in self.parts.items()}
        largest = {size: max(part.measurer.counts[size] for part in self.parts.values()) for size in COUNTS}
        self.info: dict[str, Any] = {**info, **(facts.get(None) or {**largest, "tasks": facts})}

    def part(self, task: str | None = None, metric: str | None = None) -> TaskResult:
        """The named task's result, or else that of the only task, or of the only one with the metric."""
        having = [name for name, part in self.parts.items() if metric in part.catalogue]
        if task is None and len(only := having or list(self.parts)) == 1:
            return self.parts[only[0]]
        if task not in self.parts:
            advice = "Leave task out." if None in self.parts else f"Name one of {listed(having or self.parts)}."
            raise ResultLookupError(f"task is {task!r}, which is not one of this result's. {advice}")
        return self.parts[task]

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, for a result of one task."""
        return self.part().classes

    @property
    def baseline(self) -> str | None:
        """The model that the others are compared with, if there is one."""
        return self.part().baseline

    def table(self, name: str, *, whole_table_only: bool = False) -> pa.Table:
        """One of the tables, by name. `whole_table_only` leaves out slices and windows."""
        if name not in tables.SCHEMAS:
            raise ResultLookupError(f"There is no table {name!r}. {suggestion(name, tables.SCHEMAS)}")
        if name != "gates" or (table := self.saved_gates) is None:
            table = pa.concat_tables(
                [part.table(name, whole_table_only=whole_table_only) for part in self.parts.values()]
            )
        elif whole_table_only:
            table = whole_table_rows(table)
        return with_run_id(table, self.run_id)

    @property
    def passed(self) -> bool:
        """Whether every gate passed. True when there are none."""
        return all(part.passed for part in self.parts.values()) if self.saved_verdict is None else self.saved_verdict

    def __contains__(self, metric: object) -> bool:
        return any(metric in part.catalogue for part in self.parts.values())

    def __getitem__(self, metric: str) -> float | None:
        return self.value(metric)

    def value(
        self,
        metric: str,
        *,
        task: str | None = None,
        slice: Mapping[str, Any] | None = None,
        model: Any = None,
        class_name: Any = None,
        threshold: float | None = None,
        operating_point: str | None = None,
        window: str | date | None = None,
    ) -> float | None:
        """One value of a metric, or None where it is undefined.

        Parameters
        ----------
        metric
            The metric's name, such as "roc_auc".
        task, model
            Their names, needed where several have the metric.
        slice
            A value for each of the slice's columns, such as {"country": "DE"}; by default the whole table.
        class_name
            The class, for a metric that each class has.
        threshold, operating_point
            One of the task's. By default the prediction column, or else the only named threshold.
        window
            Any date or time inside the window; by default all time.
        """
        if metric not in self:
            known = [name for part in self.parts.values() for name in part.catalogue]
            raise ResultLookupError(f"This result has no metric {metric!r}. {suggestion(metric, known)}")
        return self.part(task, metric).value(
            metric,
            slice=slice,
            model=model,
            class_name=class_name,
            threshold=threshold,
            operating_point=operating_point,
            window=window,
        )

    def confusion_matrix(
        self,
        *,
        task: str | None = None,
        slice: Mapping[str, Any] | None = None,
        model: Any = None,
        threshold: float | None = None,
        window: str | date | None = None,
    ) -> pd.DataFrame:
        """The confusion matrix as a pandas DataFrame, with actual classes in rows. With weights it holds their sums.

        Parameters
        ----------
        task, slice, model, threshold, window
            Which matrix, as for `value`.
        """
        return self.part(task, "accuracy").confusion_matrix(
            slice=slice, model=model, threshold=threshold, window=window
        )

    def fairness(
        self,
        column: str,
        baseline_group: Any = None,
        favourable: str | None = None,
        min_rows: int = 30,
        *,
        threshold: float | None = None,
        operating_point: str | None = None,
        task: str | None = None,
    ) -> pa.Table:
        """Each group's rates beside the baseline group's.

        Parameters
        ----------
        column
            The column whose values are the groups. It must be one of the slices.
        baseline_group, favourable, min_rows, threshold, operating_point
            As for `Fairness`.
        task
            The task's name, if there are several.
        """
        options = {"baseline_group": baseline_group, "favourable": favourable, "min_rows": min_rows}
        entry = Fairness.from_mapping(
            {"column": column, "threshold": threshold, "operating_point": operating_point, **options}
        )
        table = self.part(task, "fpr").fairness(entry)
        if entry.baseline_group not in (None, *(groups := set(table["slice_value"].to_pylist()))) and groups:
            held = few_listed([*map(str, groups)])
            raise SettingsError(f"baseline_group is {entry.baseline_group!r}, but {column!r} holds {held}.")
        return with_run_id(table, self.run_id)

    def gains(
        self,
        bands: int = 10,
        *,
        task: str | None = None,
        slice: Mapping[str, Any] | None = None,
        model: Any = None,
        window: str | date | None = None,
    ) -> pa.Table:
        """The gains table: the rows in bands of equal weight, the highest scores first. `gain` is cumulative.

        Parameters
        ----------
        bands
            How many bands; 10 gives deciles.
        task, slice, model, window
            Which rows, as for `value`.
        """
        if (bands := whole(1)("bands", bands)) > _MAX_BANDS:
            raise SettingsError(f"bands is {bands:,}, but the limit is {_MAX_BANDS:,}.")
        return self.part(task, "gini").gains(bands, slice, model, window)

    def across(self, column: str | tuple[str, ...], *, task: str | None = None) -> pa.Table:
        """Each metric's `mean` and `std` over the slices of a column, such as cross-validation folds.

        Parameters
        ----------
        column
            One of the slices: a column, or a tuple of crossed columns.
        task
            The task's name, if there are several.
        """
        return self.part(task).across(column)

    def weakest_slices(
        self, metric: str | None = None, limit: int | None = None, *, task: str | None = None
    ) -> pa.Table:
        """The slices, the worst first, by how far they are behind the whole table once chance is allowed for.

        Parameters
        ----------
        metric
            The metric to rank by; by default the task's main one.
        limit
            The most rows to return.
        task
            The task's name, if there are several.
        """
        return self.part(task, metric).weakest_slices(metric, limit)


def with_run_id(table: pa.Table, run_id: str | None) -> pa.Table:
    return table if run_id is None else table.set_column(0, table.field(0), pa.repeat(run_id, len(table)))
