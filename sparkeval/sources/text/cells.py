"""Converts a column of text cells to numbers, classes, arrays, maps or dates."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core.expr import SPELT_NUMBER
from sparkeval.core.fields import label_text
from sparkeval.errors import DataError
from sparkeval.sources.text.dates import DATE_AND_TIME, iso_date, iso_time, readings

SPACES = " \t\r\n\u00a0"
# Starts the kind of a cell that is a date in another form than ISO's, such as "date 14.03.2026".
DATE = "date "
TYPES = {
    "number": pa.float64(),
    "whole": pa.int64(),
    "boolean": pa.bool_(),
    "array": pa.list_(pa.float64()),
    "map": pa.map_(pa.string(), pa.float64()),
}
_MISSING_NUMBERS = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n")
# "None" and "N/A" are left out because people do name classes so.
_MISSING_LABELS = ("", "NA", "#N/A", "<NA>", "NULL", "\\N", "NaN", "nan")
_PAIR = r"""\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"':,{}]+)\s*:\s*["']?([^"',{}]*)["']?\s*"""


@dataclass(frozen=True)
class Conversion:
    """How to make a column of the dataset from the file's column `source`."""

    source: str
    # A key of TYPES, "label", "text", "nested", or an order of dates such as "dmy". With "kinds", the result is one
    # row that lists what `kinds_of` finds.
    kind: str
    # The marks that may come before a fraction.
    decimal: str = "."
    classes: frozenset[str] = frozenset()
    # Classes that take another name.
    renamed: tuple[tuple[str, str], ...] = ()

    def __call__(self, cells: pa.Array, file: str) -> pa.Array:
        if self.kind == "kinds":
            return pa.array(["\n".join(kinds_of(cells, self.decimal))])
        if self.kind == "nested" or cells.type == TYPES.get(self.kind):
            return cells
        if self.kind == "number" and cells.type in (pa.int64(), pa.bool_()):
            return cells.cast(pa.float64(), safe=False)
        cells = as_text(cells)
        match self.kind:
            case "text":
                return (
                    cells if pc.all(pc.string_is_ascii(cells), min_count=0).as_py() else _by_distinct(cells, _composed)
                )
            case "label":
                names = dict[str | None, str](self.renamed)
                return _by_distinct(cells, lambda cell: names.get(label := self._label(cell), label))
            case "number":
                return self._numbers(cells, self.decimal, file)
            case "whole" | "boolean":
                return pc.utf8_ltrim(_present(cells), "+").cast(TYPES[self.kind])
            case "array":
                return self._arrays(_present(cells), file)
            case "map":
                return self._maps(_present(cells), file)
        return self._dates(pc.utf8_trim(cells, SPACES))

    def _require(self, cells: pa.Array, pattern: str, wanted: str, file: str) -> None:
        """Raises for the first cell that does not match. One such as tensor(0.9) gets the SQL that would read it."""
        for cell in cells.filter(pc.invert(pc.match_substring_regex(cells, pattern)))[:1].to_pylist():
            if call := re.fullmatch(r"([\w.]+\(\[?)[-+.\de]+([^\\]*\))", cell):
                name = self.source if self.source.isidentifier() else f"`{self.source.replace('`', '``')}`"
                sql = f"CAST(replace(replace({name}, {call[1]!r}, ''), {call[2]!r}, '') AS DOUBLE)"
                wanted = f"a number. In place of the column, give the expression {sql}"
            raise DataError(f"The column {self.source!r} of {file} holds {cell[:150]!r}, not {wanted}.")

    def _numbers(self, cells: pa.Array, decimal: str, file: str) -> pa.Array:
        if "." in decimal:
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.float64())
        cells = _ungrouped(pc.replace_substring(_present(cells), "\N{MINUS SIGN}", "-"), decimal[-1])
        fix = "Write plain numbers with no unit or thousands separator, or set decimal"
        self._require(cells, _number_pattern(decimal), f"a number with the decimal mark {decimal[-1]!r}. {fix}", file)
        if pc.any(pc.ends_with(cells, "%")).as_py():
            # An exponent gives exactly the number that 0.85 does, and a division may not.
            cells = pc.replace_substring_regex(cells, "[ \u00a0\u202f]?%", "e-2")
        return pc.utf8_ltrim(pc.replace_substring(cells, ",", ".") if "," in decimal else cells, "+").cast(pa.float64())

    def _label(self, cell: str) -> str | None:
        """The class that a cell names, or None if it is missing. "1.0" gives "1", and "TRUE" gives "true"."""
        cell = cell if cell in self.classes else _composed(cell.strip(SPACES))
        if cell.lower() in ("true", "false"):
            return cell.lower()
        if cell in self.classes or cell in _MISSING_LABELS:
            return cell if cell in self.classes else None
        dotted = cell.replace(self.decimal[-1], ".")
        if whole := re.fullmatch(r"([-+]?(?:0|[1-9][0-9]*))(?:\.0*)?", dotted[:100]):
            return str(int(whole[1])) if len(dotted) <= 100 else cell
        return label_text(float(dotted)) if re.fullmatch(SPELT_NUMBER, dotted) else cell

    def _arrays(self, cells: pa.Array, file: str) -> pa.Array:
        self._require(cells, r"(?s)^[\[{].*[\]}]$", "an array. Write each cell like [0.1, 0.9]", file)
        inner = pc.utf8_trim(pc.utf8_slice_codeunits(cells, 1, -1), SPACES)
        is_empty = pc.equal(inner, "")
        inner = pc.if_else(is_empty, None, pc.replace_substring_regex(inner, r"\s*[,;]\s*|\s+", ","))
        lists = pc.split_pattern(inner, ",")
        numbers = self._numbers(pc.utf8_trim(lists.values, "\"'"), ".", file)
        return pc.if_else(
            is_empty, pa.scalar([], TYPES["array"]), pa.ListArray.from_arrays(_offsets(lists, 1), numbers)
        )

    def _maps(self, cells: pa.Array, file: str) -> pa.Array:
        wanted = 'a map. Write each cell like {"a": 0.1, "b": 0.9}'
        self._require(cells, rf"^\{{(?:{_PAIR}(?:,{_PAIR})*)?\}}$", wanted, file)
        # With a NUL after each key and each number, a row splits into its pairs and one empty piece.
        flat = pc.replace_substring_regex(pc.utf8_slice_codeunits(cells, 1, -1), f"{_PAIR},?", "\\1\0\\2\0")
        pieces = pc.split_pattern(flat, "\0")
        rows = pc.list_parent_indices(pieces).to_numpy()
        inside = (rows[:-1] == rows[1:]).nonzero()[0]
        keys, numbers = pieces.values.take(inside[::2]), pieces.values.take(inside[1::2])
        return pa.MapArray.from_arrays(_offsets(pieces, 2), _by_distinct(keys, _key), self._numbers(numbers, ".", file))

    def _dates(self, cells: pa.Array) -> pa.Array:
        """The dates in ISO 8601. A cell that is no date stays as it is, for the window's check to report."""
        parts = pc.extract_regex(cells, DATE_AND_TIME)
        dates = _by_distinct(pc.struct_field(parts, "date"), lambda date: iso_date(date, self.kind))
        times = _by_distinct(pc.struct_field(parts, "time"), iso_time)
        return pc.coalesce(pc.binary_join_element_wise(dates, times, ""), cells)


