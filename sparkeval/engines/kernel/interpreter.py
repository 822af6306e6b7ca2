"""Computes expressions in plain numpy. It serves small inputs and machines without numba, and checks the loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparkeval.core.cells import CENTRED, MEANS, Array, Cells
from sparkeval.core.expr import Expr, walk
from sparkeval.core.plan import Aggregation
from sparkeval.engines.hashing import hash_of_doubles
from sparkeval.engines.kernel.partial import dimension_names


def _first_of_month(day: Array) -> Array:
    first = day.astype(np.int64).view("M8[D]").astype("M8[M]").astype("M8[D]")
    return np.where(np.isnan(day), day, first.view(np.int64))


def _rough_log(value: Array) -> Array:
    """Approximates log: exact at powers of two, with a parabola between. Even after rounding, it never decreases."""
    mantissa, exponent = np.frexp(value)
    return np.asarray((exponent - 1 + (4 - (3 - 2 * mantissa) ** 2) * (1 / 3)) * np.log(2))


def _element(elements: Array, index: Array) -> Array:
    return np.asarray(elements[np.clip(index.astype(np.intp), 0, len(elements) - 1), np.arange(elements.shape[1])])


# Every other operation has the name of its function in numpy.
_OPERATIONS: dict[str, Any] = {
    "rough_log": _rough_log,
    "hash": lambda values: np.where(np.isnan(values), values, hash_of_doubles(values).view(np.int32)),
    "stack": lambda *elements: np.stack(elements),
    "total": lambda elements: elements.sum(axis=0),
    "largest": lambda elements: elements.max(axis=0),
    "argmax": lambda elements: elements.argmax(axis=0),
    "element": _element,
    "first_of_month": _first_of_month,
}


class Interpreter:
    """The values of expressions over some rows, each computed once. A vector has a row for each class.

    `read` gives the values of an expression that reads a column.
    """

    def __init__(self, read: Callable[[Expr], Any], rows: int, vector_length: int = 0) -> None:
        self._read, self.rows, self.vector_length = read, rows, vector_length
        self._known: dict[Expr, Any] = {}

    def __getitem__(self, expr: Expr) -> Any:
        if (values := self._known.get(expr)) is None:
            with np.errstate(all="ignore"):
                for part in walk([expr], stop_at=self._known):
                    values = self._known[part] = self._computed(part)
        return values

    def _computed(self, expr: Expr) -> Any:
        if expr.op == "constant":
            return np.float64(expr.details)
        if expr.op == "class_index":
            return np.arange(self.vector_length, dtype=float)[:, None]
        if not expr.operands:
            return self._read(expr)
        operands = [self._known[operand] for operand in expr.operands]
        if expr.op == "pick":
            return np.take(expr.details, operands[0].astype(np.intp), mode="clip")
        return (_OPERATIONS.get(expr.op) or getattr(np, expr.op))(*operands).astype(float, copy=False)

    def of_rows(self, rows: Array) -> Interpreter:
        """An interpreter over only the rows at these indices."""
        return Interpreter(lambda expr: self[expr].take(rows, axis=-1), len(rows), self.vector_length)

    def cells(self, table: Aggregation) -> Cells:
        """Aggregates all the rows into the table's cells. The rows must be valid."""
        shape = (self.vector_length, self.rows) if table.per_class else (self.rows,)

        def flat(expr: Expr) -> Array:
            values: Array = self[expr]
            return (values if values.shape == shape else np.broadcast_to(values, shape)).reshape(-1)

        count, key = np.prod(shape), table.key
        keys = dict(zip(dimension_names(table), map(flat, table.dimensions), strict=True))
        keys["key"] = np.zeros(count, np.int64) if key is None else flat(key).astype(np.int64)
        # Adding zero turns -0.0 into 0.0.
        keys |= {name: flat(value) + 0.0 for name, value in table.exact.items()}
        values = {"rows": np.ones(count, np.int64)} | {name: flat(kept.value) for name, kept in table.values.items()}
        if table.moments:
            values |= dict(zip(MEANS, map(flat, table.moments), strict=True)) | dict.fromkeys(CENTRED, np.zeros(count))
        with np.errstate(all="ignore"):
            return Cells(keys, values, table.cell_type).regroup()


def computed(expr: Expr, given: Mapping[Any, Array]) -> Array:
    """The expression's values, where those of everything that it is made from are given."""
    interpreter = Interpreter(given.__getitem__, next(iter(given.values())).shape[-1])
    interpreter._known |= given
    return np.asarray(interpreter[expr])
