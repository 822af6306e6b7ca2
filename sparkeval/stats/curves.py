"""The points of the ROC, precision-recall, gain and lift curves."""

import numpy as np

from sparkeval.core.cells import Array, starts_of_runs
from sparkeval.stats.confusion import value_of
from sparkeval.stats.operating_points import costs_at_points, counts_of
from sparkeval.stats.sweep import Sweep

_METRIC_OF_COLUMN = {
    **{name: name for name in ("tp", "fp", "fn", "tn", "fpr", "precision", "f1", "lift")},
    "tpr": "recall",
    "gain": "recall",
    "share_flagged": "detection_prevalence",
}


def points_allowed(is_whole_table: Array) -> Array:
    """How many points each series' curve may have, so that the table stays near half a million rows."""
    whole = int(is_whole_table.sum())
    allowed: Array = np.where(
        is_whole_table,
        np.clip(100_000 // max(whole, 1), 50, 1000),
        np.clip(400_000 // max(len(is_whole_table) - whole, 1), 10, 200),
    )
    return allowed


def curve_points(sweep: Sweep, allowed: Array) -> dict[str, Array]:
    """Points spaced evenly along the ROC curve and in the logarithm of rank, which keeps the very top."""
    runs = sweep.runs
    clean = np.flatnonzero(sweep.is_clean)
    run = runs.repeat(np.arange(len(runs.first)))[clean]
    flagged, totals, allowed = sweep.surely.take(clean), sweep.totals.take(run), allowed[runs.series][run]
    along = np.nan_to_num(flagged.tp / totals.tp) + np.nan_to_num(flagged.fp / totals.fp)
    along += np.log(flagged.rows) / np.log(totals.rows + 1)
    stretch = starts_of_runs(run, np.floor(along * allowed / 3))
    # The point before a long jump is a corner of the curve.
    keep = stretch | (np.diff(along, append=0) * allowed > 6) | (flagged.rows == totals.rows)
    keep |= np.bincount(run)[run] <= allowed
    counts = counts_of(flagged.tp[keep], flagged.fp[keep], totals.tp[keep], totals.fp[keep])
    columns = {column: value_of(name, counts) for column, name in _METRIC_OF_COLUMN.items()}
    columns |= {"cost": costs_at_points(sweep)[0][clean[keep]]} if "cost" in sweep.cells else {}
    return {"series": runs.series[run[keep]], "threshold": sweep.score[clean[keep]]} | columns
