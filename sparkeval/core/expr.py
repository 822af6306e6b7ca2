"""Row expressions, which a task writes once and each engine translates: to a compiled loop, numpy or Spark SQL.

An expression is a number, a condition, or a vector with one of either for each class. A condition counts as 1 or 0.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

# Text that spells a number. Codes such as 007 and 1E5 do not, nor do ids too long for a double.
_WHOLE = "(0|[1-9][0-9]{0,14})"
SPELT_NUMBER = f"[-+]?({_WHOLE}([eE][-+][0-9]{{1,2}})?|({_WHOLE}[.][0-9]*|[.][0-9]+)([eE][-+]?[0-9]{{1,2}})?)"
ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_MINUTE = f"{ISO_DATE}[ T][0-9]{{1,2}}:[0-9]{{2}}"
ISO_LOCAL_TIME = f"{ISO_MINUTE}(:[0-9]{{2}}([.][0-9]+)?)?"
_CONDITIONS = ("greater", "greater_equal", "equal", "not_equal")


# A conversion of a column: "list" parses text such as "[a, b]", "first" takes a list's first element, "text" writes a
# value or a list's elements as text, and "numbers" reads a list's elements as numbers.
Step = Literal["list", "first", "text", "numbers"]


class Column(NamedTuple):
    """An input. `path` locates a plain column or struct field, and is empty for a SQL expression.

    `kind` is integer, float, decimal, boolean, text, date, timestamp, local_time, array (of numbers), text_array,
    vector, map or other. A column that `Schema.derived` made is a `step` away from its `source`.
    """

    name: str
    sql: str
    kind: str
    path: tuple[str, ...] = ()
    step: Step | None = None
    source: Column | None = None

    @property
    def lineage(self) -> list[Column]:
        """The chain of conversions, from the column that is read to this one."""
        return [*(self.source.lineage if self.source else ()), self]


class Expr:
    """An operation on `operands`, with constant `details`. Equal expressions are computed once."""

    def __init__(self, op: str, operands: tuple[Expr, ...] = (), details: Any = None) -> None:
        self.op, self.operands, self.details = op, operands, details
        self.is_vector: bool = op in ("vector", "stack", "class_index") or (
            op not in ("total", "largest", "argmax", "element") and any(part.is_vector for part in operands)
        )
        self.is_condition = op in _CONDITIONS
        # The length of the longest vector inside this expression, or 0 if it has none.
        own_length = len(details[1]) if op == "vector" else len(operands) if op == "stack" else 0
        self.length: int = max([own_length, *(part.length for part in operands)])
        # Empty if there is a value for each row. Otherwise the list columns whose members each have one. See `member`.
        self.members_of: tuple[Column, ...] = (
            details[1:]
            if op in ("raw", "holds")
            else next((part.members_of for part in operands if part.members_of), ())
        )
        self._hash = hash((op, operands, details))

    def __bool__(self) -> bool:
        if self.is_condition:
            raise TypeError("A condition has a value for each row. Write 0 < x < 1 as (0 < x) * (x < 1).")
        return True

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float):
            raise TypeError("== tells whether two expressions are the same one. Compare rows with equal(x, 0).")
        return self is other or (
            isinstance(other, Expr)
            and self._hash == other._hash
            and (self.op, self.details, self.operands) == (other.op, other.details, other.operands)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Hashes of text differ between processes, so the cached one must not travel.
        return Expr, (self.op, self.operands, self.details)

    def __add__(self, other: Operand) -> Expr:
        return self if _is(other, 0) else _apply("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return _apply("subtract", self, other)

    def __rsub__(self, other: float) -> Expr:
        return _apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return self if _is(other, 1) else _apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return _apply("divide", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return _apply("divide", other, self)

    def __neg__(self) -> Expr:
        return _apply("negative", self)

    def __abs__(self) -> Expr:
        return _apply("absolute", self)

    def __gt__(self, other: Operand) -> Expr:
        return _apply("greater", self, other)

    def __ge__(self, other: Operand) -> Expr:
        return _apply("greater_equal", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return _apply("greater", other, self)

    def __le__(self, other: Operand) -> Expr:
        return _apply("greater_equal", other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Expr | float


def constant(value: float) -> Expr:
    return Expr("constant", details=float(value))


def _is(operand: Operand, number: float) -> bool:
    return not isinstance(operand, Expr | bool) and operand == number


def _apply(op: str, *operands: Operand, details: Any = None) -> Expr:
    if any(isinstance(part, bool) or (isinstance(part, Expr) and part.op == "raw") for part in operands):
        raise TypeError(f"{op} takes numbers and conditions of rows, not True, False or a column's raw values.")
    return Expr(op, tuple(part if isinstance(part, Expr) else constant(part) for part in operands), details)


def walk(roots: Iterable[Expr], stop_at: Container[object] = ()) -> list[Expr]:
    """Each distinct expression under the roots, after its operands."""
    seen: dict[Expr, None] = {}
    _visit(roots, stop_at, seen)
    return list(seen)


def _visit(exprs: Iterable[Expr], stop_at: Container[object], seen: dict[Expr, None]) -> None:
    """Not a closure: its reference cycle would keep `stop_at`, which may hold a batch's arrays, in memory."""
    for expr in exprs:
        if expr not in seen and expr not in stop_at:
            _visit(expr.operands, stop_at, seen)
            seen[expr] = None


