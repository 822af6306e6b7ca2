"""Binds a table that logged only each row's likeliest classes. The cost does not grow with the number of classes."""

from collections.abc import Mapping
from typing import Any

from sparkeval.core import expr as f
from sparkeval.core.bound import LARGEST, BoundTask, named, not_missing
from sparkeval.core.expr import Column
from sparkeval.core.lists import as_list, comparable
from sparkeval.core.plan import Check
from sparkeval.core.schema import LISTS, require
from sparkeval.errors import SettingsError
from sparkeval.tasks.classification.labels import as_number
from sparkeval.tasks.classification.probabilities import ROUNDING, log_loss

_SORT = "Sort both arrays so that the likeliest class comes first."


def bind_top_few(bound: BoundTask, label: Column, columns: Mapping[str, str]) -> tuple[Column, dict[str, Any]]:
    """One model's predicted label, and its inputs. A class that is not listed has probability 0."""
    schema = bound.schema
    given = require(schema, "top_labels", columns["top_labels"], (*LISTS, "text"), "an array of labels").column
    lists = as_list(bound, "top_labels", given)
    bound.checks.append(Check(f.length(lists), 1, LARGEST, f"{named('top_labels', given)} is empty"))
    ranked, wanted = comparable(schema, [lists, label])
    if (ranked, wanted) != (lists, label) and any(as_number(name) is None for name in bound.task.declared_classes):
        raise SettingsError(
            f"One of {named('label', label)} and {named('top_labels', given)} holds names, and the other numbers. "
            "Give both as names, or both as indices."
        )
    position = f.position(ranked, wanted)
    is_unlisted = position < 0
    inputs: dict[str, Any] = {
        "ahead": position + is_unlisted * 2.0**52,
        "listed": f.length(lists),
        "is_unlisted": is_unlisted,
    }
    if sql := columns.get("top_probabilities"):
        shares = require(schema, "top_probabilities", sql, ("array",), "an array of numbers").column
        name = named("top_probabilities", shares)
        bound.checks += [
            not_missing("top_probabilities", shares),
            Check(f.length(shares) - f.length(lists), 0, 0, f"{name} is not as long as {given.name!r}"),
            Check(f.outside(shares, -ROUNDING, 1 + ROUNDING), 0, 0, f"{name} has a value that is not in [0, 1]"),
            Check(f.rises(shares), 0, 0, f"{name} is not in falling order", _SORT),
        ]
        likelihood = f.clip(f.beside(shares, ranked, wanted), 0, 1)
        inputs |= {
            "top": f.clip(f.number(schema.derived(shares, "first")), 0, 1),
            "log_loss": log_loss(likelihood),
            "brier": f.power_sum(shares, 2) - likelihood * 2 + 1,
            "soundness": {"surplus": f.power_sum(shares, 1) - 1, "ruled_out": f.equal(likelihood, 0)},
        }
    return schema.derived(lists, "first"), inputs
