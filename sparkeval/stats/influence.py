"""Influence functions of AUC and average precision, for paired tests and for clusters.

A row's *influence* is how far it moves the metric, which depends only on its label and score. It is computed on the
fine cells of a sweep, and then looked up for coarser cells: those of the *joint* table, keyed by two models' scores,
and the *bands*, a few wide ranges of scores that are also keyed by the clusters' bucket.
"""

from collections.abc import Sequence

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.stats.auc import Ranked
from sparkeval.stats.sweep import Runs, Sweep


def influence_at(
    sweep: Sweep, influences: Sequence[Sequence[Array]], series: Array, is_negative: Array, scores: Array
) -> list[Array]:
    """Each metric's influence at these scores, interpolated between the sweep's points."""
    steps = sweep.steps
    points = np.flatnonzero(~steps.is_gap)
    owner, score = steps.runs.repeat(steps.runs.series)[points], sweep.score[steps.point[points]]
    runs = Runs(owner)
    run = np.searchsorted(runs.series, series)
    # Complex numbers sort by their real part first, so one search serves every series.
    below = np.clip(np.searchsorted(owner - 1j * score, series - 1j * scores), runs.first[run], runs.last[run])
    above = np.maximum(below - 1, runs.first[run])
    onward = np.clip((scores - score[below]) / np.maximum(score[above] - score[below], 1e-300), 0, 1)
    below, above = (points[end] + is_negative * len(steps.point) for end in (below, above))
    return [both[below] + onward * (both[above] - both[below]) for both in map(np.concatenate, influences)]


def paired_variance(joint: Cells, ends: Array, jump: Array) -> tuple[Array, Array]:
    """What each cell adds to the sum of two models' variances, and to the variance of their difference.

    `ends` has each model's influence at both ends of each cell's range. Between them it is taken as linear.
    In truth it is a staircase, with a `jump` at each row of the other label, which matters where models are close.
    """
    means, slopes = [], []
    for name, (start, end) in zip("xy", ends, strict=True):
        low, high = joint.range(f"score_{name}")
        width = np.maximum(high - low, 1e-150)
        means.append(start + (end - start) * np.clip((joint[f"mean_{name}"] - low) / width, 0, 1))
        slopes.append((end - start) / width)
    within = slopes[0] ** 2 * joint["xx"] + slopes[1] ** 2 * joint["yy"]
    # The weights of a joint cell are the rows' squared weights.
    apart = joint["weight"] * (means[0] ** 2 + means[1] ** 2) + within
    within = np.maximum(within - 2 * slopes[0] * slopes[1] * joint["xy"], 0)
    # The number of jumps between a row's two scores is a Poisson count, whose variance follows the distance. For a
    # normal difference, the mean distance is 0.8 standard deviations.
    stairs = 0.8 * np.sqrt(within * joint["weight"]) * jump
    return apart, joint["weight"] * (means[1] - means[0]) ** 2 + within + stairs


def lines_by_band(sweep: Sweep, ranked: Ranked, edges: Sequence[float]) -> list[Array]:
    """Fits influence as a linear function of score, by least squares, for each label and band.

    Returns rows with a column for each series: every line's mean, then every line's slope, and last a factor that
    restores the variance which the lines do not explain.
    """
    steps, bands, count = sweep.steps, len(edges) + 1, len(sweep.runs.series)
    score = np.tile(sweep.step_scores, 2)
    run = np.tile(steps.runs.repeat(np.arange(count)), 2)
    line = (np.searchsorted(edges, score, "right") + np.repeat([0, bands], len(steps.point))) * count + run
    weight, influence = np.append(steps.positive, steps.negative), np.concatenate(ranked.influence)

    def mean(values: Array) -> Array:
        return np.nan_to_num(np.bincount(line, weight * values, 2 * bands * count) / total)

    total = np.bincount(line, weight, 2 * bands * count)
    level, offset = mean(influence), score - mean(score)[line]
    # In a band of one score the offsets are rounding.
    offset[np.abs(offset) <= 1e-13 * np.abs(score)] = 0
    slope = np.nan_to_num(mean(offset * influence) / mean(offset**2), posinf=0, neginf=0)
    fitted = level[line] + slope[line] * offset
    whole, explained = (np.bincount(run, np.concatenate(steps.squares) * part**2) for part in (influence, fitted))
    return [
        *level.reshape(-1, count),
        *slope.reshape(-1, count),
        np.where(explained > 0, np.sqrt(whole / explained), 1),
    ]


def bucket_influence(bands: Cells, lines: Array) -> Array:
    """The sum of the rows' influence in each cell of `bands`, by the rows of `lines_by_band`."""
    level, slope = (lines[:-1].reshape(2, -1, lines.shape[1]) * lines[-1]).reshape(2, -1)
    line = (bands["is_negative"] * (len(lines) // 4) + bands["band"]) * lines.shape[1] + bands["series"]
    weight, scores = bands["weight"], bands["score.sum"]
    centre = np.bincount(line, scores) / np.bincount(line, weight)
    return np.asarray(level[line] * weight + slope[line] * (scores - centre[line] * weight))
