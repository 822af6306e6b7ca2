"""Finds the rows of a result that a user's keys name."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array
from sparkeval.core.state import Group, joined, value_text
from sparkeval.errors import MAX_VALUES_SHOWN, ResultLookupError, listed
from sparkeval.settings import Settings


def _slice_of(values: Mapping[str, Any], settings: Settings) -> tuple[str | None, str | None]:
    for names in settings.slices_named(values) if isinstance(values, Mapping) else ():
        return joined(names), joined([value_text(values[name]) for name in names])
    raise ResultLookupError(
        f"slice is {values!r}, but must be a dict of values for one of the slices: {listed(settings.slices) or 'none'}."
    )


def _instant(moment: str | date, settings: Settings) -> float:
    """A date, or a time that carries no zone, is on the windows' own clock."""
    try:
        if not isinstance(moment, datetime):
            moment = datetime.fromisoformat(str(moment).replace("Z", "+00:00"))
    except ValueError:
        raise ResultLookupError(f"window is {moment!r}, but must be a date or time such as '2027-01-31'.") from None
    zone = ZoneInfo(settings.window.timezone if settings.window else "UTC")
    return datetime.combine(moment.date(), moment.time(), moment.tzinfo or zone).timestamp()


def groups_named(
    groups: Sequence[Group],
    settings: Settings,
    slice: Mapping[str, Any] | None,
    window: str | date | None,
    model: Any,
) -> Array:
    """The groups of that slice and window. Without them, those of the whole table and all time."""
    wanted = _slice_of(slice, settings) if slice else (None, None)
    instant = None if window is None else _instant(window, settings)

    def is_named(group: Group) -> bool:
        if (group.slice_key, group.slice_value) != wanted or (model is not None and group.model != value_text(model)):
            return False
        if instant is None or group.window_start is None or group.window_end is None:
            return instant is None and group.window_start is None
        return group.window_start <= instant < group.window_end

    return np.array([is_named(group) for group in groups], bool)


def narrowed(columns: Mapping[str, Array], rows: Array, keys: Mapping[str, float | None]) -> Array:
    """The rows that match the keys. For a key that is None, rows where it is null are preferred if there are any."""
    for name, wanted in keys.items():
        rows = rows if wanted is None else rows[columns[name][rows] == wanted]
    for name in (name for name, wanted in keys.items() if wanted is None):
        keys_found = columns[name][rows]
        is_null = np.isnan(keys_found) if name == "threshold" else keys_found < 0
        rows = rows[is_null] if is_null.any() else rows
    return rows


def choices_in(table: pa.Table) -> str:
    keys = [name for name in ("model", "class_name", "operating_point", "threshold") if name in table.column_names]
    rows = [{name: value for name, value in row.items() if value is not None} for row in table.select(keys).to_pylist()]
    choices = list(dict.fromkeys(", ".join(f"{name}={value}" for name, value in row.items()) for row in rows))
    if len(choices) > MAX_VALUES_SHOWN:
        return f"{len(choices):,} choices of {' and '.join(dict.fromkeys(name for row in rows for name in row))}"
    return listed(choices)
