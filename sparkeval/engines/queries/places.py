"""Ranks the items of many queries at once, for sums such as DCG.

A *place* is a position in a query's ranking, and a *hit* is a relevant item. The *facts* of a place are the values that
core/queries.py lists, such as its rank and the size of its tie. Only places in a tie with a hit are kept.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkeval.core import queries as q
from sparkeval.core.cells import Array
from sparkeval.core.expr import Expr
from sparkeval.engines.kernel.interpreter import Interpreter, computed


class Places:
    """Places with their facts. `query` has each place's query, as a number below `count`."""

    def __init__(self, query: Array, count: int, facts: Mapping[Expr, Any]) -> None:
        self._query, self._count, self._values = query, count, Interpreter(facts.__getitem__, len(query))

    def sum(self, term: Expr) -> Array:
        return sum_by_query(self._query, self._values[term], self._count)


def sum_by_query(query: Array, values: Array, count: int) -> Array:
    sums = np.bincount(query, values, count) if np.ndim(values) else np.bincount(query, None, count) * values
    return sums.astype(float, copy=False)


def stable_order(keys: Array) -> Array:
    """A stable argsort of integers that are not negative. A sort with the positions in the low bits is fastest."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _order(query: Array, cost: Array) -> Array:
    """The indices that sort by query, and within each from the lowest cost up.

    One sort of integers does nearly all of it. Each holds the query, the cost's leading bits and the position.
    """
    position_bits, query_bits = len(query).bit_length(), int(query.max(initial=0)).bit_length()
    cost_bits, bits = 63 - position_bits - query_bits, (cost + 0.0).view(np.int64)
    # As unsigned numbers, these rise with the cost.
    rising = (bits ^ ((bits >> 63) | np.int64(-(2**63)))).view(np.uint64)
    packed = (rising >> np.uint64(64 - cost_bits)).view(np.int64) | np.left_shift(query, cost_bits, dtype=np.int64)
    order = stable_order(packed)
    packed, cost = packed.take(order), cost.take(order)
    # Costs that differ only beyond those leading bits may still be out of order.
    if len(unsorted := np.flatnonzero((packed[1:] == packed[:-1]) & (cost[1:] < cost[:-1]))):
        runs = np.unique(packed[unsorted])
        starts, ends = np.searchsorted(packed, runs), np.searchsorted(packed, runs, "right")
        places = np.arange((ends - starts).sum()) + np.repeat(ends - np.cumsum(ends - starts), ends - starts)
        order[places] = order[places[np.lexsort((cost[places], packed[places]))]]
    return order


def _starts(query: Array, count: int) -> Array:
    """Where each query's entries start, once they are in order."""
    sizes = np.bincount(query, minlength=count)
    return np.cumsum(sizes) - sizes


def _gains(gain: Expr, relevance: Array) -> Array:
    return computed(gain, {q.RELEVANCE: relevance})


def of_hits(query: Array, count: int, gain: Expr, relevance: Array, rank: Array | None = None) -> Places:
    """The places of sorted hits, in rankings with no ties. Without `rank`, a query's hits have the ranks 1, 2, 3..."""
    earlier = (np.arange(len(query)) - _starts(query, count).take(query)).astype(float)
    rank = earlier + 1 if rank is None else rank
    facts = {q.RANK: rank, q.ITEMS_ABOVE_TIE: rank - 1, q.HITS_ABOVE_TIE: earlier}
    facts |= {q.GAIN_IN_TIE: _gains(gain, relevance), q.CHANCE_OF_NO_EARLIER_HIT: (earlier == 0).astype(float)}
    return Places(query, count, facts | dict.fromkeys([q.ITEMS_IN_TIE, q.HITS_IN_TIE, q.IS_RETRIEVED], np.float64(1)))


def in_best_order(query: Array, count: int, gain: Expr, relevance: Array) -> Places:
    """The places of the ideal ranking, from the most relevant item down."""
    hits = np.flatnonzero(relevance > 0)
    query, relevance = query.take(hits), relevance.take(hits)
    order = _order(query, -relevance) if (relevance != relevance[:1]).any() else stable_order(query)
    return of_hits(query.take(order), count, gain, relevance.take(order))


def by_score(query: Array, count: int, gain: Expr, relevance: Array, score: Array) -> Places:
    """The places of the ranking from the highest score down. Items with no score tie for last."""
    # An infinite score is invalid, which leaves infinity to stand for none.
    cost = np.fmin(-score, np.inf)
    order = _order(query, cost)
    query_starts, cost = _starts(query, count), cost.take(order)
    is_new_tie = np.ones(len(order) + 1, bool)
    np.not_equal(cost[1:], cost[:-1], out=is_new_tie[1:-1])
    is_new_tie[query_starts] = True
    hits = np.flatnonzero((relevance > 0).take(order))
    hit_query, hit_relevance = query.take(order.take(hits)), relevance.take(order.take(hits))

    tie_starts = np.flatnonzero(is_new_tie)
    tie_of_hit = np.cumsum(is_new_tie).take(hits) - 1
    # From here on, an entry is a tie that holds a hit.
    first_hit = np.flatnonzero(np.diff(tie_of_hit, prepend=-1))
    tie, tie_query = tie_of_hit.take(first_hit), hit_query.take(first_hit)
    start = tie_starts.take(tie)
    size = tie_starts.take(tie + 1) - start
    of_tie = {
        q.ITEMS_ABOVE_TIE: start - query_starts.take(tie_query),
        q.HITS_ABOVE_TIE: first_hit - _starts(hit_query, count).take(tie_query),
        q.ITEMS_IN_TIE: size,
        q.HITS_IN_TIE: np.diff(first_hit, append=len(hits)),
        q.GAIN_IN_TIE: np.add.reduceat(_gains(gain, hit_relevance), first_hit),
        q.IS_RETRIEVED: cost.take(start) < np.inf,
    }
    entry = np.repeat(np.arange(len(size)), size)
    facts = {fact: values.take(entry) for fact, values in of_tie.items()}
    passed = np.arange(len(entry)) - (np.cumsum(size) - size).take(entry)
    facts[q.RANK] = facts[q.ITEMS_ABOVE_TIE] + passed + 1
    all_missed = _chance_of_misses(facts[q.ITEMS_IN_TIE], facts[q.HITS_IN_TIE], passed)
    facts[q.CHANCE_OF_NO_EARLIER_HIT] = all_missed * (facts[q.HITS_ABOVE_TIE] == 0)
    return Places(tie_query.take(entry), count, {fact: values.astype(float) for fact, values in facts.items()})


def _chance_of_misses(items: Array, hits: Array, draws: Array) -> Array:
    """The chance of no hit in `draws` draws without replacement, from a tie of `items` that holds `hits`."""
    chance, misses = np.where(draws == 0, 1.0, 0.0), items - hits
    unsure = np.flatnonzero((draws > 0) & (draws <= misses))
    items, misses, draws = items[unsure], misses[unsure], draws[unsure]
    # With more digits than a double, where the machine has them, as a large tie's logarithms nearly cancel.
    log_factorial = np.cumsum(np.log(np.arange(items.max(initial=0) + 1).clip(1)), dtype=np.longdouble)
    among_misses, among_all = (log_factorial[pool] - log_factorial[pool - draws] for pool in (misses, items))
    chance[unsure] = np.exp((among_misses - among_all).astype(float))
    return chance
