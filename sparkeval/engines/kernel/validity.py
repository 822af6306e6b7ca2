"""A task's checks as expressions, and the count of the rows that fail them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import mul

import numpy as np

from sparkeval.core import expr as f
from sparkeval.core.cells import Array, Cells
from sparkeval.core.expr import Expr
from sparkeval.core.plan import Check, Plan
from sparkeval.engines.kernel.interpreter import Interpreter, computed
from sparkeval.engines.kernel.partial import PendingCells, dimension_names

_VALUES_WORTH_COUNTING = 2**16


def is_valid_row(plan: Plan) -> Expr:
    return _reduced_by_halves(mul, [*map(_passes, _needed(plan.strictest_checks()))])


class DroppedRows:
    """Counts invalid rows by slice and by the first check that they fail. They are buffered and counted in bulk."""

    def __init__(self, plan: Plan, counts: Sequence[PendingCells]) -> None:
        self._plan, self._counts = plan, counts
        keys = (key for table in plan.dropped for key in table.grouping)
        self._waiting: dict[Expr, list[Array]] = {expr: [] for expr in (*(check.value for check in plan.checks), *keys)}
        self._rows = 0

    def add(self, rows: Interpreter) -> None:
        if not self._plan.dropped:
            return
        for expr, parts in self._waiting.items():
            parts.append(rows[expr])
        self._rows += rows.rows
        if self._rows * max(rows.vector_length, 1) >= _VALUES_WORTH_COUNTING:
            self.count()

    def count(self) -> None:
        if not self._rows:
            return
        checks, values = self._plan.checks, {expr: np.hstack(parts) for expr, parts in self._waiting.items()}
        failures = computed(_first_failure(checks), values).astype(np.int64)
        counted = np.flatnonzero(np.array([False, *(check.outcome != "excluded" for check in checks)])[failures])
        for table, counts in zip(self._plan.dropped, self._counts, strict=True):
            keys = dict(zip(dimension_names(table), (values[key] for key in table.grouping), strict=True))
            counts.add(Cells(keys | {"key": failures}, {"rows": np.ones(self._rows, np.int64)}).take(counted))
        self._waiting, self._rows = {expr: [] for expr in values}, 0


def _needed(checks: Sequence[Check]) -> list[Check]:
    """The checks, without any test for null that a range check on the same column implies."""
    implied = {f.present(*check.value.details) for check in checks if check.value.op == "number"}
    return [check for check in checks if check.value not in implied]


def _passes(check: Check) -> Expr:
    is_inside = (check.value >= check.low) * (check.value <= check.high)
    return f.equal(f.total(1 - is_inside), 0) if is_inside.is_vector else is_inside


def _first_failure(checks: Sequence[Check]) -> Expr:
    """The number, from 1, of the first check that a row fails."""
    return _reduced_by_halves(
        f.minimum, [_passes(check) * len(checks) + number for number, check in enumerate(checks, 1)]
    )


def _reduced_by_halves(combine: Callable[[Expr, Expr], Expr], exprs: Sequence[Expr]) -> Expr:
    """Combines the expressions as a balanced tree, as a chain of thousands would pass Python's recursion limit."""
    half = len(exprs) // 2
    return (
        combine(_reduced_by_halves(combine, exprs[:half]), _reduced_by_halves(combine, exprs[half:]))
        if half
        else exprs[0]
    )
