"""The row expressions and aggregations of a binary task."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from sparkeval.core import expr as f
from sparkeval.core.aggregators import extremes, total
from sparkeval.core.binning import SLICE_BINS, WHOLE_TABLE_BINS, Binning
from sparkeval.core.bound import BoundTask, Scanned, finite, has_length, named
from sparkeval.core.expr import Column, Expr
from sparkeval.core.plan import Aggregation, Check, Code
from sparkeval.core.schema import LABELS, NUMBERS, VECTORS, Schema, require
from sparkeval.core.smooth import Weighted
from sparkeval.core.state import Classes
from sparkeval.errors import SettingsError
from sparkeval.tasks.binary.labels import BinaryLabels
from sparkeval.tasks.classification.labels import identity
from sparkeval.tasks.classification.probabilities import bands, calibration_bin, is_probability, log_loss

if TYPE_CHECKING:
    from sparkeval.settings import Settings
    from sparkeval.tasks.binary.task import Binary

# The joint table is a two-dimensional grid of the baseline's score and a challenger's. These are its bins for each unit
# of `binning.coordinate`: for the whole table, and for a slice.
_JOINT_BINS, _SLICE_JOINT_BINS = 16, 2
_SLICE_JOINT_CYCLE = 8


class BoundBinary(BoundTask):
    """A model's inputs are its `score`, `positive` and `calls_negative`, and from a probability its losses too."""

    host = "counts"
    bucketed = ("counts",)
    task: Binary

    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        valid_labels: Sequence[str] | None = None,
        arrays_of_one: Collection[Column] = (),
    ) -> None:
        task = cast("Binary", settings.lone_task)
        self._label = require(schema, "label", task.label, LABELS, "a number, a boolean or text")
        self._labels = BinaryLabels(
            self._label,
            next(iter(task.declared_classes), None),
            schema,
            valid_labels,
            may_be_empty=settings.has_pending,
        )
        self._valid_labels, self._arrays_of_one, self.tolerance = valid_labels, arrays_of_one, task.tolerance
        # The score columns that are assumed to hold two elements, by the reason of the check on their length.
        self._pairs: dict[str, Column] = {}
        if task.negative_rate and settings.has_pending:
            raise SettingsError(
                "on_missing_label cannot be 'pending' beside negative_rate, as a row with no label has no known weight."
            )
        super().__init__(settings, schema)

    def bind(self) -> Mapping[str | None, Any]:
        self._negative = self._labels.is_negative("label", self._label.column, self.checks)
        self._costs = {"cost": self._cost_if_wrong()} if self.task.has_cost_column else {}
        return {model: self._inputs(self.task.columns_of(model)) for model in self.task.models}

    def _cost_if_wrong(self) -> Expr:
        of_negative, of_positive = (
            self.amount(name, cost) if isinstance(cost := getattr(self.task, name), str) else f.constant(cost)
            for name in ("cost_fp", "cost_fn")
        )
        self.known_with_label |= {of_negative, of_positive}
        return of_negative * self._negative + of_positive * (1 - self._negative)

    def weighted(self, weight: Expr | None) -> Expr | None:
        if not (rate := self.task.negative_rate):
            return weight
        return (self._negative * (1 / rate) + (1 - self._negative)) * (weight or 1)

    def _inputs(self, columns: Mapping[str, str]) -> SimpleNamespace:
        # `calls_negative` has a condition for each decision. Its key is the index of a named threshold, or None for the
        # prediction column.
        inputs = SimpleNamespace(positive=f.equal(self._negative, 0), score=None, probability=None, calls_negative={})
        if "score" in columns:
            inputs.score = score = self._score(columns["score"])
            inputs.calls_negative |= {place: score < cut for place, cut in enumerate(self.task.named_thresholds)}
            if self.task.score_type != "raw":
                is_logit = self.task.score_type == "logit"
                inputs.probability = 1 / (f.exp(-score) + 1) if is_logit else f.clip(score, 0, 1)
                likelihood = abs(self._negative - inputs.probability)
                inputs.log_loss, inputs.brier = log_loss(likelihood), f.square(1 - likelihood)
                if is_logit:
                    against = score * (self._negative * 2 - 1)
                    inputs.log_loss = f.maximum(against, 0) + f.log1p(f.exp(-abs(score)))
        if "prediction" in columns:
            field = require(self.schema, "prediction", columns["prediction"], LABELS, "a number, a boolean or text")
            inputs.calls_negative[None] = self._labels.is_negative("prediction", field.column, self.checks)
        # The decision that the search and the estimates use: the prediction, or else the first threshold.
        inputs.first_call = inputs.calls_negative.get(None)
        if inputs.first_call is None and self.task.estimated_at is not None:
            inputs.first_call = inputs.score < self.task.estimated_at
        return inputs

    def _score(self, name: str) -> Expr:
        column = require(self.schema, "score", name, (*NUMBERS, *VECTORS), "a number or a pair of numbers").column
        score = f.number(column)
        if column.kind in VECTORS:
            is_pair = column not in self._arrays_of_one
            score = f.element(f.vector(column, (0, 1)), float(is_pair and identity(self._labels.positive) != "0"))
            self.checks += has_length("score", column, 1 + is_pair)
            self._pairs |= {self.checks[-1].reason: column} if is_pair else {}
        self.checks += finite(named("score", column), score)
        if self.task.score_type == "probability":
            advice = "If the scores are not probabilities, set score_type to 'logit' or 'raw'."
            self.checks.append(is_probability(named("score", column), score, advice))
        if not (rate := self.task.training_negative_rate):
            return score
        if self.task.score_type == "logit":
            return score + math.log(rate)
        probability = f.clip(score, 0, 1)
        return probability / (probability + (1 - probability) / rate)

    def _bin(self, score: Expr, model: str | None, binning: Binning, whole_table: bool) -> Expr | None:
        return binning.bin(score, self.task.score_type, model, WHOLE_TABLE_BINS if whole_table else SLICE_BINS)

    def pending_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        tables = []
        for model, row in self.inputs.items():
            codes = {"calls_negative": Code(f.constant(0) if row.first_call is None else row.first_call, 2)}
            if row.score is None:
                tables.append(Aggregation("pending", self.sums_with_size(), model, codes=codes))
            else:
                bin, size = (
                    self._bin(row.score, model, binning, whole_table),
                    binning.compact_to(whole_table=whole_table),
                )
                tables.append(
                    self.sweep(
                        "pending", row.score, bin, self.sums_with_size(), model=model, codes=codes, compact_to=size
                    )
                )
        return tables

    def task_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        tables = [table for model in self.inputs for table in self._of_model(model, binning, whole_table)]
        if self.task.score and self.baseline in self.inputs:
            tables += [self._joint(model, binning, whole_table) for model in self.inputs if model != self.baseline]
        if whole_table:
            host = "sweep" if self.task.score and not binning.exact else "counts"
            tables += [table._replace(model=self.task.models[0], is_kept=False) for table in self._labels.census(host)]
        return tables

    def _of_model(self, model: str | None, binning: Binning, whole_table: bool) -> list[Aggregation]:
        inputs, label = self.inputs[model], {"is_negative": Code(self._negative, 2)}
        codes, values, tables = dict(label), self.sums_with_size(self._costs), []
        if None in inputs.calls_negative:
            codes["calls_negative"] = Code(inputs.calls_negative[None], 2)
        if (score := inputs.score) is not None:
            if thresholds := self.task.named_thresholds:
                codes["thresholds_met"] = Code(f.rank(thresholds, score), len(thresholds) + 1, score)
            bin, keys = self._bin(score, model, binning, whole_table), dict(label)
            if not whole_table and (edges := binning.edges.get(model)):
                # As a code and not as part of the bin, so that compaction never joins cells across an edge.
                keys["edges_met"] = Code(f.rank(edges, score), len(edges) + 1)
            compact_to = binning.compact_to(whole_table=whole_table)
            tables.append(self.sweep("sweep", score, bin, values, model=model, codes=keys, compact_to=compact_to))
            if self.cluster:
                tables.append(self.by_bucket(bands(score, self.task.score_type, model, label), {"score.sum": score}))
        if inputs.probability is not None:
            codes["calibration_bin"] = Code(calibration_bin(inputs.probability), 10, score)
            values = values | self.sums_with_size(
                {"probability.sum": inputs.probability, "probability*weight": Weighted(inputs.probability, 2)}
            )
        return [*tables, Aggregation("counts", values, model, codes=codes, shares_with="sweep")]

    def _joint(self, model: str | None, binning: Binning, whole_table: bool) -> Aggregation:
        """The baseline's and the model's scores together, for paired tests. Its weights are the rows' squares."""
        first, second = (self.inputs[name].score for name in (self.baseline, model))
        pair = {"score_x": first, "score_y": second}
        weights = {} if self.weight is None else {"weight": total(self.weight * self.weight)}
        codes = {"is_negative": Code(self._negative, 2)}
        table = Aggregation("joint" if whole_table else "slice_joint", weights, model, codes=codes, ranges=tuple(pair))
        bins = [
            binning.bin(self.inputs[name].score, self.task.score_type, name, WHOLE_TABLE_BINS)
            for name in (self.baseline, model)
        ]
        if bins[0] is None or bins[1] is None:
            return table._replace(exact=pair)
        per_unit = _JOINT_BINS if whole_table else _SLICE_JOINT_BINS
        across, up = (f.floor(bin * (per_unit / WHOLE_TABLE_BINS)) for bin in (bins[0], bins[1]))
        table = table._replace(values=weights | extremes(pair), bin=up, moments=(first, second))
        if whole_table:
            return table._replace(labels={"baseline_bin": across})
        # The baseline's bins wrap around, which limits a slice's cells. Bins that far apart rarely collide, as the two
        # models' scores are correlated.
        turn = across - f.floor(across * (1 / _SLICE_JOINT_CYCLE)) * _SLICE_JOINT_CYCLE
        return table._replace(codes=codes | {"baseline_bin": Code(turn, _SLICE_JOINT_CYCLE)})

    def classes(self, scanned: Sequence[Scanned]) -> Classes:
        return self._labels.classes(scanned)

    def reconsidered(self, scanned: Sequence[Scanned], failed: Mapping[Check, int]) -> tuple[BoundTask, str] | None:
        pairs = self._pairs.values() if any(check.reason in self._pairs for check in failed) else ()
        labels = self._labels.valid_pair(scanned)
        if singles := [column for column in pairs if self.schema.usual_length(column) == 1]:
            reason = "to take each score from an array of one"
        elif labels:
            reason = f"to drop the labels other than {' and '.join(labels)}"
        else:
            return None
        learnt = labels or self._valid_labels, [*self._arrays_of_one, *singles]
        return BoundBinary(self.settings, self.schema, *learnt), reason
