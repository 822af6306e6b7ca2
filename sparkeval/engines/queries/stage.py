"""Splits a plan over queries into what the first stage computes, and an ordinary plan over its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sparkeval.core import expr as f
from sparkeval.core.bound import Scanned
from sparkeval.core.expr import Column, Expr
from sparkeval.core.plan import Aggregation, Check, Code, Plan
from sparkeval.core.queries import OPERATIONS, key_of

# For each row, the number of the first check that it fails, or the number of checks plus 1 if it passes all.
FAILURE = Column("failure", "failure", "float")


class Stage(NamedTuple):
    """The first stage of a ranking plan, which reduces each query to one row.

    `source` is the plan as the task wrote it, and `plan` is the same over the stage's output. An invalid query is not
    reduced but keeps all its rows, so that dropped rows can be counted.
    """

    source: Plan
    plan: Plan
    # The input columns, which `source` reads.
    columns: Sequence[Column]
    # The columns that identify an item's query. There are none where a row is a whole query.
    key: tuple[Column, ...]
    # The output columns: those computed over a query's items, and those copied from one of its rows.
    computed: Mapping[Column, Expr]
    carried: Mapping[Column, Column]
    # The scores that rank the items. An item whose score is null is valid, and counts as not retrieved.
    scores: frozenset[Expr]

    @classmethod
    def of(cls, source: Plan) -> Stage:
        """If the plan groups rows by query, it must have only one task, and perhaps that task's pending rows."""
        key, lowering, task = key_of(source), _Lowering(), source.checks[0].task
        pending_tasks = {check.task for check in source.checks if key} - {task}
        source = source._replace(checks=tuple(check for check in source.checks if check.task not in pending_tasks))
        passed = len(source.checks) + 1
        checks = [
            check._replace(value=f.number(FAILURE), low=number + 1, high=passed)
            if key
            else check._replace(value=lowering.expr(check.value))
            for number, check in enumerate(source.checks, 1)
        ]
        checks += [
            Check(f.number(FAILURE), number, number, "the query is not pending", outcome="excluded", task=pending_task)
            for pending_task in pending_tasks
            for number, check in enumerate(source.checks, 1)
            if check.outcome == "pending"
        ]
        tables, dropped = (tuple(map(lowering.table, own)) for own in (source.tables, source.dropped))
        return cls(
            source,
            source._replace(checks=tuple(checks), tables=tables, dropped=dropped),
            source.columns(),
            key,
            {column: expr for expr, column in lowering.computed.items()},
            {new: old for old, new in lowering.carried.items()},
            frozenset(by for expr in f.walk(lowering.computed) if expr.op == "order" for by in expr.operands[2:]),
        )

    @property
    def filters(self) -> list[Check]:
        """The checks that come from `where`. An item that fails one is left out, and its query stays valid."""
        return [check for check in self.source.checks if check.outcome == "excluded"]

    @property
    def checks(self) -> list[tuple[int, Check]]:
        """The checks of an item with their numbers, in the order to try them: the row's own come first."""
        turns = {"beside_invalid": 1, "varies": 2}
        numbered = (entry for entry in enumerate(self.source.checks, 1) if entry[1].outcome != "excluded")
        return sorted(
            numbered, key=lambda entry: 3 if entry[1].outcome == "weightless" else turns.get(entry[1].value.op, 0)
        )

    @property
    def window(self) -> Expr | None:
        """The key of the time window, if any. A query that spans several windows belongs to the earliest."""
        return next((key for table in self.source.dropped for key in table.grouping if key.op != "raw"), None)

    def restored(self, scanned: Sequence[Scanned]) -> list[Scanned]:
        """The scanned cells, labelled with the tables of `source` in place of those of `plan`."""
        lowered, given = self.plan.outputs(), self.source.outputs()
        return [part._replace(table=given[lowered.index(part.table)]) for part in scanned]


class _Lowering:
    """Rewrites expressions to read the stage's output columns, and records which columns those are."""

    def __init__(self) -> None:
        self.computed: dict[Expr, Column] = {}
        self.carried: dict[Column, Column] = {}
        self._known: dict[Expr, Expr] = {}

    def expr(self, expr: Expr) -> Expr:
        if expr not in self._known:
            self._known[expr] = self._lowered(expr)
        return self._known[expr]

    def _lowered(self, expr: Expr) -> Expr:
        if expr.op in OPERATIONS:
            name = f"computed{len(self.computed)}"
            return f.number(self.computed.setdefault(expr, Column(name, name, "float")))
        if expr.operands or not isinstance(expr.details, tuple):
            return Expr(expr.op, tuple(map(self.expr, expr.operands)), expr.details)
        return Expr(expr.op, (), tuple(self._column(own) if isinstance(own, Column) else own for own in expr.details))

    def _column(self, column: Column) -> Column:
        return self.carried.setdefault(column, Column(column.name, f"carried{len(self.carried)}", column.kind))

    def table(self, table: Aggregation) -> Aggregation:
        def optional(expr: Expr | None) -> Expr | None:
            return None if expr is None else self.expr(expr)

        return table._replace(
            values={name: kept._replace(value=self.expr(kept.value)) for name, kept in table.values.items()},
            grouping=tuple(map(self.expr, table.grouping)),
            labels={name: self.expr(label) for name, label in table.labels.items()},
            codes={
                name: Code(self.expr(own.value), own.size, optional(own.rises_with))
                for name, own in table.codes.items()
            },
            bin=optional(table.bin),
            exact={name: self.expr(value) for name, value in table.exact.items()},
            moments=table.moments and (self.expr(table.moments[0]), self.expr(table.moments[1])),
        )
