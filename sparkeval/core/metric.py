"""A metric is one declaration: what it needs from each row, and how its value follows from the state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.core.smooth import Needs, Smooth, Term
from sparkeval.stats.estimates import Estimate, Interval, Numbers
from sparkeval.stats.intervals import Confidence

if TYPE_CHECKING:
    from sparkeval.core.expr import Expr
    from sparkeval.core.measurer import Measurer

Direction = Literal["maximize", "minimize"]
# Where a metric has values: in each group, for each class of each group, or at each decision in each group. The last
# three levels are for the metrics of `core.monitoring`, which also need a reference run or fairness settings.
Level = Literal["group", "class", "decision", "drift", "estimate", "fairness"]


class Pairing(NamedTuple):
    """The variance of the difference between two models that scored the same rows, and the name of its test."""

    test: str
    # Computed as if the rows were independent. The caller allows for clusters.
    variance: Array
    degrees: Numbers = np.inf
    # Extra variance, as if a rare kind of row that the sample may lack had been seen once.
    padding: Numbers = 0.0
    # The test's own p-value, such as McNemar's, to use in place of Student's. It is ignored with clusters.
    p_value: Array | None = None


class PairedTest(NamedTuple):
    """How to test a difference between two models that scored the same rows."""

    # Called with `compute`'s argument, the challengers' places, and the baseline's place for each of those.
    pair: Callable[[Any, Array, Array], Pairing]
    # What to keep, given the challenger's inputs and the baseline's.
    needs: Callable[[Any, Any], Needs] = lambda challenger, baseline: {}
    # Whether the test is unsound in small samples. There the interval is built from the two models' own.
    needs_large_sample: bool = False

    def scaled(self, slope: Callable[[Any, Array, Array], Numbers]) -> PairedTest:
        """The test for a metric whose difference is this one's times `slope`, which has the arguments of `pair`."""

        def pair(subject: Any, place: Array, baseline: Array) -> Pairing:
            pairing, factor = self.pair(subject, place, baseline), slope(subject, place, baseline) ** 2
            return pairing._replace(variance=pairing.variance * factor, padding=pairing.padding * factor)

        return self._replace(pair=pair)


@dataclass(frozen=True)
class Metric:
    """One metric of a task.

    `needs` gets one model's inputs as expressions, and names the sums that the scan must keep. `compute` gets the
    task's Measurer, or the `subject` of its Places, and returns the values of all groups at once.
    """

    name: str
    title: str
    compute: Callable[[Any], Estimate]
    direction: Direction | None = None
    _: KW_ONLY
    needs: Callable[[Any], Needs] = lambda inputs: {}
    paired: PairedTest | None = None
    level: Level = "group"
    # The best value, for a metric that can be too high or too low, as bias can.
    ideal: float | None = None
    is_count: bool = False
    # Whether it is a sum over the rows, other than a count.
    is_total: bool = False
    is_compared: bool = True
    # Whether it is undefined in a group that has no valid labelled rows.
    needs_rows: bool = True
    # If not, an infinite value is taken for an overflow, and reported as undefined.
    may_be_infinite: bool = False
    # Each row's loss, if the metric is the mean of one.
    row_loss: Callable[[Any], Expr] | None = None

    @property
    def sign(self) -> int:
        """1 if higher is better, -1 if lower is, and 0 if neither."""
        return {"maximize": 1, "minimize": -1, None: 0}[self.direction]

    def amended(self, change: Callable[[Any, Estimate], Estimate]) -> Metric:
        """The metric with `change` applied to its estimate."""
        return replace(self, compute=lambda state: change(state, self.compute(state)))


class Loss(NamedTuple):
    """What the search for problem slices averages. Both functions get one model's inputs."""

    title: str
    of_row: Callable[[Any], Expr]
    # 1 for the rows that count, if not all do.
    is_counted: Callable[[Any], Expr] | None = None


def size_metric(name: str, title: str) -> Metric:
    """One of the Measurer's `sizes`."""
    return Metric(
        name, title, lambda state: Estimate(state.sizes[name]), is_count=True, is_compared=False, needs_rows=False
    )


SIZES = {
    name: size_metric(name, title)
    for name, title in (("rows", "Rows"), ("weight", "Weight"), ("rows_dropped", "Rows dropped"))
}


def smooth_metric(
    name: str,
    smooth: Smooth,
    *,
    title: str | None = None,
    why: str = "",
    interval: Callable[[Any, Array, Confidence], Interval] | None = None,
    **fields: Any,
) -> Metric:
    """A smooth function of sums, with its interval and its paired test.

    `interval` gets the Measurer, the values and the confidence. By default it is symmetric.
    """

    def symmetric(state: Measurer, value: Array, confidence: Confidence) -> Interval:
        return confidence.symmetric(value, smooth.spread(state))

    def compute(state: Measurer) -> Estimate:
        value = smooth.value(state)
        return Estimate(value, why, lambda confidence: (interval or symmetric)(state, value, confidence))

    def pair(state: Measurer, group: Array, baseline: Array) -> Pairing:
        test = "paired mean" if len(smooth.terms) == 1 else "paired delta"
        return Pairing(test, smooth.paired_variance(state, group, baseline), state.size[group] - 1)

    paired = PairedTest(pair, smooth.paired_needs)
    return Metric(name, title or name, compute, needs=smooth.needs, paired=paired, **fields)


def mean_metric(name: str, of_row: Callable[[Any], Expr], *, least: float = -np.inf, **fields: Any) -> Metric:
    """The weighted mean of a value that each row has, with its interval and its paired test.

    `least` is the lowest that the value can be. The other fields are `title`, `direction` and `ideal`.
    """
    smooth = Smooth([Term(name, of_row, tails=("max", "min") if least == -np.inf else ("max",))], lambda mean: mean)

    def interval(state: Measurer, value: Array, confidence: Confidence) -> Interval:
        return smooth.skewed(state, value, confidence, least)

    is_loss = least == 0 and fields.get("direction") == "minimize"
    return smooth_metric(name, smooth, interval=interval, row_loss=of_row if is_loss else None, **fields)


def share_interval(name: str, state: Measurer, confidence: Confidence) -> Interval:
    """The interval of a proportion, for the mean of a term that is always 0 or 1."""
    return confidence.proportion(*state.split(f"{name}.sum", f"{name}*weight"))


def share_metric(name: str, of_row: Callable[[Any], Expr], *, term: str | None = None, **fields: Any) -> Metric:
    """The weighted share of the rows that meet a condition. `term` names its sums, if `name` does not."""
    smooth = Smooth([Term(term or name, of_row)], lambda share: share)
    metric = smooth_metric(
        name, smooth, interval=lambda state, _, confidence: share_interval(term or name, state, confidence), **fields
    )

    def pair(state: Measurer, group: Array, baseline: Array) -> Pairing:
        # Bonett and Price's adjustment: add one row where only the challenger meets the condition, and one where only
        # the baseline does.
        step = state.all_rows.next_weight[group] / state.weight[group]
        return Pairing("paired mean", smooth.paired_variance(state, group, baseline), padding=2 * step**2)

    clipped = metric.amended(lambda _, share: share._replace(value=np.minimum(share.value, 1)))
    return replace(clipped, paired=PairedTest(pair, smooth.paired_needs))
