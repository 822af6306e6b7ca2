"""A task is a kind of prediction: its columns, its metrics, and its part of the report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from sparkeval.core import fields as read
from sparkeval.core.bound import BoundTask
from sparkeval.core.fields import Columns, Declared, by_model, setting
from sparkeval.core.measurer import Measurer
from sparkeval.core.metric import SIZES, Loss, Metric
from sparkeval.core.monitoring import PENDING_ROWS
from sparkeval.core.state import State
from sparkeval.core.user_metrics import UserMetric, read_user_metrics
from sparkeval.errors import SettingsError

if TYPE_CHECKING:
    from sparkeval.report.figures import Drawing
    from sparkeval.report.tables.display import DisplayTable
    from sparkeval.report.view import View

TASKS: dict[str, type[Task]] = {}
# What a column holds, which tells the readers of text files how to parse it. An "id" is kept as it is written. A "list"
# is an array of ids or labels, or a map from them to numbers.
Holds = Literal["number", "label", "id", "list"]
LABEL = "the column of true values"
PREDICTION = "the column of predictions; several compare models, the first as the baseline"


def column(holds: Holds, meaning: str = LABEL) -> Any:
    """Declares a task's field that names one column or expression."""
    return setting(read.column, meaning, holds=holds)


def model_columns(holds: Holds, meaning: str = PREDICTION, default: Any = MISSING) -> Any:
    """Declares a task's field that names a column for each model."""
    return setting(read.named_columns, meaning, default, repeats=True, holds=holds, per_model=True)


