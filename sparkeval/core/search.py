"""What the scan keeps for the search for problem slices: the loss, summed for every pair of searched columns."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sparkeval.core import expr as f
from sparkeval.core.bound import LARGEST, BoundTask
from sparkeval.core.expr import Column, Expr
from sparkeval.core.plan import Aggregation, Code
from sparkeval.core.schema import LABELS, Schema
from sparkeval.core.smooth import Weighted
from sparkeval.core.state import SearchValue, value_text
from sparkeval.errors import DataError, SettingsError
from sparkeval.settings import Settings
from sparkeval.stats.delta import BUCKETS

MAX_CATEGORIES = 1000
# A column of numbers with more distinct values is cut into ranges.
MAX_UNCUT_NUMBERS = 50

_STEPS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9)
_ROUND_NUMBERS = [float(f"{step}e{power}") for power in range(-6, 15) for step in _STEPS]
# The lower edge of each range. Zero has a range to itself. Saved runs merge only while these stay the same.
GRID = (-LARGEST, *(-edge for edge in reversed(_ROUND_NUMBERS)), 0.0, 1e-300, *_ROUND_NUMBERS)

_NAME_OF_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")
_ADVICE = "If it is an id, leave it out of search; else group its values with a SQL expression."


@dataclass(frozen=True)
class Search:
    """The searched columns. Each is a category, a number that is kept as it is, or a number that is `cut` on GRID."""

    columns: tuple[Column, ...] = ()
    cut: frozenset[Column] = frozenset()

    @classmethod
    def of(cls, settings: Settings, schema: Schema) -> Search:
        """The first rows show most ids, and most numbers that have too many values to keep."""
        if not settings.search:
            return cls()
        if settings.lone_task.loss is None:
            raise SettingsError("search needs a loss for each row, and the task has none. Set its thresholds.")
        columns = tuple(dict.fromkeys(_column(schema, name, settings) for name in settings.search))
        cut = set()
        for column, values in zip(columns, schema.sample(columns), strict=True):
            distinct = len({value for value in values if value == value})
            if distinct > MAX_CATEGORIES and not _is_number(column):
                raise _too_many(column)
            if distinct == len(values) > MAX_CATEGORIES and column.kind == "integer":
                raise DataError(
                    f"search has {column.name!r}, whose whole numbers all differ, as ids do. If it is an id, leave it "
                    "out of search; else give it as CAST(... AS DOUBLE)."
                )
            cut |= {column} if _is_number(column) and distinct > MAX_UNCUT_NUMBERS else set()
        return cls(columns, frozenset(cut))

    def after(self, error: DataError) -> Search | None:
        """A search to retry with, if the scan failed because a numeric column had too many values. It is now cut."""
        named = {column for column in self.columns if _is_number(column) and repr(column.name) in str(error)}
        return replace(self, cut=self.cut | named) if _ADVICE in str(error) and named - self.cut else None

    def _dimension(self, column: Column) -> Expr:
        return f.rank(GRID, f.number(column)) if column in self.cut else f.raw(column)

    def aggregations(self, bound: BoundTask) -> list[Aggregation]:
        """A table for each pair of columns, from which each column's own sums follow, or one for a lone column."""
        if not self.columns or (loss := bound.task.loss) is None:
            return []
        dimensions, tables = [*map(self._dimension, self.columns)], []
        for model, inputs in bound.inputs.items():
            value = loss.of_row(inputs)
            sums = {"loss.sum": value, "loss*weight": Weighted(value, 2), "loss.squares": Weighted(f.square(value), 2)}
            codes = {"is_counted": Code(loss.is_counted(inputs), 2)} if loss.is_counted else {}
            codes |= {"bucket": Code(f.bucket(bound.cluster, BUCKETS), BUCKETS)} if bound.cluster else {}
            table = Aggregation("search", bound.sums_with_size(sums), model, codes=codes, if_too_many=_ADVICE)  # type: ignore[arg-type]
            for pair in itertools.combinations(dimensions, min(len(dimensions), 2)):
                tables.append(table._replace(labels=dict(zip(("first", "second"), pair, strict=False))))
        return tables

    def values_of(self, dimension: Expr, found: Sequence[Any]) -> list[SearchValue]:
        """What each value that the scan found for one of the tables' labels stands for."""
        (column,) = set(f.columns_in([dimension]))
        if column in self.cut:
            # A null, NaN or infinity gets a rank outside 1 to len(GRID), and is shown as null.
            edges = [GRID[rank - 1] if rank and rank <= len(GRID) else None for rank in found]
            return [SearchValue(column.name, edge, edge is not None) for edge in edges]
        if _is_number(column):
            numbers = [math.nan if value is None else float(value) + 0.0 for value in found]
            return [SearchValue(column.name, number if math.isfinite(number) else None) for number in numbers]
        if len(found) > MAX_CATEGORIES:
            raise _too_many(column)
        return [SearchValue(column.name, value_text(value) if value == value else None) for value in found]


def _column(schema: Schema, name: str, settings: Settings) -> Column:
    field = schema.find("search", name)
    if field.column.kind not in (*LABELS, "date"):
        raise SettingsError(
            f"search takes numbers, text and dates, but {name!r} is {field.type_name}. "
            "Search a part of it with a SQL expression, such as hour(...)."
        )
    if settings.model and field.column.sql == schema.find("model", settings.model).column.sql:
        raise SettingsError(f"search has {name!r}, which names the models. Each model is searched by itself.")
    return field.column


def _is_number(column: Column) -> bool:
    """A column such as store_id holds categories, whatever its type."""
    return column.kind in ("integer", "float", "decimal") and not _NAME_OF_ID.search(column.name)


def _too_many(column: Column) -> DataError:
    return DataError(f"search has {column.name!r}, which has more than {MAX_CATEGORIES:,} values. {_ADVICE}")
