"""The row expressions and aggregations of a multilabel task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparkeval.core import expr as f
from sparkeval.core.binning import SLICE_BINS, WHOLE_TABLE_BINS, Binning
from sparkeval.core.bound import BoundTask, Scanned, finite, has_length, named
from sparkeval.core.expr import Column, Expr
from sparkeval.core.fields import label_text
from sparkeval.core.lists import as_list, comparable, find_lists
from sparkeval.core.plan import Aggregation, Check, Code
from sparkeval.core.schema import LISTS, NUMBERS, require
from sparkeval.core.state import Classes, natural_order
from sparkeval.errors import SettingsError, few_listed
from sparkeval.tasks.classification.labels import as_number
from sparkeval.tasks.classification.probabilities import bands
from sparkeval.tasks.classification.scores import bind_scores, numbered_classes

if TYPE_CHECKING:
    from sparkeval.tasks.multilabel.task import Multilabel

# A column, or a dict of class to column.
Given = str | Mapping[str, str]
# A row's labels: a column of lists, or a vector with a 0 or a 1 for each class.
LabelSets = Column | Expr
_WANTED = "an array of labels (or, with classes set, a dict of class to 0/1 column)"
_TOO_MANY_LABELS = "If it holds ids, use Ranking or name another column; else use fewer slices."
# The bins for each unit are shared among the classes, as a full grid for each would make millions of cells.
_BINS_OF_ALL_CLASSES = 2**17


class BoundMultilabel(BoundTask):
    """A model's inputs count a row's `actual` and `predicted` labels, and the `hits` that are both.

    Where every input is a list of labels, the work follows the labels that are present. Otherwise all are vectors.
    """

    bucketed = ("classes",)
    task: Multilabel

    def bind(self) -> Mapping[str | None, Any]:
        task = self.task
        self.tolerance, self._names = task.tolerance, task.declared_classes
        given = {model: task.given_for(model) for model in task.models}
        self._scores, numbered = {}, partial(numbered_classes, self.schema)
        for model in task.models if task.probabilities else ():
            self._scores[model], classes = bind_scores(self, given[model]["probabilities"], self._names, numbered)
            self._names = classes.names
        roles = ["label", *["prediction"] * len(task.predictions_by_model)]
        sources = [task.label, *(own["prediction"] for own in given.values() if "prediction" in own)]
        sets = self._checked(roles, [*map(self._label_sets, roles, sources)])
        sets += [] if task.prediction else [scores >= task.threshold for scores in self._scores.values()]
        self._actual, self._predicted = sets[0], dict(zip(task.models, sets[1:], strict=True))
        return {model: _counts(self._actual, predicted) for model, predicted in self._predicted.items()}

    def _label_sets(self, role: str, given: Given) -> LabelSets:
        if isinstance(given, Mapping):
            columns = [require(self.schema, role, given[name], NUMBERS, "0 or 1").column for name in self._names]
            return self._zeros_and_ones(f"a column of {role}", f.stack(map(f.number, columns)))
        field = find_lists(self.schema, role, given)
        if field.column.kind != "text":
            require(self.schema, role, given, (*LISTS, "vector"), _WANTED)
        column = as_list(self, role, field.column)
        if column.kind != "vector" and not self._holds_indicators(column):
            return column
        column = self.schema.derived(column, "numbers") if column.kind == "text_array" else column
        self._names = self._names or numbered_classes(self.schema, field._replace(column=column))
        self.checks += has_length(role, column, len(self._names))
        return self._zeros_and_ones(named(role, column), f.vector(column, self._names))

    def _holds_indicators(self, column: Column) -> bool:
        """Whether rows look like [0, 1, 0], a flag for each class as in scikit-learn, and not like sets of labels."""
        rows = self.schema.first_rows(column)
        return (
            len({len(row) for row in rows}) == 1
            and {value for row in rows for value in row} <= {0, 1, "0", "1", None}
            and any(len(set(row)) < len(row) or bool in map(type, row) for row in rows)
        )

    def _zeros_and_ones(self, name: str, vector: Expr) -> Expr:
        reason = f"{name} has a value other than 0 and 1"
        others = f.total(f.differs(vector, 0) * f.differs(vector, 1))
        self.checks += [finite(name, vector)[0], Check(others, 0, 0, reason)]
        return vector

    def _checked(self, roles: Sequence[str], sets: Sequence[LabelSets]) -> list[LabelSets]:
        """The sets with their labels checked: all as lists that compare, or else all as vectors."""
        lists = [own for own in sets if isinstance(own, Column)]
        as_vectors = bool(self._scores) or len(lists) < len(sets)
        checked: list[LabelSets] = []
        for role, own in zip(roles, sets if as_vectors else comparable(self.schema, lists), strict=True):
            if isinstance(own, Column):
                self._check_labels(role, own)
            checked.append(f.indicators(own, self._values_in(own)) if as_vectors and isinstance(own, Column) else own)
        return checked

    def _check_labels(self, role: str, column: Column) -> None:
        name = named(role, column)
        self.checks.append(Check(f.unknown(column), 0, 0, f"{name} holds a null or NaN"))
        if self._names:
            advice = f"The classes are {few_listed(self._names)}; set classes to change them."
            reason = f"{name} holds a label that is not one of the classes"
            self.checks.append(Check(f.unknown(column, self._values_in(column)), 0, 0, reason, advice))

    def _values_in(self, column: Column) -> Sequence[Any]:
        """What the lists hold for each class. Numbers index classes that have other names."""
        if column.kind == "text_array":
            return self._names
        numbers = [as_number(name) for name in self._names]
        if None not in numbers:
            return numbers
        if any(number is not None for number in numbers):
            raise SettingsError(f"{column.name!r} holds numbers, but only some of the classes are numbers.")
        return [*map(float, range(len(numbers)))]

    def task_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        tables = []
        for model, predicted in self._predicted.items():
            tables.append(self._by_class("classes", model, [self._actual, predicted]))
            if self.baseline in self._predicted and model != self.baseline:
                tables.append(self._by_class("joint", model, [self._actual, predicted, self._predicted[self.baseline]]))
            if model in self._scores:
                tables += self._of_scores(model, binning, whole_table)
        return tables

    def _by_class(self, name: str, model: str | None, sets: Sequence[LabelSets]) -> Aggregation:
        """Bit i of a cell's `holders` says whether set i holds its class."""
        lists = [own for own in sets if isinstance(own, Column)]
        first, *others = (f.holds(lists, at) if isinstance(own, Column) else own for at, own in enumerate(sets))
        holders = Code(sum((own * 2**place for place, own in enumerate(others, 1)), first), 2 ** len(sets))
        table = Aggregation(name, self.sums_with_size(), model, codes={"holders": holders})
        if lists:
            return table._replace(labels={"class": f.member(lists)}, if_too_many=_TOO_MANY_LABELS)
        return table._replace(codes={"holders": holders, "class": Code(f.CLASS_INDEX, len(self._names))})

    def _of_scores(self, model: str | None, binning: Binning, whole_table: bool) -> list[Aggregation]:
        assert isinstance(self._actual, Expr)
        sweep = self._class_sweep("sweep", model, {"is_negative": Code(1 - self._actual, 2)}, binning, whole_table)
        banded = bands(self._scores[model], "probability", model, dict(sweep.codes))
        return [sweep, *([self.by_bucket(banded, {"score.sum": self._scores[model]})] if self.cluster else [])]

    def _class_sweep(
        self, name: str, model: str | None, codes: Mapping[str, Code], binning: Binning, whole_table: bool
    ) -> Aggregation:
        scores, count = self._scores[model], len(self._names)
        per_unit = min(
            WHOLE_TABLE_BINS if whole_table else SLICE_BINS, max(_BINS_OF_ALL_CLASSES >> count.bit_length(), 64)
        )
        return self.sweep(
            name,
            scores,
            binning.bin(scores, "probability", model, per_unit),
            self.sums_with_size(),
            model=model,
            codes={**codes, "class": Code(f.CLASS_INDEX, count)},
            compact_to=binning.compact_to(whole_table=whole_table),
        )

    def pending_aggregations(self, binning: Binning, *, whole_table: bool) -> list[Aggregation]:
        if self._scores:
            return [self._class_sweep("pending", model, {}, binning, whole_table) for model in self._scores]
        return [self._by_class("pending", model, [predicted]) for model, predicted in self._predicted.items()]

    def classes(self, scanned: Sequence[Scanned]) -> Classes:
        if self._names:
            return Classes(self._names)
        seen = set()
        for table, cells, values in scanned:
            if table.members_of:
                used = np.flatnonzero(np.bincount(cells[f"dimension_{len(table.grouping)}"]))
                seen |= {label_text(values[-1][entry]) for entry in used.tolist()}
        return Classes(tuple(sorted(seen, key=natural_order)))

    def class_places(self, label: Expr, values: Sequence[Any], classes: Classes) -> list[int]:
        known = self._values_in(label.members_of[0]) if self._names else classes.names
        place = {label_text(value): index for index, value in enumerate(known)}
        return [place[label_text(value)] for value in values]


def _counts(actual: LabelSets, predicted: LabelSets) -> SimpleNamespace:
    if isinstance(actual, Column) and isinstance(predicted, Column):
        counts = [f.in_all([actual, predicted], places) for places in ((0,), (1,), (0, 1))]
    else:
        assert isinstance(actual, Expr)
        assert isinstance(predicted, Expr)
        counts = [f.total(vector) for vector in (actual, predicted, actual * predicted)]
    return SimpleNamespace(actual=counts[0], predicted=counts[1], hits=counts[2])
