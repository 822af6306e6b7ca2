"""Each group's rates beside those of a baseline group."""

from typing import Any

import numpy as np

from sparkeval.analysis.comparison import unpaired_test
from sparkeval.analysis.fairness import Groups, decision_of, interval_of, over_highest
from sparkeval.analysis.metric_table import Names, taken
from sparkeval.core.cells import Array
from sparkeval.core.measurer import Columns, Measurer
from sparkeval.settings import Fairness
from sparkeval.stats.decision import Decision
from sparkeval.stats.estimates import NAN, Interval, NoIntervalError, binomial_size, ratio
from sparkeval.stats.intervals import Confidence

# By the name that fairness gives it, each rate that is compared.
_RATES = {"selection_rate": "detection_prevalence", "recall": "recall", "fpr": "fpr", "precision": "precision"}
_ENDS = [f"{prefix}ci_{end}" for prefix in ("", "difference_", "ratio_") for end in ("low", "high")]


def fairness_table(measurer: Measurer, entry: Fairness, names: Names) -> Columns:
    """A row for each model, group and rate, over all time. `four_fifths` is NaN where there is no verdict."""
    state, (threshold, rule) = measurer.state, decision_of(entry, measurer.task)
    places = next(
        own
        for own in measurer.shared_decisions()
        if own.operating_point == rule
        and (rule or np.array_equal(own.threshold, NAN if threshold is None else threshold, equal_nan=True))
    )
    every = Groups.of(measurer, entry)
    groups = Groups(*(column[state.is_whole_table[every.parent]] for column in every))
    own, baseline, parts = groups.group, _baselines(measurer, entry, groups), []
    for name, rate in _RATES.items():
        columns = _compared(places.subject, rate, own, baseline, measurer.confidence, names)
        for gap in ("difference", "ratio", *_ENDS[2:]):
            columns[gap][~groups.is_compared] = NAN
        columns["note"][~groups.is_compared] = names.code(
            f"left out, as it has fewer than {max(entry.min_rows, 1):,} rows"
        )
        columns["four_fifths"] = np.full(len(own), NAN)
        if entry.favourable and name == "selection_rate":
            share = np.where(groups.is_compared, over_highest(places.subject, entry, groups)[own], NAN)
            columns["four_fifths"] = np.where(np.isnan(share), NAN, share >= 0.8)
        parts.append(columns | {"metric": np.full(len(own), names.code(name))})
    rows = np.tile(np.arange(len(own)), len(parts))
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} | {
        "group": own[rows],
        "baseline_group": np.array([names.code(state.groups[at].slice_value) for at in baseline], np.intp)[rows],
        "operating_point": np.full(len(rows), names.code(rule)),
        "threshold": np.broadcast_to(places.threshold, len(state.groups))[own][rows],
    }
    return taken(table, np.argsort(rows, kind="stable"))


def _baselines(measurer: Measurer, entry: Fairness, groups: Groups) -> Array:
    """For each group, the one that it is compared with: the named one if it has rows, or else its model's largest."""
    values = np.array([measurer.state.groups[at].slice_value for at in groups.group], object)
    is_named = values == entry.baseline_group if entry.baseline_group is not None else np.zeros(len(values), bool)
    best = {
        groups.parent[at]: groups.group[at] for at in np.lexsort((-groups.group, measurer.rows[groups.group], is_named))
    }
    return np.array([best[parent] for parent in groups.parent], np.intp)


def _compared(
    decision: Decision, rate: str, own: Array, baseline: Array, confidence: Confidence, names: Names
) -> dict[str, Any]:
    estimate = decision.estimate(rate)
    value, ends = estimate.value, np.full((len(_ENDS), len(own)), NAN)
    difference, quotient = value[own] - value[baseline], ratio(value[own], value[baseline])
    why = "there are too few rows or clusters for every interval"
    try:
        interval = interval_of(decision, rate, confidence)
        # Newcombe's interval for a difference is made from Wilson's. That of a ratio is symmetric on the log scale.
        gap = unpaired_test(value, _wilson(value, interval, confidence), own, baseline, confidence)
        logs = confidence.symmetric(np.log(value), interval.spread.scaled(1 / value))
        log_gap = unpaired_test(np.log(value), logs, own, baseline, confidence)
        ends[:2] = interval.low[own], interval.high[own]
        ends[2:4] = difference - gap.below, difference + gap.above
        ends[4:] = quotient * np.exp([-log_gap.below, log_gap.above])
    except NoIntervalError as error:
        why = str(error)
    note = np.where(np.isnan(ends).any(axis=0), names.code(why), -1)
    note[own == baseline], ends[2:, own == baseline] = names.code("this is the baseline group"), NAN
    note[np.isnan(difference)] = names.code(f"in this group or the baseline, {estimate.why}")
    return {
        "value": value[own],
        "baseline_value": value[baseline],
        "difference": difference,
        "ratio": quotient,
        **dict(zip(_ENDS, ends, strict=True)),
        "error_bound": np.broadcast_to(estimate.error_bound, len(value))[own],
        "note": note,
    }


def _wilson(value: Array, interval: Interval, confidence: Confidence) -> Interval:
    """Wilson's interval for each proportion, at the effective sample size that `interval` implies."""
    spread = interval.spread
    size = binomial_size(value, spread) * (confidence.z / confidence.t(spread.degrees)) ** 2
    return Interval(*confidence.wilson(value, size, size), spread)
