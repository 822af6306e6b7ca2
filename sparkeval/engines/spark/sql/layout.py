"""The columns of the query's result. The cells of all scans share them, and are told apart by their slot."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from sparkeval.core.cells import MOMENTS
from sparkeval.engines.sharing import SharedScan

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Layout:
    """The names of those columns: d0, d1... for dimensions, x0, x1... for exact keys, and sum_0, min_0... for values.

    `aggregates` maps each scan's values to their columns, and `reductions` has each such column's aggregate in SQL.
    """

    def __init__(self, scans: Sequence[SharedScan]) -> None:
        self.scans = scans
        distinct = dict.fromkeys(dimension for scan in scans for dimension in scan.table.dimensions)
        self.dimensions = {dimension: f"d{index}" for index, dimension in enumerate(distinct)}
        self.exact = [f"x{index}" for index in range(max(len(scan.table.exact) for scan in scans))]
        self.keys = ["slot", *self.dimensions.values(), "key", *self.exact]
        # All scans use the same aggregates, so a cell is no wider than the widest scan needs.
        self.aggregates: list[dict[str, str]] = []
        self.reductions: dict[str, str] = {}
        for scan in scans:
            functions = [aggregator.reduction for aggregator in scan.table.values.values()]
            names = [f"{function}_{functions[:index].count(function)}" for index, function in enumerate(functions)]
            self.reductions |= {name: f"{function}({name})" for name, function in zip(names, functions, strict=True)}
            moments = {name: f"sum_{name}" for name in MOMENTS if scan.table.moments}
            self.aggregates.append(dict(zip(scan.table.values, names, strict=True)) | moments)

    @staticmethod
    def is_in(scans: Iterable[SharedScan], slot: str) -> str:
        """SQL that is true where the column `slot` holds a slot of one of the scans."""
        ranges = [scan.slots for scan in scans]
        conditions = [f"{slot} BETWEEN {slots[0]} AND {slots[-1]}" for slots in ranges if len(slots) > 1]
        if single := [str(slots[0]) for slots in ranges if len(slots) == 1]:
            conditions.append(f"{slot} IN ({', '.join(single)})")
        return " OR ".join(conditions)

    def by_slot(self, choices: Iterable[str | None], slot: str = "slot", *, null_if_none: bool = True) -> str:
        """A CASE that gives each scan's rows that scan's entry in `choices`.

        A scan whose choice is None gets NULL. Without `null_if_none` it gets another scan's, which saves a branch.
        """
        choosers: dict[str, list[SharedScan]] = {}
        for scan, choice in zip(self.scans, choices, strict=True):
            if choice or null_if_none:
                choosers.setdefault(choice or "NULL", []).append(scan)
        *others, last = choosers
        cases = [f"WHEN {self.is_in(choosers[choice], slot)} THEN {choice}" for choice in others]
        return f"CASE {' '.join(cases)} ELSE {last} END" if cases else last


def aggregated(frame: DataFrame, keys: Sequence[str], values: Mapping[str, str]) -> DataFrame:
    from pyspark.sql.functions import expr

    # One struct, because each Column costs several calls to the JVM.
    fields = ", ".join(f"{value} AS {name}" for name, value in values.items())
    return frame.groupBy(*keys).agg(expr(f"struct({fields}) AS fields")).selectExpr(*keys, "fields.*")
