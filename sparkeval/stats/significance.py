"""P-values, and their adjustment for the number of tests."""

import numpy as np
from scipy import special

from sparkeval.core.cells import Array
from sparkeval.stats.estimates import Numbers, ratio
from sparkeval.stats.sweep import Runs


def two_sided_p(statistic: Array, degrees: Numbers = np.inf) -> Array:
    p: Array = 2 * special.stdtr(np.clip(degrees, 1, 1e12), -np.abs(statistic))
    return p


def mcnemar_p(gap: Array, variance: Array, step: Numbers = 1.0) -> Array:
    """`gap` is the difference between the two kinds of disagreement, and `step` the continuity correction."""
    return two_sided_p(ratio(np.maximum(np.abs(gap) - step, 0), np.sqrt(variance)))


def binomial_tail(share: Array, chance: Array, size: Array) -> Array:
    """The probability of at least this share of successes."""
    tail = special.betainc(share * size, np.maximum(1 - share, 0) * size + 1, np.minimum(chance, 1))
    return np.where(share == 0, 1.0, tail)


def benjamini_yekutieli(p_value: Array) -> Array:
    """The adjustment that bounds the share of false discoveries, however the tests depend on each other."""
    order, rank = np.argsort(p_value), np.arange(1, len(p_value) + 1)
    adjusted = np.empty(len(p_value))
    raised = p_value[order] * len(p_value) * (1 / rank).sum() / rank
    adjusted[order] = np.minimum(np.minimum.accumulate(raised[::-1])[::-1], 1)
    return adjusted


def holm(p_value: Array, family: Array) -> Array:
    """Holm's adjustment within each family of tests. A missing p-value is no test."""
    adjusted, tested = p_value.copy(), np.flatnonzero(~np.isnan(p_value))
    order = tested[np.lexsort((p_value[tested], family[tested]))]
    runs = Runs(family[order])
    raised = np.minimum(p_value[order] * (runs.repeat(runs.last + 1) - np.arange(len(order))), 1)
    # Complex numbers compare by their real part first, so the running maximum starts anew in each family.
    adjusted[order] = np.maximum.accumulate(family[order] + 1j * raised).imag
    return adjusted
