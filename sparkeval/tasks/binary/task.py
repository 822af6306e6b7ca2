"""The binary task."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from sparkeval.core import expr as f
from sparkeval.core import fields as read
from sparkeval.core import monitoring
from sparkeval.core.fields import Columns, Label, by_model, label_text, setting
from sparkeval.core.metric import Loss, Metric
from sparkeval.core.state import State
from sparkeval.core.task import model_columns
from sparkeval.errors import SettingsError, check_same
from sparkeval.report.figures import Drawing
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import View
from sparkeval.settings.rules import MIN_COST, parse_operating_point, read_operating_point
from sparkeval.tasks.binary import costs, metrics, report
from sparkeval.tasks.binary.bound import BoundBinary
from sparkeval.tasks.binary.measurer import BinaryMeasurer
from sparkeval.tasks.classification.labels import as_number, identity
from sparkeval.tasks.classification.task import Classification

_read_rate = read.number("above 0 and at most 1, such as 0.1", lambda value: 0 < value <= 1)


def _read_cost(name: str, value: Any) -> float | str:
    if isinstance(value, str) and as_number(value) is None:
        return read.column(name, value)
    cost: float = read.number("a number of at least 0, or a column", lambda cost: 0 <= cost < math.inf)(name, value)
    return cost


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
        By default "max f1".
    operating_points_by_slice
        True chooses each operating point again in every slice and window. By default all use the whole table's.
    cost_fp, cost_fn
        What a false positive and a false negative cost, each a number or a column. They add `cost`, `savings` and
        the operating point "min cost".
    negative_rate
        The share of its negatives that the table kept. The metrics then describe the full traffic.
    training_negative_rate
        The share of negatives that the model was trained on. Its probabilities are corrected for that.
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
        *("cost", "savings", "brier", "precision", "recall", "f1", "accuracy"),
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
    score_type: str = setting(
        read.one_of("probability", "logit", "raw"),
        "what the score is: probability, logit or raw",
        "probability",
        defines=True,
    )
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

    operating_points_by_slice: bool = setting(
        read.switch, "choose each operating point again in every slice and window", False, may_differ=True
    )
    cost_fp: float | str | None = setting(
        _read_cost, "what a false positive costs: a number or a column", None, holds="number"
    )
    cost_fn: float | str | None = setting(
        _read_cost, "what a false negative costs: a number or a column", None, holds="number"
    )
    negative_rate: float | None = setting(_read_rate, "the share of its negatives that the table kept", None)
    training_negative_rate: float | None = setting(
        _read_rate, "the share of negatives that the model was trained on", None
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
        if (self.cost_fp is None) != (self.cost_fn is None):
            raise SettingsError("cost_fp and cost_fn go together. Give both; either may be 0.")
        if self.cost_fp is None and any(parse_operating_point(rule).kind == MIN_COST for rule in self.rules):
            raise SettingsError("The operating point 'min cost' needs cost_fp and cost_fn.")
        if self.training_negative_rate and (not scores or self.score_type == "raw"):
            raise SettingsError("training_negative_rate corrects a score that is a probability or a logit. Give one.")

    @property
    def has_costs(self) -> bool:
        return self.cost_fp is not None

    @property
    def has_cost_column(self) -> bool:
        """If not, the costs follow from the counts."""
        return isinstance(self.cost_fp, str) or isinstance(self.cost_fn, str)

    @property
    def estimated_at(self) -> float | None:
        """The first threshold as they were given, which is also the one that the search's error rate is at."""
        if self.prediction:
            return None
        return next(iter(self.thresholds if isinstance(self.thresholds, tuple) else self.named_thresholds), None)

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
        yield from metrics.OF_COSTS if self.decisions and self.has_costs else ()
        yield from [metrics.THRESHOLD] if self.decisions and self.score else ()

    @property
    def monitored(self) -> tuple[str, ...]:
        names = [*(monitoring.SCORE_DRIFT if self.score else monitoring.BINNED_DRIFT), monitoring.LABEL_DRIFT]
        if self.score:
            names += [monitoring.ESTIMATED_AUC]
            names += monitoring.ESTIMATED_RATES if self.prediction or self.named_thresholds else ()
        return (*names, *(monitoring.FAIRNESS if self.decisions else ()))

    @property
    def loss(self) -> Loss | None:
        """Log loss, or the share of wrong calls where there is no probability."""
        has_call = self.prediction or self.named_thresholds
        return super().loss or (
            Loss("Error rate", lambda row: f.equal(row.first_call, row.positive)) if has_call else None
        )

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
        rules = ("max f1",) if self.operating_points is None else tuple(self.operating_points)
        is_listed = any(parse_operating_point(rule).kind == MIN_COST for rule in rules)
        return (*rules, MIN_COST) if self.has_costs and not is_listed else rules

    @property
    def leading_decision(self) -> tuple[float | None, str | None] | None:
        if self.has_costs and self.score and not (self.operating_points or self.thresholds or self.prediction):
            return None, MIN_COST
        return (None, self.operating_points[0]) if self.operating_points and self.score else super().leading_decision

    @property
    def declared_classes(self) -> tuple[str, ...]:
        return () if self.positive is None else (label_text(self.positive),)

    def definition(self) -> dict[str, Any]:
        return super().definition() | {"positive": identity(1 if self.positive is None else self.positive)}

    def measured_like(self, other: "Binary") -> "Binary":
        rules = [rule for rule in other.rules if self.has_costs or parse_operating_point(rule).kind != MIN_COST]
        return replace(self, operating_points=rules, operating_points_by_slice=other.operating_points_by_slice)

    @property
    def shares_thresholds(self) -> bool:
        return not self.operating_points_by_slice

    @classmethod
    def upgraded(cls, saved: Mapping[str, Any]) -> Mapping[str, Any]:
        """Runs that were saved without the setting chose in every slice, and listed the default rule."""
        if "operating_points_by_slice" in saved:
            return saved
        rules = None if saved["operating_points"] == ["max f1"] else saved["operating_points"]
        return {**saved, "operating_points": rules, "operating_points_by_slice": True}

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

    def answers(self, view: View, model: str | None) -> Iterable[str]:
        return costs.answers(view, model)

    def summary(self, view: View) -> Iterable[list[str]]:
        return report.summary(view)

    def described(self, view: View) -> Mapping[str, str]:
        return {"positive class": view.result.classes[1]}