def kinds_of(cells: pa.Array, decimal: str) -> set[str]:
    """The kinds of value among the cells that are not missing, such as {"whole", "number"}.

    Each date that is not in ISO's form is listed by itself, after DATE, so that the order of day and month can be
    found.
    """
    if native := [kind for kind in TYPES if TYPES[kind] == cells.type]:
        return set(native if cells.null_count < len(cells) else ())
    if pa.types.is_nested(cells.type):
        return {"nested"}
    kinds, cells = set(), _present(as_text(cells)).drop_null()
    # The first pattern that fits tells a cell's kind.
    for kind, pattern in (
        ("whole", r"^[-+]?(?:0|[1-9]\d{0,17})$"),
        # Codes such as 007, and ids too long for a number.
        ("text", r"^\d+$"),
        ("number", _number_pattern(decimal).replace("%", "\0")),
        ("boolean", r"(?i)^(?:true|false)$"),
        ("map", r"""^\{\s*(?:["']|\w+\s*:|\})"""),
        ("array", r"""^[\[{]\s*(?:["']?[-+.\d]|\]|(?i:nan|null))"""),
        ("iso", r"^\d{4}-\d\d-\d\d"),
    ):
        fits = pc.match_substring_regex(cells, pattern)
        kinds |= {kind} if pc.any(fits).as_py() else set()
        cells = cells.filter(pc.invert(fits))
    dates = pc.struct_field(pc.extract_regex(cells, DATE_AND_TIME), "date").unique().to_pylist()
    return kinds | {DATE + date if date and readings(date) else "text" for date in dates}


