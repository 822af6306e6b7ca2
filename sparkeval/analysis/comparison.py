"""Each model's differences from the baseline, with a test where there is a sound one."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparkeval.analysis.metric_table import Block, MetricTable
from sparkeval.core.cells import Array
from sparkeval.core.measurer import Columns
from sparkeval.core.metric import Pairing
from sparkeval.core.state import baseline_twins
from sparkeval.settings import Settings
from sparkeval.stats.delta import jackknife
from sparkeval.stats.estimates import NAN, Interval, NoIntervalError, Numbers, Spread
from sparkeval.stats.intervals import Confidence
from sparkeval.stats.significance import holm, two_sided_p

_UNPAIRED = "the models' rows differ, so the test is unpaired"
_TOO_FEW = "there are too few rows of some kind for a test"
_UNTESTED = "there is no test for this metric here"


class Test(NamedTuple):
    """A test of each difference. Its interval runs from the difference minus `below` to the difference plus `above`."""

    name: str
    below: Array
    above: Array
    p_value: Array


class Counterparts(NamedTuple):
    """For some of a block's places, the values that they are compared with. Those that have none get NaN."""

    place: Array
    value: Array
    error_bound: Array
    # Gets the differences, and raises NoIntervalError if there is no sound test.
    test: Callable[[Array], Test]


def compare(
    table: MetricTable, settings: Settings, metrics: Collection[str] | None = None, confidence: Confidence | None = None
) -> Columns:
    """The columns of the comparison table."""
    is_paired, code = settings.model is None, table.names.code
    twin = baseline_twins(table.measurer.state.groups, settings.baseline_name)
    is_challenger = twin != np.arange(len(twin))

    def of_block(block: Block) -> dict[str, Any]:
        place = np.flatnonzero(is_challenger[block.places.group])
        class_index = np.broadcast_to(block.places.class_index, len(block.value))[place]
        baseline = block.find(twin[block.places.group[place]], class_index)
        value, bound = (np.append(own, NAN)[baseline] for own in (block.value, block.error_bound))
        columns = differences(
            block, Counterparts(place, value, bound, partial(_test_models, block, place, baseline, is_paired=is_paired))
        )
        note = np.where(columns["note"] < 0, -1 if is_paired else code(_UNPAIRED), columns["note"])
        note[np.isnan(columns["difference"])] = code("the metric is undefined for one of the models")
        return columns | {"paired": is_paired, "note": note}

    compared = [name for name, metric in table.catalogue.items() if metric.is_compared]
    return table.columns(of_block, metrics or compared, confidence, is_challenger)


def differences(block: Block, others: Counterparts) -> dict[str, Any]:
    """The columns that comparisons of models and of runs share. The note says why a difference has no test."""
    place, state, code = others.place, block.measurer.state, block.names.code
    columns = {name: np.broadcast_to(values, len(block.value))[place] for name, values in block.values().items()}
    difference, group = columns["value"] - others.value, columns["group"]
    try:
        test, why = others.test(difference), block.why_no_interval if block.measurer.is_clustered else _TOO_FEW
    except NoIntervalError as error:
        test, why = Test("", *[np.full(len(place), NAN)] * 3), str(error)
    is_tested = ~np.isnan(difference + test.below + test.above)
    p_value = np.where(is_tested, test.p_value, NAN)
    # Holm's adjustment is made within a family: one model's slices and windows, for one class. The whole table is a
    # family of its own.
    family = (columns["class_name"] * len(state.groups) + state.whole_table_of[group]) * 2 + state.is_whole_table[group]
    return columns | {
        "baseline_value": others.value,
        "difference": difference,
        "ci_low": np.where(is_tested, difference - test.below, NAN),
        "ci_high": np.where(is_tested, difference + test.above, NAN),
        "p_value": p_value,
        "p_adjusted": holm(p_value, family),
        "error_bound": block.error_bound[place] + others.error_bound,
        "test": np.where(is_tested, code(test.name), -1),
        "note": np.where(is_tested, -1, code(why)),
    }


