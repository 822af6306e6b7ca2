"""A binary task's state, as its metrics read it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sparkeval.core.binning import Binning
from sparkeval.core.cells import Array, Cells, concatenate
from sparkeval.core.measurer import Columns, Derived, Places
from sparkeval.core.metric import Level
from sparkeval.core.plan import BY_BUCKET
from sparkeval.stats.auc import Sizes
from sparkeval.stats.confusion import Confusion, Counts
from sparkeval.stats.decision import Decision
from sparkeval.stats.estimates import NAN, MissingStateError, NoIntervalError, Numbers, effective_rows
from sparkeval.stats.histograms import histogram
from sparkeval.stats.operating_points import Chosen, applied
from sparkeval.stats.series import Series
from sparkeval.tasks.binary.refinement import edges_needed
from sparkeval.tasks.classification.measurer import ClassificationMeasurer
from sparkeval.tasks.classification.probabilities import BAND_EDGES

if TYPE_CHECKING:
    from sparkeval.settings import Settings
    from sparkeval.tasks.binary.task import Binary


def disagreement_names(place: int | None) -> tuple[str, str]:
    """The names of the sums of rows on which two models disagree: among all rows, and among the positives.

    `place` is the index of a named threshold, or None for the prediction column.
    """
    name = "accuracy" if place is None else f"accuracy_{place}"
    return name, f"{name}*positive"


def _outcomes(cells: Cells, place: int | None) -> Counts:
    """Which cells of the counts belong in each cell of the confusion matrix."""
    flagged = cells["calls_negative"] == 0 if place is None else cells["thresholds_met"] > place
    positive = cells["is_negative"] == 0
    return Counts(flagged & positive, flagged & ~positive, ~flagged & positive, ~flagged & ~positive)


def _probability_squares(state: BinaryMeasurer) -> Array:
    """The sum of p², derived from the Brier score's sum of (p - y)² = p² - 2py + y²."""
    return np.asarray(state.sum("brier*weight") + 2 * state.sum("positive*probability") - state.sum("positive.squares"))


