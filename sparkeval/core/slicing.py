"""The groups that have their own metrics: models, time windows and slices."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from sparkeval.core import expr as f
from sparkeval.core.bound import not_missing
from sparkeval.core.expr import Expr
from sparkeval.core.plan import Check, Grouping
from sparkeval.core.schema import LABELS, Schema, require
from sparkeval.core.state import Group, joined, value_text
from sparkeval.core.windows import Windows
from sparkeval.errors import SettingsError
from sparkeval.settings import Settings

_SLICE_KINDS = (*LABELS, "date", "timestamp", "local_time")


class GroupingSet(NamedTuple):
    """One way to group the rows, as in SQL's GROUPING SETS: by country, say, or by country and day."""

    grouping: Grouping
    is_whole_table: bool
    # From a model and the values of the grouping's dimensions to their Group, or to None if they have no window.
    name: Callable[[str | None, tuple[Any, ...]], Group | None]


class Slicing:
    def __init__(self, settings: Settings, schema: Schema) -> None:
        self.checks: list[Check] = []
        self._model: Grouping = ()
        if settings.model:
            column = require(schema, "model", settings.model, _SLICE_KINDS, "a column of names").column
            self._model = (f.raw(column),)
            self.checks.append(not_missing("model", column))
        self._windows = Windows(settings.window, schema) if settings.window else None
        if self._windows:
            self.checks += self._windows.checks
        self.grouping_sets = [
            self._grouping_set(names, [self._slice(schema, name) for name in names], windows)
            for names in ((), *settings.slices)
            for windows in dict.fromkeys([None, self._windows])
        ]

    @staticmethod
    def _slice(schema: Schema, name: str) -> Expr:
        field = schema.find("slices", name)
        if field.column.kind not in _SLICE_KINDS:
            raise SettingsError(
                f"slices must hold single values, but {name!r} is {field.type_name}. Slice by one of its parts."
            )
        return f.raw(field.column)

    def _grouping_set(self, names: Sequence[str], columns: Sequence[Expr], windows: Windows | None) -> GroupingSet:
        grouping = tuple(dict.fromkeys([*self._model, *([windows.key] if windows else []), *columns]))
        key, places = joined(names), [grouping.index(column) for column in columns]

        # Cached, as it is called again for each table.
        @cache
        def name(model: str | None, values: tuple[Any, ...]) -> Group | None:
            span: tuple[int | None, int | None] = None, None
            if windows:
                if values[len(self._model)] is None:
                    return None
                span = windows.span(values[len(self._model)])
            model = value_text(values[0]) if self._model else model
            return Group(model, *span, key, joined([value_text(values[place]) for place in places]))

        return GroupingSet(grouping, not names and not windows, name)