def columns_in(roots: Iterable[Expr]) -> Iterator[Column]:
    for expr in walk(roots):
        if isinstance(expr.details, tuple) and not expr.operands:
            yield from (detail for detail in expr.details if isinstance(detail, Column))


# Readers of columns. A null is read as NaN, or as null in SQL.


def raw(column: Column) -> Expr:
    """The column's own values, of any type. They can only be grouped by, and not computed with."""
    return Expr("raw", details=(column,))


def number(column: Column) -> Expr:
    return Expr("number", details=(column,))


def present(column: Column) -> Expr:
    return Expr("present", details=(column,))


def lookup(column: Column, codes: Mapping[Any, float]) -> Expr:
    """Maps the column's value through `codes`, and gives null if it is absent. Text such as "1.0" also finds key 1."""
    return Expr("lookup", details=(column, tuple(codes), tuple(map(float, codes.values()))))


def among(column: Column, values: Iterable[Any]) -> Expr:
    return Expr("among", details=(column, tuple(values)))


def same_text(first: Column, second: Column) -> Expr:
    """1 where the texts are equal or spell the same number."""
    return Expr("same_text", details=(first, second))


def spelt_number(column: Column) -> Expr:
    """The number that a text spells, or else infinity, which equals no label."""
    return Expr("spelt_number", details=(column,))


def matches(column: Column, pattern: str) -> Expr:
    """1 where the whole text matches. The pattern must mean the same to Java and to RE2."""
    return Expr("matches", details=(column, pattern))


def seconds(column: Column, timezone: str = "UTC", source_zone: str = "UTC", date_zone: str = "UTC") -> Expr:
    """The clock's reading in `timezone`, as seconds since 1970. Text is ISO 8601, and missing if it is not.

    A time that carries no zone is in `source_zone`, and a date in text starts at midnight in `date_zone`.
    """
    return Expr("seconds", details=(column, timezone, source_zone, date_zone))


def bucket(column: Column, count: int) -> Expr:
    """Which of `count` buckets the value hashes to. It is the same on every engine and in every release."""
    if column.kind not in ("integer", "float"):
        return Expr("bucket", details=(column, count))
    # As arithmetic, which a compiled loop does several times faster.
    hashed = _apply("hash", number(column))
    return hashed - floor(hashed / count) * count


def length(column: Column) -> Expr:
    return Expr("length", details=(column,))


def vector(column: Column, keys: Sequence[Any]) -> Expr:
    """An array's or ML Vector's elements, one for each key, or a map's values under the keys."""
    return Expr("vector", details=(column, tuple(keys)))


# Readers of list columns. Lists that are read together must all hold text, or all hold numbers.


def indicators(column: Column, labels: Sequence[Any]) -> Expr:
    """A vector with 1 for each of the labels that the list holds."""
    return Expr("vector", details=(column, tuple(labels), True))


def unknown(column: Column, labels: Sequence[Any] | None = None) -> Expr:
    """How many elements are null or NaN, or are not among the labels."""
    return Expr("unknown", details=(column, labels and tuple(labels)))


def outside(column: Column, low: float, high: float) -> Expr:
    """How many elements are not from low to high."""
    return Expr("outside", details=(column, low, high))


