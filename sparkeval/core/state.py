"""The state that a scan leaves, and how states merge."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from sparkeval.core.cells import Array, Cells, concatenate, sort_into_runs
from sparkeval.core.fields import label_text
from sparkeval.errors import check_same

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Group(NamedTuple):
    """A set of rows that has its own metrics. The window's ends are seconds since 1970."""

    model: str | None = None
    window_start: int | None = None
    window_end: int | None = None
    slice_key: str | None = None
    slice_value: str | None = None


class Classes(NamedTuple):
    """What a state's class keys index."""

    names: tuple[str, ...] = ()
    are_ordered: bool = True


NO_CLASSES = Classes()


class SearchValue(NamedTuple):
    """One value of a searched column: text, a number, or None for null."""

    column: str
    value: str | float | None
    # If so, the value is the lower edge of a cell of the grid that numbers are cut on.
    is_cut: bool = False


class Part(NamedTuple):
    """Cells of the named table, whose `group` key indexes `groups`."""

    name: str
    groups: Sequence[Group]
    cells: Cells


def value_text(value: Any) -> str | None:
    """A slice's value as results show it."""
    if isinstance(value, Decimal):
        return format(value.normalize(), "f")
    if isinstance(value, datetime) and value.utcoffset() not in (None, timedelta(0)):
        value = value.astimezone(timezone.utc)
    if isinstance(value, date):
        return value.isoformat()
    return None if value is None else label_text(value)


def joined(parts: Sequence[str | None]) -> str | None:
    """A slice's key or value as one text: "DE" for one column, and '["DE", "phone"]' for a cross."""
    if len(parts) > 1:
        return json.dumps(list(parts), ensure_ascii=False)
    return parts[0] if parts else None


def baseline_twins(groups: Sequence[Group], baseline: str | None) -> Array:
    """For each group, the baseline's group of the same slice and window, or -1."""
    place = {group: index for index, group in enumerate(groups)}
    return np.array([place.get(Group(baseline, *group[1:]), -1) for group in groups], np.intp)


def natural_order(text: str | None) -> tuple[int, float, str]:
    """Numbers by value, then other text, then null."""
    if text is None:
        return 2, 0, ""
    return (0, float(text), text) if _NUMBER.fullmatch(text) else (1, 0, text)


def all_numbers(names: Iterable[str]) -> bool:
    return all(_NUMBER.fullmatch(name) for name in names)


@dataclass(frozen=True)
class State:
    """Tables of cells, each sorted by a `group` key that indexes `groups`.

    Bins are not kept: a cell of a sweep is known by the range of scores that it holds, whatever grid made it.
    """

    groups: Sequence[Group]
    tables: dict[str, Cells]
    classes: Classes = NO_CLASSES
    # The `reason` key of the dropped table indexes these.
    reasons: tuple[str, ...] = ()
    # The type of the cluster column: "numbers", "text" or "dates". Merged runs must agree in it, as the number 7 and
    # the text "7" hash to different buckets.
    cluster_ids: str | None = None
    # The `first` and `second` keys of the search table index these.
    search_values: tuple[SearchValue, ...] = ()

    @classmethod
    def of(cls, parts: Sequence[Part], models: Sequence[str | None], baseline: str | None, **facts: Any) -> State:
        """Gather parts. Groups are sorted, with the named models first in their order."""
        distinct = dict.fromkeys(group for part in parts for group in part.groups)
        if baseline is not None and baseline not in models:
            # A challenger with no rows where the baseline has some gets an empty group, so that the gap shows.
            present = {group.model for group in distinct} - {None}
            covered = [group for group in distinct if group.model == baseline]
            distinct |= dict.fromkeys(group._replace(model=model) for model in present for group in covered)
        texts = {text for group in distinct for text in (group.model, group.slice_value)}
        order = {text: natural_order(text) for text in texts}
        model_place = {model: place for place, model in enumerate(models)}
        groups = sorted(
            distinct,
            key=lambda group: (
                model_place.get(group.model, len(models)),
                order[group.model],
                group.window_start is not None,
                group.slice_key or "",
                order[group.slice_value],
                group.window_start or 0,
            ),
        )
        place = {group: index for index, group in enumerate(groups)}
        gathered: dict[str, list[Cells]] = {}
        for name, part_groups, cells in parts:
            places = np.array([place[group] for group in part_groups], np.intp)
            gathered.setdefault(name, []).append(cells.with_keys(group=places[cells["group"]]))
        return cls(groups, {name: _sorted_by_group(concatenate(cells)) for name, cells in gathered.items()}, **facts)

    @cached_property
    def is_whole_table(self) -> Array:
        return np.array([group.slice_key is None and group.window_start is None for group in self.groups], bool)

    @cached_property
    def whole_table_of(self) -> Array:
        """For each group, the group of all its model's rows."""
        place = {self.groups[index].model: index for index in np.flatnonzero(self.is_whole_table).tolist()}
        return np.array([place[group.model] for group in self.groups], np.intp)

    def is_whole_table_of(self, model: str | None) -> Array:
        return np.array([group == Group(model) for group in self.groups], bool)

    def with_crosses_as(self, slices: Sequence[Sequence[str]]) -> State:
        """The same state, with the columns of each cross in the order that `slices` gives them."""
        orders = {frozenset(names): names for names in slices if len(names) > 1}
        kept = {joined(names) for names in slices} | {None}

        def reordered(group: Group) -> Group:
            values = dict(zip(json.loads(str(group.slice_key)), json.loads(str(group.slice_value)), strict=True))
            names = orders[frozenset(values)]
            return group._replace(slice_key=joined(names), slice_value=joined([values[name] for name in names]))

        return replace(self, groups=[group if group.slice_key in kept else reordered(group) for group in self.groups])

    def of_groups(self, is_kept: Array) -> State:
        place = np.cumsum(is_kept) - 1
        kept = {name: cells.take(is_kept[cells["group"]]) for name, cells in self.tables.items()}
        tables = {name: cells.with_keys(group=place[cells["group"]]) for name, cells in kept.items()}
        return replace(self, groups=[*compress(self.groups, is_kept)], tables=tables)

    def sum_by_group(self, cells: Cells, values: Array) -> Array:
        return np.bincount(cells["group"], values, len(self.groups)).astype(float)


