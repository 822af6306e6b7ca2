"""Each metric's change since the reference run, with its test."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sparkeval.analysis.comparison import Counterparts, Test, differences, required_interval, unpaired_test
from sparkeval.analysis.metric_table import Block, MetricTable
from sparkeval.analysis.reference import NO_TWIN, Reference
from sparkeval.core.cells import Array
from sparkeval.core.measurer import Columns, Places
from sparkeval.core.metric import Metric
from sparkeval.stats.estimates import NAN, Interval, NoIntervalError, Spread
from sparkeval.stats.intervals import Confidence

_NOT_MEASURED = "the reference does not have this metric, or not at this threshold"


def has_change(metric: Metric) -> bool:
    """A count or a total changes with the size of the table, and says nothing of the model."""
    return metric.is_compared and not (metric.is_count or metric.is_total)


def changes(
    table: MetricTable,
    reference: Reference,
    metrics: Collection[str] | None = None,
    confidence: Confidence | None = None,
) -> Columns:
    """The columns of the changes table."""

    def of_block(block: Block) -> dict[str, Any]:
        earlier, place = _earlier_block(block, reference), np.arange(len(block.value))
        twin, value, bound = np.full(len(place), -1), np.full(len(place), NAN), np.full(len(place), NAN)
        if earlier:
            class_index = np.append(reference.class_places, -1)[block.places.class_index]
            twin = earlier.find(reference.twin[block.places.group], class_index)
            value, bound = (np.append(own, NAN)[twin] for own in (earlier.value, earlier.error_bound))

        def test(difference: Array) -> Test:
            if not earlier or not len(earlier.value):
                raise NoIntervalError(_NOT_MEASURED)
            both = _concatenated(required_interval(block), required_interval(earlier), reference.shares_buckets)
            return unpaired_test(
                np.append(block.value, earlier.value), both, place, len(place) + twin, block.confidence
            )

        columns, code = differences(block, Counterparts(place, value, bound, test)), block.names.code
        columns["note"][np.isnan(columns["difference"])] = code("the metric is undefined in one of the runs")
        columns["note"][twin < 0] = code(NO_TWIN if earlier else _NOT_MEASURED)
        return columns | {"paired": False}

    wanted = metrics or [name for name, metric in table.catalogue.items() if has_change(metric)]
    return table.columns(of_block, wanted, confidence)


def _earlier_block(block: Block, reference: Reference) -> Block | None:
    def decision(places: Places) -> str:
        return places.operating_point or str(places.threshold)

    blocks = (
        reference.table.blocks([block.metric.name], block.confidence)
        if reference.defines_alike(block.metric.name)
        else ()
    )
    return next((earlier for earlier in blocks if decision(earlier.places) == decision(block.places)), None)


def _concatenated(first: Interval, second: Interval, shares_buckets: bool) -> Interval:
    """One interval with the places of both runs, so that `unpaired_test` can index into either."""

    def spread(name: str) -> Array:
        return np.concatenate([np.broadcast_to(getattr(own.spread, name), len(own.low)) for own in (first, second)])

    shifts = np.vstack([own.spread.shifts for own in (first, second)]) if shares_buckets else None  # type: ignore[misc]
    both = Spread(spread("error"), spread("size"), spread("degrees"), shifts=shifts, buckets=spread("buckets"))
    return Interval(np.append(first.low, second.low), np.append(first.high, second.high), both)
