"""Makes a flag of each declared setting, and plain settings of the flags that were given."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import MISSING, Field, fields
from typing import Any

from sparkeval.cli.job import Destinations, Output, SavedRun, with_value
from sparkeval.core.fields import switch
from sparkeval.core.task import TASKS
from sparkeval.errors import SettingsError
from sparkeval.settings import Fairness, Gate, Settings, TimeWindow

# A flag is named after its setting, except for these.
_RENAMED = {
    "version": "--delta-version",
    "window.column": "--window",
    "output.target": "--output",
    "output.format": "--output-format",
    "reference.target": "--reference",
    "gate.rule": "--gate",
    "fairness.column": "--fairness",
    "task.where": "--task-where",
}
# Each of these lists gains an entry at the flag of its main field, and its other flags apply to that entry.
_LISTS = {"gate": ("gates", "rule"), "fairness": ("fairness", "column")}
# A list's flag takes several entries. Its singular takes one, and can be repeated.
_SINGULAR = {
    "slices": "--slice",
    "task.thresholds": "--threshold",
    "task.operating_points": "--operating-point",
    "task.error_quantiles": "--error-quantile",
    "task.classes": "--class",
}
_NAMED = re.compile(r"([\w.-]+)=([^=\s].*)", re.DOTALL)
_LITERAL = re.compile(r"""[-+]?\.?\d[\d.]*(e[-+]?\d+)?|'[^']*'|"[^"]*"|true|false""", re.IGNORECASE)
_LONE_EQUALS = re.compile(r"(?<![<>!=])=(?!=)")


class _RecordInOrder(argparse.Action):
    """Keeps the flags in the order given, since a gate's options belong to the gate before them."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        # A switch gives its constant, and a cross is one entry that has several columns.
        values = self.const if self.nargs == 0 else [values] if self.const == "cross" else values
        namespace.given = [*namespace.given, (self.dest, option_string, values)]


def add_task_flags(parser: argparse.ArgumentParser, task: type[Any]) -> None:
    _add_flags(parser.add_argument_group("the task"), "task.", fields(task))
    nested = ("task", "window", "gates", "fairness")
    options = parser.add_argument_group("the evaluation")
    _add_flags(options, "", [entry for entry in fields(Settings) if entry.name not in nested])
    _add_flags(parser.add_argument_group("time windows"), "window.", fields(TimeWindow))
    about = "Each --fairness names a column, and the other flags apply to the one before them."
    _add_flags(parser.add_argument_group("fairness", about), "fairness.", fields(Fairness))


def add_reference_flags(parser: argparse.ArgumentParser) -> None:
    _add_flags(parser.add_argument_group("the reference"), "reference.", fields(SavedRun))


def add_gate_flags(parser: argparse.ArgumentParser) -> None:
    about = "Each --gate starts a gate, and the other flags apply to the one before them."
    _add_flags(parser.add_argument_group("gates", about), "gate.", fields(Gate))


def add_destination_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("results")
    _add_flags(group, "output.", fields(Output))
    _add_flags(group, "", [entry for entry in fields(Destinations) if entry.name != "output"])


def flag_of(path: str) -> str:
    """The flag of a setting, such as --gate-min-rows for "gate.min_rows"."""
    section, _, name = path.rpartition(".")
    prefix = f"{section}-" if section in (*_LISTS, "reference") else ""
    return _RENAMED.get(path, f"--{prefix}{name}".replace("_", "-"))


def _add_flags(group: Any, prefix: str, declared: Sequence[Field[Any]]) -> None:
    for entry in declared:
        path = prefix + entry.name
        flag = flag_of(path)
        shape: dict[str, Any] = {"metavar": entry.name.upper()}
        if key := entry.metadata.get("keyed_by"):
            shape = {"nargs": "+", "metavar": f"[{key}=]COLUMN"}
        elif entry.metadata.get("per_model"):
            shape = {"nargs": 1, "metavar": "[NAME=]COLUMN"}
        elif entry.metadata["repeats"] or path == "gate.slices":
            shape["nargs"] = "*"
        elif path == "gate.windows":
            shape = {"nargs": "?", "const": True, "metavar": "latest"}
        elif entry.metadata["read"] is switch:
            flag = flag.replace("--", "--no-") if entry.default else flag
            shape = {"nargs": 0, "const": not entry.default}
        common = {"action": _RecordInOrder, "dest": path, "default": argparse.SUPPRESS}
        required = prefix == "task." and entry.default is MISSING
        group.add_argument(flag, help=_help(entry), required=required, **shape, **common)
        if singular := _SINGULAR.get(path):
            metavar = singular.removeprefix("--").upper().replace("-", "_")
            group.add_argument(singular, nargs=1, metavar=metavar, help=f"one of {flag}; repeatable", **common)
        if entry.name == "slices":
            cross, meaning = flag.replace("slices", "cross"), "one slice that crosses these columns; repeatable"
            group.add_argument(cross, nargs="+", const="cross", metavar="COLUMN", help=meaning, **common)


def _help(entry: Field[Any]) -> str:
    default = " ".join(map(str, entry.default)) if isinstance(entry.default, tuple) else entry.default
    shown = f" (default: {default})" if default and default is not MISSING else ""
    return f"{entry.metadata['meaning']}{shown}".replace("%", "%%")


def settings_of(given: Sequence[tuple[str, str, Any]], base: dict[str, Any]) -> dict[str, Any]:
    """`base`, overlaid with the flags, in the shape that a job file has."""
    by_path: dict[str, Any] = {}
    lists: dict[str, list[dict[str, Any]]] = {}
    for path, flag, value in given:
        section, _, name = path.partition(".")
        if section not in _LISTS:
            _gather(by_path, path, flag, value)
            continue
        key, main_field = _LISTS[section]
        if name == main_field:
            lists.setdefault(key, []).append({})
        if key not in lists:
            raise SettingsError(f"{flag} applies to the --{section} before it, but there is none.")
        _gather(lists[key][-1], name, flag, value)
    for path, value in by_path.items():
        is_of_task = path.startswith("task.")
        base = with_value(base, path, _task_value(TASKS[base["task"]["type"]], path, value) if is_of_task else value)
    for main_path in ("window.column", "output.target", "reference.target"):
        section, name = main_path.split(".")
        needing = [flag for path, flag, _ in given if path.startswith(f"{section}.")]
        if needing and name not in base[section]:
            raise SettingsError(f"{needing[0]} needs {_RENAMED[main_path]} as well.")
    for key, entries in lists.items():
        base = base | {key: [{name: _unwrapped(value) for name, value in entry.items()} for entry in entries]}
    return base


def _gather(values: dict[str, Any], key: str, flag: str, value: Any) -> None:
    if isinstance(value, list):
        values[key] = values.get(key, []) + value
    elif values.setdefault(key, value) != value:
        raise SettingsError(f"{flag} is given twice, as {values[key]!r} and {value!r}. Give it once.")


def _unwrapped(value: Any) -> Any:
    """A flag's list of words as one value: the word if there is one, and True if none, as for a bare --gate-slices."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        return value[0]
    return True if value == [] else value


