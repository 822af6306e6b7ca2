"""Calls compiled loops."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sparkeval.core.cells import Array
from sparkeval.core.expr import Expr
from sparkeval.engines.kernel import compiling
from sparkeval.engines.kernel.interpreter import Interpreter
from sparkeval.engines.kernel.loop_source import LoopSource


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


class LoopInputs:
    """A batch's arrays for compiled loops. Those get bare addresses, so each must have the exact type and shape."""

    def __init__(self, values: Interpreter, stored: Mapping[Expr, Array]) -> None:
        self._stored = stored
        self._values, self._arrays, self._addresses = values, list[Array](), dict[Expr, int]()
        self.sizes = values.rows, values.vector_length
        self.is_valid = np.empty(values.rows, bool)
        self.is_valid_address = address(self.is_valid)

    def address_of(self, expr: Expr, kind: str) -> int:
        if (found := self._addresses.get(expr)) is None:
            array = np.ascontiguousarray(self._stored[expr] if expr in self._stored else self._values[expr], kind)
            assert array.shape == (self._values.vector_length,) * expr.is_vector + (self._values.rows,)
            self._arrays.append(array)
            found = self._addresses[expr] = address(array)
        return found


class Loop:
    """A compiled loop with its constants."""

    def __init__(self, source: LoopSource) -> None:
        self._function, self._inputs = compiling.loop_of(source.text), source.inputs
        self._addresses, self._constants = np.zeros(len(source.inputs), np.int64), np.array(source.constants, float)
        self._arguments = address(self._addresses), address(self._constants)

    def run(self, inputs: LoopInputs, *more: int) -> int:
        self._addresses[:] = [inputs.address_of(expr, kind) for expr, kind in self._inputs]
        steps_left: int = self._function(*inputs.sizes, *self._arguments, inputs.is_valid_address, *more)
        return steps_left
