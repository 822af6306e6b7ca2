"""The multiclass task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sparkeval.core import fields as read
from sparkeval.core import monitoring
from sparkeval.core.fields import Columns, Label, by_model, setting
from sparkeval.core.metric import Loss, Metric
from sparkeval.core.state import State
from sparkeval.core.task import model_columns
from sparkeval.errors import SettingsError, check_same
from sparkeval.report.figures import Drawing
from sparkeval.report.tables.display import DisplayTable
from sparkeval.report.view import View
from sparkeval.tasks.classification.by_class import SUPPORT
from sparkeval.tasks.classification.classes import matched_by_name, read_classes
from sparkeval.tasks.classification.task import Classification
from sparkeval.tasks.multiclass import metrics, report
from sparkeval.tasks.multiclass.bound import BoundMulticlass
from sparkeval.tasks.multiclass.measurer import MulticlassMeasurer


@dataclass(frozen=True)
class Multiclass(Classification):
    """Any number of classes, predicted by a label, by a score for each class, or by the likeliest few.

    Parameters
    ----------
    label
        The column of true labels. Wherever a column is asked for, a SQL expression will do.
    prediction
        Predicted labels; by default the likeliest class. A list of columns, or a dict of name to column, compares
        models with the first.
    probabilities
        An array, ML Vector or map column, or a dict of class to column.
    score_type
        What `probabilities` holds: "probability", "logit" for the inputs of a softmax, or "raw" for margins.
    top_labels, top_probabilities
        In place of `prediction` and `probabilities`: arrays of the likeliest few classes, the likeliest first, and
        of their probabilities. Lists of columns, or dicts of name to column, compare models.
    classes
        The labels, in the vector's order. By default Spark ML's column metadata, or 0, 1, 2 ...
    top_k
        Each k for which to give top-k accuracy.
    tolerance
        The most that binning may move the whole table's AUCs; 0 is exact.
    where
        A SQL filter for this task's rows alone.
    metrics
        Your own metrics by name, each a `Mean`, a `Sum` or a `Ratio`.

    Examples
    --------
    >>> from sparkeval import Multiclass, evaluate
    >>> result = evaluate({"y": ["cat", "cat", "dog", "eel"], "p": ["cat", "dog", "dog", "eel"]}, Multiclass("y", "p"))
    >>> result["accuracy"], result.value("recall", class_name="cat")
    (0.75, 0.5)
    """

    kind = "multiclass"
    title = "Multiclass classification"
    leading = ("accuracy", "f1_macro", "f1_weighted", "balanced_accuracy", "kappa", "mcc", "log_loss", "roc_auc_macro")
    bound = BoundMulticlass
    measurer = MulticlassMeasurer

    prediction: Columns | None = model_columns("label", default=None)
    _: KW_ONLY
    probabilities: str | Mapping[Any, str] | None = setting(
        read.column_or_columns_by_class,
        "an array, ML Vector or map column, or one column for each class",
        None,
        repeats=True,
        holds="number",
        keyed_by="CLASS",
    )
    score_type: str = setting(
        read.one_of("probability", "logit", "raw"),
        "what probabilities holds: probability, logit or raw",
        "probability",
        defines=True,
    )
    top_labels: Columns | None = model_columns("label", "arrays of the likeliest classes, the likeliest first", None)
    top_probabilities: Columns | None = model_columns("number", "arrays of those classes' probabilities", None)
    classes: Sequence[Label] | None = setting(
        read_classes, "the label values, in order", None, repeats=True, may_differ=True
    )
    top_k: Sequence[int] = setting(
        read.several(read.whole(1)), "each k for which to give top-k accuracy", (2,), repeats=True
    )

    def check(self) -> None:
        if self.top_labels or self.top_probabilities:
            self._check_top_few()
        elif self.prediction is None and self.probabilities is None:
            raise SettingsError("Multiclass needs prediction, probabilities or both, or else top_labels, but has none.")
        if self.score_type != "probability" and self.probabilities is None:
            raise SettingsError(f"score_type is {self.score_type!r}, but describes probabilities, which is not given.")
        if self.probabilities is not None and len(self.models) > 1:
            raise SettingsError(
                "probabilities belong to one model, but prediction names several. Leave probabilities out, "
                "or stack the models' rows and name them with the model setting."
            )
        named = self.probabilities
        if isinstance(named, Mapping) and self.classes and set(named) != set(self.classes):
            raise SettingsError(
                f"probabilities has the classes {list(named)}, but classes is {list(self.classes)}. "
                "Name the same classes in both."
            )

    def _check_top_few(self) -> None:
        if self.prediction or self.probabilities:
            raise SettingsError("top_labels takes the place of prediction and probabilities. Leave those out.")
        if not self.top_labels:
            raise SettingsError("top_probabilities needs top_labels, to say which classes they belong to.")
        labels, probabilities = (list(by_model(given)) for given in (self.top_labels, self.top_probabilities))
        is_reordered = labels != probabilities and set(labels) == set(probabilities)
        if probabilities and (len(labels) != len(probabilities) or is_reordered):
            raise SettingsError("top_probabilities must have a column for each of top_labels, in the same order.")

    def built_in(self) -> Iterable[Metric]:
        yield from metrics.OF_PREDICTIONS
        if self.top_probabilities or (self.probabilities and self.score_type != "raw"):
            yield from metrics.of_probabilities(are_top_few=bool(self.top_labels))
        if self.probabilities or self.top_labels:
            yield from (metrics.top_k(k, are_top_few=bool(self.top_labels)) for k in self.top_k)
        yield from metrics.OF_SCORES if self.probabilities else ()
        yield SUPPORT

    @property
    def headlines(self) -> list[str]:
        first, *rest = super().headlines
        return [first, *(f"top_{k}_accuracy" for k in self.top_k if self.top_labels), *rest]

    @property
    def declared_classes(self) -> tuple[str, ...]:
        keys = self.probabilities if isinstance(self.probabilities, Mapping) else ()
        return tuple(map(str, self.classes or keys))

    @property
    def monitored(self) -> tuple[str, ...]:
        return (*(monitoring.SCORE_DRIFT if self.probabilities else monitoring.BINNED_DRIFT), monitoring.LABEL_DRIFT)

    @property
    def loss(self) -> Loss:
        """Log loss, or the share of wrong predictions where there are no probabilities."""
        return super().loss or Loss("Error rate", lambda row: 1 - row.is_right)

    def aligned(self, states: Sequence[State]) -> Sequence[State]:
        """Classes are matched by name."""
        if self.probabilities:
            check_same("classes", [sorted(state.classes.names) for state in states])
        return matched_by_name(states)

    def charts(self) -> Mapping[str, Drawing]:
        return report.CHARTS

    def sections(self, view: View) -> Mapping[str, Sequence[str | DisplayTable]]:
        return report.sections(view)

    def summary(self, view: View) -> Iterable[list[str]]:
        return report.summary(view)

    def described(self, view: View) -> Mapping[str, str]:
        return {"classes": f"{len(view.result.classes):,}"}