def _task_value(task: type[Any], path: str, value: Any) -> Any:
    """A task flag's words in the shape that its field takes: ["a=p1", "b=p2"] gives {"a": "p1", "b": "p2"}."""
    name = path.removeprefix("task.")
    declared, flag = next(entry.metadata for entry in fields(task) if entry.name == name), "--" + name.replace("_", "-")
    key = declared.get("keyed_by")
    if name == "metrics" or (key and len(value) == 1 and value[0].startswith("{")):
        from sparkeval.cli.job_file import parse_yaml

        return parse_yaml(value[0] if key else value, flag)
    if key:
        if all(_model_column(entry) == (entry, entry) for entry in value) and (
            len(value) == 1 or "per_model" in declared
        ):
            return value[0] if len(value) == 1 else value
        return _dict_without_repeats(path, [_keyed_column(flag, key, entry) for entry in value])
    if declared.get("per_model"):
        named = [_model_column(entry) for entry in value]
        return value[0] if named == [(value[0], value[0])] else _dict_without_repeats(path, named)
    if path == "task.classes" and len(value) == 1:
        # One class is never valid, so here a comma cannot be part of a name.
        return [name.strip() for name in value[0].split(",")]
    return value


def _model_column(entry: str) -> tuple[str, str]:
    """`new=p2` names a model. `a = b`, `p>=0.5` and `guess='spam'` are SQL."""
    match = _NAMED.fullmatch(entry)
    return (match[1], match[2]) if match and not _LITERAL.fullmatch(match[2]) else (entry, entry)


def _keyed_column(flag: str, key: str, entry: str) -> tuple[str, str]:
    parts = _LONE_EQUALS.split(entry, maxsplit=1)
    if len(parts) < 2:
        raise SettingsError(f"Each of several {flag} must be {key}=COLUMN, but one is {entry!r}.")
    return parts[0].strip(), parts[1].strip()


def _dict_without_repeats(path: str, named: Sequence[tuple[str, str]]) -> dict[str, str]:
    names = [name for name, _ in named]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SettingsError(f"--{path.removeprefix('task.')} names {twice[0]!r} twice. Give each name once.")
    return dict(named)
