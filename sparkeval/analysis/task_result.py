"""One task's tables, each worked out from its state when it is first needed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval import tables
from sparkeval.analysis import fairness, slices
from sparkeval.analysis.catalogue import catalogue
from sparkeval.analysis.changes import changes
from sparkeval.analysis.comparison import compare
from sparkeval.analysis.drift import Drift
from sparkeval.analysis.estimates import Estimator
from sparkeval.analysis.fairness_table import fairness_table
from sparkeval.analysis.gains import gains
from sparkeval.analysis.gates import judge
from sparkeval.analysis.lookup import choices_in, groups_named, narrowed
from sparkeval.analysis.metric_table import Block, MetricTable, Names, as_arrow, taken
from sparkeval.analysis.reference import Reference
from sparkeval.analysis.search import problem_slices
from sparkeval.core import monitoring
from sparkeval.core.cells import Array
from sparkeval.core.fields import label_text
from sparkeval.core.measurer import Columns, Measurer, Places
from sparkeval.core.metric import Level, Metric
from sparkeval.core.state import joined
from sparkeval.errors import ResultLookupError, SettingsError, listed, suggestion
from sparkeval.settings import Fairness, Settings

if TYPE_CHECKING:
    import pandas as pd

_MAX_GRID_CLASSES = 10_000
# From this many slices on, curves have the fewest points, so a part's are thinned as the whole table's would be.
_GROUPS_A_PART = 40_000
_ROWS_A_PIECE = 2**19
# The tables whose rows for a group depend on no other.
_BY_GROUP = ("metrics", "confusion", "curves", "calibration")


def whole_table_rows(table: pa.Table) -> pa.Table:
    return table.filter(pc.and_(table["slice_key"].is_null(), table["window_start"].is_null()))


def _places(measurer: Measurer, settings: Settings, reference: Reference | None, level: Level) -> Iterable[Places]:
    if level in ("drift", "estimate"):
        subject = (Drift if level == "drift" else Estimator)(measurer, reference)
        return [Places(subject, np.arange(len(measurer.rows)))]
    return fairness.places(measurer, settings.fairness) if level == "fairness" else measurer.places(level)


class Earlier(NamedTuple):
    """The reference run's id and its part for the same task. A job's first run has neither."""

    run_id: str | None = None
    part: TaskResult | None = None


class TaskResult:
    """What one task's state shows. `settings` are that task's alone."""

    def __init__(
        self, name: str | None, measurer: Measurer, settings: Settings, earlier: Earlier | None = None
    ) -> None:
        self.name, self.measurer, self.settings, self._earlier = name, measurer, settings, earlier
        self.reference: Reference | None = None
        if earlier and earlier.part:
            self.reference = Reference(measurer, settings, earlier.part.measurer.state, earlier.part.settings)
        self.catalogue = catalogue(settings, earlier is not None)
        self.task, self.state, self.classes = measurer.task, measurer.state, measurer.classes
        self.baseline = settings.baseline_name
        self._tables: dict[tuple[str, bool], pa.Table] = {}
        self._class_names = Names(self.classes)
        self.metric_table = MetricTable(measurer, self.catalogue, partial(_places, measurer, settings, self.reference))
        self._values: dict[str, Columns] = {}
        # Tables that stand as they were saved, whatever this release would make of the state.
        self.saved_tables: Mapping[str, pa.Table] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Made anew, as the catalogue's metrics hold functions that do not pickle."""
        return TaskResult, (self.name, self.measurer, self.settings, self._earlier), {"saved_tables": self.saved_tables}

    def table(self, name: str, *, whole_table_only: bool = False) -> pa.Table:
        if (name, whole_table_only) not in self._tables:
            if name == "problem_slices":
                found = self._problem_slices()
                table = pa.Table.from_pylist([row | {"task": self.name} for row in found], tables.SCHEMAS[name])
            elif whole_table_only and name in (*self.saved_tables, "metrics", "comparison", "changes"):
                table = whole_table_rows(self.table(name))
            elif name in self.saved_tables:
                table = self.saved_tables[name]
            else:
                columns = self._columns(name)
                if columns and whole_table_only:
                    columns = taken(columns, np.append(self.state.is_whole_table, True)[columns["group"]])
                baseline = self._earlier and self._earlier.run_id if name == "changes" else self.baseline
                table = self._as_table(columns, tables.SCHEMAS[name], baseline)
            self._tables[name, whole_table_only] = table
        return self._tables[name, whole_table_only]

    def is_large(self, name: str) -> bool:
        """Whether the table is better made in parts than held whole."""
        is_held = (name, False) in self._tables or name in self.saved_tables
        return (
            name in _BY_GROUP
            and not is_held
            and not self.settings.fairness
            and len(self.state.groups) >= 2 * _GROUPS_A_PART
        )

    def table_parts(self, name: str) -> Iterator[pa.Table]:
        if not self.is_large(name):
            yield self.table(name)
            return
        count = len(self.state.groups)
        part_of, level = np.arange(count) * (count // _GROUPS_A_PART) // count, self.settings.confidence_level
        for part in range(part_of[-1] + 1):
            with np.errstate(all="ignore"):
                # Every part needs the whole table, whose thresholds it uses.
                is_held = (part_of == part) | self.state.is_whole_table
                measurer = self.task.measurer(self.task, self.state.of_groups(is_held), level)
            result = TaskResult(self.name, measurer, self.settings, self._earlier)
            yield from result._pieces(name, part_of[is_held] == part)

    def _pieces(self, name: str, is_wanted: Array) -> Iterator[pa.Table]:
        """The rows of the wanted groups. Arrow's text takes several times the memory of the codes that stand for it."""
        columns = self._columns(name) or {}
        for start in range(0, len(columns.get("group", ())), _ROWS_A_PIECE):
            piece = {key: column[start : start + _ROWS_A_PIECE] for key, column in columns.items()}
            yield self._as_table(taken(piece, is_wanted[piece["group"]]), tables.SCHEMAS[name])

    def _columns(self, name: str) -> Columns | None:
        match name:
            case "metrics":
                return self.metric_table.columns()
            case "comparison":
                return None if self.baseline is None else compare(self.metric_table, self.settings)
            case "changes":
                return changes(self.metric_table, self.reference) if self.reference else None
            case "fairness":
                parts = (
                    [*map(self._fairness, self.settings.fairness)] if monitoring.FAIRNESS[0] in self.catalogue else []
                )
                return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]} if parts else None
            case "gates":
                return self._gates
            case "dropped":
                cells = self.state.tables["dropped"].take(self.measurer.is_dropped)
                return cells.keys | cells.values
        with np.errstate(all="ignore"):
            return self.measurer.table(name)

    def _problem_slices(self) -> list[dict[str, Any]]:
        with np.errstate(all="ignore"):
            return problem_slices(self.state, self.settings.search) if "search" in self.state.tables else []

    def _fairness(self, entry: Fairness) -> Columns:
        with np.errstate(all="ignore"):
            return fairness_table(self.measurer, entry, self.metric_table.names)

    @cached_property
    def _gates(self) -> Columns | None:
        with np.errstate(all="ignore"):
            return (
                judge(self.settings, self.metric_table, self._class_names, self.reference)
                if self.settings.gates
                else None
            )

    @cached_property
    def _group_table(self) -> pa.Table:
        kinds = {name: pa.timestamp("s", "UTC") if "window" in name else pa.string() for name in tables.GROUP.names}
        columns = {
            name: pa.array([group[at] for group in self.state.groups], kinds[name]) for at, name in enumerate(kinds)
        }
        table = pa.table(columns | {"row_count": self.measurer.sizes["rows"].astype(np.int64)})
        return table.cast(tables.GROUP.append(pa.field("row_count", pa.int64())))

    def _as_table(self, columns: Columns | None, schema: pa.Schema, baseline: str | None = None) -> pa.Table:
        if not columns:
            return schema.empty_table()
        group = columns["group"]
        groups = self._group_table.take(pa.array(group, mask=group < 0))
        texts = {
            **dict.fromkeys(
                ("metric", "operating_point", "note", "test", "rule", "baseline_group"), self.metric_table.names
            ),
            **dict.fromkeys(("class_name", "actual", "predicted"), self._class_names),
            "reason": Names(self.state.reasons),
        }
        shown = {name: texts[name].arrow(columns[name]) for name in texts if name in columns and name in schema.names}
        shown |= dict(zip(groups.column_names, groups.columns, strict=True)) | {
            "baseline": baseline,
            "task": self.name,
        }
        return as_arrow(columns | shown, schema, len(group))

    @property
    def passed(self) -> bool:
        """Whether every gate passed. True when there are none."""
        return self._gates is None or not (self._gates["passed"] == 0).any()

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
        """One value, or None where it is undefined. Keys left out must be null or have only one choice."""
        asked = {"slice": slice, "model": model, "class_name": class_name, "threshold": threshold}
        asked |= {"operating_point": operating_point, "window": window}
        named = groups_named(self.state.groups, self.settings, slice, window, model)
        if metric not in self._values:
            self._values[metric] = self.metric_table.columns(Block.values, [self._declared(metric).name])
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

    def _declared(self, metric: str) -> Metric:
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
        """The labelled grid, with actual classes in rows. With weights it holds sums of weight."""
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
        """Each metric's `mean` and `std` over the slices of a column, such as cross-validation folds."""
        if not (found := self.settings.slices_named((column,) if isinstance(column, str) else column)):
            raise ResultLookupError(f"{column!r} is not among the slices: {listed(self.settings.slices) or 'none'}.")
        with np.errstate(all="ignore"):
            values = self.metric_table.columns(Block.values)
            return self._as_table(slices.across(values, self.state, joined(found[0])), tables.ACROSS)

    def weakest_slices(self, metric: str | None = None, limit: int | None = None) -> pa.Table:
        """Slices by how far they are surely behind the whole table, the worst first."""
        about = self._declared(metric or self.task.headlines[0])
        with np.errstate(all="ignore"):
            block = next(self.metric_table.blocks([about.name]), None)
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
