"""Tallies Arrow batches by a plan: with compiled loops, or with the interpreter where compiling would take longer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array, Cells
from sparkeval.core.expr import Expr
from sparkeval.core.plan import MAX_CLASSES, Aggregation, Plan
from sparkeval.engines.kernel import compiling
from sparkeval.engines.kernel.cell_source import tallying_loop
from sparkeval.engines.kernel.columns import Batch
from sparkeval.engines.kernel.common_values import common_values
from sparkeval.engines.kernel.encoding import DictionaryEncoder
from sparkeval.engines.kernel.interpreter import Interpreter
from sparkeval.engines.kernel.loop_source import StoredAs, marking_loop
from sparkeval.engines.kernel.loops import Loop, LoopInputs
from sparkeval.engines.kernel.paging import PagedCells
from sparkeval.engines.kernel.partial import PendingCells, check_combinations, dimension_names, to_partial
from sparkeval.engines.kernel.validity import DroppedRows, is_valid_row
from sparkeval.engines.limits import check_distinct_counts

# Memory budgets for the cells of compiled loops and of the interpreter, in 8-byte numbers for all of a plan's tables.
# They keep a worker under 1 GB.
_PAGED_NUMBERS = 50_000_000
_PENDING_NUMBERS = 10_000_000
# The interpreter gets through this many values in a fraction of the time that starting numba takes.
_MIN_VALUES_TO_COMPILE = 2**21
# Loops that this process has already compiled pay off sooner.
_MIN_VALUES_FOR_LOADED_LOOPS = 2**16

Partials = Iterator[tuple[int, pa.Table]]


class Kernel:
    """Turns batches into partial tables, each with its table's index in `plan.outputs()`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Why the rows were interpreted, if compiled loops would have been faster.
        self.obstacle: str | None = None

    def tally(self, batches: Iterable[Batch]) -> Partials:
        # Freeing a block this large raises glibc's mmap threshold, so that it reuses the memory of each batch's arrays
        # and does not hand it back to the system.
        np.empty(3_000_000)
        tasks = [_TaskKernel(plan, places) for plan, places in self._plan.parts()]
        batches = iter(batches)
        first_batches: list[Batch] = []
        if self._has_at_least(_MIN_VALUES_FOR_LOADED_LOOPS, first_batches, batches) and (
            self._has_at_least(_MIN_VALUES_TO_COMPILE, first_batches, batches)
            or all(kernel.has_loaded_loops(first_batches[0]) for kernel in tasks)
        ):
            self.obstacle = compiling.numba_obstacle()
            for kernel in () if self.obstacle else tasks:
                kernel.compile(first_batches[0])
        for batch in chain((first_batches.pop(0) for _ in range(len(first_batches))), batches):
            for kernel in tasks:
                yield from kernel.add(batch, 1 / len(tasks))
        for kernel in tasks:
            yield from kernel.drain()

    def _has_at_least(self, values: int, seen: list[Batch], batches: Iterator[Batch]) -> bool:
        """Whether the input has that many values. The batches that it takes to tell are added to `seen`."""
        found = sum(map(self._values_in, seen))
        while found < values and (batch := next(batches, None)):
            seen.append(batch)
            found += self._values_in(batch)
        return found >= values

    def _values_in(self, batch: Batch) -> int:
        return batch.rows * (len(batch.arrays) + self._plan.vector_length)