def is_word(cell: str) -> bool:
    return cell.lower() not in _MISSING_NUMBERS and not re.fullmatch(r"[-+.,\d\s%eE]*\d[\s%]*", cell)


def grouped_digits(decimal: str) -> str:
    """A pattern for thousands, as in 1,234 or 1 234."""
    return rf"[1-9]\d{{0,2}}(?:{_separators(decimal)}\d{{3}})+"


def _separators(decimal: str) -> str:
    return f"[{'.' if decimal == ',' else ','} \u00a0\u202f']"


def _ungrouped(cells: pa.Array, decimal: str) -> pa.Array:
    """Without thousands separators. A lone 1,234 keeps its comma, which may as well mark decimals."""
    is_grouped = pc.match_substring_regex(cells, rf"^[-+]?{grouped_digits(decimal)}(?:[{decimal}]\d+)?$")
    if not pc.any(is_grouped).as_py():
        return cells
    is_sure = pc.and_not(is_grouped, pc.match_substring_regex(cells, r"^[-+]?\d+[.,]\d+$"))
    return pc.if_else(is_sure, pc.replace_substring_regex(cells, _separators(decimal), ""), cells)


def _composed(text: str) -> str:
    """The text in Unicode's NFC. macOS writes an accent as a character of its own, which people's settings do not."""
    return unicodedata.normalize("NFC", text)


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as text. JSON's numbers and booleans are spelt as results show them."""
    if pa.types.is_nested(cells.type):
        return pa.array([None if cell is None else json.dumps(cell) for cell in cells.to_pylist()], pa.string())
    return cells if pa.types.is_string(cells.type) else _by_distinct(cells, label_text)


def _by_distinct(cells: pa.Array, convert: Callable[[Any], str | None]) -> pa.Array:
    """Applies `convert` to the cells, once for each distinct one."""
    encoded = cells.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    converted = list(map(convert, distinct))
    is_unchanged = converted == distinct and cells.type == pa.string()
    return cells if is_unchanged else pa.array(converted, pa.string()).take(encoded.indices)


def _present(cells: pa.Array) -> pa.Array:
    """The cells without padding, and null where they spell a missing value."""
    cells = pc.utf8_trim(cells, SPACES)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING_NUMBERS)), None, cells)


def _number_pattern(decimal: str) -> str:
    digits = rf"(?:\d+[{decimal}]?\d*|[{decimal}]\d+)"
    return rf"(?i)^[-+]?(?:{digits}(?:e[-+]?\d+|[ \x{{a0}}\x{{202f}}]?%)?|inf|infinity|nan)$"


def _offsets(lists: pa.Array, pieces_each: int) -> pa.Array:
    """Where each row's entries start, and null for a null row."""
    ends = pc.cumulative_sum(pc.divide(pc.list_value_length(lists).fill_null(0), pieces_each)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pc.if_else(pa.concat_arrays([lists.is_null(), pa.array([False])]), None, offsets)


def _key(quoted: str) -> str:
    with suppress(ValueError, SyntaxError):
        return label_text(json.loads(quoted) if quoted[0] == '"' else ast.literal_eval(quoted))
    return quoted
