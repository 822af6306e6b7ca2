"""Cuts a plan down to what one metric needs, which is all that `Evaluator` computes.

The metric is computed on an empty state that records which tables and sums are read. That is enough, because metrics
work on whole arrays and never branch on the data.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sparkeval.core.cells import Cells
from sparkeval.core.plan import Aggregation
from sparkeval.core.state import State
from sparkeval.settings import Settings

_Entry = TypeVar("_Entry")


class _DictThatRecordsReads(dict[str, _Entry]):
    def __init__(self, entries: Mapping[str, _Entry]) -> None:
        super().__init__(entries)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> _Entry:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def narrowing(settings: Settings, empty: State) -> Callable[[Aggregation], Aggregation | None]:
    """A function that cuts a table down to what the sole metric reads, and gives None if it reads none of it."""
    task, tables, sums = settings.lone_task, _DictThatRecordsReads(empty.tables), _DictThatRecordsReads[Any]({})
    if (cells := empty.tables.get("sums")) is not None:
        sums.update(cells.values)
        tables["sums"] = Cells(cells.keys, sums, cells.type)
    metric = task.catalogue[str(settings.sole_metric)]
    with np.errstate(all="ignore"):
        measurer = task.measurer(task, replace(empty, tables=tables), settings.confidence_level)
        for places in measurer.places(metric.level):
            metric.compute(places.subject)

    def narrowed(table: Aggregation) -> Aggregation | None:
        if table.is_kept and table.name not in tables.read:
            return None
        if table.name != "sums":
            return table
        wanted = {*sums.read, "weight", "weight_squared"}
        return table._replace(values={name: kept for name, kept in table.values.items() if name in wanted})

    return narrowed
