"""A ranking task's state, as its metrics and charts read it. The state's own rows are queries."""

from __future__ import annotations

from copy import copy
from functools import cached_property

import numpy as np

from sparkeval.core.cells import Array, Cells
from sparkeval.core.measurer import Columns, Measurer
from sparkeval.core.state import State
from sparkeval.core.task import Task
from sparkeval.stats.estimates import effective_rows

# The term that is 1 for a query that counts in the means, and 0 for one that is skipped.
SCORED = "scored"


def kept_as(name: str) -> str:
    """The name of the stored sum that equals this one: "ndcg*scored" is "ndcg*weight".

    A skipped query adds 0 to every sum, so multiplying by `SCORED` changes nothing.
    """
    if name == f"{SCORED}.squares":
        return f"{SCORED}*weight"
    others = [part for part in name.split("*") if part != SCORED]
    return f"{others[0]}*weight" if name.count("*") == len(others) == 1 and others != ["weight"] else name


def noted(counts: Array, one: str, several: str) -> dict[int, str]:
    """A note such as "3 queries" for each group whose count is not 0."""
    return {
        int(group): f"{counts[group]:,.0f} {one if counts[group] == 1 else several}" for group in np.flatnonzero(counts)
    }


def _with_a_score(cells: Cells) -> Cells:
    return cells.take(cells["has_score"] == 1)


class RankingMeasurer(Measurer):
    def __init__(self, task: Task, state: State, confidence_level: float) -> None:
        super().__init__(task, state, confidence_level)
        self._table_rows = self.total("sums", "table_rows")

    def sum(self, name: str) -> Array:
        return super().sum(kept_as(name))

    def among(self, term: str) -> RankingMeasurer:
        """A copy whose sample size counts only the queries to which the term gives weight."""
        sample = copy(self)
        sample.size = effective_rows(self.sum(f"{term}.sum"), self.sum(f"{term}.squares"))
        if self.is_clustered:
            sample.bucket_weight = self.by_bucket("sums", f"{term}.sum")
        return sample

    def score_cells(self) -> list[Cells]:
        return [_with_a_score(cells) for name, cells in self.state.tables.items() if name == "top_scores"]

    @property
    def pending_cells(self) -> list[Cells]:
        return [*map(_with_a_score, super().pending_cells)]

    @cached_property
    def sizes(self) -> Columns:
        """The sizes, with `rows` counting the input's rows and not its queries."""
        sizes = super().sizes
        return sizes | {"rows": sizes["rows"] - self.rows + self._table_rows}

    @cached_property
    def unscored_notes(self) -> dict[int, str]:
        unscored = self.total("sums", "unscored_rows")
        return noted(unscored, "row with no score counts as not retrieved", "rows with no score count as not retrieved")
