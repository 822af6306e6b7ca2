"""How far the scores and the labels have moved since the reference run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from sparkeval.analysis.reference import NO_EARLIER_RUN, NO_TWIN, Reference
from sparkeval.core.cells import Array, Cells, concatenate
from sparkeval.core.measurer import Measurer
from sparkeval.core.metric import Metric
from sparkeval.stats import drift
from sparkeval.stats.drift import Binned
from sparkeval.stats.estimates import NAN, Estimate, NoIntervalError
from sparkeval.stats.ranges import Bounded

_EMPTY_BIN = "a bin is empty in one of the runs, and counts as half a row"
_NOTHING_TO_COMPARE = f"there are no such rows here, or {NO_TWIN}"


class Drift:
    """What the metrics of the level "drift" get. Where each class has scores, the class that moved most counts."""

    def __init__(self, measurer: Measurer, reference: Reference | None) -> None:
        self.measurer, self._reference = measurer, reference
        self._has_scores = "score_ks" in measurer.task.monitored

    @property
    def reference(self) -> Reference:
        if self._reference is None:
            raise NoIntervalError(NO_EARLIER_RUN)
        return self._reference

    @cached_property
    def _scores(self) -> tuple[Cells, Cells, Array, int]:
        """The arguments of `stats.drift.in_deciles`. Each group and class makes one pair."""
        reference = self.reference
        if not reference.measurer.score_cells():
            raise NoIntervalError("the reference has no scores")
        (ours, width), (theirs, their_width) = map(score_cells, (self.measurer, reference.measurer))
        classes = reference.class_places if width > 1 else np.zeros(1, np.intp)
        # A group with no twin is paired with an extra, empty series.
        missing = len(reference.measurer.rows) * their_width
        twin = reference.twin[:, None] * their_width + classes
        twin = np.where((reference.twin[:, None] < 0) | (classes >= their_width), missing, twin)
        return ours, theirs, twin.ravel(), missing + 1

    def _by_class(self, role: Literal["actual", "predicted"]) -> Binned:
        reference = self.reference
        if role == "predicted" and reference.measurer.score_cells():
            raise NoIntervalError("the reference has scores, but this run has predictions alone")
        ours, theirs = (
            _concatenated(own.class_cells(role), "class").regroup() for own in (self.measurer, reference.measurer)
        )
        rows = [
            own.rows + own.sizes["rows_pending"] * (role == "predicted") for own in (self.measurer, reference.measurer)
        ]
        ours = ours.with_keys(**{"class": reference.class_places[ours["class"]]})
        return drift.by_class(ours, theirs, reference.twin, rows[0], np.append(rows[1], 0)[reference.twin])

    @cached_property
    def score_bins(self) -> Binned:
        return drift.in_deciles(*self._scores) if self._has_scores else self._by_class("predicted")

    @cached_property
    def distances(self) -> tuple[Bounded, Bounded]:
        return drift.distances(*self._scores[:3])

    def psi(self, bins: Binned) -> Estimate:
        return self.of_bins(bins, bins.psi(), bins.has_empty_bin)

    def label_psi(self) -> Estimate:
        return self.psi(self._by_class("actual"))

    def of_bins(self, bins: Binned, found: Bounded, has_empty_bin: Array | None = None) -> Estimate:
        is_defined = (bins.current_rows > 0) & (bins.reference_rows > 0)
        return self.estimate(Bounded(*np.where(is_defined, found, NAN)), has_empty_bin)

    def estimate(self, by_pair: Bounded, has_empty_bin: Array | None = None) -> Estimate:
        """For each group, the largest value among its classes, with a note that names the class."""
        count = len(self.measurer.rows)
        if not count:
            return Estimate(np.empty(0))
        by_class = np.reshape(by_pair, (3, count, -1))
        found, worst = Bounded(*by_class.max(axis=2)), np.nan_to_num(by_class[1]).argmax(axis=1)
        notes = {}
        if by_class.shape[2] > 1:
            notes = {
                group: f"that of the class {self.measurer.classes[at]}, the largest" for group, at in enumerate(worst)
            }
        if has_empty_bin is not None:
            for group in np.flatnonzero(has_empty_bin.reshape(count, -1)[np.arange(count), worst]).tolist():
                notes[group] = "; ".join(filter(None, [notes.get(group), _EMPTY_BIN]))
        bound = np.where(found.most - found.least > 1e-12 * np.maximum(found.most, 1), found.error_bound, 0)
        return Estimate(found.likely, _NOTHING_TO_COMPARE, error_bound=bound, notes=notes)


def _concatenated(tables: Sequence[Cells], *keys: str) -> Cells:
    """The tables as one, with nothing but what drift reads."""

    def plain(cells: Cells) -> Cells:
        names = ["rows", "weight", "weight_squared", *(("min_score", "max_score") if "min_score" in cells else ())]
        return Cells({name: cells[name] for name in ("group", *keys)}, {name: cells[name] for name in names})

    return concatenate([*map(plain, tables)])


def score_cells(measurer: Measurer) -> tuple[Cells, int]:
    """The scores of labelled and pending rows, with a `group` for each group and class, and the number of classes."""
    tables = [*measurer.score_cells(), *measurer.pending_cells]
    width = len(measurer.classes) if "class" in tables[0] else 1
    cells = _concatenated(tables, *["class"] * (width > 1))
    series = cells["group"] * width + (cells["class"] if width > 1 else 0)
    return cells.keyed(group=series).take(np.argsort(series, kind="stable")), width


def _metric(name: str, title: str, compute: Callable[[Drift], Estimate]) -> Metric:
    return Metric(name, title, compute, "minimize", level="drift", is_compared=False, needs_rows=False)


METRICS = (
    _metric("score_psi", "Score drift (PSI)", lambda found: found.psi(found.score_bins)),
    _metric(
        "score_js_distance",
        "Score drift (Jensen-Shannon)",
        lambda found: found.of_bins(found.score_bins, found.score_bins.js_distance()),
    ),
    _metric("score_ks", "Score drift (KS)", lambda found: found.estimate(found.distances[0])),
    _metric("score_wasserstein", "Score drift (Wasserstein)", lambda found: found.estimate(found.distances[1])),
    _metric("label_psi", "Label drift (PSI)", Drift.label_psi),
)
