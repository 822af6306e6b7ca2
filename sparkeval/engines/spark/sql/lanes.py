"""Folds scans that differ only in their model into one, so that the query does not grow with the models.

Spark stops generating code for a step of over 100 columns, and the JVM does not compile a long method. So a row is
repeated once for each *lane*, takes that lane's inputs, and goes through expressions that all the lanes share.

Take three models, each with a table of sums and one of bins. That is 6 slots, or 3 lanes of 2 *turns*: a turn is a
slot of the folded scans, and a lane and a turn together give the real slot.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from functools import cache

from sparkeval.core.expr import Expr, walk
from sparkeval.core.plan import Aggregation
from sparkeval.engines.sharing import SharedScan

# The operation whose value is that of its operand at the row's lane.
BY_LANE = "by_lane"


class Lanes:
    """`scans` has one folded scan for each group of scans of the same shape.

    An expression in `inputs` is chosen whole by lane. Any other is shared down to the operands that differ.
    """

    def __init__(self, scans: Sequence[SharedScan], inputs: Container[Expr]) -> None:
        groups: dict[Hashable, list[SharedScan]] = {}
        for scan in scans:
            groups.setdefault(scan.slots if scan.table.per_class else _shape(scan.table), []).append(scan)
        self.count = max(map(len, groups.values()))
        self.scans: list[SharedScan] = []
        # For each lane, the slot of each turn that it takes.
        self.slots: list[dict[int, int]] = [{} for _ in range(self.count)]
        for group in groups.values():
            first = self.scans[-1].slots.stop if self.scans else 0
            turns = range(first, first + len(group[0].slots))
            self.scans.append(group[0]._replace(table=_folded([scan.table for scan in group], inputs), slots=turns))
            for slots, scan in zip(self.slots, group, strict=False):
                slots.update(zip(turns, scan.slots, strict=True))


def same_in_every_lane(roots: Iterable[Expr]) -> list[Expr]:
    """The largest parts of the roots that need computing only once a row."""
    roots = list(roots)
    varying: set[Expr] = set()
    parts: list[Expr] = []
    for expr in walk(roots):
        if expr.op == BY_LANE or not varying.isdisjoint(expr.operands):
            varying.add(expr)
            parts += expr.operands
    return [expr for expr in (*roots, *parts) if expr not in varying]


def _shape(table: Aggregation) -> Hashable:
    values = tuple((name, aggregator.reduction) for name, aggregator in table.values.items())
    codes = tuple((name, code.size) for name, code in table.codes.items())
    kinds = table.bin is None, table.moments is None, *table.exact
    return table.task, table.name, table.grouping, table.dimensions, values, codes, kinds


def _folded(tables: Sequence[Aggregation], inputs: Container[Expr]) -> Aggregation:
    """One table that computes what `tables[lane]` does. A part in which they differ becomes a BY_LANE."""

    @cache
    def fold(*exprs: Expr) -> Expr:
        first = exprs[0]
        if all(expr == first for expr in exprs):
            return first
        is_alike = len({(expr.op, expr.details, len(expr.operands)) for expr in exprs}) == 1
        if not is_alike or any(expr in inputs or any(part.is_vector for part in expr.operands) for expr in exprs):
            return Expr(BY_LANE, exprs)
        return Expr(first.op, tuple(map(fold, *(expr.operands for expr in exprs))), first.details)

    first = tables[0]
    return first._replace(
        values={
            name: aggregator._replace(value=fold(*(table.values[name].value for table in tables)))
            for name, aggregator in first.values.items()
        },
        codes={
            name: code._replace(value=fold(*(table.codes[name].value for table in tables)))
            for name, code in first.codes.items()
        },
        bin=None if first.bin is None else fold(*(table.bin for table in tables)),
        exact={name: fold(*(table.exact[name] for table in tables)) for name in first.exact},
        moments=first.moments and tuple(map(fold, *(table.moments for table in tables))),  # type: ignore[arg-type]
    )