@dataclass(frozen=True)
class Task(Declared):
    """The base of every task. A subclass declares its columns as fields, and lists its metrics in `built_in`.

    That is enough where the columns hold numbers and the metrics need only sums. Defining the subclass registers
    it under its `kind`, for job files and saved runs.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    # The metrics that the summary and the report lead with, the main one first.
    leading: ClassVar[tuple[str, ...]] = ()
    # What the intervals take as independent.
    unit: ClassVar[str] = "rows"
    # What the chart of drift shows the distribution of.
    drifting: ClassVar[str] = "Score or prediction"
    bound: ClassVar[type[BoundTask]] = BoundTask
    measurer: ClassVar[type[Measurer]] = Measurer

    label: str = column("number")
    _: KW_ONLY
    where: str | None = setting(read.text, "a SQL filter for this task's rows alone", None)
    metrics: Mapping[str, UserMetric] | None = setting(
        read_user_metrics, "your own metrics, such as {far_off: {mean: 'abs(:prediction - :label) > 30'}}", None
    )

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            TASKS[cls.kind] = cls

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check()
        taken = {*SIZES, PENDING_ROWS, *self.monitored, *(metric.name for metric in self.built_in())}
        for name, metric in (self.metrics or {}).items():
            if name in taken:
                raise SettingsError(f"metrics has {name!r}, which is a built-in metric. Give yours another name.")
            metric.check_placeholders(name, self.columns_of(self.models[0]))

    def to_mapping(self) -> dict[str, Any]:
        return {"type": self.kind} | super().to_mapping()

    def column_fields(self, **declared: object) -> dict[str, Columns]:
        """The fields that name columns and are set. Keywords filter them by declaration, as `per_model=True` does."""
        names = (
            entry.name
            for entry in fields(self)
            if "holds" in entry.metadata and declared.items() <= entry.metadata.items()
        )
        return {name: given for name in names if (given := getattr(self, name)) is not None}

    def inputs(self, holds: Holds) -> list[str]:
        """The SQL of every column that holds that kind of value."""
        return [sql for given in self.column_fields(holds=holds).values() for sql in by_model(given).values()]

    def expressions(self) -> list[str]:
        """The SQL that it reads besides its numbers and labels."""
        # With no schema yet, text is quoted as a column's name unless it looks like SQL.
        stored = [
            {role: sql if re.search(r"[(`.]", sql) else f"`{sql}`" for role, sql in self.columns_of(model).items()}
            for model in self.models
        ]
        of_metrics = (
            sql for metric in (self.metrics or {}).values() for columns in stored for sql in metric.bound_to(columns)
        )
        return [*self.inputs("id"), *self.inputs("list"), *filter(None, [self.where]), *of_metrics]

    @cached_property
    def models(self) -> tuple[str | None, ...]:
        """A lone model has no name."""
        return tuple(by_model(next(iter(self.column_fields(per_model=True).values()), "")))

    def columns_of(self, model: str | None) -> dict[str, str]:
        """By field, the columns that one model is evaluated on.

        Fields that name the same models are matched by name, and others by position.
        """
        columns, per_model = {}, self.column_fields(per_model=True)
        for name, given in self.column_fields().items():
            if name in per_model:
                own = by_model(given)
                columns[name] = (
                    own[model] if own.keys() == {*self.models} else [*own.values()][self.models.index(model)]
                )
            elif isinstance(given, str):
                columns[name] = given
        return columns

    @cached_property
    def catalogue(self) -> dict[str, Metric]:
        """Every metric that the task gives, by name."""
        users = (self.declared(name, metric) for name, metric in (self.metrics or {}).items())
        return SIZES | {metric.name: metric for metric in (*self.built_in(), *users)}

    def can_give(self, metric: str) -> bool:
        """Whether the task has the metric, or has it once the run has a reference, fairness or pending rows."""
        return metric in self.catalogue or metric in (PENDING_ROWS, *self.monitored)

    @property
    def headlines(self) -> list[str]:
        leading = self.leading or [metric.name for metric in self.built_in()]
        return [name for name in (*leading, *(self.metrics or ())) if name in self.catalogue]

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, as the cached metrics hold functions that do not pickle."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    # What a subclass defines.

    def built_in(self) -> Iterable[Metric]:
        raise NotImplementedError

    def declared(self, name: str, metric: UserMetric) -> Metric:
        """Makes a Metric of one of the user's own."""
        return metric.declare(name)

    def check(self) -> None:
        """Raises a SettingsError if the fields do not fit together."""

    @property
    def declared_classes(self) -> tuple[str, ...]:
        """The classes that the fields name."""
        return ()

    @property
    def decisions(self) -> list[tuple[float | None, str | None]]:
        """Each decision as (threshold, operating point). (None, None) is the prediction column."""
        return []

    @property
    def leading_decision(self) -> tuple[float | None, str | None] | None:
        """The one of the `decisions` that is shown first."""
        return next(iter(self.decisions), None)

    @property
    def monitored(self) -> tuple[str, ...]:
        """The metrics of `core.monitoring` that the task's Measurer has the cells for."""
        return ()

    @property
    def loss(self) -> Loss | None:
        """What `search` looks for high values of. By default the first metric that is a mean loss."""
        losses = (Loss(metric.title, metric.row_loss) for metric in self.catalogue.values() if metric.row_loss)
        return next(losses, None)

    def definition(self) -> dict[str, Any]:
        """What must be equal in a run and its reference: the label, and each field declared with `defines`."""
        defining = {entry.name: getattr(self, entry.name) for entry in fields(self) if "defines" in entry.metadata}
        return {"task": self.kind, "label": str(self.label).casefold(), **defining}

    def measured_like(self, other: Any) -> Task:
        """This task with the other's post-read options, such as operating points, so that a reference matches a run."""
        return self

    @property
    def estimated_at(self) -> float | None:
        """The threshold at which metrics are estimated for pending rows, or None if the prediction column is used."""
        return None

    @property
    def shares_thresholds(self) -> bool:
        """Whether slices and windows use the threshold that an operating point has for the whole table."""
        return True

    @classmethod
    def upgraded(cls, saved: Mapping[str, Any]) -> Mapping[str, Any]:
        """A saved run's fields, with the old default filled in wherever a default has changed since."""
        return saved

    def meaning(self, state: State) -> dict[str, Any]:
        """What must be equal in runs that merge. By default, each field not declared with `may_differ`."""
        users = {name: metric.meaning() for name, metric in (self.metrics or {}).items()}
        given = {entry.name: getattr(self, entry.name) for entry in fields(self) if "may_differ" not in entry.metadata}
        return given | {"metrics": users}

    def aligned(self, states: Sequence[State]) -> Sequence[State]:
        """The states of runs to merge, renumbered so that a class has the same index in each."""
        return states

    def charts(self) -> Mapping[str, Drawing]:
        return {}

    def sections(self, view: View) -> Mapping[str, Sequence[str | DisplayTable]]:
        """The task's own tabs of the report, each with tables and names of charts."""
        return {"Errors": list(self.charts())}

    def answers(self, view: View, model: str | None) -> Iterable[str]:
        """The task's own sentences for the opening of the summary and the report."""
        return ()

    def summary(self, view: View) -> Iterable[list[str]]:
        """The task's own blocks of lines in the summary."""
        return ()

    def described(self, view: View) -> Mapping[str, str]:
        """More facts for the head of the summary and the report."""
        return {}