def _sorted_by_group(cells: Cells) -> Cells:
    if not cells.type.ranges:
        return cells.regroup(["group", *(name for name in cells.keys if name != "group")])
    group = cells["group"]
    return cells if np.all(group[1:] >= group[:-1]) else cells.take(sort_into_runs([group])[0])


def merge_states(states: Sequence[State], models: Sequence[str | None], baseline: str | None) -> State:
    """The state of all the rows. Class keys must mean the same in each; the first gives the classes' names."""
    reasons = tuple(sorted({reason for state in states for reason in state.reasons}))
    search_values = {value: None for state in states for value in state.search_values}
    search_place = {value: index for index, value in enumerate(search_values)}
    parts = []
    for state in states:
        new_places = {"reason": np.array([reasons.index(reason) for reason in state.reasons], np.intp)}
        new_places["first"] = new_places["second"] = np.array([*map(search_place.get, state.search_values)], np.intp)
        for name, cells in state.tables.items():
            # A run with no table of pending rows has none. Any other table that a run lacks is unknown.
            if name == "pending" or all(name in other.tables for other in states):
                renumbered = {key: new_places[key][cells[key]] for key in cells.keys if key in new_places}
                parts.append(Part(name, state.groups, cells.with_keys(**renumbered)))
    check_same("the type of cluster", [state.cluster_ids for state in states])
    facts = {"classes": states[0].classes, "reasons": reasons, "cluster_ids": states[0].cluster_ids}
    merged = State.of(parts, models, baseline, search_values=tuple(search_values), **facts)
    return replace(merged, tables={name: join_matching_ranges(cells) for name, cells in merged.tables.items()})


def join_matching_ranges(cells: Cells) -> Cells:
    """Joins the cells whose ranges of scores match, so that a year's merged state is little larger than a day's.

    Two ranges match if their ends have the same common prefix of bits, which means that the same aligned power-of-two
    interval is the smallest to hold each. In integers, [9, 14] and [11, 12] match, as both need [8, 16).

    Their union needs that interval too. So the order of merging does not matter, and ranges cannot keep growing, as
    they would if all that overlap were joined.
    """
    if not cells.type.ranges:
        return cells
    keys = {
        f"{name}_{part}": key
        for name in cells.type.ranges
        for part, key in enumerate(_common_prefix(*cells.range(name)))
    }
    joined = cells.keyed(**{"group": cells["group"]} | cells.keys | keys).regroup()
    return joined.keyed(**{name: joined[name] for name in cells.keys})


def _common_prefix(low: Array, high: Array) -> tuple[Array, Array]:
    """The leading bits that a range's ends share, and how many bits follow them."""
    low_bits, high_bits = (low + 0.0).view(np.uint64), (high + 0.0).view(np.uint64)
    differing = low_bits ^ high_bits
    for shift in (1, 2, 4, 8, 16, 32):
        differing |= differing >> np.uint64(shift)
    return (low_bits | differing).view(np.int64), np.frexp(differing.astype(float))[1]
