"""From a task and a schema to the plan of a read, and from what the read returns to a state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from sparkeval.core.aggregators import extremes
from sparkeval.core.binning import Binning
from sparkeval.core.bound import LARGEST, BoundTask, Scanned
from sparkeval.core.cells import CENTRED, MEANS, Array, Cells, factorize
from sparkeval.core.narrowing import narrowing
from sparkeval.core.plan import WEIGHTLESS, Aggregation, Check, Grouping, Plan
from sparkeval.core.schema import Schema
from sparkeval.core.search import Search
from sparkeval.core.slicing import GroupingSet, Slicing
from sparkeval.core.state import Part, SearchValue, State
from sparkeval.errors import InvalidRowsError, SettingsError, few_listed
from sparkeval.settings import Settings


@dataclass(frozen=True)
class Planner:
    """Plans one task's share of a read. `settings` are that task's alone.

    `number` marks the task's checks and tables in a plan that has several tasks. Pending rows have checks of their own,
    so the engines see them as another task, `number` + 1.
    """

    settings: Settings
    bound: BoundTask
    slicing: Slicing
    binning: Binning
    search: Search
    number: int = 0
    # Whether to keep only what the settings' sole metric needs.
    may_narrow: bool = True

    @classmethod
    def of(cls, settings: Settings, schema: Schema, place: int = 0) -> Planner:
        """Checks the settings against the schema. `place` is the task's among those of the read."""
        bound, slicing = settings.lone_task.bound(settings, schema), Slicing(settings, schema)
        binning = Binning.for_tolerance(bound.tolerance)
        return cls(settings, bound, slicing, binning, Search.of(settings, schema), 2 * place)

    @cached_property
    def _checks(self) -> tuple[Check, ...]:
        """The task's checks. Their order matters, as a row is counted under the first that it fails."""
        bound, checks = self.bound, [*self.bound.checks, *self.slicing.checks]
        if self.settings.has_pending:
            of_label = [check for check in checks if check.outcome != "excluded" and bound.needs_label(check)]
            checks = [*(check for check in checks if check not in of_label), bound.pending_check(), *of_label]
        if bound.weight is not None:
            checks.append(Check(bound.weight, 5e-324, LARGEST, WEIGHTLESS, outcome="weightless"))
        return tuple(dict.fromkeys(check._replace(task=self.number) for check in checks))

    @property
    def _pending_checks(self) -> tuple[Check, ...]:
        """The checks that select the pending rows. They count no failures, as `_checks` has counted those."""
        if all(table.task == self.number for _, table in self._wanted_tables):
            return ()
        before = takewhile(lambda check: check.outcome != "pending", self._checks)
        checks = [Check(self.bound.is_labelled, 0, 0, "the row has a label"), *before]
        checks += [check for check in self._checks if check.outcome == "weightless"]
        return tuple(check._replace(outcome="excluded", task=self.number + 1) for check in checks)

    @cached_property
    def plan(self) -> Plan:
        # Finest first, so that whatever can be rolled up from a scanned table is not scanned itself.
        scanned: list[Aggregation] = []
        for _, table in sorted(self._wanted_tables, key=lambda wanted: -len(wanted[1].grouping)):
            if not any(_can_roll_up_to(other, table) for other in scanned):
                scanned.append(table)
        groupings = {
            frozenset(grouping_set.grouping): grouping_set.grouping for grouping_set in self.slicing.grouping_sets
        }
        finest = [grouping for keys, grouping in groupings.items() if not any(keys < other for other in groupings)]
        binning = self.binning
        return Plan(
            self._checks + self._pending_checks,
            tuple(scanned),
            tuple(map(self._dropped, finest)),
            unbounded=not binning.is_small and (binning.exact or binning.fineness > 16),
            is_small=binning.is_small,
        )

    def _dropped(self, grouping: Grouping) -> Aggregation:
        return Aggregation("dropped", {}, grouping=grouping, task=self.number)

    @cached_property
    def _wanted_tables(self) -> list[tuple[GroupingSet, Aggregation]]:
        """Every table that the state needs, for each grouping set. `plan` scans only the finest of them."""
        tables = {whole: self.bound.aggregations(self.binning, whole_table=whole) for whole in (True, False)}
        if self.settings.sole_metric and self.may_narrow:
            whole_plan = replace(self, may_narrow=False)
            narrowed = narrowing(self.settings, whole_plan.state([*map(Scanned.empty, whole_plan.plan.outputs())]))
            tables = {whole: [*filter(None, map(narrowed, own))] for whole, own in tables.items()}
        tables[True] += self.search.aggregations(self.bound)
        for whole in tables if self.settings.has_pending else ():
            tables[whole] += self.bound.pending_aggregations(self.binning, whole_table=whole)
        return [
            (grouping_set, table._replace(grouping=grouping_set.grouping, task=self.number + (table.name == "pending")))
            for grouping_set in self.slicing.grouping_sets
            for table in tables[grouping_set.is_whole_table]
        ]

    def part_of(self, scanned: Sequence[Scanned]) -> list[Scanned]:
        """This task's cells, without the rows that its filter leaves out."""
        return self._without_count_of("excluded", [part for part in scanned if part.table.task - self.number in (0, 1)])

    def _without_count_of(self, outcome: str, scanned: Sequence[Scanned]) -> list[Scanned]:
        """The cells, without the counts of rows that failed a check with that outcome."""
        is_counted = np.array([False, *(check.outcome != outcome for check in self._checks)])
        return [
            part._replace(cells=part.cells.take(is_counted[part.cells["key"]]))
            if part.table in self.plan.dropped
            else part
            for part in scanned
        ]

    def reconsidered(self, scanned: Sequence[Scanned]) -> tuple[Planner, str] | None:
        found = self.bound.reconsidered(scanned, self._failures(scanned))
        return found and (replace(self, bound=found[0]), found[1])

    def state(self, scanned: Sequence[Scanned]) -> State:
        """Turns the scanned cells into the task's state. Raises if there are invalid rows that may not be dropped."""
        of_task = self._without_count_of("pending", [part for part in scanned if part.table.name != "search"])
        classes, models = self.bound.classes(of_task), self.bound.task.models
        self._refuse_invalid_rows(scanned)
        reasons = sorted({check.reason for check in self._checks})
        reason_place = np.array([-1, *(reasons.index(check.reason) for check in self._checks)])
        dropped = [(grouping_set, self._dropped(grouping_set.grouping)) for grouping_set in self.slicing.grouping_sets]
        parts, search_values = [], dict[SearchValue, int]()
        for grouping_set, table in [*(wanted for wanted in self._wanted_tables if wanted[1].is_kept), *dropped]:
            source = min(
                (part for part in scanned if _can_roll_up_to(part.table, table)), key=lambda part: len(part.cells)
            )
            cells, values = _rolled_up(source, table.grouping)
            keys = table.unfold(cells["key"])
            if table.ranges:
                # These keys follow from the cell's range of scores.
                keys = {name: key for name, key in keys.items() if name not in ("bin", "edges_met")}
            for index, (name, label) in enumerate(table.labels.items(), len(table.grouping)):
                if label.op == "raw" or table.name == "search":
                    used, place = np.unique(cells[f"dimension_{index}"], return_inverse=True)
                    seen = [values[index][entry] for entry in used.tolist()]
                    if table.name == "search":
                        found = [
                            search_values.setdefault(value, len(search_values))
                            for value in self.search.values_of(label, seen)
                        ]
                    else:
                        found = self.bound.class_places(label, seen, classes)
                    keys[name] = np.array(found, np.intp)[place]
            if table.name == "dropped":
                keys = {"reason": reason_place[cells["key"]]}
            for model in models if table.name == "dropped" else [table.model]:
                parts.append(_part(grouping_set, table._replace(model=model), cells, values, keys))
        ids = self.bound.cluster and {"text": "text", "date": "dates"}.get(self.bound.cluster.kind, "numbers")
        facts = {"classes": classes, "reasons": tuple(reasons), "cluster_ids": ids}
        state = State.of(parts, models, self.settings.baseline_name, search_values=tuple(search_values), **facts)
        self._check_baseline(state)
        return state

    def _failures(self, scanned: Sequence[Scanned]) -> dict[Check, int]:
        """The rows dropped, by the first check that each failed."""
        cells = next(part.cells for part in scanned if part.table.name == "dropped")
        rows = np.bincount(cells["key"], cells["rows"], len(self._checks) + 1)[1:].astype(np.int64)
        return {check: count for check, count in zip(self._checks, rows.tolist(), strict=True) if count}

    def _refuse_invalid_rows(self, scanned: Sequence[Scanned]) -> None:
        failed = self._failures(scanned)
        invalid = {check: count for check, count in failed.items() if check.outcome in ("invalid", "fatal")}
        has_valid_rows = len(invalid) < len(failed) or any(len(part.cells) for part in scanned[: len(self.plan.tables)])
        can_drop = has_valid_rows and all(check.outcome != "fatal" for check in invalid)
        if invalid and not (can_drop and self.settings.on_invalid == "drop"):
            counts: dict[str, int] = {}
            for check, count in invalid.items():
                counts[check.reason] = counts.get(check.reason, 0) + count
            advice = [*dict.fromkeys(check.advice for check in invalid if check.advice)]
            advice += ["To leave such rows out and count them, set on_invalid to 'drop'."] if can_drop else []
            lacks_labels = any(self.bound.needs_label(check) and "is null" in check.reason for check in invalid)
            if lacks_labels and not self.settings.has_pending:
                advice.append("If the labels have not arrived yet, set on_missing_label to 'pending'.")
            lines = [f"{'Some' if has_valid_rows else 'All'} rows are invalid:"]
            lines += [f"  {count:,} where {reason}" for reason, count in counts.items()]
            raise InvalidRowsError("\n".join([*lines, *advice]), counts)

    def _check_baseline(self, state: State) -> None:
        baseline, models = self.settings.baseline, {group.model for group in state.groups if group.model is not None}
        if baseline is not None and models and baseline not in models:
            raise SettingsError(
                f"baseline is {baseline!r}, but no row has that model. "
                f"{self.settings.model!r} holds {few_listed(models)}."
            )