def rises(column: Column) -> Expr:
    """How many elements exceed the one before."""
    return Expr("rises", details=(column,))


def power_sum(column: Column, power: Literal[1, 2]) -> Expr:
    return Expr("power_sum", details=(column, power))


def position(column: Column, wanted: Column) -> Expr:
    """The index at which the list first holds the row's wanted value, or -1."""
    return Expr("position", details=(column, wanted))


def beside(values: Column, keys: Column, wanted: Column) -> Expr:
    """The element of `values` at the index where `keys` holds `wanted`, or 0 if it does not.

    With values [0.7, 0.2], keys ["cat", "dog"] and wanted "dog", it is 0.2.
    """
    return Expr("beside", details=(values, keys, wanted))


def member(columns: Sequence[Column]) -> Expr:
    """A key that explodes each row into its *members*, the distinct values in any of its lists.

    A row with the lists ["a", "b"] and ["b", "c"] is counted under "a", "b" and "c".
    """
    return Expr("raw", details=(None, *columns))


def holds(columns: Sequence[Column], place: int) -> Expr:
    """In a table that is keyed by `member`: 1 if the list `columns[place]` holds the member."""
    return Expr("holds", details=(place, *columns))


def in_all(columns: Sequence[Column], places: Sequence[int]) -> Expr:
    """The size of the intersection of a row's lists with these indices among `columns`."""
    return Expr("in_all", details=(tuple(places), *columns))


# Operations.

# The vector 0, 1, 2 ...
CLASS_INDEX = Expr("class_index")


def stack(elements: Iterable[Expr]) -> Expr:
    return _apply("stack", *elements)


def total(elements: Expr) -> Expr:
    return _apply("total", elements)


def largest(elements: Expr) -> Expr:
    return _apply("largest", elements)


def argmax(elements: Expr) -> Expr:
    """The index of the first of the largest elements."""
    return _apply("argmax", elements)


def element(elements: Expr, index: Operand) -> Expr:
    return _apply("element", elements, index)


def square(value: Expr) -> Expr:
    """The square. square(abs(x)) is the same expression as square(x), so that one sum serves both."""
    signed = value.operands[0] if value.op == "absolute" else value
    return signed if signed.is_condition else signed * signed


def equal(first: Expr, second: Operand) -> Expr:
    return _apply("equal", first, second)


def differs(first: Expr, second: Operand) -> Expr:
    return _apply("not_equal", first, second)


def maximum(first: Expr, second: Operand) -> Expr:
    return _apply("maximum", first, second)


def minimum(first: Expr, second: Operand) -> Expr:
    return _apply("minimum", first, second)


def clip(value: Expr, low: float, high: float) -> Expr:
    return _apply("clip", value, low, high)


def log(value: Expr) -> Expr:
    return _apply("log", value)


def rough_log(value: Expr) -> Expr:
    """A logarithm that only places bins, so an engine may use any close approximation that never decreases."""
    return _apply("rough_log", value)


def log1p(value: Expr) -> Expr:
    return _apply("log1p", value)


def exp(value: Expr) -> Expr:
    return _apply("exp", value)


def floor(value: Expr) -> Expr:
    return _apply("floor", value)


def nearest(value: Expr) -> Expr:
    return _apply("rint", value)


def with_sign(magnitude: Expr, signed: Expr) -> Expr:
    return _apply("copysign", magnitude, signed)


def first_of_month(day: Expr) -> Expr:
    return _apply("first_of_month", day)


def pick(values: Iterable[float], index: Expr) -> Expr:
    return _apply("pick", index, details=tuple(map(float, values)))


def rank(edges: Sequence[float], value: Expr) -> Expr:
    """How many of the sorted edges are at or below the value."""
    if len(edges) <= 4:
        return sum((value >= edge for edge in edges[1:]), value >= edges[0])
    step = 2 ** (len(edges).bit_length() - 1)
    padded = [*edges, *[float("inf")] * (2 * step - len(edges))]
    passed: Expr = (value >= padded[step - 1]) * step
    while step := step // 2:
        # A binary search, unrolled. Each level's table holds only the edges that it can reach.
        passed = passed + (value >= pick(padded[step - 1 :: 2 * step], passed * (0.5 / step))) * step
    return passed
