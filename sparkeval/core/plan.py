"""What one pass computes. Tasks declare it; the scanners only interpret it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from sparkeval.core import expr as f
from sparkeval.core.aggregators import Aggregator
from sparkeval.core.cells import CellType
from sparkeval.core.expr import Column, Expr

MAX_SLICES = 250_000
MAX_CLASSES = 100_000
MAX_CLASS_PAIRS = 5_000_000
MAX_EXACT_CELLS = 20_000_000
# With clusters, each slice of each model has 64 sets of cells, and so has each of its classes.
MAX_CLUSTERED_SLICES = 20_000
# Ends the name of a table whose cells are also keyed by their clusters' bucket.
BY_BUCKET = "_by_bucket"
# The reasons for which a valid row is left out of the metrics.
WEIGHTLESS, PENDING = "weight is 0", "the label has not arrived"

Grouping = tuple[Expr, ...]


class Check(NamedTuple):
    """A row is dropped for `reason` unless low <= value <= high. A missing value is outside any range."""

    value: Expr
    low: float
    high: float
    reason: str
    advice: str = ""
    # "invalid" follows on_invalid, "fatal" is always an error, "weightless" is a valid row of weight 0, "pending"
    # is one with no label yet, and "excluded" is a row that a filter leaves out and nothing counts.
    outcome: Literal["invalid", "fatal", "weightless", "pending", "excluded"] = "invalid"
    task: int = 0


class Code(NamedTuple):
    """A key whose value is a whole number from 0 to `size` - 1."""

    value: Expr
    size: int
    # A score of which the code is a non-decreasing function, as the count of thresholds that it meets is.
    rises_with: Expr | None = None


class Aggregation(NamedTuple):
    """One GROUP BY: a table of cells, each of which counts its rows and reduces its `values`.

    A cell is keyed by its slice (`grouping`), by `labels` of any type, by `codes`, and by either a `bin` or `exact`
    doubles. The grouping and the labels together are the table's *dimensions*.
    """

    name: str
    values: Mapping[str, Aggregator]
    model: str | None = None
    grouping: Grouping = ()
    labels: Mapping[str, Expr] = {}
    codes: Mapping[str, Code] = {}
    bin: Expr | None = None
    exact: Mapping[str, Expr] = {}
    # The weighted means and centred second moments of two expressions.
    moments: tuple[Expr, Expr] | None = None
    # Join each slice's bins down to about this many. The first code must be 0 for the positive class.
    compact_to: float = 0
    # A table that this one may be computed with, to save finding each row's cell twice. See `engines.sharing`.
    shares_with: str | None = None
    # The values whose minimum and maximum identify a cell after the scan, when the bin's number is thrown away.
    ranges: tuple[str, ...] = ()
    # Whether it goes into the state, or only tells the task about the scan.
    is_kept: bool = True
    # The error's advice if `labels` has too many distinct values. By default they are taken to be classes.
    if_too_many: str = ""
    task: int = 0

    @property
    def cell_type(self) -> CellType:
        return CellType({name: reduction for name, (reduction, _) in self.values.items() if reduction != "sum"})

    @property
    def dimensions(self) -> Grouping:
        return (*self.grouping, *self.labels.values())

    @property
    def code_count(self) -> int:
        return math.prod(code.size for code in self.codes.values())

    @property
    def key(self) -> Expr | None:
        """The bin and the codes folded into one whole number, with the first code changing fastest."""
        key: Expr | None = self.fold({name: code.value for name, code in self.codes.items()} | {"bin": self.bin})
        return key

    def fold(self, parts: Mapping[str, Any]) -> Any:
        """The key of the named codes and bin, which may be expressions or arrays. None if the table has neither."""
        key = None if self.bin is None else parts["bin"]
        for name, code in reversed(list(self.codes.items())):
            key = parts[name] if key is None else key * code.size + parts[name]
        return key

    def unfold(self, key: Any) -> dict[str, Any]:
        """The codes and the bin of an array of keys."""
        parts = {}
        for name, code in self.codes.items():
            key, parts[name] = divmod(key, code.size)
        return parts if self.bin is None else parts | {"bin": key}

    @property
    def per_class(self) -> bool:
        return "class" in self.codes

    @property
    def members_of(self) -> tuple[Column, ...]:
        """The columns of lists, if the table counts their members and not rows."""
        return next((label.members_of for label in self.labels.values() if label.members_of), ())

    def exprs(self) -> Iterator[Expr]:
        yield from (*self.dimensions, *self.exact.values(), *(self.moments or ()))
        yield from (aggregator.value for aggregator in self.values.values())
        if (key := self.key) is not None:
            yield key


class Plan(NamedTuple):
    """One read for any number of tasks. A row that fails one task's check still counts in the others."""

    checks: tuple[Check, ...]
    tables: tuple[Aggregation, ...]
    # Tables that count the rows which fail a check. Their key is the number, from 1, of the task's check that failed.
    dropped: tuple[Aggregation, ...]
    # Whether there may be a cell for each row, so that the scan must watch for MAX_EXACT_CELLS.
    unbounded: bool = False
    # Whether the table has too few rows to reach any limit.
    is_small: bool = False

    @classmethod
    def of_all(cls, plans: Sequence[Plan]) -> Plan:
        checks, tables, dropped, unbounded, is_small = zip(*plans, strict=True)
        return cls(sum(checks, ()), sum(tables, ()), sum(dropped, ()), any(unbounded), all(is_small))

    def by_task(self) -> dict[int, Plan]:
        def of_task(entries: Sequence[Any], task: int) -> tuple[Any, ...]:
            return tuple(entry for entry in entries if entry.task == task)

        return {
            task: self._replace(
                checks=of_task(self.checks, task),
                tables=of_task(self.tables, task),
                dropped=of_task(self.dropped, task),
            )
            for task in dict.fromkeys(table.task for table in self.tables)
        }

    def parts(self) -> Iterator[tuple[Plan, list[int]]]:
        """Splits the plan by task, and by whether tables count rows or the members of lists.

        Each part comes with the indices that its outputs have in `self.outputs()`.
        """
        places: dict[tuple[int, tuple[Column, ...]], list[int]] = {}
        outputs, of_task = self.outputs(), self.by_task()
        for place, table in enumerate(outputs):
            places.setdefault((table.task, table.members_of), []).append(place)
        for (task, members_of), own in places.items():
            tables = tuple(outputs[place] for place in own if place < len(self.tables))
            yield of_task[task]._replace(tables=tables, dropped=() if members_of else of_task[task].dropped), own

    @property
    def members_of(self) -> tuple[Column, ...]:
        """The list columns whose members the tables count. The plan must be one of `parts`."""
        return self.outputs()[0].members_of

    @property
    def vector_length(self) -> int:
        """The length of the longest vector. Looking at the checks is enough, as every vector has one."""
        return max((check.value.length for check in self.checks), default=0)

    def columns(self) -> list[Column]:
        roots = [check.value for check in self.checks]
        roots += [expr for table in self.tables for expr in table.exprs()]
        return list(dict.fromkeys(f.columns_in(roots)))

    def strictest_checks(self) -> list[Check]:
        """The checks of a one-task plan, merged into one for each value by intersecting their ranges."""
        merged: dict[Expr, Check] = {}
        for check in self.checks:
            other = merged.get(check.value, check)
            merged[check.value] = check._replace(low=max(check.low, other.low), high=min(check.high, other.high))
        return list(merged.values())

    def outputs(self) -> list[Aggregation]:
        """The tables that an engine returns, in order. Those of rows dropped come last."""
        return [*self.tables, *self.dropped]
