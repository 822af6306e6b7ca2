"""Makes the query's cells fit to collect: slices' bins are joined, and input far past a limit is cut off."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sparkeval.core.cells import MOMENTS
from sparkeval.core.plan import MAX_EXACT_CELLS, Plan
from sparkeval.engines.kernel.compaction import BINS_EARNED, BLOCK_BINS, SLICE_ROWS, bins_to_join
from sparkeval.engines.limits import UNEVENNESS, most_combinations
from sparkeval.engines.spark.sql.expressions import Expressions, literal
from sparkeval.engines.spark.sql.layout import Layout, aggregated

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Combinations of dimensions are hashed into this many parts, so that they can be counted in parallel.
_PARTS = 64
# Room for the cells that are not bins.
MAX_COLLECTED = MAX_EXACT_CELLS * 11 // 10


def collectable(cells: DataFrame, plan: Plan, layout: Layout) -> DataFrame:
    """The cells to collect. Columns: the layout's keys, rows, cell_values, and too_many for a cell past a limit."""
    is_compacted = any(scan.table.compact_to for scan in layout.scans)
    has_values = any(dimension.op == "raw" for dimension in layout.dimensions)
    is_guarded = is_compacted or (has_values and not (plan.unbounded or plan.is_small))
    if is_guarded:
        cells = _ranked(cells, layout)
    if is_compacted:
        cells = _compacted(cells, layout)
    values = layout.by_slot(f"array({', '.join(names.values())})" if names else None for names in layout.aggregates)
    cells = cells.selectExpr(
        *layout.keys,
        "rows",
        f"CAST({values} AS array<double>) AS cell_values",
        f"{f'combination > {_max_combination(layout)}' if is_guarded else 'false'} AS too_many",
    )
    return cells.limit(MAX_COLLECTED) if plan.unbounded else cells


def _max_combination(layout: Layout) -> str:
    """SQL for how many combinations of dimensions one part of a slot may have."""
    limits = (str(int(most_combinations(scan.table) * UNEVENNESS / _PARTS)) for scan in layout.scans)
    return layout.by_slot(limits, "greatest(slot, -1 - slot)")


def _ranked(cells: DataFrame, layout: Layout) -> DataFrame:
    """Numbers each part's combinations, and keeps those past the limit from the driver, but for one as proof."""
    dimensions = ", ".join(layout.dimensions.values())
    cells = cells.selectExpr("*", f"pmod(hash({dimensions}), {_PARTS}) AS part")
    cells = cells.selectExpr("*", f"dense_rank() OVER (PARTITION BY slot, part ORDER BY {dimensions}) AS combination")
    return cells.where(f"combination <= {_max_combination(layout)} + 1")


def _compacted(cells: DataFrame, layout: Layout) -> DataFrame:
    """Joins each slice's bins, as `kernel.compaction.compact` does."""
    tables = [scan.table for scan in layout.scans]
    codes = f"bigint({layout.by_slot(str(table.code_count) for table in tables)})"
    sides = layout.by_slot(str(next((code.size for code in table.codes.values()), 1)) for table in tables)
    weight = layout.by_slot(names.get("weight", "rows") for names in layout.aggregates)
    target = layout.by_slot(literal(table.compact_to) if table.compact_to else None for table in tables)
    series = "OVER (PARTITION BY slot, part, combination"

    def total(condition: str) -> str:
        return f"sum(IF({condition}, mass, 0)) {series})"

    cells = cells.selectExpr(
        "*",
        f"(key - pmod(key, {codes})) div {codes} AS bin",
        f"pmod(key, {sides}) = 0 AS positive",
        f"{weight} AS mass",
    ).selectExpr(
        "*",
        f"try_divide(mass, IF(positive, {total('positive')}, {total('NOT positive')})) AS share",
        f"sum(rows) {series}) AS {SLICE_ROWS.sql}",
    )
    block = f"bin - pmod(bin, {BLOCK_BINS})"
    cells = cells.selectExpr("*", f"sum(share) {series}, {block}) * {target} AS {BINS_EARNED.sql}")
    joined = Expressions({column: column.sql for column in (BINS_EARNED, SLICE_ROWS)}).render(bins_to_join())
    key = f"IF(slot < 0 OR {BINS_EARNED.sql} IS NULL, key, key - pmod(bin, bigint({joined})) * {codes})"
    keys = ["part", "combination", *layout.keys]
    # Cells with moments are never joined, so a sum passes them through.
    moments = {f"sum_{name}" for name in MOMENTS if any(table.moments for table in tables)}
    values = {name: f"sum({name})" for name in ("rows", *sorted(moments))} | layout.reductions
    cells = cells.selectExpr(*(f"{key} AS key" if name == "key" else name for name in [*keys, *values]))
    return aggregated(cells, keys, values)
