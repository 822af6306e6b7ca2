"""Row expressions of a probability."""

import math
import sys

from sparkeval.core import expr as f
from sparkeval.core.expr import Expr
from sparkeval.core.plan import Aggregation, Check, Code

# This far outside [0, 1] is rounding, as in a model that computes in single precision.
ROUNDING = 1e-4
_EPSILON = sys.float_info.epsilon
_BAND_LOGITS = (-9, -7, -5.5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5.5, 7, 9)
# Bands are a few wide ranges of scores, kept for each bucket of clusters. See `stats.influence`. These are their edges
# by type of score. Saved runs merge only while they stay the same.
BAND_EDGES: dict[str, tuple[float, ...]] = {
    "probability": tuple(round(1 / (1 + math.exp(-logit)), 6) for logit in _BAND_LOGITS),
    "logit": _BAND_LOGITS,
    "raw": (-100, -8, -4, -2, -1, -0.5, 0, 0.25, 0.5, 1, 2, 4, 16, 100, 600),
}


def bands(score: Expr, score_type: str, model: str | None, codes: dict[str, Code]) -> Aggregation:
    """The keys of the table of bands."""
    edges = BAND_EDGES[score_type]
    # Plain comparisons vectorise, and so beat a binary search.
    band = sum((score >= edge for edge in edges[1:]), score >= edges[0])
    return Aggregation("bands", {}, model, codes={"band": Code(band, len(edges) + 1), **codes})


def is_probability(name: str, value: Expr, advice: str = "") -> Check:
    return Check(value, -ROUNDING, 1 + ROUNDING, f"{name} is outside [0, 1]", advice)


def log_loss(likelihood: Expr) -> Expr:
    return -f.log(f.clip(likelihood, _EPSILON, 1 - _EPSILON))


def calibration_bin(probability: Expr) -> Expr:
    """Which of ten equal bins holds the probability. The edges are scikit-learn's, so 0.3 is in (0.2, 0.3]."""
    edge = f.nearest(f.maximum(probability, 0.075) * 10)
    return edge - (probability <= edge * 0.1)
