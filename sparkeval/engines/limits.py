"""Refusals of input past the stated limits."""

from collections.abc import Mapping

from sparkeval.core.expr import Expr, columns_in
from sparkeval.core.plan import (
    MAX_CLASS_PAIRS,
    MAX_CLASSES,
    MAX_EXACT_CELLS,
    MAX_SLICES,
    Aggregation,
    Grouping,
    Plan,
)
from sparkeval.errors import DataError

# Cells are hashed into parts that are counted separately. The whole is taken to be past a limit once one part has this
# many times its even share.
UNEVENNESS = 1.25


def _names(dimensions: Grouping) -> str:
    return " x ".join(repr(name) for name in dict.fromkeys(column.name for column in columns_in(dimensions)))


def most_combinations(table: Aggregation) -> int:
    """The most combinations that the table's dimensions may have."""
    return MAX_CLASS_PAIRS if table.labels else MAX_SLICES


def too_many_combinations(table: Aggregation) -> DataError:
    if not table.labels:
        return too_many_slices(table.grouping)
    if table.if_too_many:
        return DataError(f"{_names(table.dimensions)} has more than {MAX_CLASS_PAIRS:,} values. {table.if_too_many}")
    return DataError(
        f"{_names(table.dimensions)} makes more than {MAX_CLASS_PAIRS:,} confusion cells, which is the limit. "
        "If one of them is continuous or an id, name another column; else use fewer slices."
    )


def too_many_slices(grouping: Grouping) -> DataError:
    return DataError(
        f"{_names(grouping)} makes more than {MAX_SLICES:,} slices, windows counted, which is the limit. "
        "If it is an id, leave it out of slices; else group its values, use longer windows or filter with where."
    )


def too_many_cells() -> DataError:
    return DataError(
        f"This tolerance needs more than {MAX_EXACT_CELLS:,} cells for this table, which is the limit. "
        "Set a larger tolerance, such as 0.0001."
    )


def check_distinct_counts(plan: Plan, counts: Mapping[Expr, int]) -> None:
    """Refuse a dimension that has too many values by itself."""
    for dimension, count in counts.items():
        for table in plan.tables if count > MAX_CLASSES else ():
            if dimension in table.labels.values():
                problem = f"{_names((dimension,))} has more than {MAX_CLASSES:,} distinct values"
                raise DataError(
                    f"{problem}. {table.if_too_many}"
                    if table.if_too_many
                    else f"{problem}, the limit for classes. "
                    "If it is continuous, use Regression, or give it as a score; if it is an id, name another column."
                )
        if count > MAX_SLICES:
            raise too_many_slices((dimension,))