class _TaskKernel:
    """Tallies one of `Plan.parts`: the tables of one evaluation task that count the same things.

    `places` has the index of each of its outputs among those of the whole plan.
    """

    def __init__(self, plan: Plan, places: Sequence[int]) -> None:
        self._plan, self._places, self._outputs = plan, places, plan.outputs()
        self._vector_length = plan.vector_length
        self._is_valid = is_valid_row(plan)
        self._encoders = {dimension: DictionaryEncoder() for table in self._outputs for dimension in table.dimensions}
        self._slices = {dimension for table in plan.dropped for dimension in table.grouping}
        self._pending = [PendingCells() for _ in self._outputs]
        self._marking: Loop | None = None
        self._paged: list[PagedCells] = []
        self._dropped = DroppedRows(plan, self._pending[len(plan.tables) :])
        self._stored_as: dict[Expr, str] = {}

    @cached_property
    def _common(self) -> list[Expr]:
        return common_values(self._plan.tables)

    def _with_common(self, stored_as: StoredAs) -> StoredAs:
        return {**stored_as, **dict.fromkeys(self._common, "float64")}

    def has_loaded_loops(self, first_batch: Batch) -> bool:
        stored_as = _types_of(first_batch.by_member(self._plan.members_of).stored_numbers())
        marking = marking_loop(self._is_valid, stored_as, self._common)
        tallying = (tallying_loop(table, self._with_common(stored_as)) for table in self._plan.tables)
        return all(compiling.is_loaded(loop.text) for loop in chain([marking], tallying))

    def compile(self, first_batch: Batch) -> None:
        self._stored_as = _types_of(first_batch.by_member(self._plan.members_of).stored_numbers())
        self._marking = Loop(marking_loop(self._is_valid, self._stored_as, self._common))
        self._paged = [PagedCells(table, self._with_common(self._stored_as)) for table in self._plan.tables]

    def _stored_values(self, batch: Batch) -> dict[Expr, Array]:
        """The columns that the loops read without conversion, and empty arrays for the marking loop's common values.

        Once a column has a null or another type, the loops are compiled again to take it as doubles.
        """
        stored = {
            expr: array
            for expr, array in batch.stored_numbers().items()
            if self._stored_as.get(expr) == array.dtype.name
        }
        if len(stored) < len(self._stored_as):
            self._stored_as = _types_of(stored)
            self._marking = Loop(marking_loop(self._is_valid, self._stored_as, self._common))
            for paged in self._paged:
                paged.compile(self._with_common(self._stored_as))
        return stored | {expr: np.empty(batch.rows) for expr in self._common}

    def _run_loops(self, marking: Loop, inputs: LoopInputs, max_numbers: int) -> Partials:
        marking.run(inputs)
        sizes = [paged.size for paged in self._paged]
        for index, paged in enumerate(self._paged):
            # A table may take most of what is free, and always its even share.
            room = max(sizes[index] + (max_numbers - sum(sizes)) * 7 // 8, max_numbers // len(sizes))
            for cells in paged.add(inputs, room):
                yield from self._partials(index, [cells])
            sizes[index] = paged.size

    def _interpret(self, values: Interpreter, is_valid: Array) -> None:
        valid_rows = values if is_valid.all() else values.of_rows(np.flatnonzero(is_valid))
        for table, pending in zip(self._plan.tables, self._pending, strict=False) if valid_rows.rows else ():
            pending.add(valid_rows.cells(table))

    def add(self, batch: Batch, share_of_memory: float) -> Partials:
        """Tallies a batch. It yields cells only when it has to free memory."""
        batch = batch.by_member(self._plan.members_of)
        values = Interpreter(partial(self._read, batch), batch.rows, self._vector_length)
        if self._marking:
            inputs = LoopInputs(values, self._stored_values(batch))
            yield from self._run_loops(self._marking, inputs, int(_PAGED_NUMBERS * share_of_memory))
            is_valid = inputs.is_valid
        else:
            self._interpret(values, is_valid := values[self._is_valid] == 1)
        if not is_valid.all():
            self._dropped.add(values.of_rows(np.flatnonzero(~is_valid)))
        check_distinct_counts(self._plan, {dimension: len(self._encoders[dimension]) for dimension in self._slices})
        labels = [dimension for dimension in self._encoders if dimension not in self._slices]
        if any(len(self._encoders[dimension]) > MAX_CLASSES for dimension in labels):
            # Invalid rows may hold billions of labels. Those of valid rows are counted as they leave.
            yield from self.drain()
            self._encoders |= {dimension: DictionaryEncoder() for dimension in labels}
        elif sum(pending.size for pending in self._pending) > _PENDING_NUMBERS * share_of_memory:
            yield from self._drain_pending()

    def _read(self, batch: Batch, expr: Expr) -> Array:
        """A dimension's own values, of whatever type, are read as their ids."""
        values: Array = batch.read(expr)
        return self._encoders[expr].encode(values) if expr.op == "raw" else values

    def drain(self) -> Partials:
        """Yields all the cells that are held, and forgets them."""
        for index, paged in enumerate(self._paged):
            yield from self._partials(index, paged.drain())
        yield from self._drain_pending()

    def _drain_pending(self) -> Partials:
        self._dropped.count()
        for index, pending in enumerate(self._pending):
            yield from self._partials(index, [pending.drain()] if pending.size else [])

    def _partials(self, index: int, parts: Iterable[Cells]) -> Partials:
        table = self._outputs[index]
        encoders = [self._encoders[dimension] for dimension in table.dimensions]
        for cells in filter(len, parts):
            for name, dimension, encoder in zip(dimension_names(table), table.dimensions, encoders, strict=True):
                if dimension.op != "raw":
                    cells.keys[name] = encoder.encode(cells[name])
                if len(encoder) > MAX_CLASSES:
                    check_distinct_counts(self._plan, {dimension: len(np.unique(cells[name]))})
            check_combinations(table, cells)
            yield self._places[index], to_partial(table, cells, encoders)


def _types_of(arrays: Mapping[Expr, Array]) -> dict[Expr, str]:
    return {expr: array.dtype.name for expr, array in arrays.items()}


def gains_by_sharing(guest: Aggregation, host: Aggregation) -> bool:
    """Whether the kernel is faster if the guest table shares the host's cells.

    Sharing saves finding and counting each row a second time. But a table with no keys is summed in registers, which is
    faster still, and the score bins of slices are too many for the processor's cache.
    """
    if guest.grouping:
        return host.bin is None and not guest.codes
    return host.bin is not None and bool(guest.codes or guest.labels)
