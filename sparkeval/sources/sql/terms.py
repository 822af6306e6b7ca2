"""Typed expression trees, and their values for a batch of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.sources.arrow_types import converted
from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql import kernels

# Their constant operands need not be repeated for each row.
_TAKE_SCALARS = (kernels.equal, kernels.less, "add_checked", "subtract_checked", "multiply_checked")


class Term(NamedTuple):
    """A typed expression, whose value is `function(*constants, *operands)`.

    If `function` is text, it names a function of pyarrow.compute, which takes the constants last.
    A column has a `path` and no function. A literal has neither, and its value is its one constant.
    """

    type: pa.DataType
    function: Callable[..., pa.Array] | str | None = None
    operands: tuple[Term, ...] = ()
    constants: tuple[Any, ...] = ()
    path: tuple[str, ...] = ()

    def walk(self) -> Iterator[Term]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def columns(self) -> list[str]:
        return [term.path[0] for term in self.walk() if term.path]


def literal(value: Any, kind: pa.DataType) -> Term:
    return Term(kind, constants=(value,))


def is_literal(term: Term) -> bool:
    return term.function is None and not term.path


def field_at(batch: pa.RecordBatch, path: Sequence[str], kind: pa.DataType) -> pa.Array:
    """A column or a struct's field. An older file may spell a field in another case, or lack it."""
    array = batch.column(path[0])
    for name in path[1:]:
        names = [field.name for field in array.type] if pa.types.is_struct(array.type) else []
        alike = [name] if name in names else [stored for stored in names if stored.lower() == name.lower()]
        if not alike:
            return pa.nulls(len(batch), kind)
        array = pc.struct_field(array, [names.index(alike[0])])
    return array


def columns_of(terms: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for name in term.columns()))


def rows_where(batch: pa.RecordBatch, mask: pa.Array) -> pa.RecordBatch:
    """As `filter`, which takes several times as long where the mask is hard to predict."""
    mask = mask.fill_null(False) if mask.null_count else mask
    # Not `true_count`, which can crash pyarrow 14.
    if not len(batch) or pc.all(mask).as_py():
        return batch
    bits = np.unpackbits(np.frombuffer(mask.buffers()[1], np.uint8), count=mask.offset + len(mask), bitorder="little")
    return pc.take(batch, np.flatnonzero(bits[mask.offset :].view(bool)), boundscheck=False)


def evaluate(term: Term, batch: pa.RecordBatch) -> pa.Array:
    try:
        return _evaluate(term, batch, is_lazy=False)
    except NeedsSpark:
        # Spark may never compute the value that failed.
        return _evaluate(term, batch, is_lazy=True)


def _evaluate(term: Term, batch: pa.RecordBatch, is_lazy: bool) -> pa.Array:
    """The term's values. With `is_lazy`, each operand is computed for only the rows that need it, which is slower."""
    if not len(batch):
        return pa.nulls(0, term.type)
    if term.path:
        array = field_at(batch, term.path, term.type)
        # A struct may have been read without the fields that nothing uses.
        return array if pa.types.is_struct(term.type) else converted(array, term.type)
    if term.function is None:
        return pa.repeat(pa.scalar(term.constants[0], term.type), len(batch))
    names = columns_of([term])
    if len(batch) > 1 and not names:
        return pa.repeat(_evaluate(term, batch.slice(0, 1), is_lazy)[0], len(batch))
    # A term of one dictionary-encoded column is computed once for each entry, not for each row.
    if not is_lazy and len(names) == 1 and _repeats_entries(encoded := batch.column(names[0])):
        entries = pa.concat_arrays([encoded.dictionary, pa.nulls(1, encoded.dictionary.type)])
        indices = (
            encoded.indices.cast(pa.int64()).fill_null(len(entries) - 1) if encoded.null_count else encoded.indices
        )
        return _evaluate(term, pa.RecordBatch.from_arrays([entries], names), is_lazy).take(indices)
    values: list[Any] = []
    for at, operand in enumerate(term.operands):
        if is_lazy and at and (needed := _needed(term.function, at, values[0])) is not None:
            places = pc.subtract(pc.cumulative_sum(needed.cast(pa.int64())), 1)
            values.append(_evaluate(operand, batch.filter(needed), is_lazy).take(pc.if_else(needed, places, None)))
        elif names and term.function in _TAKE_SCALARS and not operand.columns():
            values.append(_evaluate(operand, batch.slice(0, 1), is_lazy)[0])
        else:
            values.append(_evaluate(operand, batch, is_lazy))
    try:
        if isinstance(term.function, str):
            return getattr(pc, term.function)(*values, *term.constants)
        return term.function(*term.constants, *values)
    except pa.ArrowException:
        raise NeedsSpark("a value overflows its type or cannot be converted") from None


def _repeats_entries(array: pa.Array) -> bool:
    return bool(pa.types.is_dictionary(array.type) and 2 * len(array.dictionary) < len(array))


def _needed(function: object, at: int, first: pa.Array) -> pa.Array | None:
    """The rows for which Spark computes a later operand, so that `IF(y = 0, 0, p / y)` never divides by zero."""
    if function == "and_kleene":
        return first.fill_null(True)
    if function == "coalesce":
        return first.is_null()
    if function == "if_else" and at == 1:
        return first.fill_null(False)
    return pc.invert(first.fill_null(False)) if function in ("or_kleene", "if_else") else None
