"""The gains table: what acting on each band of scores finds."""

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Columns
from sparkeval.stats.estimates import ratio
from sparkeval.stats.sweep import Sweep


def gains(cells: Cells, bands: int) -> Columns:
    """For one group's cells. The bands have equal weight, and a tie on the edge of one is split in proportion."""
    cells = cells.with_keys(series=np.zeros(len(cells), np.intp))
    sweep = Sweep(cells)
    steps = sweep.steps
    weight = steps.positive + steps.negative
    reached = np.append(0, np.cumsum(weight))
    edges = np.linspace(0, reached[-1], bands + 1)

    def by_band(of_steps: Array) -> Array:
        return np.asarray(np.diff(np.interp(edges, reached, np.append(0, np.cumsum(of_steps)))))

    # The same rows with no weights take the same steps.
    unweighted = Sweep(Cells(cells.keys, {name: cells[name] for name in ("rows", "min_score", "max_score")})).steps
    score = sweep.step_scores
    positives, band_weight = by_band(steps.positive), np.diff(edges)
    return {
        "band": np.arange(1, bands + 1),
        "rows": by_band(unweighted.positive + unweighted.negative),
        "response_rate": positives / band_weight,
        "lift": ratio(positives * bands, positives.sum()),
        "gain": ratio(np.cumsum(positives), positives.sum()),
        "mean_score": by_band(weight * score) / band_weight,
    }
