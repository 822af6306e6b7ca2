"""The metrics of quantile forecasts."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

from sparkeval.core import expr as f
from sparkeval.core.expr import Expr
from sparkeval.core.metric import Metric, mean_metric, share_metric, smooth_metric
from sparkeval.core.smooth import Smooth, Term
from sparkeval.stats.estimates import Estimate, ratio
from sparkeval.tasks.forecast.levels import central_ranges, percent


def _pinball(row: Any, level: float) -> Expr:
    excess = row.label - row.quantiles[level]
    return f.maximum(excess * level, excess * (level - 1))


def mean_pinball(row: Any) -> Expr:
    first, *others = (_pinball(row, level) for level in row.quantiles)
    return sum(others, first) * (1 / len(row.quantiles))


def _is_crossed(row: Any) -> Expr:
    falls: list[Expr] = [lower - upper for lower, upper in pairwise(row.quantiles.values())]
    return reduce(f.maximum, falls or [row.label * 0]) > 0


def _loss(name: str, title: str, smooth: Smooth, why: str = "") -> Metric:
    return smooth_metric(name, smooth, title=title, direction="minimize", why=why, interval=smooth.skewed)


_PINBALL = Term("pinball", mean_pinball, tails=("max",))
_OVER_LEVELS = (
    _loss("pinball", "Pinball loss", Smooth([_PINBALL], lambda mean: mean)),
    _loss(
        "weighted_quantile_loss",
        "Weighted quantile loss",
        Smooth(
            [_PINBALL, Term("abs_label", lambda row: abs(row.label), is_shared=True)],
            lambda loss, size: ratio(2 * loss, size),
        ),
        "every label is 0",
    ),
    _loss("wis", "Weighted interval score", Smooth([_PINBALL], lambda mean: 2 * mean)),
)
_CROSSED = Metric(
    "crossed_quantiles",
    "Rows with crossed quantiles",
    lambda state: Estimate(state.sum("crossed")),
    "minimize",
    needs=lambda row: {"crossed": _is_crossed(row)},
    is_count=True,
)


def _of_level(level: float) -> Metric:
    name, title = f"pinball_p{percent(level)}", f"Pinball loss, p{percent(level)}"
    return mean_metric(name, lambda row: _pinball(row, level), title=title, direction="minimize", least=0)


def _of_range(low: float, high: float) -> Iterator[Metric]:
    width = percent(high - low)
    yield share_metric(
        f"coverage_{width}",
        lambda row: (row.label >= row.quantiles[low]) * (row.label <= row.quantiles[high]),
        title=f"Coverage of the {width}% range",
        ideal=round(high - low, 10),
    )
    # This equals the width plus 2 / alpha times the distance outside, even where the ends are crossed.
    yield mean_metric(
        f"interval_score_{width}",
        lambda row: (_pinball(row, low) + _pinball(row, high)) * (1 / low),
        title=f"Interval score of the {width}% range",
        direction="minimize",
        least=0,
    )


def of_quantiles(levels: Sequence[float]) -> Iterator[Metric]:
    yield from _OVER_LEVELS
    yield from map(_of_level, levels)
    for low, high in central_ranges(levels):
        yield from _of_range(low, high)
    yield _CROSSED
