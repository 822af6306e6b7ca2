"""Reads the cells of a CSV file as text, with Arrow's reader."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from sparkeval.sources.text.blocks import Block
from sparkeval.sources.text.cells import SPACES
from sparkeval.sources.text.csv_quotes import whole_rows
from sparkeval.sources.text.csv_totals import refusing_totals

_RAGGED = "Fix that line, quote cells that hold the separator, or set separator. Remove totals and footnotes."


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    # The header's cells, of which some may be blank or repeated.
    names: tuple[str, ...]
    # The lines above the first row, the header among them.
    head: tuple[str, ...]
    # The positions of the columns of classes, and the classes that the settings name.
    labels: tuple[int, ...]
    classes: frozenset[str]
    # Whether a quoted cell may hold a line break, so that the file cannot be split between lines.
    spans_lines: bool

    def read(self, blocks: Iterable[Block], names: Collection[str], file: str) -> Iterator[list[tuple[str, pa.Array]]]:
        """For each block, the columns that have these lower-case names. An empty cell is null."""
        wanted = [at for at, name in enumerate(self.names) if name.casefold() in names]
        # Arrow takes only a separator of one byte.
        mark = self.separator if self.separator.isascii() else "\x1f"
        rows = whole_rows(self._below_head(blocks, mark), mark)
        for block in refusing_totals(rows, mark, self.labels, self.classes, file):
            cells = self._parse(block, mark, wanted or [0])
            if pc.any(self._is_filler(cells)).as_py():
                is_data = pc.invert(self._is_filler(self._parse(block, mark, range(len(self.names)))))
                cells = {at: column.filter(is_data) for at, column in cells.items()}
            yield [("", next(iter(cells.values()))), *((self.names[at].casefold(), cells[at]) for at in wanted)]

    def _below_head(self, blocks: Iterable[Block], mark: str) -> Iterator[Block]:
        left = len("".join(self.head).encode())
        for block in blocks:
            if block.line and left > 0:
                block, left = block.after(left), left - len(block.data)
            if mark != self.separator:
                block = block._replace(data=block.data.replace(self.separator.encode(), mark.encode()))
            yield block

    def _parse(self, block: Block, mark: str, positions: Collection[int]) -> dict[int, pa.Array]:
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f'{SPACES}{mark}"') or row.text.strip() in map(str.strip, self.head):
                return "skip"
            ragged.append(row)
            return "error"

        names, types = [str(at) for at in range(len(self.names))], {str(at): pa.string() for at in positions}
        try:
            table = read_csv(
                pa.BufferReader(block.data or b"\n"),
                ReadOptions(use_threads=False, block_size=len(block.data) + 2, column_names=names),
                ParseOptions(delimiter=mark, invalid_row_handler=on_ragged),
                ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            line = re.search(rb"(?<![^\r\n])" + re.escape(ragged[0].text.encode()) + rb"(?![^\r\n])", block.data)
            problem = f"has {ragged[0].actual_columns} cell(s), but the header has {len(self.names)}"
            raise block.refusal(line.start() if line else 0, problem, _RAGGED) from None
        cells = {at: table[str(at)].combine_chunks() for at in positions}
        if b'"' in block.data or not any(space in block.data for space in b" \t\xa0" if chr(space) != mark):
            return cells
        trimmed = {at: pc.utf8_trim(column, SPACES) for at, column in cells.items()}
        return {at: pc.if_else(pc.equal(column, ""), None, column) for at, column in trimmed.items()}

    def _is_filler(self, cells: dict[int, pa.Array]) -> pa.Array:
        """Which rows are blank or repeat the header, as far as these columns show."""
        is_blank = reduce(pc.and_, map(pc.is_null, cells.values()))
        named = (pc.equal(column, self.names[at]) for at, column in cells.items() if self.names[at])
        is_header = reduce(pc.and_, named, pa.scalar(any(self.names[at] for at in cells)))
        return pc.or_kleene(is_blank, is_header).fill_null(False)
