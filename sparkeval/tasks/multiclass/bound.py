"""The row expressions and aggregations of a multiclass task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparkeval.core import expr as f
from sparkeval.core.binning import SLICE_BINS, WHOLE_TABLE_BINS, Binning
from sparkeval.core.bound import BoundTask, Scanned, finite, named, not_missing
from sparkeval.core.expr import Column, Expr
from sparkeval.core.fields import by_model, label_text
from sparkeval.core.plan import MAX_CLASSES, Aggregation, Check, Code
from sparkeval.core.schema import LABELS, Field, require
from sparkeval.core.state import Classes, all_numbers, natural_order
from sparkeval.errors import DataError, SettingsError, few_listed, listed
from sparkeval.tasks.classification.labels import as_number, identity, number_or_text, spellings
from sparkeval.tasks.classification.probabilities import bands, calibration_bin
from sparkeval.tasks.classification.scores import bind_scores, numbered_classes
from sparkeval.tasks.multiclass.scores import inputs_of_scores, swept_as
from sparkeval.tasks.multiclass.top_few import bind_top_few

if TYPE_CHECKING:
    from sparkeval.tasks.multiclass.task import Multiclass

# Hand and Till's AUC needs cells for every pair of classes.
_MAX_PAIRED_CLASSES = 20
_MAX_FINELY_BINNED_CLASSES = 100


class BoundMulticlass(BoundTask):
    """What a read keeps for a multiclass task.

    A model's inputs always have `is_right`. Those of `inputs_of_scores` or `bind_top_few` are added if it has scores.
    """

    host: str | None = "confusion"
    bucketed = ("confusion", "counts")
    task: Multiclass

    def bind(self) -> Mapping[str | None, Any]:
        self.tolerance = self.task.tolerance
        wanted = "a number, a boolean or text"
        label = require(self.schema, "label", self.task.label, LABELS, wanted)
        self._label, self._indexed_names = label.column, label.class_names
        self._predictions = {
            model: require(self.schema, "prediction", name, LABELS, wanted).column
            for model, name in by_model(self.task.prediction).items()
        }
        given = tuple(map(label_text, self.task.classes or ()))
        if self._indexed_names and given and not set(given) & set(self._indexed_names):
            self._indexed_names = ()
        self._classes = Classes(given or self._indexed_names)
        self._scores, top_few = self._bind_scores(label), {}
        for model in by_model(self.task.top_labels):
            self._predictions[model], top_few[model] = bind_top_few(self, self._label, self.task.columns_of(model))
            # Thousands of classes have millions of confusion cells, which should not each hold every sum.
            self.host = None
        self._codes = {column: self._codes_of(column) for column in (self._label, *self._predictions.values())}
        for column, codes in self._codes.items():
            role = "label" if column == self._label else "prediction"
            self.checks.append(not_missing(role, column))
            if self._classes.names:
                reason = f"{named(role, column)} is not one of the classes"
                advice = f"The classes are {few_listed(self._classes.names)}; set classes to change them."
                self.checks += self._membership(column, codes, reason, advice)
            elif column.kind == "float":
                self.checks += finite(named(role, column), f.number(column))[1:]
        if self._scores is not None:
            row = inputs_of_scores(self._scores, self._index(self._label), self.task.score_type)
            prediction = next(iter(self._predictions.values()), None)
            row.predicted = f.argmax(self._scores) if prediction is None else self._index(prediction)
            row.is_right = f.equal(row.predicted, self._index(self._label))
            return {self.task.models[0]: row}
        return {
            model: SimpleNamespace(is_right=self._is_right(column), **top_few.get(model, {}))
            for model, column in self._predictions.items()
        }

    def _bind_scores(self, label: Field) -> Expr | None:
        if (given := self.task.probabilities) is None:
            return None
        advice = "If these are logits or margins, set score_type to 'logit' or 'raw'."
        scores, self._classes = bind_scores(
            self, given, self._classes.names, partial(self._numbered_classes, label), self.task.score_type, advice
        )
        if (count := len(self._classes.names)) < 2:
            raise DataError(f"probabilities must cover two or more classes, but {given!r} covers {count}.")
        return scores

    def _numbered_classes(self, label: Field, vector: Field) -> tuple[str, ...]:
        if label.column.kind == "text":
            labels = self.schema.commonest(label.column)
            if not all(identity(value).isdigit() for value in labels):
                raise SettingsError(
                    f"classes is not set, so nothing says which element of {vector.column.name!r} belongs to "
                    f"which label ({few_listed(labels)}). Set classes to the labels in the vector's order."
                )
        return numbered_classes(self.schema, vector)

    def _codes_of(self, column: Column) -> dict[Any, int]:
        """The place among the classes of each value that the column may hold."""
        names = self._classes.names
        place = {name: index for index, name in enumerate(names)}
        if column.kind != "text" and self._indexed_names:
            return {float(index): place[name] for index, name in enumerate(self._indexed_names) if name in place}
        if column.kind != "text" and all(as_number(name) is None for name in names):
            return {float(index): index for index in range(len(names))}
        codes = {value: place[name] for name in names for value in spellings(name, column)}
        return codes | place if column.kind == "text" else codes

    def _is_index(self, column: Column) -> bool:
        return self._codes[column] == {float(index): index for index in range(len(self._classes.names))}

    def _membership(self, column: Column, codes: Mapping[Any, int], reason: str, advice: str) -> list[Check]:
        if column.kind == "integer" and self._is_index(column):
            return [Check(f.number(column), 0, len(codes) - 1, reason, advice)]
        return [Check(f.among(column, codes), 1, 1, reason, advice)]

    def _index(self, column: Column) -> Expr:
        return f.number(column) if self._is_index(column) else f.lookup(column, self._codes[column])

    def _is_right(self, prediction: Column) -> Expr:
        if self._classes.names:
            return f.equal(self._index(prediction), self._index(self._label))
        if prediction.kind == self._label.kind == "text":
            return f.same_text(prediction, self._label)
        # Beside a number, text is right only if it spells that number.
        first, second = (
            f.spelt_number(column) if column.kind == "text" else f.number(column)
            for column in (prediction, self._label)
        )
        return f.equal(first, second)

    def task_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        if self._scores is not None:
            return self._of_scores(self._scores, binning, whole_table)
        calibrations = [
            self._calibration(model, row.top, 1 - row.is_right)
            for model, row in self.inputs.items()
            if self.task.top_probabilities
        ]
        joint = [self._joint(model) for model in self.inputs if self.baseline in self.inputs and model != self.baseline]
        return (
            calibrations
            + joint
            + [
                Aggregation(
                    "confusion",
                    self.sums_with_size(),
                    model,
                    labels={"actual": f.raw(self._label), "predicted": f.raw(column)},
                )
                for model, column in self._predictions.items()
            ]
        )

    def _joint(self, model: str | None) -> Aggregation:
        """Both models' predictions, and whether each is right. Paired tests need no more of the label."""
        models = {"": model, "baseline_": self.baseline}
        return Aggregation(
            "joint",
            self.sums_with_size(),
            model,
            labels={f"{prefix}predicted": f.raw(self._predictions[name]) for prefix, name in models.items()},
            codes={f"{prefix}is_right": Code(self.inputs[name].is_right, 2) for prefix, name in models.items()},
        )

    def _calibration(self, model: str | None, top: Expr, is_wrong: Expr) -> Aggregation:
        codes = {"is_negative": Code(is_wrong, 2), "calibration_bin": Code(calibration_bin(top), 10)}
        return Aggregation(
            "counts", self.sums_with_size({"probability.sum": top}), model, codes=codes, shares_with=self.host
        )

    def _of_scores(self, scores: Expr, binning: Binning, whole_table: bool) -> list[Aggregation]:
        count, ((model, row),) = scores.length, self.inputs.items()
        actual, favourite = self._index(self._label), f.argmax(scores)
        is_other, swept_type = f.differs(f.CLASS_INDEX, actual), swept_as(self.task.score_type)
        label, each_class = {"is_negative": Code(is_other, 2)}, {"class": Code(f.CLASS_INDEX, count)}
        # For a class's own rows `rival` is 0. For any other row it is 1 + the row's true class.
        rival = {"rival": Code(is_other * (actual + 1), count + 1)} if count <= _MAX_PAIRED_CLASSES else label
        confusion = {"actual": Code(actual, count), "predicted": Code(row.predicted, count)}
        banded = bands(row.swept, swept_type, model, label | each_class)
        return [
            *([self.by_bucket(banded, {"score.sum": row.swept})] if self.cluster else []),
            self._class_sweep("sweep", rival, binning, whole_table),
            Aggregation("confusion", self.sums_with_size(), model, codes=confusion),
            *([] if swept_type == "raw" else [self._calibration(model, row.top, f.differs(favourite, actual))]),
        ]

    def _class_sweep(self, name: str, codes: Mapping[str, Code], binning: Binning, whole_table: bool) -> Aggregation:
        ((model, row),) = self.inputs.items()
        count = row.swept.length
        per_unit = WHOLE_TABLE_BINS / (1 if count <= _MAX_FINELY_BINNED_CLASSES else 4) if whole_table else SLICE_BINS
        return self.sweep(
            name,
            row.swept,
            binning.bin(row.swept, swept_as(self.task.score_type), model, per_unit),
            self.sums_with_size(),
            model=model,
            codes={**codes, "class": Code(f.CLASS_INDEX, count)},
            compact_to=binning.compact_to(whole_table=whole_table),
        )

    def pending_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        if self._scores is not None:
            return [self._class_sweep("pending", {}, binning, whole_table)]
        return [
            Aggregation("pending", self.sums_with_size(), model, labels={"predicted": f.raw(column)})
            for model, column in self._predictions.items()
        ]

    def class_places(self, label: Expr, values: Sequence[Any], classes: Classes) -> list[int]:
        (column,) = label.details
        if self._classes.names:
            codes, keys = self._codes[column], values if column.kind == "text" else map(float, values)
            return [codes[key if key in codes else as_number(str(key))] for key in keys]
        place = {number_or_text(name): index for index, name in enumerate(classes.names)}
        return [place[number_or_text(self._name_of(column, value))] for value in values]

    def _name_of(self, column: Column, value: Any) -> str:
        # A boolean label beside a 0/1 prediction is still one pair of classes.
        is_mixed = len({other.kind == "boolean" for other in self._codes}) > 1
        return identity(value) if is_mixed else label_text(value if column.kind != "decimal" else float(value))

    def classes(self, scanned: Sequence[Scanned]) -> Classes:
        if self._classes.names:
            return self._classes
        seen: dict[Column, set[str]] = {column: set() for column in self._codes}
        for table, cells, values in scanned:
            for index, label in enumerate(table.labels.values(), len(table.grouping)):
                used, (column,) = np.flatnonzero(np.bincount(cells[f"dimension_{index}"])).tolist(), label.details
                seen[column] |= {self._name_of(column, values[index][place]) for place in used}
        spelling, labels = self._one_spelling_each(seen), seen[self._label]
        for column, names in seen.items():
            predicted = {spelling[number_or_text(name)] for name in names}
            if labels and labels.isdisjoint(predicted) and all_numbers(labels) != all_numbers(predicted):
                raise DataError(
                    f"label {self._label.name!r} holds {few_listed(labels)}, but prediction {column.name!r} "
                    f"holds {few_listed(predicted)}. If the numbers index the names, set classes to the names in order."
                )
        if len(ordered := sorted(spelling.values(), key=natural_order)) > MAX_CLASSES:
            raise DataError(f"{listed(column.name for column in seen)} hold more than {MAX_CLASSES:,} classes.")
        return Classes(tuple(ordered), all_numbers(ordered) or len(ordered) <= 2)

    def _one_spelling_each(self, seen: Mapping[Column, set[str]]) -> dict[str, str]:
        """Picks one spelling for each class, so that a prediction of "0.50" is the label "0.5".

        Two spellings among the labels are an error, as "1.1" and "1.10" may be different codes.
        """
        spellings: dict[str, str] = {}
        for name in sorted(seen[self._label]):
            if (first := spellings.setdefault(number_or_text(name), name)) != name:
                raise DataError(
                    f"label {self._label.name!r} holds both {first!r} and {name!r}. If they are two classes, "
                    "set classes; if they are one number, use CAST(... AS DOUBLE) as the label."
                )
        return {number_or_text(name): name for name in sorted(set().union(*seen.values()))} | spellings
