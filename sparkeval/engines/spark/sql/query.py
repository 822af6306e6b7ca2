"""Builds the one aggregation that computes a plan.

Each row is repeated once for each slot, and aggregated by slot, dimensions and key. A row that fails a check
goes to the slot's *twin*, which is numbered -1 - slot, with the check's number as its key. lanes.py defines lanes and
turns.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from sparkeval.core.cells import CENTRED, MEANS
from sparkeval.core.expr import Column, Expr, columns_in, walk
from sparkeval.core.plan import Check, Plan
from sparkeval.engines.spark.inputs import input_names, plan_inputs
from sparkeval.engines.spark.sql.expressions import Expressions, literal, member_name
from sparkeval.engines.spark.sql.lanes import Lanes, same_in_every_lane
from sparkeval.engines.spark.sql.layout import Layout, aggregated

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MAX_OPERATIONS_IN_A_METHOD = 105
_MAX_CHECKS_IN_A_COLUMN = 12


class Query:
    def __init__(self, plan: Plan, layout: Layout) -> None:
        self._plan, self._slots = plan, layout.scans[-1].slots.stop
        self._lanes = Lanes(layout.scans, {check.value for check in plan.checks})
        # The layout of the folded scans has the same columns, but its slots are turns.
        self._layout = layout = Layout(self._lanes.scans)
        self._tables = [scan.table for scan in layout.scans]
        self._columns = input_names(plan)
        # Each task has expressions of its own, as a value is blanked in the rows that fail the task's checks.
        self._sql = {task: Expressions(self._columns, f"t{task}_") for task in plan.by_task()}
        self._breaks = (f"explode(array(0)) AS break{number}" for number in itertools.count())
        self._operations = 0
        # What each scan gives to the aggregates.
        self._inputs = [
            {aggregates[name]: aggregator.value for name, aggregator in table.values.items()}
            | dict(zip(MEANS, table.moments or (), strict=False))
            | ({"moment_weight": table.values["weight"].value} if table.moments and "weight" in table.values else {})
            for table, aggregates in zip(self._tables, layout.aggregates, strict=True)
        ]

    def cells(self, frame: DataFrame) -> DataFrame:
        """Columns: the layout's keys, rows, and its aggregates."""
        layout, twins = self._layout, 2 * self._slots
        values = {"rows": "count(1)"} | {name: text + self._only_for(name) for name, text in layout.reductions.items()}
        if any(table.moments for table in self._tables):
            is_weighted = any("moment_weight" in inputs for inputs in self._inputs)
            values |= {f"sum_{name}": text for name, text in _moments(is_weighted, self._only_for(MEANS[0])).items()}
        # Slot and key go through the aggregation as one number, as every further key slows it.
        values |= {
            "slot": f"int(pmod(cell, {twins})) - {self._slots}",
            "key": f"(cell - pmod(cell, {twins})) div {twins}",
        }
        keys = ["cell", *layout.dimensions.values(), *layout.exact]
        return aggregated(self._slotted(self._with_row_values(frame)), keys, values)

    def _only_for(self, name: str) -> str:
        """A FILTER clause that limits an aggregate to the scans that use it.

        Spark does all an aggregate's work even for a null, and none for a row that it filters out.
        """
        users = [scan for scan, inputs in zip(self._layout.scans, self._inputs, strict=True) if name in inputs]
        return "" if len(users) == len(self._inputs) else f" FILTER (WHERE {self._layout.is_in(users, 'turn')})"

    def _with_shared(
        self, frame: DataFrame, task: int, roots: Sequence[Expr], class_index: str | None = None
    ) -> DataFrame:
        """Adds a column for each subexpression that the roots use more than once."""
        for select in self._sql[task].share(roots, class_index):
            frame = self._with_columns(frame, select)
        return frame

    def _with_columns(self, frame: DataFrame, columns: Sequence[str]) -> DataFrame:
        """Adds the columns, with an explode of one element between them whenever the generated code grows long.

        The JVM does not compile a method of over 8,000 bytes, and Spark starts a new method at each explode.
        """
        pieces: list[list[str]] = [[]]
        for column in columns:
            operations = column.count("(") + column.count(" WHEN ")
            self._operations += operations
            if self._operations > _MAX_OPERATIONS_IN_A_METHOD and not self._plan.is_small:
                pieces += [[next(self._breaks)], []]
                self._operations = operations
            pieces[-1].append(column)
        for piece in filter(None, pieces):
            frame = frame.selectExpr("*", *piece)
        return frame

    def _with_row_values(self, frame: DataFrame) -> DataFrame:
        """Selects the inputs, checks them, and adds the values that a row's slots have in common."""
        frame = plan_inputs(frame, self._plan)
        plans = self._plan.by_task()
        checked = {task: [*dict.fromkeys(check.value for check in plan.checks)] for task, plan in plans.items()}
        roots = {
            task: [expr for table in self._tables if table.task == task for expr in table.exprs()] for task in plans
        }
        unread: set[Column] = set()
        for task, sql in self._sql.items():
            # Listed twice, an expression is sure to get a column.
            frame = self._with_shared(frame, task, checked[task] * 2)
            unread.update(
                columns_in(expr for expr in walk([*checked[task], *roots[task]], sql.names) if not expr.operands)
            )
        # Over local data, Spark's time grows with the square of the columns carried along.
        frame = frame.drop(*(name for column, name in self._columns.items() if column not in unread))
        for task, plan in plans.items():
            frame = self._with_first_failure(frame, plan, f"failed{task}")
            # An invalid value must go no further: in ANSI mode, infinity makes arithmetic raise.
            blanked = self._sql[task].rename(checked[task], f"IF(failed{task} = 0, {{}}, NULL)")
            frame = self._with_columns(frame, blanked)
            frame = self._with_shared(frame, task, self._once_per_row(same_in_every_lane(roots[task])))
        if self._lanes.count > 1:
            frame, self._operations = frame.selectExpr("*", f"explode(sequence(0, {self._lanes.count - 1})) AS lane"), 0
            for task in plans:
                frame = self._with_shared(frame, task, self._once_per_row(roots[task]))
        return frame

    def _with_first_failure(self, frame: DataFrame, plan: Plan, name: str) -> DataFrame:
        """The number of the first check that the row fails, or 0. Many checks would make one column's code too long."""
        starts = range(0, len(plan.checks), _MAX_CHECKS_IN_A_COLUMN)
        names = [*(f"{name}_{start}" for start in starts[1:]), name]
        for start, earlier, column in zip(starts, [None, *names], names, strict=False):
            part = plan._replace(checks=plan.checks[start : start + _MAX_CHECKS_IN_A_COLUMN])
            cases = [f"WHEN {earlier} > 0 THEN {earlier}"] if earlier else []
            cases.append(f"WHEN {' AND '.join(map(self._passes, part.strictest_checks()))} THEN 0")
            cases += [
                f"WHEN NOT coalesce({self._passes(check)}, false) THEN {number}"
                for number, check in enumerate(part.checks, start + 1)
            ]
            frame = self._with_columns(frame, [f"CASE {' '.join(cases)} END AS {column}"])
        return frame

    def _once_per_row(self, roots: Sequence[Expr]) -> list[Expr]:
        """The expressions to compute before a row is exploded. One that is listed twice is sure to get a column."""
        roots = [root for root in roots if not root.members_of]
        vectors = [expr for expr in walk(roots) if expr.is_vector]
        scalars = [
            node for node in (*roots, *(part for node in vectors for part in node.operands)) if not node.is_vector
        ]
        return scalars * (2 if self._slots > 1 else 1) + [node for node in vectors if node.op in ("vector", "stack")]

    def _passes(self, check: Check) -> str:
        value, low, high = self._sql[check.task].render(check.value), literal(check.low), literal(check.high)
        if not check.value.is_vector:
            return _between(value, check.low, check.high)
        # Looking for a value that is absent gives null if an element is null.
        has_no_null = f"NOT array_contains({value}, double('nan'))"
        return f"array_min({value}) >= {low} AND array_max({value}) <= {high} AND {has_no_null}"

    def _with_turns(self, frame: DataFrame) -> DataFrame:
        """Each row once for each of its lane's turns, with the slot of that turn."""
        if self._lanes.count == 1:
            turn = f"explode(sequence(0, {self._slots - 1}))" if self._slots > 1 else "0"
            return frame.selectExpr("*", f"{turn} AS turn").selectExpr("*", "turn AS slot")
        lanes = (
            f"array({', '.join(f'struct({turn}, {slot})' for turn, slot in slots.items())})"
            for slots in self._lanes.slots
        )
        return frame.selectExpr("*", f"inline(get(array({', '.join(lanes)}), lane)) AS (turn, slot)")

    def _with_members(self, frame: DataFrame) -> DataFrame:
        """In the turn of a table that counts members, a valid row once for each, and an invalid row not at all."""
        for columns in dict.fromkeys(table.members_of for table in self._tables if table.members_of):
            scans = [scan for scan in self._layout.scans if scan.table.members_of == columns]
            lists, is_in = [self._columns[column] for column in columns], self._layout.is_in
            counts = " OR ".join(f"({is_in([scan], 'turn')}) AND failed{scan.table.task} = 0" for scan in scans)
            members = f"IF({counts}, array_distinct(concat({', '.join(lists)})), NULL)"
            frame = frame.selectExpr("*", f"explode_outer({members}) AS {member_name(lists)}")
            frame = frame.where(f"{member_name(lists)} IS NOT NULL OR NOT ({is_in(scans, 'turn')})")
        return frame

    def _slotted(self, frame: DataFrame) -> DataFrame:
        """Each row once for each slot, with the keys and the values that the aggregation takes."""
        layout, tables, count = self._layout, self._tables, self._slots
        frame = self._with_members(self._with_turns(frame))
        class_index, self._operations = None, 0 if count > 1 else self._operations
        if any(table.per_class for table in tables):
            class_index = "class_index"
            places = (f"turn - {scan.slots[0]}" if scan.table.per_class else None for scan in layout.scans)
            frame = frame.selectExpr("*", f"{layout.by_slot(places, 'turn')} AS class_index")
            for task in self._sql:
                vectors = [expr for table in tables if table.task == task for expr in table.exprs() if expr.is_vector]
                frame = self._with_shared(frame, task, vectors, class_index)
        frame = frame.selectExpr(
            "*", f"{layout.by_slot((f'failed{table.task}' for table in tables), 'turn')} AS failed"
        )

        def chosen(exprs: Iterable[Expr | None], *, null_if_none: bool = True) -> str:
            texts = (
                None if expr is None else self._sql[table.task].render(expr, class_index)
                for table, expr in zip(tables, exprs, strict=True)
            )
            return layout.by_slot(texts, "turn", null_if_none=null_if_none)

        key = f"bigint(coalesce({chosen(table.key for table in tables)}, 0))"
        columns = {
            "cell": f"IF(failed = 0, {key} * {2 * count} + {count} + slot, failed * {2 * count} + {count - 1} - slot)"
        }
        for dimension, name in layout.dimensions.items():
            value = chosen(dimension if dimension in table.dimensions else None for table in tables)
            columns[name] = value if dimension.op == "raw" else f"try_cast({value} AS BIGINT)"
            if not any(dimension in table.grouping for table in tables):
                # Rows dropped are not counted by label, and a label that is invalid may be any of billions.
                columns[name] = f"IF(failed = 0, {columns[name]}, NULL)"
        for index, name in enumerate(layout.exact):
            columns[name] = f"IF(failed = 0, {chosen(_at(table.exact.values(), index) for table in tables)}, NULL)"
        for name in dict.fromkeys(name for inputs in self._inputs for name in inputs):
            columns[name] = chosen((inputs.get(name) for inputs in self._inputs), null_if_none=False)
        return self._with_columns(frame, [f"{value} AS {name}" for name, value in columns.items()])


