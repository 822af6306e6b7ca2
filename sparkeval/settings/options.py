"""The options of `evaluate`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sparkeval.core import fields as read
from sparkeval.core.fields import Declared, setting
from sparkeval.core.task import TASKS, Task
from sparkeval.errors import SettingsError, suggestion
from sparkeval.settings.fairness import Fairness
from sparkeval.settings.rules import Gate, read_slices

# Every pair of columns is tallied, and 20 columns make 190 pairs.
MAX_SEARCH_COLUMNS = 20


def _read_zone(name: str, value: Any) -> str:
    try:
        return ZoneInfo(read.text(name, value)).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise read.refuse(name, value, "a time zone such as 'UTC' or 'America/New_York'") from None


@dataclass(frozen=True)
class TimeWindow(Declared):
    """Calendar windows over a date or timestamp column, each of which gets its own metrics.

    Parameters
    ----------
    column
        The column of dates or timestamps. A date is never shifted to another day by a time zone.
    every
        "hour", "day", "week" or "month". Weeks start on Monday.
    timezone
        The zone whose calendar the windows follow, such as "Europe/Paris".
    source_timezone
        The zone of times that carry none. They need it unless `timezone` is UTC.

    Examples
    --------
    >>> from sparkeval import Regression, TimeWindow, evaluate
    >>> table = {"y": [1, 2], "p": [2, 5], "day": ["2027-01-31", "2027-02-01"]}
    >>> evaluate(table, Regression("y", "p"), window=TimeWindow("day", "month")).value("mae", window="2027-02-14")
    3.0
    """

    column: str = setting(read.column, "the column of dates or timestamps")
    every: str = setting(
        read.one_of("hour", "day", "week", "month"), "the length of a window: hour, day, week or month", "day"
    )
    timezone: str = setting(_read_zone, "the zone whose calendar the windows follow", "UTC")
    _: KW_ONLY
    source_timezone: str | None = setting(
        _read_zone, "the zone of times that carry none; needed for them unless timezone is UTC", None
    )


def _read_task(name: str, value: Any) -> Task:
    if isinstance(value, Task):
        return value
    if not isinstance(value, Mapping):
        raise read.refuse(name, value, "a task, such as Binary(...) or Regression(...), or a dict of tasks")
    kind = str(value.get("type")).lower()
    if kind not in TASKS:
        raise SettingsError(f"The task's type cannot be {value.get('type')!r}. {suggestion(kind, TASKS)}")
    return TASKS[kind].from_mapping({key: entry for key, entry in value.items() if key != "type"})


def _read_tasks(name: str, value: Any) -> Task | dict[str, Task]:
    if isinstance(value, Mapping) and value and all(isinstance(entry, Task | Mapping) for entry in value.values()):
        return {read.text("A task's name", key): _read_task(name, entry) for key, entry in value.items()}
    return _read_task(name, value)


def _read_header(name: str, value: Any) -> bool | tuple[str, ...]:
    if str(value).lower() in ("true", "yes", "false", "no"):
        return read.switch(name, value)
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not names or not all(isinstance(column, str) for column in names):
        raise read.refuse(name, value, "true, false or the names of the columns")
    return tuple(column.strip() for column in names)


@dataclass(frozen=True, kw_only=True)
class Settings(Declared):
    """A task and the options of `evaluate`, checked and normalised."""

    task: Task | Mapping[str, Task] = setting(
        _read_tasks, "what kind of prediction the table holds, and in which columns"
    )
    slices: tuple[tuple[str, ...], ...] = setting(
        read_slices, "columns whose values each get their own metrics; a tuple of columns is crossed", (), repeats=True
    )
    weight: str | None = setting(read.column, "the column of each row's weight, which is finite and not negative", None)
    cluster: str | None = setting(
        read.column, "the column, such as a user's id, whose equal values mark rows that are not independent", None
    )
    where: str | None = setting(read.text, "a SQL condition that picks the rows to evaluate", None)
    window: TimeWindow | None = setting(
        read.instance_of(TimeWindow, read.column),
        "the column of times by which each hour, day, week or month gets its own metrics",
        None,
    )
    model: str | None = setting(read.column, "the column that names each row's model", None)
    baseline: str | None = setting(read.name_text, "the model that the others are compared with", None)
    on_invalid: str = setting(
        read.one_of("error", "drop"), "error to stop at invalid rows, or drop to count them and leave them out", "error"
    )
    on_missing_label: str = setting(
        read.one_of("invalid", "pending"),
        "what a row with no label is: invalid, or pending if its label may yet arrive",
        "invalid",
    )
    search: tuple[str, ...] = setting(
        read.several(read.column), "columns to search, alone and in pairs, for slices of high loss", (), repeats=True
    )
    fairness: tuple[Fairness, ...] = setting(
        read.several(read.instance_of(Fairness, read.column)),
        "columns whose groups to compare at one shared threshold",
        (),
        repeats=True,
    )
    confidence_level: float = setting(
        read.number("between 0 and 1, such as 0.95", lambda value: 0 < value < 1),
        "the confidence of every interval",
        0.95,
    )
    gates: tuple[Gate, ...] = setting(
        read.several(read.instance_of(Gate, read.text)),
        "rules that decide the verdict, such as 'roc_auc >= 0.8'",
        (),
        repeats=True,
    )
    scanner: str = setting(
        read.one_of("auto", "sql", "arrow"),
        "what tallies the rows: auto for the fastest route, sql for Spark SQL alone, or arrow for never SQL",
        "auto",
    )
    max_passes: int | None = setting(read.whole(1), "the most reads of the data; 1 forbids a second", None)
    input_format: str | None = setting(
        read.one_of("parquet", "delta", "orc", "csv", "json"),
        "parquet, delta, orc, csv or json, where the file names do not say",
        None,
    )
    version: int | None = setting(read.whole(0), "the version of a Delta table to read", None)
    separator: str | None = setting(read.text, "a CSV file's separator, where it cannot be told", None)
    decimal: str | None = setting(read.one_of(".", ","), "a CSV file's decimal mark, where it cannot be told", None)
    encoding: str = setting(read.text, "the encoding of a CSV or JSON Lines file", "utf-8")
    skip_rows: int = setting(read.whole(0), "lines to skip at the top of a CSV file", 0)
    header: bool | Sequence[str] = setting(
        _read_header, "for a CSV file with no header: its columns' names, as in y,p, or false for _c0, _c1, ...", True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        groups = [(entry.column,) for entry in self.fairness]
        object.__setattr__(self, "slices", tuple(dict.fromkeys([*self.slices, *groups])))
        if len(self.search) > MAX_SEARCH_COLUMNS:
            raise SettingsError(f"search names {len(self.search)} columns, but the limit is {MAX_SEARCH_COLUMNS}.")
        names = [name for task in self.tasks.values() for name in task.models if name is not None]
        if self.model and names:
            raise SettingsError(
                f"model is {self.model!r}, but the task already names the models {names}. Use one of the two."
            )
        if self.baseline is not None and not self.model and self.baseline not in names:
            advice = suggestion(self.baseline, names) if names else "Set model, or give the task several columns."
            raise SettingsError(f"baseline is {self.baseline!r}, but no model has that name. {advice}")

    @classmethod
    def from_saved(cls, values: Mapping[str, Any]) -> "Settings":
        """The settings of a saved run, with the meaning that they had when it was saved."""

        def upgraded(task: Mapping[str, Any]) -> Mapping[str, Any]:
            if not isinstance(task.get("type"), str):
                return {name: upgraded(entry) for name, entry in task.items()}
            return TASKS[task["type"]].upgraded(task) if task["type"] in TASKS else task

        return cls.from_mapping({**values, "task": upgraded(values["task"])})

    @property
    def has_pending(self) -> bool:
        return self.on_missing_label == "pending"

    @property
    def tasks(self) -> dict[str | None, Task]:
        """A lone task has no name."""
        return {None: self.task} if isinstance(self.task, Task) else dict(self.task.items())

    def for_task(self, name: str | None) -> "Settings":
        """The settings of one of the tasks. A gate that names no task tests each that has its metric."""
        if name is None:
            return self
        task = self.tasks[name]
        gates = [
            gate for gate in self.gates if gate.task == name or (not gate.task and task.can_give(gate.condition.metric))
        ]
        baseline = self.baseline if self.model or self.baseline in task.models else None
        return replace(self, task=task, gates=tuple(replace(gate, task=None) for gate in gates), baseline=baseline)

    @property
    def lone_task(self) -> Task:
        return self.tasks[None]

    @property
    def sole_metric(self) -> str | None:
        """The metric, if only one is wanted."""
        return None

    @property
    def baseline_name(self) -> str | None:
        """The model that a lone task's others are compared with, if there is one."""
        if self.baseline is None and len(self.lone_task.models) > 1:
            return self.lone_task.models[0]
        return self.baseline

    def number_inputs(self) -> list[str]:
        """The columns and expressions that must give numbers."""
        return [*filter(None, [self.weight]), *(sql for task in self.tasks.values() for sql in task.inputs("number"))]

    def label_inputs(self) -> list[str]:
        """The columns and expressions that give classes."""
        return [sql for task in self.tasks.values() for sql in task.inputs("label")]

    def declared_labels(self) -> set[str]:
        """The classes that the settings name, which a text reader must not take for missing values."""
        return {name for task in self.tasks.values() for name in task.declared_classes}

    def inputs(self) -> list[str]:
        """Every setting that is a column or an expression, the filter of the whole table aside."""
        groups = [*(text for entry in self.slices for text in entry), *self.search]
        optional = filter(None, [self.model, self.cluster, self.window.column if self.window else None])
        expressions = [sql for task in self.tasks.values() for sql in task.expressions()]
        return [*self.number_inputs(), *self.label_inputs(), *groups, *optional, *expressions]

    def slices_named(self, columns: Iterable[str]) -> list[tuple[str, ...]]:
        """The slices that cross these columns, in whatever order."""
        wanted = set(columns)
        return [names for names in self.slices if set(names) == wanted]
