"""Ranks input that has a row for each item, and reduces it to a row for each query."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array
from sparkeval.core.expr import Expr
from sparkeval.core.plan import Check
from sparkeval.core.queries import column_of
from sparkeval.engines.kernel.columns import Batch
from sparkeval.engines.kernel.interpreter import Interpreter
from sparkeval.engines.queries import places
from sparkeval.engines.queries.stage import FAILURE, Stage


def numbered(values: pa.Array) -> tuple[Array, int]:
    """Numbers the distinct values from 0, null included. Returns each row's number, and how many are distinct."""
    if pa.types.is_floating(values.type):
        # Adding 0 turns -0 into 0.
        values = pa.array(values.to_numpy(zero_copy_only=False) + 0.0, from_pandas=True)
    encoded = values.dictionary_encode("encode")
    return encoded.indices.to_numpy().astype(np.intp), len(encoded.dictionary)


def is_within(check: Check, values: Array) -> Array:
    return (values >= check.low) & (values <= check.high)


class Items:
    """A batch that holds every item of each of its queries."""

    def __init__(self, stage: Stage, batch: Batch) -> None:
        self._stage, self._batch, self._values = stage, batch, Interpreter(batch.read, batch.rows)
        self._query, self._count = numbered(batch.arrays[stage.key[0]])
        for column in stage.key[1:]:
            part, parts = numbered(batch.arrays[column])
            self._query, self._count = numbered(pa.array(self._query * parts + part))
        # The index of one row of each query.
        self._examples = np.empty(self._count, np.intp)
        self._examples[self._query] = np.arange(batch.rows)
        self._places: dict[Expr, places.Places] = {}

    def reduced(self) -> Batch:
        """A row for each valid query. An invalid one keeps all its rows, so that they are counted as dropped."""
        stage, failures, examples = self._stage, self._failures(), self._earliest_rows()
        rows = np.concatenate([examples[failures[examples] == 0], np.flatnonzero(failures)])
        query, failed = self._query[rows], failures[rows]
        arrays = {new: self._batch.arrays[old].take(rows) for new, old in stage.carried.items()}
        for column, expr in stage.computed.items():
            values = self._of_queries(expr).take(query)
            if expr.op == "query_max":
                values[rows != examples.take(query)] = -np.inf
            arrays[column] = pa.array(values)
        arrays[FAILURE] = pa.array(np.where(failed, failed, len(stage.source.checks) + 1.0))
        return Batch(arrays, len(rows))

    def _failures(self) -> Array:
        """For each row, the number of the first check that it fails, or 0."""
        failures, scores = np.zeros(self._batch.rows, np.int16), self._stage.scores
        for number, check in self._stage.checks:
            if check.value.op == "beside_invalid":
                fails = self._in_any_row(failures > 0)
            elif check.value.op == "in_any_item":
                fails = self._in_any_row(self._values[check.value.operands[0]] > 0)
            elif check.value.op == "varies":
                value, _ = numbered(self._batch.arrays[column_of(check.value.operands[0])])
                fails = self._in_any_row(value != value.take(self._examples).take(self._query))
            elif check.value in scores:
                fails = (self._values[check.value] < check.low) | (self._values[check.value] > check.high)
            else:
                fails = ~is_within(check, self._values[check.value])
            if fails.any():
                failures[fails & (failures == 0)] = number
        return failures

    def _in_any_row(self, is_so: Array) -> Array:
        """For each row, whether the condition holds in any row of its query."""
        if not is_so.any():
            return is_so
        return np.bincount(self._query, is_so, self._count).take(self._query) > 0

    def _earliest_rows(self) -> Array:
        """One row of each query: the one in the earliest window, if there are windows."""
        if (window := self._stage.window) is None:
            return self._examples
        times, earliest, examples = self._values[window], np.full(self._count, np.inf), self._examples.copy()
        earlier = np.flatnonzero(times < times.take(examples).take(self._query))
        np.minimum.at(earliest, self._query[earlier], times[earlier])
        earlier = earlier[times[earlier] == earliest[self._query[earlier]]]
        examples[self._query[earlier]] = earlier
        return examples

    def _of_queries(self, expr: Expr) -> Array:
        """The value of a `query_sum`, a `query_max` or a `ranked_sum` for each query."""
        if expr.op == "query_max":
            largest = np.full(self._count, -np.inf)
            np.fmax.at(largest, self._query, self._values[expr.operands[0]])
            return largest
        if expr.op == "query_sum":
            return places.sum_by_query(self._query, self._values[expr.operands[0]], self._count)
        term, order = expr.operands
        if order not in self._places:
            relevance, gain, *score = order.operands
            given = self._query, self._count, gain, self._values[relevance]
            with np.errstate(all="ignore"):
                found = places.by_score(*given, self._values[score[0]]) if score else places.in_best_order(*given)
            self._places[order] = found
        return self._places[order].sum(term)
