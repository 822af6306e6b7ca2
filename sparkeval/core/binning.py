"""The grid of score bins. Error bounds hold on any grid that keeps the scores' order; a good grid makes them tight."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from sparkeval.core import expr as f
from sparkeval.core.expr import Expr

# Bins for each unit of `coordinate`, at the default tolerance.
WHOLE_TABLE_BINS = 1024
SLICE_BINS = 128
_WHOLE_TABLE_DRIFT_BINS = 512
# About how many bins a slice keeps after compaction, which joins them before they reach the driver.
SLICE_BINS_KEPT = 56
_DEFAULT_TOLERANCE = 0.001
_MAX_FINENESS = 2**12
# Past this logit, bins are 32 times as wide: saturated scores would otherwise fill thousands of cells.
_TAIL_LOGIT = 40.0
_SMALLEST_RAW = 1e-12


def coordinate(score: Expr, score_type: str) -> Expr:
    """The scale on which bins are evenly spaced: the logit for probabilities, and a signed log for raw scores."""
    if score_type == "raw":
        return f.with_sign(f.rough_log(abs(score) + _SMALLEST_RAW) - f.rough_log(f.constant(_SMALLEST_RAW)), score)
    if score_type == "logit":
        return f.clip(score, -_TAIL_LOGIT, _TAIL_LOGIT) * (31 / 32) + f.clip(score, -700, 700) * (1 / 32)
    score = f.clip(score, 0, 1)
    # The added terms keep 0 and 1 finite, and are too small to matter elsewhere.
    logit = f.rough_log((score + 1e-300) / (1 + 2.0**-52 - score))
    return f.maximum(logit, logit * (1 / 32) - _TAIL_LOGIT * (31 / 32))


class Ramps(NamedTuple):
    """Extra bins for crowded ranges of scores, which a second pass adds to the grid.

    A ramp is one range, cut into bins of equal width. Starts (0.1, 0.2, 0.5) with counts (4, 0) put four bins between
    0.1 and 0.2, and none from there to 0.5.
    """

    starts: tuple[float, ...]
    counts: tuple[int, ...]

    def bins_below(self, score: Expr) -> Expr:
        widths = [end - start for start, end in zip(self.starts, self.starts[1:], strict=False)]
        before = [0]
        for count in self.counts:
            before.append(before[-1] + count)
        inside = f.clip(score, self.starts[0], self.starts[-1])
        ramp = f.rank(self.starts[1:], inside)
        progress = (inside - f.pick(self.starts, ramp)) / f.pick([*widths, 1], ramp)
        return f.pick(before, ramp) + f.floor(progress * f.pick([*self.counts, 0], ramp))


class Binning(NamedTuple):
    """The grid of one pass. With `exact` there are no bins, and each distinct score has its own cell."""

    exact: bool = False
    # The table is known to have few rows, so its cells need no limit.
    is_small: bool = False
    # Factors on the number of bins: of the grid, and of what a slice keeps after compaction. They are powers of two, so
    # that the bins of any two runs nest.
    fineness: float = 1
    slice_detail: float = 1
    ramps: Mapping[str | None, tuple[Ramps, ...]] = {}
    # By model, the thresholds that no cell of a slice may straddle, in rising order.
    edges: Mapping[str | None, tuple[float, ...]] = {}

    @classmethod
    def for_tolerance(cls, tolerance: float) -> Binning:
        if tolerance == 0:
            return cls(exact=True)
        fineness = min(2.0 ** math.ceil(math.log2(_DEFAULT_TOLERANCE / tolerance)), _MAX_FINENESS)
        return cls(fineness=fineness, slice_detail=fineness)

    def bin(self, score: Expr, score_type: str, model: str | None, per_unit: float) -> Expr | None:
        if self.exact:
            return None
        bin = f.floor(coordinate(score, score_type) * (per_unit * min(self.fineness, _MAX_FINENESS)))
        return sum((ramps.bins_below(score) for ramps in self.ramps.get(model, ())), bin)

    def drift_bin(self, score: Expr, model: str | None, *, whole_table: bool) -> Expr | None:
        """The bin of a number of any size, whose cells serve drift and not AUC."""
        return self.bin(score, "raw", model, _WHOLE_TABLE_DRIFT_BINS if whole_table else SLICE_BINS)

    def compact_to(self, *, whole_table: bool) -> float:
        """About how many bins to keep of each slice, or 0 to keep all."""
        return 0 if whole_table or self.exact else SLICE_BINS_KEPT * self.slice_detail
