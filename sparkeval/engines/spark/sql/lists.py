"""Ranks rows that each hold a whole query, with Spark's functions of arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sparkeval.core import expr as f
from sparkeval.core import queries as q
from sparkeval.core.expr import Column, Expr
from sparkeval.engines.derivations import derived
from sparkeval.engines.queries.stage import Stage
from sparkeval.engines.spark.inputs import input_names
from sparkeval.engines.spark.sql.expressions import literal
from sparkeval.engines.spark.sql.items import rendered, untied

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_WHOLE = {"byte", "short", "integer", "long"}


def query_rows(frame: DataFrame, stage: Stage) -> DataFrame:
    """The columns of the stage's own plan."""
    names = input_names(stage.source)
    frame = frame.selectExpr(*(f"{column.sql} AS {name}" for column, name in names.items()))
    lists = _Lists(stage, {column: field.dataType for column, field in zip(names, frame.schema, strict=True)})
    return frame.selectExpr(
        "*", *(f"{lists.hits(order)} AS {name}" for order, name in lists.orders.items())
    ).selectExpr(
        *(f"{names[old]} AS {new.sql}" for new, old in stage.carried.items()),
        *(f"double({lists.computed(expr)}) AS {new.sql}" for new, expr in stage.computed.items()),
    )


class _Lists:
    def __init__(self, stage: Stage, types: dict[Column, Any]) -> None:
        self._stage, self._names, self._types = stage, input_names(stage.source), types
        orders = (expr for expr in f.walk(stage.computed.values()) if expr.op == "order")
        self.orders = {order: f"order{number}" for number, order in enumerate(orders)}

    def _id_type(self, column: Column) -> str:
        kind = self._types[column]
        return str((kind.keyType if column.kind == "map" else kind.elementType).typeName())

    def _ids(self, column: Column, beside: Column | None = None) -> str:
        """SQL for the column's ids, in a type in which they compare with those of `beside`. Beside text, 4.0 is "4"."""
        ids = f"map_keys({self._names[column]})" if column.kind == "map" else self._names[column]
        this, other = self._id_type(column), self._id_type(beside or column)
        if "string" not in (this, other):
            if {this, other} <= _WHOLE:
                return ids if this == other else f"CAST({ids} AS array<bigint>)"
            return f"transform({ids}, id -> nanvl(double(id) + 0D, NULL))"
        if this == "string" or this in _WHOLE:
            return f"CAST({ids} AS array<string>)"
        return derived(Column(ids, ids, "array"), "text").sql

    def _relevance(self, column: Column) -> str:
        name = self._names[column]
        return (
            f"CAST(map_values({name}) AS array<double>)" if column.kind == "map" else f"array_repeat(1D, size({name}))"
        )

    def hits(self, order: Expr) -> str:
        """An array of each hit's rank and relevance, in order."""
        label, *prediction = map(q.column_of, order.operands[::2])
        relevance, hit = self._relevance(label), "named_struct('rank', double({}), 'relevance', grade)"
        if not prediction:
            best = f"sort_array(filter({relevance}, grade -> grade > 0), false)"
            return f"transform({best}, (grade, above) -> {hit.format('above + 1')})"
        # The outer transform gives the ranked ids a name, so that they are converted once and not for each judged id.
        found = f"zip_with({self._ids(label, prediction[0])}, {relevance}, (judged, grade) -> "
        found += hit.format("array_position(ranked, judged)") + ")"
        found = f"get(transform(array({self._ids(prediction[0], label)}), ranked -> {found}), 0)"
        return f"sort_array(filter({found}, hit -> hit.rank > 0 AND hit.relevance > 0))"

    def computed(self, expr: Expr) -> str:
        if expr.op == "ranked_sum":
            term, order = expr.operands
            gain = rendered(order.operands[1], self._stage, {q.RELEVANCE: "hit.relevance"})
            terms = rendered(term, self._stage, untied("hit.rank", "double(above)", gain))
            return f"aggregate(transform({self.orders[order]}, (hit, above) -> {terms}), 0D, (sum, term) -> sum + term)"
        column = q.column_of(expr.operands[0])
        if expr.op == "relevance_outside":
            low, high = map(literal, expr.details)
            return f"exists({self._relevance(column)}, grade -> grade IS NULL OR grade NOT BETWEEN {low} AND {high})"
        ids = self._ids(column)
        return (
            f"size(array_distinct({ids})) < size({ids})" if expr.op == "repeats" else f"exists({ids}, id -> id IS NULL)"
        )
