"""Expressions of a query: a list of items, held in many rows or in the arrays of one.

A plan that has any of them runs in two stages. The first reduces each query to a row, and the second tallies those.
"""

from __future__ import annotations

from collections.abc import Sequence

from sparkeval.core import expr as f
from sparkeval.core.expr import Column, Expr
from sparkeval.core.plan import Plan

OPERATIONS = (
    "query_sum",
    "query_max",
    "ranked_sum",
    "in_any_item",
    "beside_invalid",
    "varies",
    "repeats",
    "null_ids",
    "relevance_outside",
)


def _of_place(name: str) -> Expr:
    return Expr("of_place", details=name)


# An item's relevance, for use in the `gain` of an `order`.
RELEVANCE = _of_place("relevance")
# Facts about one position in a ranking, for use in the term of a `ranked_sum`. RANK counts from 1. A *hit* is an item
# with a relevance above 0. A *tie* is the items that share a score, whose every order is equally likely.
RANK = _of_place("rank")
ITEMS_ABOVE_TIE, HITS_ABOVE_TIE = _of_place("items_above"), _of_place("hits_above")
ITEMS_IN_TIE, HITS_IN_TIE, GAIN_IN_TIE = _of_place("tied_items"), _of_place("tied_hits"), _of_place("tied_gain")
CHANCE_OF_NO_EARLIER_HIT = _of_place("no_earlier_hit")
# Items with no score make the last tie.
IS_RETRIEVED = _of_place("is_retrieved")


def order(relevance: Expr, gain: Expr, by: Expr | None = None) -> Expr:
    """A query's items sorted by the score `by`, highest first. With no score, the ideal order.

    Where a row is a whole query, `relevance` and `by` are raw columns: the judged ids and the ranked ids.
    """
    return Expr("order", (relevance, gain, *([] if by is None else [by])))


def ranked_sum(term: Expr, items: Expr) -> Expr:
    """The sum of the term over the positions of an `order`. Positions whose tie has no hit are skipped."""
    return Expr("ranked_sum", (term, items))


# For input with a row for each item.


def query_sum(value: Expr) -> Expr:
    return Expr("query_sum", (value,))


def query_max(value: Expr) -> Expr:
    """The largest of the items' values, or -inf if all are missing.

    A pending query keeps all its rows. One of them has the largest, and the others -inf, so that it counts once.
    """
    return Expr("query_max", (value,))


def in_any_item(condition: Expr) -> Expr:
    """1 if the condition holds in any row of the query. Only a check may use this."""
    return Expr("in_any_item", (condition,))


def beside_invalid(key: Sequence[Column]) -> Expr:
    """1 if another row of the same query is invalid. `key` identifies the query, and `key_of` reads it from here."""
    return Expr("beside_invalid", tuple(map(f.raw, key)))


def varies(column: Column) -> Expr:
    """1 if the query's rows differ in the column. Only a check may use this."""
    return Expr("varies", (f.raw(column),))


# For input with a row for each query.


def repeats(column: Column, items: Expr) -> Expr:
    """1 if an id comes twice in the column, which is one of the two of an `order`."""
    return Expr("repeats", (f.raw(column), items))


def null_ids(column: Column) -> Expr:
    """1 if an id is missing."""
    return Expr("null_ids", (f.raw(column),))


def relevance_outside(column: Column, low: float, high: float) -> Expr:
    """1 if one of a map's values is missing, or outside the range."""
    return Expr("relevance_outside", (f.raw(column),), (low, high))


def column_of(reader: Expr) -> Column:
    column: Column = reader.details[0]
    return column


def has_queries(plan: Plan) -> bool:
    return any(check.value.op in OPERATIONS for check in plan.checks)


def key_of(plan: Plan) -> tuple[Column, ...]:
    """The columns that tell an item's query. There are none unless the rows have to be grouped."""
    return tuple(
        column_of(raw) for check in plan.checks if check.value.op == "beside_invalid" for raw in check.value.operands
    )
