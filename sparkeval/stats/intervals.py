"""From an estimate and its spread to an interval, in the shape that suits the kind of estimate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from sparkeval.core.cells import Array
from sparkeval.stats.delta import clustered, jackknife_shifts
from sparkeval.stats.estimates import Interval, Numbers, Spread, effective_rows, ratio

_TOP_HEAVY = "a few rows make much of this value, so the interval may be too narrow"


class Rows(NamedTuple):
    """The rows on one side of a proportion, such as the hits: their total weight, and their total squared weight."""

    weight: Array
    squares: Array
    # What one more such row would weigh.
    next_weight: Array
    by_bucket: Array | None = None

    @classmethod
    def split(cls, whole: "Rows", weight: Array, squares: Array, by_bucket: Array | None) -> tuple["Rows", "Rows"]:
        """Divides `whole` into the part with these sums, and the rest."""

        def side(weight: Array, squares: Array, by_bucket: Array | None) -> Rows:
            is_empty = weight <= 1e-14 * whole.weight
            weight, squares = np.where(is_empty, 0, weight), np.where(is_empty, 0, np.maximum(squares, 0))
            return cls(weight, squares, np.fmax(ratio(squares, weight), whole.next_weight), by_bucket)

        rest = None if whole.by_bucket is None else whole.by_bucket - by_bucket
        return side(weight, squares, by_bucket), side(whole.weight - weight, whole.squares - squares, rest)


def spread_of_proportion(hits: Rows, misses: Rows) -> Spread:
    whole = hits.weight + misses.weight
    squares = (misses.weight / whole) ** 2 * hits.squares + (hits.weight / whole) ** 2 * misses.squares
    spread = Spread(np.sqrt(squares) / whole, effective_rows(whole, hits.squares + misses.squares))
    if hits.by_bucket is None or misses.by_bucket is None:
        return spread
    shifts = jackknife_shifts(lambda part, rest: part / (part + rest), [hits.by_bucket, misses.by_bucket])
    return clustered(spread, shifts, hits.by_bucket + misses.by_bucket)


class Confidence:
    """A confidence level, with the methods that make intervals at it."""

    def __init__(self, level: float) -> None:
        self.level, self.tail = level, (1 - level) / 2
        self.z = -float(special.ndtri(self.tail))

    def bonferroni(self, count: int) -> "Confidence":
        """The level at which that many intervals all hold at once, by Bonferroni's rule."""
        return Confidence(1 - 2 * self.tail / count) if count > 1 else self

    def t(self, degrees: Numbers) -> Array:
        """Student's critical value for that many degrees of freedom."""
        degrees = np.atleast_1d(np.clip(degrees, 1, 1e12))
        return _on_distinct_values(lambda distinct: -special.stdtrit(distinct, self.tail), degrees)

    def inflation(self, spread: Spread) -> Array:
        """How many rows of a clustered sample are worth one independent row."""
        return spread.design_effect * (self.t(spread.degrees) / self.z) ** 2

    def symmetric(self, value: Array, spread: Spread) -> Interval:
        reach = self.t(spread.degrees) * spread.error
        return Interval(value - reach, value + reach, spread)

    def logit(self, value: Array, spread: Spread) -> Interval:
        """Symmetric on the logit scale, for a share whose spread narrows towards 0 and 1."""
        reach = self.t(spread.degrees) * spread.error / np.maximum(value * (1 - value), 1e-300)
        reach = np.where(spread.error < 1e-12, 0, reach)
        low, high = (special.expit(special.logit(value) + sign * reach) for sign in (-1, 1))
        return Interval(np.minimum(low, value), np.maximum(high, value), spread)

    def of_rare_share(self, value: Array, spread: Spread, rows: Array, is_small: Array | bool = False) -> Interval:
        """The logit interval of a share. If few of the `rows` are on one side, it is widened to the binomial one."""
        is_small = is_small | (rows * value < 2) | (rows * (1 - value) < 5)
        return self.logit(value, spread).widened(is_small, *self.binomial(np.where(is_small, value, 0), rows))

    def binomial(self, value: Array, rows: Array) -> tuple[Array, Array]:
        """The ends of Clopper and Pearson's interval for that share of so many rows."""
        return self._lowest_share(value * rows, (1 - value) * rows + 1), 1 - self._lowest_share(
            (1 - value) * rows, value * rows + 1
        )

    def _lowest_share(self, hits: Array, misses: Array) -> Array:
        lowest = _on_distinct_values(
            lambda pair: special.betaincinv(pair.real, pair.imag, self.tail), hits + 1j * misses
        )
        return np.where(hits == 0, 0.0, lowest)

    def wilson(self, value: Array, low_size: Array, high_size: Array) -> tuple[Array, Array]:
        """The ends of Wilson's score interval for a share. Each end may assume its own sample size."""

        def end(sign: int, pseudo: Array) -> Array:
            reach = np.sqrt(pseudo * value * (1 - value) + pseudo**2 / 4)
            return np.asarray(np.clip((value + pseudo / 2 + sign * reach) / (1 + pseudo), 0, 1))

        return end(-1, self.z**2 / low_size), end(1, self.z**2 / high_size)

    def skewed(
        self,
        value: Array,
        spread: Spread,
        rise: Numbers = 0.0,
        fall: Numbers = 0.0,
        least: Numbers = 0.0,
        unseen: Numbers = 0.0,
    ) -> Interval:
        """For a sum with a long tail, whose sample most often lacks the rows that matter most.

        Each end allows for one more extreme row. `rise` and `fall` say how far the most extreme rows have moved the
        value, and `unseen` how far a row of a kind known to be rare would. Above a finite `least` the shape is a
        gamma distribution's, as in Fay and Feuer's interval.
        """
        error, t, excess = spread.error, self.t(spread.degrees), np.maximum(value - least, 0)
        if spread.shifts is not None:
            # With clusters, the skewness of the buckets' shifts is known, and stands in for the extreme row.
            fall = np.cbrt((spread.shifts**2 * spread.shifts).sum(axis=1) / 2)
            rise = -fall
        # In standard errors. Their cubes are what the extreme rows add to the estimate's skewness.
        up, down = (np.clip(np.nan_to_num(moved / error), 0, 1) for moved in (rise, fall))
        above = np.fmax(np.fmax(4 * up**3 * error, error * ratio(error, excess)), unseen)
        below = np.where(np.isfinite(least), 0, 4 * down**3 * error)

        def reach(mean: Array, deviation: Array, t: Array) -> Array:
            # Wilson and Hilferty's approximation of a gamma quantile, expanded so that an infinite mean gives the
            # normal quantile.
            variation = np.nan_to_num(deviation / mean) / 3
            step = (t - variation) * variation
            return np.asarray(deviation * (t - variation) * (1 + step + step**2 / 3))

        low = value - below + reach(excess, np.hypot(error, below), -t)
        high = value + above + reach(excess + above, np.hypot(error, above), t)
        # Where the rare kind of row is known, the interval has allowed for it.
        is_top_heavy = (
            (np.maximum(up, np.where(np.isfinite(least), 0, down)) > 0.5)
            & (np.fmin(spread.size, spread.buckets) >= 30)
            & (unseen == 0)
        )
        return Interval(np.maximum(low, least), np.maximum(high, value), spread, notes={_TOP_HEAVY: is_top_heavy})

    def proportion(self, hits: Rows, misses: Rows) -> Interval:
        """Clopper and Pearson's interval, at the effective sample size for weights and clusters (Korn and Graubard)."""
        spread = spread_of_proportion(hits, misses)
        inflation = 1.0 if spread.shifts is None else self.inflation(spread)

        def lowest(part: Rows, rest: Rows) -> Array:
            """The lower end for the share of `part`, after adding one row to `rest`."""
            added = rest.next_weight * inflation
            others, squares = rest.weight + added, rest.squares * inflation + added**2
            # The effective rows for each unit of weight: exactly 1 for plain rows.
            density = (part.weight + others) / (
                others * (part.squares * inflation / part.weight) + part.weight * (squares / others)
            )
            return np.where(part.weight == 0, added * 0, self._lowest_share(part.weight * density, others * density))

        return Interval(lowest(hits, misses), 1 - lowest(misses, hits), spread)


def _on_distinct_values(slow: Callable[[Array], Array], values: Array) -> Array:
    """Calls the function once for each distinct value, as small slices repeat the same few counts."""
    if len(values) < 100:
        return slow(values)
    distinct, place = np.unique(values, return_inverse=True)
    return slow(distinct).take(place)
