"""The slices that the search tries: each value or range of a searched column."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.core.fields import label_text
from sparkeval.core.search import GRID, MAX_UNCUT_NUMBERS
from sparkeval.core.state import SearchValue, natural_order

# Neighbouring cells of the grid are joined until a range holds this share of the rows.
_MIN_RANGE_SHARE = 0.02


class Slices(NamedTuple):
    # For each of the state's search values, its slice. Slices are numbered in the order of their columns.
    of_value: Array
    # For each slice, its column's place and its value as results show it.
    column: Array
    names: list[str | None]


def slices_of(values: Sequence[SearchValue], rows: Array, columns: Sequence[str]) -> Slices:
    """`rows` has the rows of each value."""
    of_value, column_of, names = np.zeros(len(values), np.intp), [], list[str | None]()
    for place, column in enumerate(columns):
        own = {at: entry for at, entry in enumerate(values) if entry.column == column}
        numbers = {at: entry.value for at, entry in own.items() if isinstance(entry.value, float)}
        is_cut = len(numbers) > MAX_UNCUT_NUMBERS or any(entry.is_cut for entry in own.values())
        texts = {at: None if entry.value is None else label_text(entry.value) for at, entry in own.items()}
        texts |= _ranges(numbers, rows) if is_cut else {}
        ordered = {name: len(names) + at for at, name in enumerate(sorted(set(texts.values()), key=natural_order))}
        of_value[list(texts)] = [ordered[name] for name in texts.values()]
        names += ordered
        column_of += [place] * len(ordered)
    return Slices(of_value, np.array(column_of, np.intp), names)


def _ranges(numbers: Mapping[int, float], rows: Array) -> dict[int, str | None]:
    """The name of each number's range."""
    cell_of = {at: bisect_right(GRID, number) - 1 for at, number in numbers.items()}
    sizes = np.bincount(list(cell_of.values()), rows[list(cell_of)], len(GRID))
    name_of = {cell: _name(first, last) for first, last in _cell_spans(sizes) for cell in range(first, last + 1)}
    return {at: name_of.get(cell) for at, cell in cell_of.items()}


def _cell_spans(sizes: Array) -> Iterator[tuple[int, int]]:
    """The first and the last cell of each range. The last range may be smaller than the others."""
    used, held, first = np.flatnonzero(sizes).tolist(), 0.0, 0
    for cell in used:
        first, held = first if held else cell, held + sizes[cell]
        if held >= _MIN_RANGE_SHARE * sizes.sum() or cell == used[-1]:
            yield first, cell
            held = 0


def _name(first: int, last: int) -> str:
    """Such as [200, 300). The grid's edge just above 0 is written as an open or a closed end at 0."""
    zero = GRID.index(0.0)
    if first == last == zero:
        return "0"
    low = {0: "(-inf", zero + 1: "(0"}.get(first) or f"[{label_text(GRID[first])}"
    high = {len(GRID) - 1: "inf)", zero: "0]"}.get(last) or f"{label_text(GRID[last + 1])})"
    return f"{low}, {high}"
