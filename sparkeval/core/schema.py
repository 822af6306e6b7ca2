"""What a task can ask about the table before the scan."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from sparkeval.core.expr import Column, Step
from sparkeval.errors import SettingsError

NUMBERS = ("integer", "float", "decimal", "boolean")
LABELS = (*NUMBERS, "text")
VECTORS = ("array", "vector")
LISTS = ("array", "text_array")


class Field(NamedTuple):
    column: Column
    type_name: str
    # From Spark ML's column metadata.
    class_names: tuple[str, ...] = ()
    vector_length: int = 0


class Schema(Protocol):
    def find(self, setting: str, name: str) -> Field:
        """The column of that name, or else the SQL expression."""

    def usual_length(self, column: Column) -> int:
        """The most common length among a vector column's first rows, or 0 if it has none."""

    def first_rows(self, column: Column) -> Sequence[Any]:
        """The first thousand or so of a column's values that are not null."""

    def sample(self, columns: Sequence[Column]) -> list[list[Any]]:
        """Each column's values in the first ten thousand rows or so."""

    def derived(self, column: Column, step: Step) -> Column:
        """A column that is computed from another."""

    def map_keys(self, column: Column) -> Sequence[Any]:
        """Every key of a map column."""

    def commonest(self, column: Column) -> Sequence[Any]:
        """A column's most common values, for a message."""


def require(schema: Schema, setting: str, name: str, kinds: Sequence[str], wanted: str) -> Field:
    field = schema.find(setting, name)
    if field.column.kind not in kinds:
        raise SettingsError(
            f"{setting} must be {wanted}, but {name!r} is {field.type_name}. "
            "Name another column, or convert this one with a SQL expression such as CAST(... AS DOUBLE)."
        )
    return field
