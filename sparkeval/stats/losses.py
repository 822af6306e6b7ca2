"""The mean loss of sets of rows, and the test that one set's is higher than another's."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sparkeval.core.cells import Array, Cells
from sparkeval.stats.delta import jackknife, jackknife_shifts, sums_by_bucket
from sparkeval.stats.estimates import effective_rows, unbiased

_SUMS = ("rows", "weight", "weight_squared", "loss.sum", "loss*weight", "loss.squares")


class Losses(NamedTuple):
    """The sums of several sets of rows, with a column for each set.

    `sums` has a row for each of _SUMS. With clusters, `buckets` has each set's weight and loss in each bucket.
    """

    sums: Array
    buckets: Array

    @classmethod
    def of(cls, cells: Cells, place: Array, count: int) -> Losses:
        """`place` says which of `count` sets each cell belongs to."""
        names = _SUMS if "weight" in cells else [name.replace("*weight", ".sum") for name in _SUMS]
        sums = np.array([np.bincount(place, cells[name], count) for name in names], float)
        if "bucket" not in cells:
            return cls(sums, np.zeros((2, count, 0)))
        by_bucket = [sums_by_bucket(place, cells["bucket"], cells[name], count) for name in ("weight", "loss.sum")]
        return cls(sums, np.array(by_bucket))

    def take(self, places: Any) -> Losses:
        return Losses(self.sums[:, places], self.buckets[:, places])

    def without(self, part: Losses) -> Losses:
        return Losses(self.sums - part.sums, self.buckets - part.buckets)

    def pooled(self, place: Array, count: int) -> Losses:
        pooled = Losses(np.zeros((len(_SUMS), count)), np.zeros((2, count, self.buckets.shape[2])))
        for total, own in zip(pooled, self, strict=True):
            np.add.at(total.swapaxes(0, 1), place, own.swapaxes(0, 1))
        return pooled

    @property
    def rows(self) -> Array:
        return np.asarray(self.sums[0])

    @property
    def loss(self) -> Array:
        return np.where(self.rows > 0, self.sums[3] / self.sums[1], np.nan)

    @property
    def size(self) -> Array:
        return effective_rows(self.sums[1], self.sums[2])

    @property
    def variance(self) -> Array:
        """Of the mean loss, if the rows are independent."""
        _, weight, squares, _, product, loss_squares = self.sums
        return unbiased((loss_squares - 2 * self.loss * product + self.loss**2 * squares) / weight**2, self.size)


def p_of_higher_loss(own: Losses, rest: Losses) -> Array:
    """Welch's one-sided test that the first rows have the higher loss. It is 1 where there is no test."""
    # A small slice's own variance is unsure, and can even be 0.
    parts = np.fmax(own.variance, rest.variance * rest.size / own.size), rest.variance
    variance = parts[0] + parts[1]
    degrees = np.nan_to_num(
        variance**2 / (parts[0] ** 2 / (own.size - 1) + parts[1] ** 2 / (rest.size - 1)), nan=np.inf
    )
    if own.buckets.shape[2]:
        shifts = jackknife_shifts(
            lambda weight, loss, others, their_loss: loss / weight - their_loss / others, [*own.buckets, *rest.buckets]
        )
        buckets = np.minimum(
            *(np.count_nonzero(side.buckets[0] > 1e-9 * side.sums[1][:, None], axis=1) for side in (own, rest))
        )
        error, of_clusters = jackknife(shifts, buckets)
        variance, degrees = np.maximum(variance, error**2), np.minimum(degrees, of_clusters)
    p_value: Array = special.stdtr(np.clip(degrees, 1, 1e12), (rest.loss - own.loss) / np.sqrt(variance))
    return np.where(np.isnan(p_value), 1, p_value)
