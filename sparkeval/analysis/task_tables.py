"""One task's tables, each worked out from its state when it is first needed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval import tables
from sparkeval.analysis import fairness
from sparkeval.analysis.catalogue import catalogue
from sparkeval.analysis.changes import changes
from sparkeval.analysis.comparison import compare
from sparkeval.analysis.drift import Drift
from sparkeval.analysis.estimates import Estimator
from sparkeval.analysis.fairness_table import fairness_table
from sparkeval.analysis.gates import judge
from sparkeval.analysis.metric_table import MetricTable, Names, as_arrow, taken
from sparkeval.analysis.reference import Reference
from sparkeval.analysis.search import problem_slices
from sparkeval.core import monitoring
from sparkeval.core.cells import Array
from sparkeval.core.measurer import Columns, Measurer, Places
from sparkeval.core.metric import Level
from sparkeval.settings import Fairness, Settings

# A large table is written in parts of at least this many groups. Curves are thinned to their minimum of points at this
# size, so a part's curves are the same as if the table were made whole.
_GROUPS_PER_PART = 40_000
_ROWS_PER_PIECE = 2**19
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
    part: TaskTables | None = None


class TaskTables:
    """One task's result tables. `settings` are that task's alone."""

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
        # Tables of a run of format 1 that were read from storage, and are not computed again.
        self.saved_tables: Mapping[str, pa.Table] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the constructor's arguments, as the catalogue's metrics hold functions that do not pickle."""
        return type(self), (self.name, self.measurer, self.settings, self._earlier), {"saved_tables": self.saved_tables}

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
            and len(self.state.groups) >= 2 * _GROUPS_PER_PART
        )

    def table_parts(self, name: str) -> Iterator[pa.Table]:
        if not self.is_large(name):
            yield self.table(name)
            return
        count = len(self.state.groups)
        part_of, level = np.arange(count) * (count // _GROUPS_PER_PART) // count, self.settings.confidence_level
        for part in range(part_of[-1] + 1):
            with np.errstate(all="ignore"):
                # Every part needs the whole table, whose thresholds it uses.
                is_held = (part_of == part) | self.state.is_whole_table
                measurer = self.task.measurer(self.task, self.state.of_groups(is_held), level)
            result = TaskTables(self.name, measurer, self.settings, self._earlier)
            yield from result._pieces(name, part_of[is_held] == part)

    def _pieces(self, name: str, is_wanted: Array) -> Iterator[pa.Table]:
        """The wanted groups' rows, converted to Arrow a piece at a time, as text takes far more memory than codes."""
        columns = self._columns(name) or {}
        for start in range(0, len(columns.get("group", ())), _ROWS_PER_PIECE):
            piece = {key: column[start : start + _ROWS_PER_PIECE] for key, column in columns.items()}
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
