"""The parts of the text reader that travel to Spark's executors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.fs import FileSystem

from sparkeval.errors import DataError
from sparkeval.sources.text.blocks import BLOCK_BYTES, Block, read_blocks
from sparkeval.sources.text.cells import Conversion, as_text
from sparkeval.sources.text.csv_rows import CsvLayout
from sparkeval.sources.text.json_lines import JsonLayout

TextLayout = CsvLayout | JsonLayout


def read_cells(
    layout: TextLayout, blocks: Iterable[Block], names: set[str], file: str
) -> Iterator[dict[str, pa.Array]]:
    """Batches of cells by lower-case column name. The name "" has a column that only gives the number of rows."""
    for columns in layout.read(blocks, names, file):
        cells: dict[str, pa.Array] = {}
        for name, column in columns:
            if name in cells:
                if pc.any(pc.not_equal(as_text(cells[name]), as_text(column))).as_py():
                    raise DataError(f"{file} has several columns called {name!r}, and they differ. Rename one.")
                column = pc.coalesce(cells[name], column)
            cells[name] = column
        yield cells


@dataclass(frozen=True)
class TextReader:
    """Turns the bytes of one file, wherever they come from, into typed batches."""

    file: str
    encoding: str
    layout: TextLayout
    partition: Mapping[str, str | None]
    # A column that no setting uses has no conversion, and is null.
    conversions: Mapping[str, Conversion]

    def batches(self, chunks: Iterable[bytes], columns: Sequence[str], at_start: bool) -> Iterator[pa.RecordBatch]:
        partition = {name.casefold(): pa.scalar(value, pa.string()) for name, value in self.partition.items()}
        wanted = {name: self.conversions[name] for name in columns if name in self.conversions}
        sources = {conversion.source.casefold() for conversion in wanted.values()} - set(partition)
        by_line = not (isinstance(self.layout, JsonLayout) and self.layout.spans_lines)
        blocks = read_blocks(chunks, self.file, self.encoding, at_start, by_line=by_line)
        for cells in read_cells(self.layout, blocks, sources, self.file):
            if rows := len(cells[""]):
                cells |= {name: pa.repeat(value, rows) for name, value in partition.items()}
                typed = {name: convert(cells[convert.source.casefold()], self.file) for name, convert in wanted.items()}
                arrays = [typed[name] if name in typed else pa.nulls(rows, pa.string()) for name in columns]
                # A batch with no columns still has its rows.
                batch = pa.RecordBatch.from_arrays(arrays or [cells[""]], list(columns) or [""])
                yield batch if columns else batch.select([])


@dataclass(frozen=True)
class TextFragment:
    """The lines that begin in a range of a file's bytes, or the whole file if `is_piece` is false."""

    reader: TextReader
    filesystem: FileSystem
    path: str
    start: int
    size: int
    is_piece: bool

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return self.reader.batches(self._piece() if self.is_piece else self._whole(), columns, not self.start)

    def _whole(self) -> Iterator[bytes]:
        with self.filesystem.open_input_stream(self.path) as stream:
            try:
                yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
            except OSError as error:
                if "compress" not in str(error) and "flate" not in str(error):
                    raise
                raise DataError(f"{self.reader.file} is cut short or damaged ({error}). Write it again.") from None

    def _piece(self) -> Iterator[bytes]:
        with self.filesystem.open_input_file(self.path) as file:
            start, end = (_next_line(file, offset) for offset in (self.start, self.start + self.size))
            for offset in range(start, end, BLOCK_BYTES):
                yield file.read_at(min(BLOCK_BYTES, end - offset), offset)


def _next_line(file: pa.NativeFile, offset: int) -> int:
    """Where the first line at or after the offset begins."""
    for at in range(offset - 1, file.size(), 2**16) if offset else ():
        if (found := file.read_at(2**16, at).find(b"\n")) >= 0:
            return int(at + found + 1)
    return int(file.size()) if offset else 0
