"""A metric's values, and their uncertainty."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparkeval.core.cells import Array

if TYPE_CHECKING:
    from sparkeval.stats.intervals import Confidence

NAN = float("nan")
Numbers = Array | float


class NoIntervalError(Exception):
    """A metric has values here but can have no intervals. The text says why."""


class MissingStateError(NoIntervalError):
    """The state lacks a sum, as that of a run saved by an earlier release may."""

    def __init__(self) -> None:
        super().__init__("the run was saved without the sums that this needs")


class Spread(NamedTuple):
    """How an estimate varies from sample to sample. `error` is its standard error."""

    error: Array
    # The effective number of rows.
    size: Array
    # Student's degrees of freedom, which say how well the error itself is known.
    degrees: Numbers = np.inf
    # The variance with clusters, divided by the variance if the rows were independent.
    design_effect: Numbers = 1.0
    # For each place and bucket of clusters: how far the estimate moves if that bucket is left out.
    shifts: Array | None = None
    # How many buckets hold rows that the estimate depends on.
    buckets: Numbers = NAN

    def scaled(self, slope: Numbers) -> Spread:
        shifts = None if self.shifts is None else self.shifts * np.reshape(slope, (-1, 1))
        return self._replace(error=self.error * np.abs(slope), shifts=shifts)


class Interval(NamedTuple):
    low: Array
    high: Array
    spread: Spread
    # Where the sample is too small for a normal test of the difference from another estimate.
    is_small: Array | bool = False
    # Remarks, each with the places that it is about.
    notes: Mapping[str, Array] = {}

    def transformed(self, rising: Callable[[Any], Array], slope: Numbers) -> Interval:
        """The interval of an increasing function of the estimate, given that function's slope at the value."""
        return self._replace(low=rising(self.low), high=rising(self.high), spread=self.spread.scaled(slope))

    def mirrored(self) -> Interval:
        """The interval of minus the estimate."""
        return self._replace(low=-self.high, high=-self.low, spread=self.spread.scaled(-1.0))

    def widened(self, is_small: Array, low: Array, high: Array) -> Interval:
        """The interval, stretched to include `low` and `high` at the places where the sample is small."""
        low, high = (
            np.where(is_small, np.fmin(low, self.low), self.low),
            np.where(is_small, np.fmax(high, self.high), self.high),
        )
        found = self._replace(low=low, high=high, is_small=is_small)
        # Too few clusters leave it unknown how many independent rows there are.
        return found.replaced_where(np.isnan(self.spread.design_effect), self)

    def replaced_where(self, where: Array | np.bool_, other: Interval) -> Interval:
        """The interval with the other's ends at those places."""
        low, high = np.where(where, other.low, self.low), np.where(where, other.high, self.high)
        return self._replace(low=low, high=high, notes={note: at & ~where for note, at in self.notes.items()})

    def removed_where(self, where: Array, why: str) -> Interval:
        """No interval at those places, and a note that says why."""
        low, high, error = (np.where(where, NAN, values) for values in (self.low, self.high, self.spread.error))
        return self._replace(
            low=low, high=high, spread=self.spread._replace(error=error), notes={**self.notes, why: where}
        )


class Estimate(NamedTuple):
    """One metric for many places. NaN stands for undefined, and `why` gives the reason."""

    value: Array
    why: str = ""
    # Called only when the interval is wanted, as it costs far more than the value.
    interval: Callable[[Confidence], Interval] | None = None
    error_bound: Numbers = 0.0
    # Remarks on values that are defined, by their place.
    notes: Mapping[int, str] = {}

    def transformed(self, rising: Callable[[Any], Array], slope: Numbers) -> Estimate:
        """The estimate of an increasing function of this one, given that function's slope at the value."""
        interval = self.interval
        return self._replace(
            value=rising(self.value),
            interval=interval and (lambda confidence: interval(confidence).transformed(rising, slope)),
            error_bound=np.where(self.error_bound, self.error_bound * slope, 0.0),
        )

    def noting(self, counts: Array, remark: Callable[[float], str]) -> Estimate:
        """With a remark on the count at each place where that is not 0."""
        return self._replace(notes={int(place): remark(float(counts[place])) for place in np.flatnonzero(counts)})


def ratio(top: Numbers, bottom: Numbers) -> Array:
    return np.where(bottom == 0, NAN, np.divide(top, bottom))


def effective_rows(weight: Array, weight_squared: Array) -> Array:
    """Kish's effective sample size, which is the number of rows when all weights are equal."""
    return weight * ratio(weight, weight_squared)


def binomial_size(share: Array, spread: Spread) -> Array:
    """How many independent, unweighted rows would give a proportion this standard error."""
    return np.where(spread.error > 1e-15, share * (1 - share) / spread.error**2, spread.size / spread.design_effect)


def unbiased(variance: Array, size: Array) -> Array:
    """Bessel's correction of a variance about the sample's own mean. One row gives none."""
    return np.where(size > 1 + 1e-9, np.maximum(variance, 0) * size / (size - 1), NAN)
