"""Metrics that are a differentiable function of weighted means, so that the delta method gives their variance.

A *term* is a value of each row. For terms x and y and the weight w, the state holds these, by name:

    x.sum       the sum of w x, for the value
    x*weight    the sum of w² x, for the variance
    x.squares   the sum of w² x²
    x*y         the sum of w² x y
    x.max       the largest w x, for skewed intervals; x.min is the smallest
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparkeval.core import expr as f
from sparkeval.core.aggregators import Aggregator, Reduction
from sparkeval.core.cells import Array
from sparkeval.core.expr import Expr
from sparkeval.stats.delta import Formula, clustered, gradient, jackknife_shifts, variance_of
from sparkeval.stats.estimates import Interval, Numbers, Spread, unbiased
from sparkeval.stats.intervals import Confidence

if TYPE_CHECKING:
    from sparkeval.core.measurer import Measurer


class Weighted(NamedTuple):
    """An aggregator of a value times a power of the row's weight."""

    value: Expr
    power: int
    reduction: Reduction = "sum"


# An expression by itself stands for its weighted sum.
Needs = Mapping[str, Expr | Weighted | Aggregator]


class Term(NamedTuple):
    """A value of each row. Metrics whose terms have the same name share their sums."""

    name: str
    of_row: Callable[[Any], Expr]
    # Whether it is the same for every model, as a function of the label is.
    is_shared: bool = False
    # The extremes to keep, on the sides where it may have a long tail.
    tails: tuple[Reduction, ...] = ()


_WEIGHT = Term("weight", lambda row: f.constant(1), is_shared=True)


def _product_name(first: Term, second: Term) -> str:
    if first is second:
        return "weight_squared" if first is _WEIGHT else f"{first.name}.squares"
    return "*".join(term.name for term in sorted((first, second), key=lambda term: (term is _WEIGHT, term.name)))


def _product(first: Expr, second: Expr) -> Weighted:
    return Weighted(f.square(first) if first == second else first * second, 2)


class Smooth(NamedTuple):
    """A metric as a `formula` of the weighted means of `terms`. WAPE is `Smooth([abs_error, abs_label], ratio)`."""

    terms: Sequence[Term]
    formula: Formula

    def needs(self, inputs: Any) -> Needs:
        values, needs = {term: term.of_row(inputs) for term in self.terms}, dict[str, Any]()
        for term, value in values.items():
            needs |= {f"{term.name}.sum": value, _product_name(term, _WEIGHT): Weighted(value, 2)}
            needs |= {f"{term.name}.{end}": Weighted(value, 1, end) for end in term.tails}
        for first, second in itertools.combinations_with_replacement(self.terms, 2):
            needs[_product_name(first, second)] = _product(values[first], values[second])
        return needs

    def _of_sums(self, weight: Array, *sums: Array) -> Array:
        return self.formula(*(total / weight for total in sums))

    def _sums(self, state: Measurer) -> list[Array]:
        return [state.weight, *(state.sum(f"{term.name}.sum") for term in self.terms)]

    def value(self, state: Measurer) -> Array:
        return self._of_sums(*self._sums(state))

    def spread(self, state: Measurer) -> Spread:
        terms = [_WEIGHT, *self.terms]
        slopes = gradient(self._of_sums, self._sums(state))
        variance = variance_of(slopes, lambda i, j: state.sum(_product_name(terms[i], terms[j])))
        spread = Spread(np.sqrt(unbiased(variance, state.size)), state.size, state.size - 1)
        if not state.is_clustered:
            return spread
        sums = [state.bucket_weight, *(state.by_bucket("sums", f"{term.name}.sum") for term in self.terms)]
        return clustered(spread, jackknife_shifts(self._of_sums, sums), state.bucket_weight)

    def skewed(self, state: Measurer, value: Array, confidence: Confidence, least: Numbers = 0.0) -> Interval:
        """An interval that allows for the long tails of the first term. The formula must increase with that term."""
        term, sums = self.terms[0], self._sums(state)
        slope = gradient(self._of_sums, sums)[1]
        # The extreme row's weight is not kept, so the largest weight stands in for it.
        usual = sums[1] / state.weight * state.sum("max_weight")
        moved = {end: slope * (state.sum(f"{term.name}.{end}") - usual) for end in term.tails}
        rise, fall = moved.get("max", 0.0), -moved.get("min", 0.0)
        return confidence.skewed(value, self.spread(state), rise, fall, least, slope * state.unseen(term.name))

    def paired_needs(self, challenger: Any, baseline: Any) -> Needs:
        """Sums of each row's difference between the models. Subtracting two totals would lose precision."""
        gaps = {term: term.of_row(challenger) - term.of_row(baseline) for term in self.terms if not term.is_shared}
        needs = {
            _product_name(first, second): _product(gaps[first], gaps[second])
            for first, second in itertools.combinations_with_replacement(gaps, 2)
        }
        for first, second in itertools.permutations(gaps, 2):
            needs[f"{first.name}*baseline {second.name}"] = _product(gaps[first], second.of_row(baseline))
        return needs

    def paired_variance(self, state: Measurer, group: Array, baseline: Array) -> Array:
        """The variance of challenger minus baseline, by the delta method.

        The difference is written as a function of the baseline's sums and of the sums of the *gaps*, where a gap is a
        row's term for the challenger minus that for the baseline.
        """
        terms, slopes = [_WEIGHT, *self.terms], gradient(self._of_sums, self._sums(state))
        gaps = [place for place, term in enumerate(terms) if not term.is_shared]
        every = [*terms, *(terms[place] for place in gaps)]

        # Indices below len(terms) are the baseline's terms, and the rest are gaps.
        def product(i: int, j: int) -> Array:
            name = _product_name(every[i], every[j])
            if j < len(terms):
                return state.sum(name).take(baseline)
            if i >= len(terms):
                return state.total("pairs", name).take(group)
            if every[i] is not every[j] and not every[i].is_shared:
                return state.total("pairs", f"{every[j].name}*baseline {every[i].name}").take(group)
            change: Array = state.sum(name)[group] - state.sum(name)[baseline]
            return change if every[i].is_shared else (change - state.total("pairs", name)[group]) / 2

        by_sum = [*(slope[group] - slope[baseline] for slope in slopes), *(slopes[place][group] for place in gaps)]
        return unbiased(variance_of(by_sum, product), state.size[group])
