"""Writes the source of a loop over a batch's rows, for numba to compile.

A loop takes the rows a block at a time. It does a block's arithmetic first, which LLVM vectorises, and then updates the
cells. Columns and constants are its arguments, so no text of a user's enters the source, and tomorrow's run of a job
finds today's loop in the cache.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sparkeval.core import expr as f
from sparkeval.core.expr import Expr

BLOCK_ROWS = 256
_TEMPLATES = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "absolute": "abs({0})",
    "greater": "select({0} > {1}, 1.0, 0.0)",
    "greater_equal": "select({0} >= {1}, 1.0, 0.0)",
    "equal": "select({0} == {1}, 1.0, 0.0)",
    "not_equal": "select({0} != {1}, 1.0, 0.0)",
    "maximum": "select({0} < {1}, {1}, {0})",
    "minimum": "select({0} > {1}, {1}, {0})",
    "clip": "select({0} < {1}, {1}, select({0} > {2}, {2}, {0}))",
    "log": "log({0})",
    "rough_log": "rough_log({0})",
    "hash": "murmur({0})",
    "log1p": "log1p({0})",
    "exp": "exp({0})",
    "floor": "np.floor({0})",
    "rint": "np.rint({0})",
    "copysign": "math.copysign({0}, {1})",
}
_OVER_CLASSES = {"total": "sum", "largest": "max", "argmax": "max"}
# The interpreter computes these for the loop, which reads them as it does columns.
COMPUTED_AHEAD = ("stack", "first_of_month")
# For each reduction: how to merge two values, and the value to start from.
MERGED = {"sum": "{0} + {1}", "min": _TEMPLATES["minimum"], "max": _TEMPLATES["maximum"]}
BLANK = {"sum": "0.0", "min": "INF", "max": "-INF"}
# The expressions that a loop reads straight from an array, each with the array's numpy type. They are the columns
# that need no conversion, and the common values that the marking loop has stored.
StoredAs = Mapping[Expr, str]


class LoopSource(NamedTuple):
    text: str
    # The loop gets the addresses of these expressions' values, each in a numpy type, and the constants, in this order.
    inputs: Sequence[tuple[Expr, str]]
    constants: Sequence[float]


def under(header: str, lines: Iterable[str]) -> list[str]:
    """A Python block: the header, and the lines indented below it."""
    return [f"{header}:", *(f"    {line}" for line in lines)]


def each_row(lines: Iterable[str]) -> list[str]:
    return under("for i in range(size)", lines)


def _is_normal(expr: Expr) -> bool:
    """Whether each valid row's value is known to be positive, finite and of full precision."""
    return expr.op == "clip" and all(sys.float_info.min <= end.details < math.inf for end in expr.operands[1:])


