"""Columns that hold a list of labels in each row."""

from collections.abc import Sequence

from sparkeval.core import expr as f
from sparkeval.core.bound import BoundTask, named, not_missing
from sparkeval.core.expr import Column
from sparkeval.core.plan import Check
from sparkeval.core.schema import Field, Schema


def as_list(bound: BoundTask, role: str, column: Column) -> Column:
    """The column as lists, adding its check. Text such as "[a, b]", as in a CSV file, is parsed."""
    if column.kind != "text":
        bound.checks.append(not_missing(role, column))
        return column
    lists = bound.schema.derived(column, "list")
    bound.checks.append(Check(f.present(lists), 1, 1, f"{named(role, column)} is null, or no list like [a, b]"))
    return lists


def comparable(schema: Schema, columns: Sequence[Column]) -> list[Column]:
    """The columns in types that can be compared. If any holds text, the others are converted to text."""
    if not any(column.kind.startswith("text") for column in columns):
        return list(columns)
    return [column if column.kind.startswith("text") else schema.derived(column, "text") for column in columns]


def find_lists(schema: Schema, role: str, name: str) -> Field:
    """Finds a column of lists. One that is all null has no type, as before any label arrives, and is read as text."""
    field = schema.find(role, name)
    return field._replace(column=schema.derived(field.column, "text")) if field.type_name in ("null", "void") else field