def _test_models(block: Block, place: Array, baseline: Array, difference: Array, *, is_paired: bool) -> Test:
    paired, confidence, is_clustered = block.metric.paired, block.confidence, block.measurer.is_clustered
    if is_paired and paired and not is_clustered and not paired.needs_large_sample:
        interval = None
    else:
        interval = required_interval(block)
        if not is_paired:
            return unpaired_test(block.value, interval, place, baseline, confidence)
    if not paired and not is_clustered:
        raise NoIntervalError(_UNTESTED)
    pairing = paired.pair(block.places.subject, place, baseline) if paired else Pairing("", np.zeros(len(place)))
    name, variance, degrees, padding, p_value = pairing
    if interval and is_clustered:
        of_clusters, degrees = _clustered_variance(interval.spread, place, baseline)
        # The variance with clusters is never allowed below that of independent rows.
        name, variance, p_value = "jackknife", np.maximum(of_clusters, variance), None
        padding = padding * np.fmax(_at(interval.spread.design_effect, place), 1)
    reach = confidence.t(degrees) * np.sqrt(variance + padding)
    if interval and (is_small := _at(interval.is_small, place) | _at(interval.is_small, baseline)).any():
        # Two models of the same rows have the same skew, which cancels, so each interval is taken as symmetric.
        half, rows = (interval.high - interval.low) / 2, interval.spread.size / interval.spread.design_effect
        recovered, _ = _newcombe_reach(half, half, interval.spread, place, baseline, variance)
        reach = np.where(is_small, recovered * confidence.t(np.maximum(rows[place] - 1, 2)) / confidence.z, reach)
    if interval:
        # Adding 0 * NaN: where either model has no interval, the difference has none.
        reach = reach + 0 * (interval.low[place] + interval.low[baseline])
    return Test(
        name, reach, reach, _p_value(difference, reach, reach, degrees, confidence) if p_value is None else p_value
    )


def required_interval(block: Block) -> Interval:
    if block.interval is None:
        raise NoIntervalError(block.why_no_interval if block.estimate.interval else _UNTESTED)
    return block.interval


def unpaired_test(value: Array, interval: Interval, place: Array, baseline: Array, confidence: Confidence) -> Test:
    """Tests the differences between estimates from different rows, which may still share clusters."""
    spread = interval.spread
    if spread.shifts is not None:
        name, (variance, degrees) = "jackknife", _clustered_variance(spread, place, baseline)
    else:
        parts = [(spread.error[at] ** 2, _at(spread.degrees, at)) for at in (place, baseline)]
        name, variance = "unpaired z", parts[0][0] + parts[1][0]
        # Welch's degrees of freedom.
        degrees = np.nan_to_num(1 / np.add(*((part / variance) ** 2 / count for part, count in parts)), nan=np.inf)
    below, above = _newcombe_reach(value - interval.low, interval.high - value, spread, place, baseline, variance)
    return Test(name, below, above, _p_value(value[place] - value[baseline], below, above, degrees, confidence))


def _p_value(difference: Array, below: Array, above: Array, degrees: Numbers, confidence: Confidence) -> Array:
    """The p-value that agrees with an interval of that reach."""
    statistic = difference / np.where(difference > 0, below, above) * confidence.t(degrees)
    return np.where(difference == 0, 1.0, two_sided_p(statistic, degrees))


def _at(values: Any, places: Array) -> Array:
    return np.asarray(values[places] if np.ndim(values) else np.full(len(places), values))


def _clustered_variance(spread: Spread, place: Array, baseline: Array) -> tuple[Array, Array]:
    """The jackknife's variance of each difference, and its degrees of freedom.

    A cluster is in the same bucket for both models, so their shifts can be subtracted even if their rows differ.
    """
    assert spread.shifts is not None
    buckets = np.minimum(_at(spread.buckets, place), _at(spread.buckets, baseline))
    error, degrees = jackknife(spread.shifts[place] - spread.shifts[baseline], buckets)
    return error**2, degrees


def _newcombe_reach(
    down: Array, up: Array, spread: Spread, place: Array, baseline: Array, variance: Array
) -> list[Array]:
    """How far a difference's interval reaches below and above it, from the reach of each side's own interval."""
    first, second = spread.error[place], spread.error[baseline]
    correlation = np.clip(
        np.nan_to_num((first**2 + second**2 - variance) / (2 * first * second), posinf=0, neginf=0), -1, 1
    )
    return [
        np.sqrt(np.maximum(one**2 + other**2 - 2 * correlation * one * other, 0))
        for one, other in ((down[place], up[baseline]), (up[place], down[baseline]))
    ]