def _can_roll_up_to(source: Aggregation, target: Aggregation) -> bool:
    """Whether summing the source over some dimensions gives the target, as (country, device) gives (country)."""
    if not set(target.grouping) <= set(source.grouping):
        return False
    if source.compact_to and len(source.grouping) > len(target.grouping):
        return False
    return source._replace(grouping=()) == target._replace(grouping=())


def _rolled_up(source: Scanned, grouping: Grouping) -> tuple[Cells, list[Sequence[Any]]]:
    table, cells, values = source
    kept = [*map(table.grouping.index, grouping), *range(len(table.grouping), len(table.dimensions))]
    keys = {f"dimension_{new}": cells[f"dimension_{old}"] for new, old in enumerate(kept)}
    cells = Cells(keys | {name: cells[name] for name in ("key", *table.exact)}, cells.values, table.cell_type)
    # Exact cells that repeat a score are harmless, and sorting them here would only be done again later.
    must_regroup = len(grouping) < len(table.grouping) and not table.exact
    return cells.regroup() if must_regroup else cells, [values[index] for index in kept]


def _part(
    grouping_set: GroupingSet, table: Aggregation, cells: Cells, values: Sequence[Sequence[Any]], keys: dict[str, Array]
) -> Part:
    """The cells with one `group` key in place of their slice's dimensions. Cells that are in no group are left out."""
    ids = [cells[f"dimension_{index}"] for index in range(len(table.grouping))]
    group = np.zeros(len(cells), np.intp)
    combinations: list[Any] = [()]
    if ids:
        examples, group = factorize(*ids)
        columns = [
            [known[index] for index in column[examples].tolist()] for known, column in zip(values, ids, strict=False)
        ]
        combinations = list(zip(*columns, strict=True))
    groups = [grouping_set.name(table.model, combination) for combination in combinations]
    # An exact cell is a range of one score, so that every later step treats both kinds alike.
    ranges = {f"{end}_{name}": cells[name] for name in table.exact for end in ("min", "max")}
    if len(table.exact) == len(MEANS):
        ranges |= {mean: cells[name] for mean, name in zip(MEANS, table.exact, strict=True)}
        ranges |= dict.fromkeys(CENTRED, np.zeros(len(cells)))
    cell_type = table._replace(values={**table.values, **extremes(table.exact)}).cell_type._replace(ranges=table.ranges)
    named = Cells({"group": group} | keys, cells.values | ranges, cell_type)
    if None in groups:
        belongs = np.array([entry is not None for entry in groups])
        named = named.with_keys(group=(np.cumsum(belongs) - 1)[group]).take(belongs[group])
    return Part(table.name, [entry for entry in groups if entry is not None], named)
