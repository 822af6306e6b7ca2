"""Reads JSON Lines with Arrow's reader, and with Python's where a block's lines or types are irregular."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyarrow.json import ParseOptions, ReadOptions, read_json

from sparkeval.core.fields import label_text
from sparkeval.errors import DataError
from sparkeval.sources.text.blocks import MAX_ROW_BYTES, Block

_FIX = "JSON Lines has one whole object on each line."
_LINE, _ITEM = re.compile(r"\S[^\r\n]*"), re.compile(r"[^\s,\[\]]")
_BATCH_ROWS = 2**14


@dataclass(frozen=True)
class JsonLayout:
    # Each key as it is spelt, with the type of its sampled values. Values of several types are text.
    types: Mapping[str, pa.DataType]
    # A file that is one array has no line at which to split it.
    spans_lines: bool

    def read(self, blocks: Iterable[Block], names: Collection[str], file: str) -> Iterator[list[tuple[str, pa.Array]]]:
        """In batches, the columns that have these lower-case names."""
        schema = pa.schema({key: kind for key, kind in self.types.items() if key.strip().casefold() in names})
        keys = ["", *(key.strip().casefold() for key in schema.names)]

        def by_python(blocks: Iterable[Block]) -> Iterator[list[pa.Array]]:
            remaining = objects(blocks, self.spans_lines, schema.names)
            while rows := list(islice(remaining, _BATCH_ROWS)):
                yield [
                    pa.nulls(len(rows)),
                    *(_column([row.get(key.name) for row in rows], key, file) for key in schema),
                ]

        by_line = (columns for block in blocks for columns in _read_by_arrow(block.data, schema) or by_python([block]))
        for columns in by_python(blocks) if self.spans_lines else by_line:
            yield list(zip(keys, columns, strict=True))


def is_array(sample: Block) -> bool:
    return sample.data.lstrip().startswith(b"[")


def _read_by_arrow(data: bytes, schema: pa.Schema) -> list[list[pa.Array]]:
    """One batch, or none if the lines are irregular."""
    # Arrow would take two objects on a line, or one on two.
    lines = data.count(b"\n", 0, -1) + 1
    if len(schema) and data.startswith(b"{") and data.count(b"\n{") + 1 == lines:
        with suppress(pa.ArrowException):
            table = read_json(
                pa.BufferReader(data),
                ReadOptions(use_threads=False, block_size=len(data) + 1),
                ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == lines:
                return [[pa.nulls(lines), *(column.combine_chunks() for column in table)]]
    return []


def objects(blocks: Iterable[Block], is_array: bool, used: Collection[str] = ()) -> Iterator[dict[str, Any]]:
    """The objects on the blocks' lines, or in the array that the blocks are pieces of."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs) and any([key for key, _ in pairs].count(name) > 1 for name in used):
            raise ValueError("a key is given twice")
        return found

    decoder, rest, refusal = json.JSONDecoder(object_pairs_hook=unique), None, None
    for block in blocks:
        block, rest, at = block.behind(rest), None, 0
        text = block.data.decode()
        try:
            while start := (_ITEM if is_array else _LINE).search(text, at):
                at = start.start()
                value, end = decoder.raw_decode(text, at) if is_array else (decoder.decode(start[0]), start.end())
                if not isinstance(value, dict):
                    raise ValueError("it is no object")
                yield value
                at = end
        except ValueError as error:
            rest = block.after(len(text[:at].encode()))
            refusal = rest.refusal(0, f"is not one JSON object ({getattr(error, 'msg', error)})", _FIX)
            # An array's object may go on in the next block.
            if not is_array or len(rest.data) > MAX_ROW_BYTES:
                break
        if is_array and not rest and (ending := text.rstrip()[-1:]):
            refusal = None if ending == "]" else DataError(f"{block.file} is cut short: its array has no end.")
    if refusal:
        raise refusal


def sampled_column(values: list[Any], name: str, file: str, holds_numbers: bool) -> pa.Array:
    """The values in the type by which to read them all. Maps and ML Vectors vary in their keys, so they are text."""
    kind = _type_of(values, is_nested=holds_numbers)
    if holds_numbers and pa.types.is_nested(kind) and kind != pa.list_(pa.float64()):
        kind = pa.string()
    return _array(values, kind, name, file)


def _type_of(values: Iterable[Any], *, is_nested: bool = False) -> pa.DataType:
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {dict} and (keys := dict.fromkeys(chain(*present))):
        return pa.struct([(key, _type_of((value.get(key) for value in present), is_nested=True)) for key in keys])
    if kinds == {list}:
        return pa.list_(_type_of(chain(*present), is_nested=True))
    # Fractions may follow whole numbers, and only a column of its own can change its type then.
    if kinds == {int} and (largest := max(map(abs, present))) >= (2**53 if is_nested else 0):
        return pa.int64() if largest < 2**63 else pa.string()
    return pa.bool_() if kinds == {bool} else pa.float64() if kinds and kinds <= {int, float} else pa.string()


def _column(values: list[Any], field: pa.Field, file: str) -> pa.Array:
    """Text, to be converted like a CSV file's, unless only SQL can look inside the values."""
    is_plain = not pa.types.is_nested(field.type) or field.type == pa.list_(pa.float64())
    return _array(values, pa.string() if is_plain else field.type, field.name, file)


def _array(values: list[Any], kind: pa.DataType, name: str, file: str) -> pa.Array:
    try:
        return pa.array([_fitted(value, kind) for value in values], kind)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise DataError(f"The values of {name!r} in {file} are not all of the type {kind}: {error}") from None


def _fitted(value: Any, kind: pa.DataType) -> Any:
    """The value made ready for pyarrow: wherever the type has text, anything else is written as text."""
    if value is not None and pa.types.is_string(kind):
        return json.dumps(_dense(value)) if isinstance(value, dict | list) else label_text(value)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {part.name: _fitted(value.get(part.name), part.type) for part in kind}
    if isinstance(value, list) and pa.types.is_list(kind):
        return [_fitted(entry, kind.value_type) for entry in value]
    return value


def _dense(value: Any) -> Any:
    """An ML Vector, as Spark saves one, becomes a list."""
    match value:
        case {"type": 1, "values": list(values)}:
            return values
        case {"type": 0, "size": int(size), "indices": list(at), "values": list(values)} if len(at) == len(values):
            by_index = dict(zip(at, values, strict=True))
            return [by_index.get(index, 0) for index in range(size)]
    return value
