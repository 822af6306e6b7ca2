"""The multilabel task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from sparkeval.core import fields as read
from sparkeval.core import monitoring
from sparkeval.core.fields import Label, setting
from sparkeval.core.metric import Loss, Metric
from sparkeval.core.state import State
from sparkeval.core.task import Holds
from sparkeval.errors import SettingsError, check_same, few_listed
from sparkeval.report.figures import Drawing
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import View
from sparkeval.tasks.classification.classes import matched_by_name, read_classes
from sparkeval.tasks.classification.task import Classification
from sparkeval.tasks.multilabel import metrics, report
from sparkeval.tasks.multilabel.bound import BoundMultilabel, Given
from sparkeval.tasks.multilabel.measurer import MultilabelMeasurer

OfModels = Given | Sequence[str] | Mapping[str, Given]


def _read_of_models(name: str, value: Any) -> OfModels:
    if read.is_nested(value):
        return {read.name_text(name, model): read.named_columns(name, columns) for model, columns in value.items()}
    columns = read.named_columns(name, value)
    return columns if isinstance(value, str | Mapping) else tuple(columns)


def _of_models(holds: Holds, meaning: str) -> Any:
    return setting(_read_of_models, meaning, None, repeats=True, holds=holds, keyed_by="NAME", per_model=True)


@dataclass(frozen=True)
class Multilabel(Classification):
    """A set of labels in each row, predicted by a set, by a probability for each class, or by both.

    Parameters
    ----------
    label
        A column of arrays of labels, or a dict of class to 0/1 column. Arrays with a 0 or 1 for each class serve too.
    prediction
        The predicted labels, in the same forms; by default those whose probability reaches `threshold`. A list of
        columns, or a dict by name that is no dict by class, compares models with the first.
    probabilities
        An array, ML Vector or map column, or a dict of class to column. Models are named as for `prediction`.
    classes
        The labels, in the vector's order. By default those that the table holds, or 0, 1, 2 ... for a vector.
    threshold
        A class is predicted where its probability is at least this.
    tolerance
        The most that binning may move the whole table's AUCs; 0 is exact.
    where
        A SQL filter for this task's rows alone.
    metrics
        Your own metrics by name, each a `Mean`, a `Sum` or a `Ratio`.

    Examples
    --------
    >>> from sparkeval import Multilabel, evaluate
    >>> table = {"tags": [["cat", "dog"], ["eel"]], "guessed": [["cat"], ["eel"]]}
    >>> result = evaluate(table, Multilabel("tags", "guessed"))
    >>> result["exact_match"], result["f1_micro"], result.value("recall", class_name="dog")
    (0.5, 0.8, 0.0)
    """

    kind = "multilabel"
    title = "Multilabel classification"
    leading = (
        *("f1_micro", "f1_macro", "precision_micro", "recall_micro"),
        *("jaccard_samples", "exact_match", "hamming_loss", "average_precision_macro"),
    )
    bound = BoundMultilabel
    measurer = MultilabelMeasurer

    label: Given = setting(  # type: ignore[assignment]
        read.column_or_columns_by_class,
        "arrays of true labels, or a 0/1 column for each class",
        holds="label",
        keyed_by="CLASS",
    )
    prediction: OfModels | None = _of_models("label", "arrays of predicted labels, or a 0/1 column for each class")
    _: KW_ONLY
    probabilities: OfModels | None = _of_models("number", "an array, ML Vector or map column, or one for each class")
    classes: Sequence[Label] | None = setting(
        read_classes, "the label values, in order", None, repeats=True, may_differ=True
    )
    threshold: float = setting(
        read.number("from 0 to 1", lambda value: 0 <= value <= 1),
        "the least probability that predicts a class",
        0.5,
        defines=True,
    )

    def _by_model(self, given: Any, classes: Iterable[Any]) -> dict[str | None, Given]:
        """A dict of columns is one model's if it names a class, and otherwise it names models."""
        if isinstance(given, tuple):
            return {column: column for column in given}
        if isinstance(given, Mapping) and (read.is_nested(given) or given.keys().isdisjoint(classes)):
            return dict(given)
        return {} if given is None else {None: given}

    @property
    def _classes_of_label(self) -> tuple[str, ...]:
        return tuple(map(str, self.classes or (self.label if isinstance(self.label, Mapping) else ())))

    @cached_property
    def probabilities_by_model(self) -> dict[str | None, Given]:
        """Where nothing else names the classes, a dict of columns does."""
        return self._by_model(self.probabilities, self._classes_of_label or self.probabilities or ())

    @cached_property
    def predictions_by_model(self) -> dict[str | None, Given]:
        return self._by_model(self.prediction, self.declared_classes)

    @property
    def declared_classes(self) -> tuple[str, ...]:
        nested = self.prediction.values() if isinstance(self.prediction, Mapping) else ()
        dicts = (given for given in (*self.probabilities_by_model.values(), *nested) if isinstance(given, Mapping))
        return self._classes_of_label or tuple(next(dicts, ()))

    @cached_property
    def models(self) -> tuple[str | None, ...]:
        return tuple(self.predictions_by_model or self.probabilities_by_model)

    def given_for(self, model: str | None) -> dict[str, Given]:
        """By field, what one model is evaluated on."""
        given = {"label": self.label}
        for role, of_models in (
            ("prediction", self.predictions_by_model),
            ("probabilities", self.probabilities_by_model),
        ):
            if of_models:
                given[role] = of_models.get(model) or [*of_models.values()][self.models.index(model)]
        return given

    def columns_of(self, model: str | None) -> dict[str, str]:
        return {role: given for role, given in self.given_for(model).items() if isinstance(given, str)}

    def inputs(self, holds: Holds) -> list[str]:
        found: list[str] = []
        for role, given in (entry for model in self.models for entry in self.given_for(model).items()):
            if holds == ("label" if isinstance(given, str) and role != "probabilities" else "number"):
                found += [given] if isinstance(given, str) else given.values()
        return found

    def check(self) -> None:
        predictions, probabilities = self.predictions_by_model, self.probabilities_by_model
        if not self.models:
            raise SettingsError("Multilabel needs prediction, probabilities or both, but has neither.")
        if predictions and probabilities and len(predictions) != len(probabilities):
            raise SettingsError("prediction and probabilities must name the same number of models.")
        if predictions and self.threshold != 0.5:
            raise SettingsError("threshold makes the predictions from probabilities, so leave it or prediction out.")
        for role, given in (entry for model in self.models for entry in self.given_for(model).items()):
            if isinstance(given, Mapping) and (odd := set(given) ^ set(self.declared_classes)):
                raise SettingsError(f"{role} must name the same classes as the rest, but differs in {few_listed(odd)}.")

    def built_in(self) -> Iterable[Metric]:
        return *metrics.OF_PREDICTIONS, *(metrics.OF_SCORES if self.probabilities else ())

    @property
    def monitored(self) -> tuple[str, ...]:
        return (*(monitoring.SCORE_DRIFT if self.probabilities else monitoring.BINNED_DRIFT), monitoring.LABEL_DRIFT)

    @property
    def loss(self) -> Loss:
        return Loss("Wrong labels in a row", metrics.mistakes)

    def aligned(self, states: Sequence[State]) -> Sequence[State]:
        """Declared classes must agree between runs, as macro averages and Hamming loss divide by their number."""
        if self.probabilities or self.declared_classes:
            check_same("classes", [sorted(state.classes.names) for state in states])
        return matched_by_name(states)

    def meaning(self, state: State) -> dict[str, Any]:
        return super().meaning(state) | {"whether classes is set": bool(self.declared_classes)}

    def charts(self) -> Mapping[str, Drawing]:
        return report.CHARTS

    def sections(self, view: View) -> Mapping[str, Sequence[str | DisplayTable]]:
        return report.sections(view)

    def summary(self, view: View) -> Iterable[list[str]]:
        return report.summary(view)

    def described(self, view: View) -> Mapping[str, str]:
        threshold = {} if self.prediction else {"threshold": f"{self.threshold:g}"}
        return {"classes": f"{len(view.result.classes):,}", **threshold}
