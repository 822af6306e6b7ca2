"""Reduces each query to one row with Spark's built-in functions. Every window and the aggregation share one shuffle."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from sparkeval.core import expr as f
from sparkeval.core import queries as q
from sparkeval.core.expr import Expr
from sparkeval.core.plan import Check
from sparkeval.engines.queries.stage import FAILURE, Stage
from sparkeval.engines.spark.inputs import input_names, plan_inputs
from sparkeval.engines.spark.sql.expressions import Expressions, literal

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_INFINITY = literal(math.inf)


def rendered(expr: Expr, stage: Stage, facts: dict[Expr, str] | None = None) -> str:
    """The expression as SQL over the stage's input columns. `facts` has the SQL of the values that are not columns."""
    sql = Expressions(input_names(stage.source))
    sql.names |= facts or {}
    return sql.render(expr)


def _passes(check: Check, stage: Stage) -> str:
    is_within = f"{rendered(check.value, stage)} BETWEEN {literal(check.low)} AND {literal(check.high)}"
    return f"coalesce({is_within}, {check.value in stage.scores})"


def item_rows(frame: DataFrame, stage: Stage) -> DataFrame:
    """The source plan's columns, in the rows that the task's filter keeps."""
    frame = plan_inputs(frame, stage.source)
    for check in stage.filters:
        frame = frame.where(_passes(check, stage))
    return frame


def query_rows(frame: DataFrame, stage: Stage) -> DataFrame:
    """The columns of the stage's own plan."""
    return _Items(stage).reduced(item_rows(frame, stage))


def untied(rank: str, hits_above: str, gain: str) -> dict[Expr, str]:
    """SQL for the facts of a hit that ties with no other item. queries/places.py defines the terms."""
    facts = {q.RANK: rank, q.ITEMS_ABOVE_TIE: f"({rank} - 1D)", q.HITS_ABOVE_TIE: hits_above, q.GAIN_IN_TIE: gain}
    facts |= {q.CHANCE_OF_NO_EARLIER_HIT: f"IF({hits_above} = 0, 1D, 0D)"}
    return facts | dict.fromkeys([q.ITEMS_IN_TIE, q.HITS_IN_TIE, q.IS_RETRIEVED], "1D")


