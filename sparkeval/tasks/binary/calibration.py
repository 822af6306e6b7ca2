"""The calibration chart, in bins that suit the scores."""

from typing import TYPE_CHECKING, cast

import numpy as np
from scipy.special import expit, logit

from sparkeval.core.cells import Array
from sparkeval.report.charts.chart import Chart, Spec, axis, colour_of, guide, layout, model_series, values
from sparkeval.report.view import Model, View
from sparkeval.report.wording import sentences
from sparkeval.stats.intervals import Rows
from sparkeval.tasks.classification import charts

if TYPE_CHECKING:
    from sparkeval.tasks.binary.task import Binary

_BINS = 10
# The axes end here, so that a few saturated scores cannot squeeze the rest.
_SMALLEST = 1e-7
_ACROSS, _UP = "Mean predicted probability", "Share that is positive"
_HOVER = "%{customdata[0]:,} rows<br>mean score %{customdata[1]:.3~g}<br>observed %{customdata[2]:.3~g}"


def calibration(view: View) -> Chart | None:
    """In the `calibration` table's bins of equal width, unless one of them holds most rows, as with rare positives."""
    weights = {model: values(view.whole("calibration", model=model), "weight") for model in view.models}
    if not any(max(bins) > sum(bins) / 2 for bins in weights.values() if bins):
        return charts.calibration(view, _ACROSS, _UP)
    with np.errstate(all="ignore"):
        return _on_log_odds(view, {model: _rebinned(view, model) for model in view.models if weights[model]})


def _rebinned(view: View, model: Model) -> dict[str, Array]:
    """From the cells behind the ROC curve. Each holds one label's rows in a very narrow range of scores."""
    state = view.result.state
    is_own = state.is_whole_table_of(model)
    cells = state.tables["sweep"].take(is_own[state.tables["sweep"]["group"]])
    score = (cells["min_score"] + cells["max_score"]) / 2
    score = expit(score) if cast("Binary", view.result.task).score_type == "logit" else np.clip(score, 0, 1)
    weight, is_positive = cells["weight"], cells["is_negative"] == 0
    # With rare positives, bins of equal weight would put all the high scores in one. So bins are equal in their share
    # of the weight plus their share of the variance, p (1 - p).
    variance, order = weight * score * (1 - score), np.argsort(score)
    size = np.cumsum((weight / weight.sum() + np.nan_to_num(variance / variance.sum()))[order])
    edges = score[order][np.searchsorted(size, size[-1] * np.arange(1, _BINS) / _BINS)]
    bin = np.unique(np.searchsorted(edges, score), return_inverse=True)[1]
    total, squares = np.bincount(bin, weight), np.bincount(bin, cells["weight_squared"])
    hits, hit_squares = (np.bincount(bin, part * is_positive) for part in (weight, cells["weight_squared"]))
    sides = Rows.split(Rows(total, squares, squares / total), hits, hit_squares, None)
    interval = view.result.measurer.confidence.proportion(*sides)
    return {
        "rows": np.bincount(bin, cells["rows"]),
        "score": np.bincount(bin, weight * score) / total,
        "observed": np.minimum(hits / total, 1),
        "low": interval.low,
        "high": interval.high,
    }


def _ticks(low: float, high: float) -> dict[float, str]:
    """By their log-odds: 0.1%, 1%, 10%, 50%, 90% and so on, with more between them if few are in the range."""
    for steps in ((1,), (1, 3), (1, 2, 3, 5)):
        small = [step * 10.0**power for power in range(-7, 0) for step in steps]
        shares = {round(share, 9) for share in (*small, 0.5, *(1 - share for share in small))}
        ticks = {float(logit(share)): f"{share * 100:.7f}".rstrip("0").rstrip(".") + "%" for share in sorted(shares)}
        if len(ticks := {at: text for at, text in ticks.items() if low <= at <= high}) >= 3:
            break
    return ticks


def _on_log_odds(view: View, by_model: dict[Model, dict[str, Array]]) -> Chart:
    shares = np.concatenate([bins[name] for bins in by_model.values() for name in ("score", "observed")])
    inside = logit(np.clip(shares[(shares > 0) & (shares < 1)], _SMALLEST, 1 - _SMALLEST))
    low, high = (float(inside.min()) - 1.2, float(inside.max()) + 1.2) if len(inside) else (-3.0, 3.0)
    # 0 and 1 have no log-odds, and are drawn at the ends of the axes.
    ends = {end: text for end, share, text in ((low, 0, "0"), (high, 1, "100%")) if share in shares}
    gap = (high - low) / 12
    ticks = _ticks(low + gap * (low in ends), high - gap * (high in ends)) | ends
    has_bars = not view.result.measurer.is_clustered

    def line(model: Model, bins: dict[str, Array]) -> Spec:
        x, y, below, above = (np.clip(logit(bins[name]), low, high) for name in ("score", "observed", "low", "high"))
        reach = {"array": np.nan_to_num(above - y).tolist(), "arrayminus": np.nan_to_num(y - below).tolist()}
        return model_series(
            view,
            model,
            _HOVER,
            mode="lines+markers",
            x=x.tolist(),
            y=y.tolist(),
            error_y=reach | {"visible": has_bars, "thickness": 1.5, "width": 0, "color": colour_of(view, model)},
            customdata=np.column_stack([bins["rows"], bins["score"], bins["observed"]]).tolist(),
        )

    scale = {"range": [low - gap / 3, high + gap / 3], "tickvals": list(ticks), "ticktext": list(ticks.values())}
    caption = sentences(
        "A calibrated model follows the dotted line.",
        "The scores are crowded, so the bins follow them and the axes are in log-odds.",
        f"Bars are {view.level} intervals." if has_bars else "",
    )
    frame = layout(axis(_ACROSS, **scale), axis(_UP, **scale), shapes=[guide([low, high], [low, high])])
    return Chart("Calibration", caption, [line(model, bins) for model, bins in by_model.items()], frame)
