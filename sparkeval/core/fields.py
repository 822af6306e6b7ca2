"""How a setting is declared, and the readers that check and normalise its value.

The readers take values as Python, YAML and the command line give them, so a number may arrive as text
and a single entry may stand in for a list.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, field, fields
from datetime import date
from typing import Any, TypeVar

import numpy as np

from sparkeval.errors import SettingsError, suggestion

Label = str | int | float | bool
Columns = str | Sequence[str] | Mapping[Any, str]
Reader = Callable[[str, Any], Any]
_Declared = TypeVar("_Declared", bound="Declared")


def setting(read: Reader, meaning: str, default: Any = MISSING, *, repeats: bool = False, **more: Any) -> Any:
    """Declares a dataclass field, which Python, job files, the command line and the docs all read.

    `read` checks and normalises a value, and `meaning` is the help text. `repeats` lets the flag be given several
    times. `more` may hold:

    - `holds`: the field names columns, which hold this kind of value.
    - `per_model`: it may name a column for each model.
    - `keyed_by`: it may be a dict of columns, and the flag's help calls the keys this.
    - `defines`: it must be equal in a run and its reference.
    - `may_differ`: it need not be equal in runs that merge.
    """
    return field(default=default, metadata={"read": read, "meaning": meaning, "repeats": repeats, **more})


class Declared:
    """The base of frozen dataclasses whose fields come from `setting`."""

    def __post_init__(self) -> None:
        for declared in fields(self):  # type: ignore[arg-type]
            value = getattr(self, declared.name)
            if value is None and declared.default is not MISSING:
                value = declared.default
            if value is not None or declared.default is MISSING:
                value = declared.metadata["read"](declared.name, value)
            object.__setattr__(self, declared.name, value)

    @classmethod
    def from_mapping(cls: type[_Declared], values: Mapping[str, Any]) -> _Declared:
        """Build from plain data, refusing unknown keys with a suggestion."""
        declared = {entry.name: entry for entry in fields(cls)}  # type: ignore[arg-type]
        for key in values:
            if key not in declared:
                raise SettingsError(f"Unknown setting {key!r}. {suggestion(key, declared)}")
        for name, entry in declared.items():
            if entry.default is MISSING and name not in values:
                raise SettingsError(f"{cls.__name__} needs the setting {name!r}: {entry.metadata['meaning']}.")
        return cls(**values)

    def to_mapping(self) -> dict[str, Any]:
        """Plain data that JSON can hold and `from_mapping` reads back."""
        return {entry.name: _plain(getattr(self, entry.name)) for entry in fields(self)}  # type: ignore[arg-type]


def _plain(value: Any) -> Any:
    if isinstance(value, Declared):
        return value.to_mapping()
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return [_plain(entry) for entry in value] if isinstance(value, tuple) else value


def refuse(name: str, value: Any, wanted: str) -> SettingsError:
    return SettingsError(f"{name} must be {wanted}, but is {value!r}.")


def label_text(value: object) -> str:
    """A label or slice value as results show it, so that 4 and 4.0 are one label."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    return str(value)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise refuse(name, value, "text")
    return value


def column(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise refuse(name, value, "a column name or a SQL expression, as text")
    return value


def label(name: str, value: Any) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, Label):
        raise refuse(name, value, "a label: text, a number or a boolean")
    return value


def name_text(name: str, value: Any) -> str:
    return label_text(label(name, value))


def run_id_text(value: Any) -> str:
    return name_text("run_id", value.isoformat() if isinstance(value, date) else value)


def switch(name: str, value: Any) -> bool:
    if isinstance(value, bool | str) and str(value).lower() in ("true", "yes", "false", "no"):
        return str(value).lower() in ("true", "yes")
    raise refuse(name, value, "true or false")


def one_of(*choices: str) -> Reader:
    def read(name: str, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise SettingsError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")
        return value.lower()

    return read


def number(wanted: str = "a finite number", accepts: Callable[[float], bool] = math.isfinite) -> Reader:
    def read(name: str, value: Any) -> float:
        with suppress(TypeError, ValueError):
            if not isinstance(value, bool) and accepts(float(value)):
                return float(value)
        raise refuse(name, value, wanted)

    return read


def whole(least: int) -> Reader:
    read = number(f"a whole number of at least {least}", lambda value: value >= least and value.is_integer())

    def read_exactly(name: str, value: Any) -> int:
        rounded = read(name, value)
        # An Iceberg snapshot's id has more digits than a float keeps.
        return int(value) if str(value).isdecimal() else int(rounded)

    return read_exactly


def several(read_entry: Reader) -> Reader:
    """A reader of a list, in which an entry that is repeated counts once."""

    def read(name: str, value: Any) -> tuple[Any, ...]:
        alone = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
        return tuple(dict.fromkeys(read_entry(name, entry) for entry in ([value] if alone else value)))

    return read


def named_columns(name: str, value: Any) -> str | dict[str, str]:
    """One column, or several by name. In a list each column is its own name."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return column(name, value)
    if isinstance(value, Mapping):
        named = {name_text(name, key): column(name, entry) for key, entry in value.items()}
    else:
        value = list(value)
        named = {column(name, entry): entry for entry in value}
    if not named or len(named) < len(value):
        raise refuse(name, value, "one or more columns, each named once")
    return named


def column_or_columns_by_class(name: str, value: Any) -> str | dict[str, str]:
    if not isinstance(value, str | Mapping):
        raise refuse(name, value, "one column, or a dict of class to column")
    return named_columns(name, value)


def instance_of(declared: type[Declared], read_first_field: Reader) -> Reader:
    """A reader that takes an instance, a dict of its fields, or its first field alone, as "mae < 5" is for a Gate."""

    def read(name: str, value: Any) -> Declared:
        if isinstance(value, Mapping):
            return declared.from_mapping(value)
        return value if isinstance(value, declared) else declared(read_first_field(name, value))  # type: ignore[call-arg]

    return read


def is_nested(value: Any) -> bool:
    """Whether it is a dict of dicts, as where each model has several columns."""
    return isinstance(value, Mapping) and bool(value) and all(isinstance(entry, Mapping) for entry in value.values())


def by_model(columns: Columns | None) -> dict[str | None, str]:
    """A task's `score` or `prediction` by model name. A lone column's model has no name."""
    if isinstance(columns, Mapping):
        return dict(columns)
    return {None: columns} if isinstance(columns, str) else {}
