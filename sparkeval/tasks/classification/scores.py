"""Binds a score for each class: from a column of arrays, Vectors or maps, or from a column for each class."""

from collections.abc import Callable, Mapping

from sparkeval.core import expr as f
from sparkeval.core.bound import BoundTask, finite, has_length, named, not_missing
from sparkeval.core.expr import Expr
from sparkeval.core.fields import label_text
from sparkeval.core.schema import NUMBERS, VECTORS, Field, Schema, require
from sparkeval.core.state import Classes, all_numbers, natural_order
from sparkeval.errors import SettingsError, listed
from sparkeval.tasks.classification.probabilities import is_probability


def numbered_classes(schema: Schema, vector: Field) -> tuple[str, ...]:
    """The names "0", "1", "2" ... for the elements of a vector column."""
    # A table with no rows shows no length, and any will do.
    return tuple(map(str, range(vector.vector_length or schema.usual_length(vector.column) or 2)))


def bind_scores(
    bound: BoundTask,
    given: str | Mapping[str, str],
    names: tuple[str, ...],
    numbered: Callable[[Field], tuple[str, ...]],
    score_type: str = "probability",
    advice: str = "",
) -> tuple[Expr, Classes]:
    """The vector of scores and its classes. If `names` is empty, `numbered` names an array's elements."""
    schema, is_ordered = bound.schema, True
    if isinstance(given, Mapping):
        names = names or tuple(given)
        if set(names) != set(given):
            raise SettingsError(f"probabilities has the classes {listed(given)}, but label has {listed(names)}.")
        name = "a probability" if score_type == "probability" else "a score"
        fields = [require(schema, "probabilities", given[entry], NUMBERS, "a number") for entry in names]
        vector = f.stack(f.number(field.column) for field in fields)
    else:
        field = require(schema, "probabilities", given, (*VECTORS, "map"), "an array, a Vector or a map")
        column, name = field.column, named("probabilities", field.column)
        if column.kind != "map":
            names = names or numbered(field)
            bound.checks += has_length("probabilities", column, len(names))
        elif score_type != "probability":
            raise SettingsError(
                f"{name} is a map, in which a class that is absent would have no {score_type} score. "
                "Give an array, or a column for each class."
            )
        else:
            bound.checks.append(not_missing("probabilities", column))
            if not names:
                names = tuple(sorted(map(label_text, schema.map_keys(column) or (0, 1)), key=natural_order))
                is_ordered = all_numbers(names)
        vector = f.vector(column, names)
    bound.checks += finite(name, vector)
    bound.checks += [is_probability(name, vector, advice)] if score_type == "probability" else []
    return vector, Classes(names, is_ordered)
