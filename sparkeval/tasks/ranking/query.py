"""Each metric of one query, as an expression that every engine computes.

Where scores tie, a metric is its mean over every order of the tied items.
"""

import math
from typing import NamedTuple

from sparkeval.core import expr as f
from sparkeval.core import queries as q
from sparkeval.core.expr import Expr

GAINS = {"linear": q.RELEVANCE, "exponential": f.exp(q.RELEVANCE * math.log(2)) - 1}
# So that a query's gains can be summed.
MAX_RELEVANCE = {"linear": 1e290, "exponential": 960.0}

_ONE = f.constant(1)
_PLACES_ABOVE_IN_TIE = q.RANK - q.ITEMS_ABOVE_TIE - 1
_CHANCE_OF_HIT = q.HITS_IN_TIE / q.ITEMS_IN_TIE
_CHANCE_OF_FIRST_HIT = q.CHANCE_OF_NO_EARLIER_HIT * q.HITS_IN_TIE / (q.ITEMS_IN_TIE - _PLACES_ABOVE_IN_TIE)
_DISCOUNTED_GAIN = q.GAIN_IN_TIE / q.ITEMS_IN_TIE * math.log(2) / f.log(q.RANK + 1)
# Given a hit here, the tie's other hits are spread evenly over its other places.
_HITS_SO_FAR = q.HITS_ABOVE_TIE + 1 + _PLACES_ABOVE_IN_TIE * (q.HITS_IN_TIE - 1) / f.maximum(q.ITEMS_IN_TIE - 1, 1)
_PRECISION_AT_HIT = _CHANCE_OF_HIT * _HITS_SO_FAR / q.RANK
_MISSES_ABOVE_HIT = _CHANCE_OF_HIT * (q.ITEMS_ABOVE_TIE - q.HITS_ABOVE_TIE + (q.ITEMS_IN_TIE - q.HITS_IN_TIE) * 0.5)


def _share(part: Expr, whole: Expr) -> Expr:
    """part / whole, or 0 where both are 0. It is capped at 1 against rounding."""
    return f.minimum(part / f.maximum(whole, 5e-324), 1)


class Query(NamedTuple):
    """A query as one model ranks it. A `k` of None takes the whole list. With no relevant item, each metric is 0."""

    ranked: Expr
    best: Expr
    # How many of the input's rows the query has.
    rows: Expr

    @staticmethod
    def _top(term: Expr, order: Expr, k: int | None) -> Expr:
        return q.ranked_sum(term * q.IS_RETRIEVED if k is None else term * q.IS_RETRIEVED * (k >= q.RANK), order)

    @property
    def relevant(self) -> Expr:
        return q.ranked_sum(_ONE, self.best)

    def ndcg(self, k: int | None = None) -> Expr:
        return _share(self._top(_DISCOUNTED_GAIN, self.ranked, k), self._top(_DISCOUNTED_GAIN, self.best, k))

    def average_precision(self, k: int | None = None, denominator: str = "relevant") -> Expr:
        most = self.relevant if k is None or denominator == "relevant" else f.minimum(self.relevant, k)
        return _share(self._top(_PRECISION_AT_HIT, self.ranked, k), most)

    def precision(self, k: int) -> Expr:
        return _share(self._top(_CHANCE_OF_HIT, self.ranked, k), f.constant(k))

    def recall(self, k: int) -> Expr:
        return _share(self._top(_CHANCE_OF_HIT, self.ranked, k), self.relevant)

    def hit_rate(self, k: int) -> Expr:
        return f.minimum(self._top(_CHANCE_OF_FIRST_HIT, self.ranked, k), 1)

    def reciprocal_rank(self) -> Expr:
        return f.minimum(self._top(_CHANCE_OF_FIRST_HIT / q.RANK, self.ranked, None), 1)

    @property
    def pairs(self) -> Expr:
        """The number of pairs of a relevant and an irrelevant item."""
        return self.relevant * (self.rows - self.relevant)

    def auc(self) -> Expr:
        return 1 - _share(q.ranked_sum(_MISSES_ABOVE_HIT, self.ranked), self.pairs)
