"""Classes that are known by name: as a setting, and in runs that merge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparkeval.core import fields as read
from sparkeval.core.state import Classes, State, all_numbers, natural_order


def read_classes(name: str, value: Any) -> tuple[str, ...]:
    value = list(value) if isinstance(value, Iterator) else value
    classes: tuple[str, ...] = read.several(read.name_text)(name, value)
    if len(classes) < 2 or len(classes) != len(value):
        raise read.refuse(name, value, "a list of two or more labels, each given once")
    return classes


def matched_by_name(states: Sequence[State]) -> Sequence[State]:
    """The states, each with the classes of all."""
    names = tuple(dict.fromkeys(name for state in states for name in state.classes.names))
    if all(state.classes == Classes(names) for state in states):
        return states
    classes = Classes(tuple(sorted(names, key=natural_order)), all_numbers(names))
    return [_with_classes(state, classes) for state in states]


def _with_classes(state: State, classes: Classes) -> State:
    place = {name: index for index, name in enumerate(classes.names)}
    moved = np.array([place[name] for name in state.classes.names], np.intp)
    # The `rival` key of a sweep is 0 for the class itself, and else 1 + a class's place.
    places = dict.fromkeys(("class", "actual", "predicted", "baseline_predicted"), moved) | {
        "rival": np.append(0, moved + 1)
    }
    tables = {
        name: cells.with_keys(**{key: places[key][cells[key]] for key in cells.keys if key in places})
        for name, cells in state.tables.items()
    }
    return replace(state, classes=classes, tables=tables)
