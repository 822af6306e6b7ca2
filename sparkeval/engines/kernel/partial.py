"""Partial tables: the cells of some of the rows, as they leave a thread or a Spark task.

A partial is an Arrow table. Its columns are the dimensions, `Aggregation.key`, any exact keys, and the values.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Cells, concatenate, starts_of_runs
from sparkeval.core.plan import Aggregation
from sparkeval.engines.kernel.encoding import DictionaryEncoder
from sparkeval.engines.limits import most_combinations, too_many_combinations

_SHORT_DICTIONARY = 1000


class PendingCells:
    """Cells wait here until there are enough to be worth a sort. `size` counts their 8-byte numbers."""

    def __init__(self) -> None:
        self._waiting: list[Cells] = []
        self.size = 0

    def add(self, cells: Cells) -> None:
        self._waiting.append(cells)
        self.size += len(cells) * (len(cells.keys) + len(cells.values))

    def drain(self) -> Cells:
        waiting = concatenate(self._waiting)
        self._waiting, self.size = [], 0
        with np.errstate(all="ignore"):
            return waiting.regroup()


def dimension_names(table: Aggregation) -> list[str]:
    return [f"dimension_{index}" for index in range(len(table.dimensions))]


def key_names(table: Aggregation) -> list[str]:
    return [*dimension_names(table), "key", *table.exact]


def check_combinations(table: Aggregation, sorted_cells: Cells, share: float = 1) -> None:
    """Raises if the cells have too many combinations of dimensions. They may use `share` of the table's limit."""
    dimensions = [sorted_cells[name] for name in dimension_names(table)]
    if dimensions and starts_of_runs(*dimensions).sum() > most_combinations(table) * share:
        raise too_many_combinations(table)


def to_partial(table: Aggregation, cells: Cells, encoders: Sequence[DictionaryEncoder]) -> pa.Table:
    columns = cells.keys | cells.values
    for name, encoder in zip(dimension_names(table), encoders, strict=True):
        columns[name] = pa.DictionaryArray.from_arrays(cells[name].astype(np.int32), encoder.values, safe=False)
    return trimmed(pa.table(columns))


def trimmed(partial: pa.Table) -> pa.Table:
    """The table with the unused entries of long dictionaries removed, so that they are not sent along with it."""
    for place, column in enumerate(partial.columns):
        if pa.types.is_dictionary(column.type) and len((array := column.chunk(0)).dictionary) > _SHORT_DICTIONARY:
            is_used = np.zeros(len(array.dictionary), bool)
            is_used[indices := array.indices.to_numpy()] = True
            renumbered = (is_used.cumsum(dtype=np.int32) - 1).take(indices)
            array = pa.DictionaryArray.from_arrays(renumbered, array.dictionary.filter(pa.array(is_used)), safe=False)
            partial = partial.set_column(place, partial.column_names[place], array)
    return partial


def from_partial(table: Aggregation, partial: pa.Table, encoders: Sequence[DictionaryEncoder]) -> Cells:
    """The cells, with each dimension as ids from its encoder."""
    keys = {
        name: np.concatenate([np.empty(0, np.intp), *map(encoder.encode, partial[name].chunks)])
        for name, encoder in zip(dimension_names(table), encoders, strict=True)
    }
    values = {name: partial[name].to_numpy() for name in partial.column_names if name not in keys}
    return Cells(
        keys | {name: values.pop(name) for name in key_names(table) if name in values}, values, table.cell_type
    )
