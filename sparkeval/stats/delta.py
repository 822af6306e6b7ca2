"""The variance of any smooth function of sums: by the delta method for rows, and by the jackknife for clusters."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.stats.estimates import NAN, Numbers, Spread, effective_rows

# Takes one array for each sum. It must be plain arithmetic, which works on complex numbers too.
Formula = Callable[..., Array]
# Clusters are hashed into this many buckets. Saved runs merge only while it stays the same.
BUCKETS = 64
MIN_BUCKETS = 10


def gradient(formula: Formula, sums: Sequence[Array]) -> list[Array]:
    """The partial derivative by each sum, by the complex-step method, which loses no precision to subtraction."""
    totals = np.array(sums)
    steps = 1e-20 * np.where(totals == 0, np.abs(totals).max(axis=0), np.abs(totals))
    # Each sum gets a row for each step, so that one call takes them all.
    stepped = np.repeat(totals[:, None], len(sums), axis=1).astype(complex)
    stepped.imag[np.diag_indices(len(sums))] = steps
    return list(formula(*stepped).imag / steps)


def variance_of(slopes: Sequence[Array], product: Callable[[int, int], Array]) -> Array:
    """The delta method's variance. `product(i, j)`, for i <= j, is the sum over rows of w² * term i * term j."""
    pairs = itertools.combinations_with_replacement(range(len(slopes)), 2)
    variance: Array = np.sum([slopes[i] * product(i, j) * slopes[j] * (1 if i == j else 2) for i, j in pairs], axis=0)
    return variance


def sums_by_bucket(place: Array, bucket: Array, values: Array, places: int) -> Array:
    """Adds up the cells' values into a matrix with a row for each place and a column for each bucket."""
    return np.bincount(place * BUCKETS + bucket, values, places * BUCKETS).reshape(-1, BUCKETS)


def jackknife_shifts(formula: Formula, by_bucket: Sequence[Array]) -> Array:
    """How far the value moves when each bucket is left out. Each array of sums is as `sums_by_bucket` gives it."""
    totals = [sums.sum(axis=1, keepdims=True) for sums in by_bucket]
    shifts: Array = formula(*(total - sums for total, sums in zip(totals, by_bucket, strict=True))) - formula(*totals)
    return shifts


def shifts_from_influence(influence: Array, weight: Array) -> Array:
    """Approximates `jackknife_shifts` from each bucket's total influence. For a mean it is exact."""
    shifts: Array = -influence / np.maximum(1 - np.nan_to_num(weight / weight.sum(axis=1, keepdims=True)), 1e-9)
    return shifts


def jackknife(shifts: Array, buckets: Numbers) -> tuple[Array, Array]:
    """The standard error and its degrees of freedom, which fall if a few buckets cause most of the variance."""
    squares = shifts**2
    total = squares.sum(axis=1)
    variance = np.maximum(total - shifts.sum(axis=1) ** 2 / buckets, 0) * (buckets - 1) / buckets
    unevenness = np.maximum(((squares / total[:, None]) ** 2).sum(axis=1) - 1 / np.asarray(buckets), 0)
    return np.where(buckets < MIN_BUCKETS, NAN, np.sqrt(variance)), np.fmin(buckets - 1, 2 / unevenness)


def clustered(independent: Spread, shifts: Array, *weights: Array) -> Spread:
    """The spread that allows for clusters, given the one for independent rows.

    Each of `weights` has the weight by bucket of one kind of row that the estimate needs, such as positives. The kind
    that fills the fewest buckets sets their number.
    """
    buckets = np.min([np.count_nonzero(weight, axis=1) for weight in weights], axis=0)
    error, degrees = jackknife(shifts, buckets)
    # With zero variance the design effect cannot be measured, so assume the worst: a bucket is worth one row.
    at_most = independent.size / effective_rows(weights[0].sum(axis=1), (weights[0] ** 2).sum(axis=1))
    effect = np.where((independent.error > 1e-15) & (error > 1e-15), (error / independent.error) ** 2, at_most)
    return Spread(error, independent.size, degrees, np.where(np.isnan(error), NAN, effect), shifts, buckets)