class _Items:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._names = stage, input_names(stage.source)
        self._key = [self._names[column] for column in stage.key]
        self._query = f"PARTITION BY {', '.join(self._key)}"
        # For each order: the condition that a place counts, and its facts.
        self._places: dict[Expr, tuple[str, dict[Expr, str]]] = {}

    def reduced(self, frame: DataFrame) -> DataFrame:
        from pyspark.sql.functions import expr

        stage = self._stage
        # Spark has several spellings of NaN and of 0, and NaN is no less missing than null.
        floats = {*stage.key, *map(q.column_of, stage.scores)}
        plain = (
            f"nanvl({name} + 0F, NULL) AS {name}" if column in floats and column.kind == "float" else name
            for column, name in self._names.items()
        )
        frame = self._with_failure(frame.selectExpr(*plain))
        for number, order in enumerate(part for part in f.walk(stage.computed.values()) if part.op == "order"):
            frame = self._with_places(frame, order, f"order{number}_")
        times = stage.window and [*f.columns_in([stage.window])]
        values = [
            f"min_by({self._names[old]}, {rendered(stage.window, stage)}) AS {new.sql}"
            if stage.window and old in (times or ())
            else f"first({self._names[old]}) AS {new.sql}"
            for new, old in stage.carried.items()
        ]
        for new, total in stage.computed.items():
            if total.op == "query_max":
                frame = frame.selectExpr("*", f"{self._largest(total.operands[0])} AS {new.sql}")
                values.append(f"coalesce(max({new.sql}), -{_INFINITY}) AS {new.sql}")
            else:
                values.append(f"sum(IF(failed = 0, {self._of_row(total)}, 0D)) AS {new.sql}")
        values.append(f"double(IF(max(failed) = 0, {len(stage.source.checks) + 1}, max(failed))) AS {FAILURE.sql}")
        frame = frame.selectExpr("*", "IF(failed = 0, -1L, monotonically_increasing_id()) AS invalid_row")
        return frame.groupBy(*self._key, "invalid_row").agg(*map(expr, values))

    def _largest(self, value: Expr) -> str:
        """SQL for a column whose largest value in each output row is the `query_max`."""
        stage, own = self._stage, rendered(value, self._stage)
        if not any(check.outcome == "pending" for check in stage.source.checks):
            return own
        earliest = rendered(stage.window, stage) if stage.window else "failed"
        is_first = f"row_number() OVER ({self._query} ORDER BY {earliest}) = 1"
        return f"IF({is_first}, max({own}) OVER ({self._query}), NULL)"

    def _with_failure(self, frame: DataFrame) -> DataFrame:
        """Adds the column `failed`: the number of the first check that the row or its query fails, or 0."""
        of_row, later = list[str](), list[str]()
        for number, check in self._stage.checks:
            if check.value.op == "beside_invalid":
                later.append(f"WHEN max(row_failed) OVER ({self._query}) > 0 THEN {number}")
            elif check.value.op == "in_any_item":
                condition = rendered(check.value.operands[0], self._stage)
                of_row.append(f"WHEN max({condition}) OVER ({self._query}) > 0 THEN {number}")
            elif check.value.op == "varies":
                name = self._names[q.column_of(check.value.operands[0])]
                least, most, present, rows = (
                    f"{call} OVER ({self._query})"
                    for call in (f"min({name})", f"max({name})", f"count({name})", "count(1)")
                )
                later.append(f"WHEN {least} < {most} OR {present} NOT IN (0, {rows}) THEN {number}")
            else:
                (later if later else of_row).append(f"WHEN NOT {_passes(check, self._stage)} THEN {number}")
        frame = frame.selectExpr("*", f"CASE {' '.join(of_row)} ELSE 0 END AS row_failed")
        return frame.selectExpr("*", f"CASE WHEN row_failed > 0 THEN row_failed {' '.join(later)} ELSE 0 END AS failed")

    def _with_places(self, frame: DataFrame, order: Expr, at: str) -> DataFrame:
        """Adds the columns of an order's facts, whose names start with `at`."""
        relevance, *score = (rendered(operand, self._stage) for operand in order.operands[::2])
        gain = rendered(order.operands[1], self._stage, {q.RELEVANCE: relevance})
        cost = f"coalesce(0D - {score[0] if score else relevance}, {_INFINITY})"
        frame = frame.selectExpr("*", f"{cost} AS {at}cost", f"IF({relevance} > 0, 1D, 0D) AS {at}hit")
        ranked = f"OVER ({self._query} ORDER BY {at}cost)"
        rank = f"double(row_number() {ranked}) AS {at}rank"
        if not score:
            self._places[order] = f"{at}hit > 0", untied(f"{at}rank", f"({at}rank - 1D)", gain)
            return frame.selectExpr("*", rank)
        frame = frame.selectExpr(
            "*", rank, f"rank() {ranked} - 1D AS {at}above", f"sum({at}hit) {ranked} AS {at}hits_so_far"
        )
        # A partition for each tie, because a window frame of equal rows takes time quadratic in the tie's size.
        tie = f"OVER ({self._query}, {at}cost)"
        frame = frame.selectExpr(
            "*",
            f"double(count(1) {tie}) AS {at}items",
            f"sum({at}hit) {tie} AS {at}hits",
            f"sum(IF({at}hit > 0, {gain}, 0D)) {tie} AS {at}gain",
        )
        miss = f"greatest(1D - {at}hits / ({at}items + {at}above + 1D - {at}rank), 1e-300D)"
        earlier = f"OVER ({self._query} ORDER BY {at}rank ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        self._places[order] = (
            f"{at}hits > 0",
            {
                q.RANK: f"{at}rank",
                q.ITEMS_ABOVE_TIE: f"{at}above",
                q.HITS_ABOVE_TIE: f"({at}hits_so_far - {at}hits)",
                q.ITEMS_IN_TIE: f"{at}items",
                q.HITS_IN_TIE: f"{at}hits",
                q.GAIN_IN_TIE: f"{at}gain",
                q.CHANCE_OF_NO_EARLIER_HIT: f"{at}missed",
                q.IS_RETRIEVED: f"IF({at}cost < {_INFINITY}, 1D, 0D)",
            },
        )
        return frame.selectExpr("*", f"exp(coalesce(sum(ln({miss})) {earlier}, 0D)) AS {at}missed")

    def _of_row(self, total: Expr) -> str:
        """SQL for what one row adds to a `query_sum` or a `ranked_sum`."""
        if total.op == "query_sum":
            return rendered(total.operands[0], self._stage)
        counts, facts = self._places[total.operands[1]]
        return f"IF({counts}, {rendered(total.operands[0], self._stage, facts)}, 0D)"
