"""AUC, curves and operating points for every series of a state. `stats.sweep` defines the terms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.settings.rules import parse_operating_point
from sparkeval.stats import auc
from sparkeval.stats.auc import Sizes
from sparkeval.stats.curves import curve_points
from sparkeval.stats.delta import BUCKETS, clustered, shifts_from_influence, sums_by_bucket
from sparkeval.stats.estimates import Estimate, Interval, MissingStateError, Spread, unbiased
from sparkeval.stats.influence import bucket_influence, influence_at, lines_by_band, paired_variance
from sparkeval.stats.intervals import Confidence
from sparkeval.stats.operating_points import CHOSEN_ROWS, Chosen, choose
from sparkeval.stats.sweep import Sweep, read_sweeps

_RANKINGS = {"roc_auc": auc.roc_auc, "average_precision": auc.average_precision, "ks": auc.ks}
_WITH_INTERVALS = ("roc_auc", "average_precision")


@dataclass(frozen=True)
class Series:
    """One series for each group, or for each class of each group. `cells` are sorted by series."""

    cells: Cells
    group: Array
    class_index: Array
    sizes: Sizes
    metrics: Sequence[str]
    rules: Sequence[str] = ()
    # With clusters: the sums of each series, label, band of scores and bucket, and the edges of those bands.
    bands: Cells | None = None
    edges: Sequence[float] = ()
    # Which series need the thresholds that the rules choose, if not all do.
    is_choosing: Array | None = None

    def _gathered(self, width: int, rows_of: Callable[[Sweep], Iterable[Array]]) -> Array:
        """Rows with a column for each series, and NaN for a series with no cells."""
        rows = np.full((width, len(self.group)), np.nan)
        for series, found in read_sweeps(self.cells, lambda sweep: (sweep.runs.series, list(rows_of(sweep)))):
            rows[:, series] = found
        return rows

    @cached_property
    def _swept(self) -> dict[str, Array]:
        """Making a sweep costs more than reading it, so every metric and rule is read at once."""

        def rows_of(sweep: Sweep) -> Iterable[Array]:
            for name in self.metrics:
                value, bound, influence, bias = _RANKINGS[name](sweep)
                steps = sweep.steps
                squares = [
                    steps.runs.total(weight * moved**2) for weight, moved in zip(steps.squares, influence, strict=False)
                ]
                yield from (value, bound, bias + 0 * value, *(squares or [value * np.nan] * 2))
            is_wanted = self.is_choosing is None or self.is_choosing[sweep.runs.series].any()
            for rule in map(parse_operating_point, self.rules):
                yield from (
                    choose(rule, sweep).to_rows() if is_wanted else np.zeros((CHOSEN_ROWS, len(sweep.runs.series)))
                )

        ends = np.cumsum([5] * len(self.metrics) + [CHOSEN_ROWS] * len(self.rules))
        return dict(zip((*self.metrics, *self.rules), np.split(self._gathered(ends[-1], rows_of), ends), strict=False))

    def _variance(self, of_positives: Array, of_negatives: Array) -> Array:
        negatives = np.where(self.sizes.negative > 0, unbiased(of_negatives, self.sizes.negative), 0)
        return np.asarray(unbiased(of_positives, self.sizes.positive) + negatives)

    def error(self, name: str) -> Array:
        """The standard error if the rows are independent. For AUC it is DeLong's."""
        return np.sqrt(self._variance(*self._swept[name][3:]))

    def estimate(self, name: str) -> Estimate:
        value, bound, bias, *_ = self._swept[name]

        def interval(confidence: Confidence) -> Interval:
            self.check_squares()
            spread = Spread(self.error(name), self.sizes.joint if name == "roc_auc" else self.sizes.positive)
            if self.bands is not None:
                spread = clustered(spread, self._shifts[name], *self._bucket_weights)
            if name == "roc_auc":
                return auc.roc_auc_interval(value, spread, self.sizes, confidence)
            return auc.average_precision_interval(value, bias, spread, self.sizes, confidence)

        why = auc.NO_POSITIVES if name == "average_precision" else auc.NEEDS_BOTH
        return Estimate(value, why, interval if name in _WITH_INTERVALS else None, bound)

    def check_squares(self) -> None:
        if "weight" in self.cells and "weight_squared" not in self.cells:
            raise MissingStateError

    def chosen(self, rule: str) -> Chosen:
        return Chosen.from_rows(self._swept[rule])

    def curves(self, points_allowed: Array) -> list[dict[str, Array]]:
        return read_sweeps(self.cells, lambda sweep: curve_points(sweep, points_allowed))

    def _by_bucket(self, values: Array) -> Array:
        """Sums of the bands' cells, by label, series and bucket."""
        assert self.bands is not None
        place = self.bands["is_negative"] * len(self.group) + self.bands["series"]
        return sums_by_bucket(place, self.bands["bucket"], values, 2 * len(self.group)).reshape(2, -1, BUCKETS)

    @cached_property
    def _bucket_weights(self) -> Array:
        assert self.bands is not None
        return self._by_bucket(self.bands["weight"])

    @cached_property
    def _shifts(self) -> dict[str, Array]:
        assert self.bands is not None
        width = 2 * (len(self.edges) + 1) * 2 + 1

        def rows_of(sweep: Sweep) -> Iterable[Array]:
            return (row for name in _WITH_INTERVALS for row in lines_by_band(sweep, _RANKINGS[name](sweep), self.edges))

        shifts = {}
        for name, lines in zip(_WITH_INTERVALS, np.split(self._gathered(2 * width, rows_of), 2), strict=True):
            influence = self._by_bucket(bucket_influence(self.bands, lines))
            shifts[name] = np.sum(list(map(shifts_from_influence, influence, self._bucket_weights)), axis=0)
        return shifts

    def paired_variances(self, joint: Cells, twin: Array) -> dict[str, Array]:
        """For each group, of its difference from its `twin`. `joint` holds both models' scores, as x and y."""
        self.check_squares()
        series = np.concatenate([twin[joint["group"]]] * 2 + [joint["group"]] * 2)
        scores = np.concatenate([*joint.range("score_x"), *joint.range("score_y")])
        is_negative, order = np.tile(joint["is_negative"], 4), np.argsort(series, kind="stable")
        ordered, found = series[order], np.zeros((len(_WITH_INTERVALS), len(series)))

        def look_up(sweep: Sweep) -> None:
            asked = order[slice(*np.searchsorted(ordered, sweep.runs.series[[0, -1]] + [0, 1]))]
            influences = [_RANKINGS[name](sweep).influence for name in _WITH_INTERVALS]
            found[:, asked] = influence_at(sweep, influences, series[asked], is_negative[asked], scores[asked])

        read_sweeps(self.cells, look_up)
        place, variances = joint["is_negative"] * len(twin) + joint["group"], {}
        # One pair of rows changing places moves AUC by this much for each unit of either one's weight.
        label_weight = np.bincount(
            self.cells["is_negative"] * len(twin) + self.cells["series"], self.cells["weight"], 2 * len(twin)
        )
        jump = np.nan_to_num(1 / (label_weight * np.concatenate(self.sizes[::-1])))[place]
        for name, ends in zip(_WITH_INTERVALS, found, strict=True):
            apart, difference = (
                self._variance(*np.bincount(place, squares, 2 * len(twin)).reshape(2, -1))
                for squares in paired_variance(joint, ends.reshape(2, 2, -1), jump)
            )
            # Coarse cells distort each model's variance by about the same factor as the difference's. The true
            # variances are known from the sweep, which gives the correction.
            known = self.error(name) ** 2
            variances[name] = difference * np.where(apart > 0, (known + known[twin]) / apart, 1)
        return variances
