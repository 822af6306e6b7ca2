"""The Measurer, through which metrics read a state: as arrays with an entry for each group."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from sparkeval.core.binning import Binning
from sparkeval.core.cells import Array, Cells
from sparkeval.core.metric import Level
from sparkeval.core.monitoring import SCORE_DRIFT
from sparkeval.core.plan import BY_BUCKET, PENDING, WEIGHTLESS
from sparkeval.core.state import State
from sparkeval.stats.delta import sums_by_bucket
from sparkeval.stats.estimates import NAN, MissingStateError, Numbers, effective_rows
from sparkeval.stats.intervals import Confidence, Rows

if TYPE_CHECKING:
    from sparkeval.core.task import Task
    from sparkeval.settings import Settings

Columns = dict[str, Array]
# Every row of the input is counted in one of these.
COUNTS = ("rows", "rows_dropped", "rows_pending")
_MAX_CELL_SHARE, _FINEST_FOR_DRIFT = 0.02, 256


class Places(NamedTuple):
    """The positions at which metrics are computed in one call: the group, class and decision of each value."""

    # The argument of `Metric.compute`: the Measurer, or a helper such as a Decision.
    subject: Any
    group: Array
    class_index: Array | int = -1
    threshold: Numbers = NAN
    operating_point: str | None = None


Derived = Mapping[str, Callable[[Any], Array]]


class Measurer:
    """What a task's metrics share. Each part is worked out once, when a metric first asks for it."""

    # The table that holds each group's rows and squared weights.
    size_table: ClassVar[str] = "sums"
    # Sums that the scan skips, each with the function that derives it from others. The second set applies only to runs
    # with no weights.
    derived: ClassVar[Derived] = {}
    derived_without_weights: ClassVar[Derived] = {}

    def __init__(self, task: Task, state: State, confidence_level: float) -> None:
        self.task, self.state, self.confidence = task, state, Confidence(confidence_level)
        self.is_weighted, self.is_clustered = (
            "weight" in state.tables[self.size_table],
            self.size_table + BY_BUCKET in state.tables,
        )
        self.rows, self.weight = self.total(self.size_table, "rows"), self.total(self.size_table, "weight")
        self.weight_squared = self.total(self.size_table, "weight_squared")
        with np.errstate(all="ignore"):
            self.size = effective_rows(self.weight, self.weight_squared)

    def column(self, table: str, name: str) -> Array:
        try:
            return self.state.tables[table][self._kept_as(name)]
        except KeyError:
            raise MissingStateError from None

    def _kept_as(self, name: str) -> str:
        """With no weights, the sum of w² x equals the sum of w x, so only the latter is kept."""
        return name if self.is_weighted else name.replace("*weight", ".sum")

    def total(self, table: str, name: str, where: Array | float = 1.0) -> Array:
        """For each group, the sum of one of a table's values."""
        values = self.column(table, name) * where
        return self.state.sum_by_group(self.state.tables[table], values)

    def sum(self, name: str) -> Array:
        """For each group, one of the values that metrics' `needs` name, whether it is kept or derived."""
        name = self._kept_as(name)
        if name == "weight_squared":
            return self.weight_squared
        if name == "max_weight" and not self.is_weighted:
            return np.ones(len(self.rows))
        derive = self.derived.get(name) or (None if self.is_weighted else self.derived_without_weights.get(name))
        return derive(self) if derive else self.total("sums", name)

    def by_bucket(self, table: str, name: str, where: Array | float = 1.0) -> Array:
        """The sum of a table's value for each group and bucket of clusters."""
        values = self.column(table + BY_BUCKET, name) * where
        cells = self.state.tables[table + BY_BUCKET]
        return sums_by_bucket(cells["group"], cells["bucket"], values, len(self.rows))

    @cached_property
    def bucket_weight(self) -> Array:
        return self.by_bucket(self.size_table, "weight")

    @property
    def all_rows(self) -> Rows:
        by_bucket = self.bucket_weight if self.is_clustered else None
        return Rows(self.weight, self.weight_squared, self.weight_squared / self.weight, by_bucket)

    def split(self, weight: str, squares: str) -> tuple[Rows, Rows]:
        """The two sides of a proportion: the rows that the sums `weight` and `squares` count, and all the others."""
        by_bucket = self.by_bucket("sums", weight) if self.is_clustered else None
        return Rows.split(self.all_rows, self.sum(weight), self.sum(squares), by_bucket)

    @property
    def pending_cells(self) -> list[Cells]:
        """The table of the rows that have no label yet, as a list that is empty if there are none."""
        return [*filter(None, [self.state.tables.get("pending")])]

    @cached_property
    def is_dropped(self) -> Array:
        """Which cells of the "dropped" table count invalid rows, and not weightless or pending ones."""
        return ~(self._is_left_out_as(WEIGHTLESS) | self._is_left_out_as(PENDING))

    def _is_left_out_as(self, wanted: str) -> Array:
        is_wanted = np.array([reason == wanted for reason in self.state.reasons], bool)
        return is_wanted.take(self.state.tables["dropped"]["reason"])

    @cached_property
    def sizes(self) -> Columns:
        kinds = self._is_left_out_as(WEIGHTLESS), self.is_dropped, self._is_left_out_as(PENDING)
        weightless, dropped, pending = (self.total("dropped", "rows", cells) for cells in kinds)
        return {"rows": self.rows + weightless, "weight": self.weight, "rows_dropped": dropped, "rows_pending": pending}

    @cached_property
    def counts(self) -> dict[str, int]:
        """The whole table's rows. Models that share their rows count them once."""
        totals = {name: self.sizes[name][self.state.is_whole_table].sum() for name in COUNTS}
        return {name: int(total) // len(self.task.models) for name, total in totals.items()}

    # What a task may add.

    def places(self, level: Level) -> Iterator[Places]:
        yield Places(self, np.arange(len(self.rows)))

    def unseen(self, term: str) -> Numbers:
        """How much one more row of a rare kind, such as a rare label, would add to the term's sum.

        A sample may have no such row, so intervals allow for one.
        """
        return 0.0

    @property
    def classes(self) -> tuple[str, ...]:
        return self.state.classes.names

    @property
    def class_identities(self) -> Sequence[str]:
        """The names by which classes are matched with those of a reference run."""
        return self.classes

    @property
    def facts(self) -> dict[str, str]:
        """The task's own entries for `result.info`."""
        return {}

    def table(self, name: str) -> Columns | None:
        """The columns of one of the result's tables, such as confusion or curves, if the task has it."""
        return None

    @property
    def is_exact(self) -> bool:
        """Whether a read that keeps every distinct value would change nothing."""
        ranges = (cells.range(name) for cells in self.state.tables.values() for name in cells.type.ranges)
        return all(np.array_equal(*ends) for ends in ranges)

    def refined(self, binning: Binning, settings: Settings) -> Binning | None:
        """Finer bins for another read, if some error bound is too wide.

        By default, that is when a gate tests drift and the scores crowd into a few cells, as 1000.1 to 1000.2 would.
        """
        is_gated = any(gate.condition.metric in SCORE_DRIFT for gate in settings.gates)
        if not (is_gated and self.score_cells() and binning.fineness < _FINEST_FOR_DRIFT):
            return None
        tables = [*self.score_cells(), *self.pending_cells]
        rows = sum(self.state.sum_by_group(cells, cells["rows"]) for cells in tables)
        most_rows = np.maximum(rows * _MAX_CELL_SHARE, np.sqrt(rows))
        is_crowded = (np.less(*cells.range("score")) & (cells["rows"] > most_rows[cells["group"]]) for cells in tables)
        return binning._replace(fineness=binning.fineness * 16) if any(map(np.any, is_crowded)) else None

    # What `analysis` reads for the metrics that the task lists as `monitored`.

    def score_cells(self) -> list[Cells]:
        """Tables of the labelled rows' scores, whose cells know their range. They may have a `class` key."""
        return []

    def class_cells(self, role: Literal["actual", "predicted"]) -> list[Cells]:
        """Tables with a `class` key, which count the labels or the predictions. Predictions include pending rows."""
        return []

    def shared_decisions(self) -> Iterator[Places]:
        """The places of the level "decision", with the whole table's threshold applied to every slice and window."""
        return iter(())