class Writer:
    """Turns expressions into statements on row `i` of the block that begins at `start`, and on class `k`."""

    def __init__(self, stored_as: StoredAs) -> None:
        self._stored_as = stored_as
        self._inputs: dict[Expr, str] = {}
        self._constants: list[float] = []
        self._count = 0
        self._reductions: dict[Expr, str] = {}
        # What runs once, and what runs before each block's main loop: the reductions over classes.
        self.setup: list[str] = []
        self.before_block: list[str] = []

    def named(self, text: str, lines: list[str]) -> str:
        """Adds `v1 = text` to the lines, with a new variable each time, and returns the variable."""
        self._count += 1
        lines.append(f"v{self._count} = {text}")
        return f"v{self._count}"

    def scratch(self, kind: str = "float64", size: int = BLOCK_ROWS) -> str:
        """Declares an array on the stack, and returns its variable."""
        # A cache line more, or row i of every array would compete for the same few lines of the cache.
        return self.named(f"scratch({size + 8}, np.{kind})", self.setup)

    def value(self, expr: Expr, lines: list[str], known: dict[Expr, str], k: str = "k") -> str:
        """The name of the expression's value, after adding to `lines` whatever is not yet `known` there."""
        if expr.op == "constant":
            # One for each use, so that the source is the same whether or not two constants are equal.
            self._constants.append(expr.details)
            return self.named(f"constants[{len(self._constants) - 1}]", self.setup)
        if expr not in known:
            known[expr] = self.named(self._text(expr, lines, known, k), lines)
        return known[expr]

    def _text(self, expr: Expr, lines: list[str], known: dict[Expr, str], k: str) -> str:
        if expr.op == "class_index":
            return f"np.float64({k})"
        if not expr.operands or expr.op in COMPUTED_AHEAD or expr in self._stored_as:
            stored = f"{self.array(expr)}[{f'{k} * rows + ' * expr.is_vector}start + i]"
            return stored if expr.op == "raw" else f"np.float64({stored})"
        if expr.op in _OVER_CLASSES:
            if expr not in self._reductions:
                self._reductions[expr] = self._over_classes(expr)
            return self._reductions[expr]
        if expr.op == "element":
            index = self.named(f"place({self.value(expr.operands[1], lines, known, k)}, classes)", lines)
            scalars = {other: name for other, name in known.items() if not other.is_vector}
            return self.value(expr.operands[0], lines, scalars, index)
        operands = [self.value(operand, lines, known, k) for operand in expr.operands]
        if expr.op == "pick":
            first, length = (
                self.value(f.constant(n), lines, known) for n in (len(self._constants) + 2, len(expr.details))
            )
            self._constants += expr.details
            return f"constants[whole({first}) + place({operands[0]}, {length})]"
        if expr.op == "log" and _is_normal(expr.operands[0]):
            return f"log_of_normal({operands[0]})"
        return _TEMPLATES[expr.op].format(*operands)

    def array(self, expr: Expr) -> str:
        """The name of the array that holds the expression's values."""
        if expr not in self._inputs:
            address = f"inputs[{len(self._inputs)}]"
            self._inputs[expr] = self.named(f"pointer({address}, np.{self._type_of(expr)})", self.setup)
        return self._inputs[expr]

    def _type_of(self, expr: Expr) -> str:
        return "int32" if expr.op == "raw" else self._stored_as.get(expr, "float64")

    def _over_classes(self, expr: Expr) -> str:
        """Reduces a vector over its classes before the block's main loop, and returns the result's text."""
        reduction, so_far = _OVER_CLASSES[expr.op], f"{self.scratch()}[i]"
        blank, result = [f"{so_far} = {BLANK[reduction]}"], so_far
        lines: list[str] = []
        # Not k, which in a table of classes is the step's own class.
        element = self.value(expr.operands[0], lines, {}, "each")
        if expr.op == "argmax":
            result = f"{self.scratch()}[i]"
            blank.append(f"{result} = 0.0")
            lines.append(f"{result} = select({element} > {so_far}, np.float64(each), {result})")
        lines.append(f"{so_far} = {MERGED[reduction].format(so_far, element)}")
        self.before_block += [*each_row(blank), *under("for each in range(classes)", each_row(lines))]
        return result

    def function(self, parameters: str, body: Sequence[str]) -> LoopSource:
        header = f"def loop(rows, classes, inputs_at, constants_at, valid_at{parameters})"
        opening = [
            "inputs, constants = pointer(inputs_at, np.int64), pointer(constants_at, np.float64)",
            "valid = pointer(valid_at, np.uint8)",
        ]
        text = "\n".join(["@compiled", *under(header, [*opening, *self.setup, *body]), ""])
        return LoopSource(text, [(expr, self._type_of(expr)) for expr in self._inputs], self._constants)


def marking_loop(condition: Expr, stored_as: StoredAs, kept: Sequence[Expr] = ()) -> LoopSource:
    """The loop that runs first on each batch, and writes a byte for each row: whether it meets the condition.

    It also stores the values of the `kept` expressions, for the tallying loops to read.
    """
    writer, lines, known = Writer(stored_as), list[str](), dict[Expr, str]()
    # By way of the stack, as LLVM would not vectorise a loop over many arrays that might overlap.
    staged = {expr: writer.scratch() for expr in kept}
    for expr, array in staged.items():
        lines.append(f"{array}[i] = {writer.value(expr, lines, known)}")
    lines.append(f"valid[start + i] = {writer.value(condition, lines, known)} == 1.0")
    block = [f"size = min({BLOCK_ROWS}, rows - start)", *writer.before_block, *each_row(lines)]
    for expr, array in staged.items():
        block += each_row([f"{writer.array(expr)}[start + i] = {array}[i]"])
    return writer.function("", under(f"for start in range(0, rows, {BLOCK_ROWS})", block))
