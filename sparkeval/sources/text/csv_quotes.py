"""Checks the quotes of CSV text and rewrites them as RFC 4180 has them.

Arrow's reader knows one way of quoting at a time, and lets a quote that is never closed swallow the rows below it.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.sources.text.blocks import MAX_ROW_BYTES, Block

# The inside of a quoted cell, with a quote written as "".
_DOUBLED = r'[^"]*(?:""[^"]*)*'
# The same with a quote written as \", as Spark does.
_BACKSLASHED = r'[^"\\]*(?:\\[^"][^"\\]*)*\\"[^"\\]*(?:\\.[^"\\]*)*'


def split_cells(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """The first row, and how many lines it takes."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        return [cell.strip() for cell in next(reader)], reader.line_num
    except csv.Error:
        return [], 1


def whole_rows(blocks: Iterable[Block], separator: str) -> Iterator[Block]:
    """The same text, cut only between rows. In a block that has quotes, no cell has padding."""
    mark = f"\\x{ord(separator):02x}"
    spaces = " \t".replace(separator, "")
    pad, end = f"(?:[{spaces}]|\xc2\xa0)", rf"[{mark}\r\n]"
    edge = rf"[^{mark}\r\n{spaces}\xa0\xc2"
    tidy_cell = rf'(?:"{_DOUBLED}"|{edge}"](?:[^{mark}\r\n]*{edge}])?)?'
    cell = rf'(?:{pad}*"(?:{_BACKSLASHED}|{_DOUBLED})"{pad}*|(?!{pad}*")[^{mark}\r\n]*)'
    rows = rf"(?s)(?:(?:{cell}{mark})*{cell}(?:[\r\n]|\Z))*".encode("latin-1")
    untidy = rf'(?s)(?<![^{mark}\r\n])(?:{pad}*"(?:({_BACKSLASHED})|({_DOUBLED}))"{pad}*(?={end}|\Z)|{pad}+)'
    untidy += rf"|{pad}+(?={end}|\Z)"

    def is_tidy(data: bytes) -> bool:
        pattern = f"^{tidy_cell}(?:{end}{tidy_cell})*$"
        return b'\\"' not in data and pc.match_substring_regex(pa.scalar(data, pa.binary()), pattern).as_py()

    rest = None
    for block in blocks:
        block, rest = block.behind(rest), None
        if b'"' in block.data and not is_tidy(block.data):
            whole = re.match(rows, block.data)
            size = whole.end() if whole else 0
            rest = block.after(size) if size < len(block.data) else None
            block = block._replace(data=re.sub(untidy.encode("latin-1"), _tidied, block.data[:size]))
        yield block
        if rest and len(rest.data) > MAX_ROW_BYTES:
            break
    if rest:
        fix = "Fix that line. In a file over 64 MB, a cell may span lines only if one near the start does."
        raise rest.refusal(0, "has a quote that is not closed, or not doubled inside its cell", fix)


def _tidied(match: re.Match[bytes]) -> bytes:
    if match[1] is not None:
        return b'"' + re.sub(rb'\\(["\\])', rb"\1", match[1]).replace(b'"', b'""') + b'"'
    return b"" if match[2] is None else b'"' + match[2] + b'"'
