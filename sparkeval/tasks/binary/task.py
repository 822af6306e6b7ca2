"""The binary task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sparkeval.core import fields as read
from sparkeval.core.fields import Columns, Label, by_model, label_text, setting
from sparkeval.core.metric import Metric
from sparkeval.core.state import State
from sparkeval.core.task import model_columns
from sparkeval.errors import SettingsError, check_same
from sparkeval.report.figures import Drawing
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import View
from sparkeval.settings.rules import read_operating_point
from sparkeval.tasks.binary import metrics, report
from sparkeval.tasks.binary.bound import BoundBinary
from sparkeval.tasks.binary.measurer import BinaryMeasurer
from sparkeval.tasks.classification.labels import identity
from sparkeval.tasks.classification.task import Classification


@dataclass(frozen=True)
class Binary(Classification):
    """Two classes, predicted by a score, by a label, or by both.

    Parameters
    ----------
    label
        The column of true labels. Wherever a column is asked for, a SQL expression will do.
    score
        The positive class's score. A list of columns, or a dict of name to column, compares models with the first.
    prediction
        Predicted labels, beside or instead of `score`.
    positive
        The positive label, needed unless the labels are 0/1, -1/+1 or false/true.
    score_type
        "probability", "logit" or "raw".
    thresholds
        Scores at or above one are positive. By default 0.5; 0 for logits; none for raw scores or beside `prediction`.
    operating_points
        Rules that choose a threshold, such as "max f1", "precision >= 0.9" or "top 1%".
    tolerance
        The most that binning may move the whole table's AUC; 0 is exact.
    where
        A SQL filter for this task's rows alone.
    metrics
        Your own metrics by name, each a `Mean`, a `Sum` or a `Ratio`.

    Examples
    --------
    >>> from sparkeval import Binary, evaluate
    >>> result = evaluate({"y": [0, 0, 1, 1], "s": [0.1, 0.6, 0.4, 0.9]}, Binary("y", "s"))
    >>> result["roc_auc"], result["recall"]
    (0.75, 0.5)
    """

    kind = "binary"
    title = "Binary classification"
    leading = (
        *("roc_auc", "average_precision", "log_loss", "normalized_entropy", "calibration_ratio"),
        *("brier", "precision", "recall", "f1", "accuracy"),
    )
    bound = BoundBinary
    measurer = BinaryMeasurer

    score: Columns | None = model_columns(
        "number", "the column of the positive class's score; several compare models, the first as the baseline", None
    )
    _: KW_ONLY
    prediction: Columns | None = model_columns("label", default=None)
    positive: Label | None = setting(
        read.label, "the positive label, needed unless labels are 0/1, -1/+1 or false/true", None
    )
    score_type: str = setting(read.one_of("probability", "logit", "raw"), "probability, logit or raw", "probability")
    thresholds: Sequence[float] | float | None = setting(
        read.several(read.number()),
        "scores at or above a threshold are positive; 0.5 unless given, 0 for logits, "
        "none for raw scores or beside prediction",
        None,
        repeats=True,
    )
    operating_points: Sequence[str] | None = setting(
        read.several(read_operating_point),
        "rules that choose a threshold, such as 'precision >= 0.9' or 'top 1%'; 'max f1' unless given",
        None,
        repeats=True,
        may_differ=True,
    )

    def check(self) -> None:
        scores, predictions = by_model(self.score), by_model(self.prediction)
        if not scores and not predictions:
            raise SettingsError("Binary needs score, prediction or both, but has neither.")
        if scores and predictions and len(scores) != len(predictions):
            raise SettingsError(
                f"score names {len(scores)} model(s) and prediction {len(predictions)}. Give each model both."
            )
        if self.thresholds and not scores:
            raise SettingsError("thresholds apply to a score, but only prediction is given. Add score.")
        if self.score_type == "probability" and not all(0 <= cut <= 1 for cut in self.named_thresholds):
            raise read.refuse("thresholds", self.thresholds, "from 0 to 1 while score_type is 'probability'")

    @property
    def named_thresholds(self) -> tuple[float, ...]:
        if isinstance(self.thresholds, tuple):
            return tuple(sorted(self.thresholds))
        if self.prediction is not None:
            return ()
        return {"probability": (0.5,), "logit": (0.0,), "raw": ()}[self.score_type]

    def built_in(self) -> Iterable[Metric]:
        yield from metrics.OF_SCORES if self.score else ()
        yield from metrics.OF_PROBABILITY if self.score and self.score_type != "raw" else ()
        yield from metrics.AT_DECISION if self.decisions else ()

    @property
    def decisions(self) -> list[tuple[float | None, str | None]]:
        return [
            *([(None, None)] if self.prediction else []),
            *((threshold, None) for threshold in self.named_thresholds),
            *((None, rule) for rule in self.rules),
        ]

    @property
    def rules(self) -> tuple[str, ...]:
        """The operating points in use."""
        if not self.score:
            return ()
        return ("max f1",) if self.operating_points is None else tuple(self.operating_points)

    @property
    def leading_decision(self) -> tuple[float | None, str | None] | None:
        return (None, self.operating_points[0]) if self.operating_points and self.score else super().leading_decision

    @property
    def declared_classes(self) -> tuple[str, ...]:
        return () if self.positive is None else (label_text(self.positive),)

    def meaning(self, state: State) -> dict[str, Any]:
        return super().meaning(state) | {
            "positive": identity(state.classes.names[1]),
            "thresholds": self.named_thresholds,
        }

    def aligned(self, states: Sequence[State]) -> Sequence[State]:
        check_same("negative label", [identity(name) for state in states if (name := state.classes.names[0])])
        # A run that saw no negative row does not know that label's name.
        return sorted(states, key=lambda state: "" in state.classes.names)

    def charts(self) -> Mapping[str, Drawing]:
        return report.CHARTS

    def sections(self, view: View) -> Mapping[str, Sequence[str | DisplayTable]]:
        return report.sections(view)

    def summary(self, view: View) -> Iterable[list[str]]:
        return report.summary(view)

    def described(self, view: View) -> Mapping[str, str]:
        return {"positive class": view.result.classes[1]}
