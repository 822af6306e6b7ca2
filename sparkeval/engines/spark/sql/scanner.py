"""Runs the SQL scanner's query and takes its rows apart into the plan's tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core import expr as f
from sparkeval.core.bound import Scanned
from sparkeval.core.cells import MOMENTS
from sparkeval.core.plan import Aggregation, Plan
from sparkeval.engines.collecting import collect
from sparkeval.engines.kernel.partial import dimension_names
from sparkeval.engines.limits import check_distinct_counts, too_many_cells, too_many_combinations
from sparkeval.engines.sharing import share_scans, split_all
from sparkeval.engines.spark.sql.collectable import MAX_COLLECTED, collectable
from sparkeval.engines.spark.sql.layout import Layout
from sparkeval.engines.spark.sql.query import Query
from sparkeval.spark.interop import to_arrow

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _with_wider_bins(table: Aggregation) -> Aggregation:
    """Half as many bins for each slice or class, whose cells are what Spark spends its time on.

    The bounds stay true on any grid, and are still within the tolerance unless the scores are crowded.
    """
    if table.bin is None or table.bin.op != "floor" or not (table.compact_to or (table.per_class and table.ranges)):
        return table
    return table._replace(bin=f.floor(table.bin.operands[0] * 0.5) * 2)


def scan(frame: DataFrame, plan: Plan, may_be_refined: bool) -> list[Scanned]:
    tables = [*map(_with_wider_bins, plan.tables)] if may_be_refined else list(plan.tables)
    # The caller looks its tables up as it planned them, so the widened ones are swapped back.
    return [
        part._replace(table=plan.tables[tables.index(part.table)]) if part.table in tables else part
        for part in _scan(frame, plan._replace(tables=tuple(tables)))
    ]


def _scan(frame: DataFrame, plan: Plan) -> list[Scanned]:
    scans = share_scans(plan.tables)
    layout = Layout(scans)
    cells = to_arrow(collectable(Query(plan, layout).cells(frame), plan, layout))
    if len(cells) >= MAX_COLLECTED and plan.unbounded:
        raise too_many_cells()
    slot = cells["slot"].to_numpy()
    if pc.any(cells["too_many"]).as_py():
        counts = {dimension: pc.count_distinct(cells[name]).as_py() for dimension, name in layout.dimensions.items()}
        check_distinct_counts(plan, counts)
        crowded = slot[cells["too_many"].to_numpy()][0]
        raise too_many_combinations(next(scan.table for scan in scans if max(crowded, -1 - crowded) in scan.slots))

    def partial(table: Aggregation, slots: range) -> tuple[Aggregation, list[pa.Table]]:
        selected = cells.filter(pa.array((slot >= slots.start) & (slot < slots.stop)))
        columns = {
            name: selected[layout.dimensions[dimension]]
            for name, dimension in zip(dimension_names(table), table.dimensions, strict=True)
        }
        columns |= {"key": selected["key"], "rows": selected["rows"]}
        columns |= {name: selected[column] for name, column in zip(table.exact, layout.exact, strict=False)}
        if names := [*table.values, *(MOMENTS if table.moments else ())]:
            values = np.asarray(pc.list_flatten(selected["cell_values"]).to_numpy()).reshape(-1, len(names))
            columns |= dict(zip(names, values.T, strict=True))
        return table, [pa.table(columns)] if len(selected) else []

    # A slice's dropped rows were counted in the twin of any slot with the same grouping.
    dropped = []
    for table in plan.dropped:
        alike = (
            scan for scan in scans if scan.table.task == table.task and {*scan.table.grouping} == {*table.grouping}
        )
        twin = -1 - next(scan for scan in alike if not scan.table.members_of).slots[0]
        dropped.append(partial(table, range(twin, twin + 1)))
    partials = [*(partial(scan.table, scan.slots) for scan in scans), *dropped]
    return split_all(scans, collect(plan, partials))