def _between(value: str, low: float, high: float) -> str:
    # Spark tests for equality first, a branch that cannot be predicted where values often sit on a limit.
    if math.isinf(low) or math.isinf(high):
        return f"{value} BETWEEN {literal(low)} AND {literal(high)}"
    outside = [literal(math.nextafter(limit, way)) for limit, way in ((low, -math.inf), (high, math.inf))]
    return f"{value} > {outside[0]} AND {value} < {outside[1]}"


def _at(exprs: Iterable[Expr], index: int) -> Expr | None:
    return dict(enumerate(exprs)).get(index)


def _moments(weighted: bool, only: str) -> dict[str, str]:
    """Spark has no weighted covariance, but it follows from two plain ones. `only` filters each aggregate."""
    if not weighted:
        return {name: f"avg({name}){only}" for name in MEANS} | {
            name: f"count(1) * {f'var_pop({left})' if left == right else f'covar_pop({left}, {right})'}{only}"
            for name, (left, right) in CENTRED.items()
        }
    means = {name: f"try_divide(sum(moment_weight * {name}){only}, sum(moment_weight){only})" for name in MEANS}
    return means | {
        name: f"count(1) * (covar_pop(moment_weight * {left}, {right}){only} "
        f"- {means[left]} * covar_pop(moment_weight, {right}){only})"
        for name, (left, right) in CENTRED.items()
    }
