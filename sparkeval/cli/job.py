"""A job: what to evaluate, and where its results go. Flags and YAML files both come down to this."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from sparkeval.core import fields as read
from sparkeval.core.fields import Declared, setting
from sparkeval.core.task import TASKS
from sparkeval.errors import SettingsError, suggestion
from sparkeval.settings import Settings

DATA = "a path or glob, or table:catalog.schema.name"


@dataclass(frozen=True)
class Output(Declared):
    target: str = setting(read.text, "where to write the results: a path, or table:catalog.schema.name")
    format: str | None = setting(
        read.one_of("parquet", "delta"),
        "parquet or delta (default: the target's own; if it is new, delta in a catalog that has it, else parquet)",
        None,
    )
    run_id: str | None = setting(read.text, "the run's name; a rerun under it replaces that run", None)
    replace: bool = setting(read.switch, "overwrite the run of that name even if this is no rerun of it", False)


@dataclass(frozen=True)
class Destinations(Declared):
    output: Output | None = setting(read.instance_of(Output, read.text), "where to write the results", None)
    report: str | None = setting(read.text, "the HTML file to write the report to", None)


@dataclass(frozen=True)
class SavedRun(Declared):
    """The run that a job is compared with."""

    target: str = setting(read.text, "where the run to compare with was written")
    run_id: str | None = setting(
        read.text, "that run (default: the last one before this one's id that fits and is no roll-up)", None
    )


@dataclass(frozen=True)
class JobConfig:
    data: str
    settings: Settings
    destinations: Destinations
    reference: SavedRun | None = None

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "JobConfig":
        options, destinations = _names(Settings), _names(Destinations)
        for key in values:
            if key in (known := ["data", "reference", *options, *destinations]):
                continue
            if any(key in _names(task) for task in TASKS.values()):
                raise SettingsError(f"{key!r} is a setting of the task. Put it under 'task', as task.{key}.")
            if key in _names(Output):
                raise SettingsError(f"{key!r} is not a setting by itself. Did you mean output.{key}?")
            raise SettingsError(f"Unknown setting {key!r}. {suggestion(key, known)}")
        if values.get("data") is None:
            raise SettingsError(f"The job needs the setting 'data': {DATA}.")
        if not isinstance(values.get("task", {}), Mapping):
            raise read.refuse("task", values["task"], "written like {type: binary, label: y, score: p}")
        reference = values.get("reference")
        if reference is not None:
            reference = read.instance_of(SavedRun, read.text)("target", reference)
        return cls(
            read.text("data", values["data"]),
            Settings.from_mapping({key: values[key] for key in options if key in values}),
            Destinations.from_mapping({key: values[key] for key in destinations if key in values}),
            reference,
        )


def _names(declared: type[Any]) -> list[str]:
    return [entry.name for entry in fields(declared)]


# Where one of these is given as text alone, the text is this field of it.
_MAIN_FIELD = {"output": "target", "reference": "target", "window": "column"}


def with_value(values: Mapping[str, Any], path: str, value: Any) -> dict[str, Any]:
    """A copy of `values` in which the dotted `path`, such as "output.run_id", holds `value`."""
    key, _, rest = path.partition(".")
    if not rest:
        return {**values, key: value}
    inner = values.get(key) or {}
    if isinstance(inner, str) and key in _MAIN_FIELD:
        inner = {_MAIN_FIELD[key]: inner}
    if not isinstance(inner, Mapping):
        raise SettingsError(f"{path} cannot be set, because {key} is {inner!r}. Set {key} as a whole.")
    return {**values, key: with_value(inner, rest, value)}