class BinaryMeasurer(ClassificationMeasurer):
    size_table = "counts"
    derived: ClassVar[Derived] = {
        "positive.sum": lambda state: state.by_label("weight")[0],
        "positive*weight": lambda state: state.by_label("weight_squared")[0],
        "positive.squares": lambda state: state.by_label("weight_squared")[0],
        "probability.sum": lambda state: state.total("counts", "probability.sum"),
        "probability*weight": lambda state: state.total("counts", "probability*weight"),
        "positive*probability": lambda state: state.by_label("probability*weight")[0],
        "probability.squares": _probability_squares,
    }
    derived_without_weights: ClassVar[Derived] = {"brier.max": lambda state: np.expm1(-state.sum("log_loss.max")) ** 2}
    task: Binary

    def by_label(self, name: str) -> list[Array]:
        """A sum of the counts: for the positive rows, and for the negative."""
        return [self.total("counts", name, self.state.tables["counts"]["is_negative"] == label) for label in (0, 1)]

    @cached_property
    def label_sizes(self) -> Sizes:
        return Sizes(*map(effective_rows, self.by_label("weight"), self.by_label("weight_squared")))

    @cached_property
    def rarer_label(self) -> tuple[Array, Array]:
        """The mean probability that the model gives the label with less weight, and what such a row weighs."""
        (positives, negatives), squares = self.by_label("weight"), self.by_label("weight_squared")
        probability, is_positive = self.sum("probability.sum") / self.weight, positives <= negatives
        weight = np.where(is_positive, squares[0] / positives, squares[1] / negatives)
        chance = np.clip(np.where(is_positive, probability, 1 - probability), 1e-16, 1)
        return chance, np.where(np.isnan(weight), self.weight_squared / self.weight, weight)

    def unseen(self, term: str) -> Numbers:
        if term not in ("log_loss", "brier"):
            return 0.0
        chance, weight = self.rarer_label
        return np.asarray(weight * (-np.log(chance) if term == "log_loss" else (1 - chance) ** 2))

    @property
    def classes(self) -> tuple[str, ...]:
        negative, positive = self.state.classes.names
        return negative or {"1": "0", "0": "1", "true": "false"}.get(positive, f"not {positive}"), positive

    @property
    def class_identities(self) -> Sequence[str]:
        return "negative", "positive"

    @property
    def facts(self) -> dict[str, str]:
        return dict(zip(("negative", "positive"), self.classes, strict=True))

    def _calls(self) -> Iterator[tuple[float, int | None]]:
        """Each way that rows are called positive: its threshold, and that threshold's place among the named ones."""
        if "calls_negative" in self.state.tables["counts"]:
            yield NAN, None
        for place, threshold in enumerate(self.task.named_thresholds):
            yield threshold, place

    def _counts(self, name: str, place: int | None, *, by_bucket: bool = False) -> Counts:
        cells = self.state.tables["counts" + BY_BUCKET * by_bucket]
        total = self.by_bucket if by_bucket else self.total
        return Counts(*(total("counts", name, kind) for kind in _outcomes(cells, place)))

    def _disagreements(self, place: int | None) -> tuple[Array, Array]:
        every, positive = (self.total("pairs", name) for name in disagreement_names(place))
        return positive, np.maximum(every - positive, 0)

    @cached_property
    def series(self) -> Series | None:
        if (cells := self.state.tables.get("sweep")) is None:
            return None
        group, bands = np.arange(len(self.rows)), self.state.tables.get("bands" + BY_BUCKET)
        if rate := self.task.negative_rate:
            cells = cells.with_values(traffic=cells["rows"] / np.where(cells["is_negative"], rate, 1))
        return Series(
            self._with_costs(cells).with_keys(series=cells["group"]),
            group,
            np.full(len(group), -1),
            self.label_sizes,
            ("roc_auc", "average_precision", "ks"),
            self.task.rules,
            None if bands is None else bands.with_keys(series=bands["group"]),
            BAND_EDGES[self.task.score_type],
            None if self.task.operating_points_by_slice else self.state.is_whole_table,
        )

    def paired_variance(self, name: str, group: Array, baseline: Array) -> Array:
        """The variance of each difference in AUC or average precision between a challenger and the baseline."""
        if not self._paired_variances:
            tables = [self.state.tables[name] for name in ("joint", "slice_joint") if name in self.state.tables]
            if not tables:
                raise MissingStateError
            assert self.series
            twin = np.arange(len(self.rows))
            twin[group] = baseline
            joint = concatenate(
                [cells.keyed(group=cells["group"], is_negative=cells["is_negative"]) for cells in tables]
            )
            has_cells = np.bincount(joint["group"], minlength=len(twin)) > 0
            for metric, variance in self.series.paired_variances(joint, twin).items():
                self._paired_variances[metric] = np.where(has_cells, variance, NAN)
        return self._paired_variances[name].take(group)

    @cached_property
    def _paired_variances(self) -> dict[str, Array]:
        return {}

    def places(self, level: Level) -> Iterator[Places]:
        yield from (
            self._decisions(self.task.operating_points_by_slice) if level == "decision" else super().places(level)
        )

    def shared_decisions(self) -> Iterator[Places]:
        return self._decisions(by_slice=False)

    def _decisions(self, by_slice: bool) -> Iterator[Places]:
        group = np.arange(len(self.rows))
        for threshold, place in self._calls():
            confusion = Confusion(
                self._counts("weight", place),
                partial(self._counts, "weight_squared", place),
                partial(self._counts, "weight", place, by_bucket=True) if self.is_clustered else None,
                partial(self._disagreements, place),
            )
            decision = Decision(confusion, np.full(len(group), threshold), partial(self._costs, place))
            yield Places(decision, group, threshold=threshold)
        for rule in self.task.rules if self.series else ():
            assert self.series
            chosen = self.series.chosen(rule) if by_slice else self.shared_choices[rule]
            confusion = Confusion(chosen.counts, partial(self._squares_at, chosen))
            decision = Decision(confusion, chosen.threshold, self._label_costs, chosen)
            yield Places(decision, group, threshold=chosen.threshold, operating_point=rule)

    @cached_property
    def shared_choices(self) -> dict[str, Chosen]:
        """By rule, each model's threshold for the whole table, applied to all of that model's groups."""
        assert self.series
        is_whole_table, choices = self.state.is_whole_table, {}
        for rule in self.task.rules:
            choices[rule] = chosen = self.series.chosen(rule)
            if not is_whole_table.all():
                in_slices = applied(self.series.cells, chosen.threshold[self.state.whole_table_of])
                choices[rule] = Chosen.from_rows(np.where(is_whole_table, chosen.to_rows(), in_slices.to_rows()))
        return choices

    def _with_costs(self, cells: Cells) -> Cells:
        """Costs that are the same for every row are not kept in the cells."""
        if not self.task.has_costs or self.task.has_cost_column:
            return cells
        return cells.with_values(
            cost=cells["weight"] * np.array([self.task.cost_fn, self.task.cost_fp])[cells["is_negative"]]
        )

    def _costs(self, place: int | None) -> Counts:
        cells = self._with_costs(self.state.tables["counts"])
        return Counts(*(self.state.sum_by_group(cells, cells["cost"] * kind) for kind in _outcomes(cells, place)))

    def _label_costs(self) -> Counts:
        """The costs as if every row were flagged, which give each label's total."""
        cells = self._with_costs(self.state.tables["counts"])
        tp, fp = (self.state.sum_by_group(cells, cells["cost"] * (cells["is_negative"] == label)) for label in (0, 1))
        return Counts(tp, fp, 0 * tp, 0 * fp)

    def refined(self, binning: Binning, settings: Settings) -> Binning | None:
        finer = super().refined(binning, settings)
        edges = {} if binning.exact else edges_needed(self, settings, always=finer is not None)
        return (finer or binning)._replace(edges=edges) if edges and (finer or edges != binning.edges) else finer

    def class_cells(self, role: str) -> list[Cells]:
        names, key = (["counts"], "is_negative") if role == "actual" else (["counts", "pending"], "calls_negative")
        tables = (self.state.tables[name] for name in names if name in self.state.tables)
        return [cells.with_keys(**{"class": 1 - cells[key]}) for cells in tables]

    def _squares_at(self, chosen: Chosen) -> Counts:
        if self.is_clustered:
            raise NoIntervalError("with cluster, only thresholds that are named before the read have intervals")
        assert self.series
        self.series.check_squares()
        return chosen.squares

    def table(self, name: str) -> Columns | None:
        if name == "distribution" and (cells := self.state.tables.get("sweep")) is not None:
            cells = cells.take(self.state.is_whole_table[cells["group"]])
            return histogram(cells, *cells.range("score"), class_index=1 - cells["is_negative"])
        return super().table(name)

    def confusion(self) -> Columns | None:
        calls, groups = list(self._calls()), len(self.rows)
        if not calls:
            return None

        def cells(name: str) -> Array:
            # By group, call, actual and predicted class, the negative first.
            counts = [self._counts(name, place) for _, place in calls]
            return np.array([[tn, fp, fn, tp] for tp, fp, fn, tn in counts]).transpose(2, 0, 1).ravel()

        group, call, actual, predicted = np.indices((groups, len(calls), 2, 2)).reshape(4, -1)
        return {
            "group": group,
            "threshold": np.array([threshold for threshold, _ in calls])[call],
            "actual": actual,
            "predicted": predicted,
            "rows": cells("rows").astype(np.int64),
            "weight": cells("weight"),
        }
