"""Turns a file's bytes into blocks of whole lines of UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from sparkeval.errors import DataError

BLOCK_BYTES = 2**21
MAX_ROW_BYTES = 2**24


class Block(NamedTuple):
    data: bytes
    file: str
    # The number of its first line, which is unknown in the later pieces of a split file.
    line: int | None

    def line_at(self, offset: int) -> int | None:
        return self.line and self.line + self.data.count(b"\n" if b"\n" in self.data else b"\r", 0, offset)

    def after(self, offset: int) -> "Block":
        return Block(self.data[offset:], self.file, self.line_at(offset))

    def behind(self, rest: "Block | None") -> "Block":
        """This block with `rest`, the unfinished end of the one before, in front of it."""
        return rest._replace(data=rest.data + self.data) if rest else self

    def refusal(self, offset: int, problem: str, fix: str) -> DataError:
        """An error that names and shows the line which starts at `offset`."""
        shown = re.split("[\r\n]", self.data[offset : offset + 80].decode(errors="ignore"))[0]
        where = f"Line {self.line_at(offset)}" if self.line else "A line"
        return DataError(f"{where} of {self.file} {problem}: {shown!r}. {fix}")


def read_blocks(
    chunks: Iterable[bytes], file: str, encoding: str, at_start: bool, *, is_cut: bool = False, by_line: bool = True
) -> Iterator[Block]:
    """Decodes the chunks, and cuts them at the ends of lines unless `by_line` is false.

    `at_start` says that they begin at the file's start, so that lines can be numbered. `is_cut` says that they stop
    short of its end, so that their last line is left out.
    """
    decoder = codecs.getincrementaldecoder(encoding)()
    line, rest = 1 if at_start else None, ""
    for chunk, following in pairwise(chain(filter(None, chunks), [b""])):
        try:
            text = rest + decoder.decode(chunk, not following and not is_cut)
            if "\0" in text:
                raise UnicodeError("it holds NUL bytes")
        except UnicodeError as error:
            raise DataError(
                f"{file} is not {encoding} text ({getattr(error, 'reason', error)}). Set encoding, such as to cp1252 "
                "for Excel's plain CSV or utf-16 for its Unicode text."
            ) from None
        # A last CR may be the first half of a CRLF.
        end = text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1
        if not by_line or not (following or (is_cut and end)):
            end = len(text)
        # Files that were joined have a byte-order mark at each seam.
        block = Block(text[:end].removeprefix("\ufeff").replace("\n\ufeff", "\n").encode(), file, line)
        yield from [block] if end else []
        line, rest = block.line_at(len(block.data)), text[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise Block(rest.encode(), file, line).refusal(0, "is over 16 MB long", "Write each row on its own line.")
