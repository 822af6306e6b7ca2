"""Metrics of each class against the rest, and their averages."""

from collections.abc import Iterator
from operator import methodcaller

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Places
from sparkeval.core.metric import Level, Metric
from sparkeval.core.plan import BY_BUCKET
from sparkeval.stats.auc import Sizes
from sparkeval.stats.confusion import Confusion
from sparkeval.stats.estimates import Estimate, Interval, Spread, effective_rows, ratio
from sparkeval.stats.intervals import Confidence
from sparkeval.stats.series import Series
from sparkeval.tasks.classification.measurer import ClassificationMeasurer
from sparkeval.tasks.classification.probabilities import BAND_EDGES

ONE_CLASS = "the rows are all of one class"
# Past this many pairs of group and class, a slice lists only the classes that it has.
_MAX_LISTED = 200_000
_SWEPT = ("roc_auc", "average_precision")
_RESTS_ON = {"precision": "tp fp", "recall": "tp fn", "f1": "tp fp fn", "jaccard": "tp fp fn"}
_BIASED = "there is no interval, as classes with few rows may bias this average by more than chance moves it"
# A bias of this many standard errors takes a 95% interval down to 93%.
_MAX_BIAS = 0.4


class ByClassMeasurer(ClassificationMeasurer):
    """A place is one class in one group. A subclass lists the places, and then sets the `matrices` of each."""

    matrices: Confusion

    @property
    def class_count(self) -> int:
        return max(len(self.classes), 1)

    def keys_of(self, cells: Cells, class_key: str) -> Array:
        return np.asarray(cells["group"] * self.class_count + cells[class_key])

    def list_places(self, *keys: Array) -> None:
        """Lists every class in every group if that is affordable. Otherwise slices get only the classes in `keys`."""
        count = self.class_count
        lists_all = "sweep" in self.state.tables or len(self.rows) * count <= _MAX_LISTED
        complete = np.flatnonzero((self.state.is_whole_table | lists_all) & bool(self.classes))
        self.place_keys = (complete[:, None] * count + np.arange(count)).ravel()
        if len(complete) < len(self.rows):
            self.place_keys = np.unique(np.concatenate([self.place_keys, *keys]))
        self.place_group, self.place_class = np.divmod(self.place_keys, count)

    def places_at(self, cells: Cells, class_key: str) -> Array:
        """The place of each cell's class."""
        keys, is_complete = self.keys_of(cells, class_key), len(self.place_keys) == len(self.rows) * self.class_count
        return keys if is_complete else np.searchsorted(self.place_keys, keys)

    def places(self, level: Level) -> Iterator[Places]:
        yield from [Places(self, self.place_group, self.place_class)] if level == "class" else super().places(level)

    @property
    def support(self) -> Array:
        return self.matrices.counts.of("tp fn")

    def by_group(self, values: Array) -> Array:
        return np.bincount(self.place_group, values, len(self.rows))

    def of_class(self, name: str) -> Estimate:
        """One class against the rest, at every place."""
        return self.of_sweep(name) if name in _SWEPT else self.matrices.estimate(name)

    def average(self, estimate: Estimate, weights: Array, why: str = "") -> Estimate:
        """The weighted average over each group's classes. An undefined value counts as 0."""
        total = self.by_group(weights)
        value, bound = (
            ratio(self.by_group(np.nan_to_num(part) * weights), total)
            for part in (estimate.value, estimate.error_bound)
        )
        return Estimate(value, why, error_bound=bound)

    def ranking_average(self, name: str, how: str) -> Estimate:
        """Over the classes where the metric is defined."""
        estimate = self.of_sweep(name)
        return self.average(
            estimate, ~np.isnan(estimate.value) * (self.support if how == "weighted" else 1.0), ONE_CLASS
        )

    def rows_behind(self, name: str) -> Array:
        """The effective number of rows that a metric of the confusion matrix rests on, at each place."""
        return effective_rows(self.matrices.counts.of(_RESTS_ON[name]), self.matrices.squares.of(_RESTS_ON[name]))

    def average_interval(
        self, name: str, mean: Array, weights: Array, spread: Spread, confidence: Confidence
    ) -> Interval:
        """The interval of an average over classes. There is none where small classes may bias the average."""
        inflation = np.fmax(np.broadcast_to(spread.design_effect, len(self.rows)), 1)[self.place_group]
        rows = np.fmax(self.rows_behind(name) / inflation, 1)
        # Near 0 and 1 the standard error vanishes, so the interval falls back on a binomial one.
        shares = weights / self.by_group(weights)[self.place_group]
        found = confidence.of_rare_share(mean, spread, 1 / self.by_group(shares**2 / rows))
        # F1 and weighted rates have a bias of order 1 / rows. A plain proportion is biased only by the chance,
        # exp(-rows), that its class has no rows.
        bias = self.by_group(shares * (0.2 / rows if name == "f1" or self.is_weighted else np.exp(-rows) / 2))
        return found.removed_where(bias > _MAX_BIAS * (found.high - found.low) / (2 * confidence.z), _BIASED)

    def series_of(self, cells: Cells, score_type: str) -> Series:
        """A series for each place, from the cells of a sweep."""
        cells = cells.with_keys(series=self.keys_of(cells, "class"))
        counts, squares = self.matrices.counts, self.matrices.squares
        bands = self.state.tables.get("bands" + BY_BUCKET)
        return Series(
            cells.take(np.argsort(cells["series"], kind="stable")),
            self.place_group,
            self.place_class,
            Sizes(*(effective_rows(counts.of(label), squares.of(label)) for label in ("tp fn", "fp tn"))),
            _SWEPT,
            bands=None if bands is None else bands.with_keys(series=self.keys_of(bands, "class")),
            edges=BAND_EDGES[score_type],
        )


def of_class(name: str, title: str, why: str) -> Metric:
    return Metric(name, title, lambda state: state.of_class(name)._replace(why=why), "maximize", level="class")


def ranking_averages(metric: Metric, *kinds: str) -> Iterator[Metric]:
    for how in kinds:
        compute = methodcaller("ranking_average", metric.name, how)
        yield Metric(f"{metric.name}_{how}", f"{metric.title} ({how})", compute, "maximize")


RANKING = (
    of_class("roc_auc", "ROC AUC", "no row is of this class, or every row is"),
    of_class("average_precision", "Average precision", "no row is of this class"),
)
SUPPORT = Metric("support", "Support", lambda state: Estimate(state.support), level="class", is_count=True)
