"""Isotonic regression: the rising function of a score that is closest to the labels. scipy has one only from 1.12."""

import numpy as np

from sparkeval.core.cells import Array


def isotonic(score: Array, positives: Array, weight: Array) -> tuple[Array, Array]:
    """The distinct scores in rising order, and the fitted share of positives at each."""
    scores, place = np.unique(score, return_inverse=True)
    hits, weights, sizes = np.bincount(place, positives), np.bincount(place, weight), np.ones(len(scores), np.intp)
    while True:
        # Neighbours that do not rise are pooled, every run of them at once.
        starts = np.flatnonzero(np.append(True, np.diff(hits / weights) > 0))
        if len(starts) == len(hits):
            return scores, np.repeat(hits / weights, sizes)
        hits, weights, sizes = (np.add.reduceat(values, starts) for values in (hits, weights, sizes))
