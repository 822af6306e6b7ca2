"""Refuses a spreadsheet's row of totals, which would be counted as one more row."""

import re
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.errors import DataError
from sparkeval.sources.text.blocks import Block
from sparkeval.sources.text.cells import is_word
from sparkeval.sources.text.csv_quotes import split_cells

_WORDS = ("total", "totals", "grand total", "grand totals", "subtotal", "subtotals", "sum")
_SPELLINGS = {case(word) for word in _WORDS for case in (str, str.capitalize, str.title, str.upper)}
# A footnote or two may follow the totals.
_LAST_LINES = 3


def refusing_totals(
    blocks: Iterable[Block], separator: str, labels: Collection[int], classes: Collection[str], file: str
) -> Iterator[Block]:
    """Passes the blocks on, and raises at the end if they held a row of totals.

    That is a row with a word such as Total as its first cell, or as any cell if it is one of the last rows. The word is
    taken for data if another row has it too, if it is a declared class, or if the row has a class in a `labels` column.
    """
    edge = rf'[\x{ord(separator):02x}"\r\n]'
    words, lone_rows, last = _SPELLINGS - set(classes), dict[str, bytes](), list[bytes]()
    for block in blocks:
        yield block
        filled = [line for line in block.data[-(2**14) :].splitlines() if line.strip(f'{separator} "'.encode())]
        last = (last + filled)[-_LAST_LINES:]
        pattern = rf"(?:^|{edge}) *({'|'.join(words)}):? *(?:$|{edge})"
        # Arrow's search is much the faster, and most blocks have no such word.
        if words and pc.match_substring_regex(pa.scalar(block.data, pa.binary()), pattern).as_py():
            for line in block.data.splitlines():
                for word in {found.decode() for found in re.findall(pattern.encode(), line)}:
                    words -= {word} & lone_rows.keys()
                    lone_rows[word] = line
    for word in sorted(words & lone_rows.keys()):
        cells = split_cells([lone_rows[word].decode()], separator)[0]
        is_first = cells[:1] in ([word], [f"{word}:"])
        has_class = any(is_word(cell) for at, cell in enumerate(cells) if at in labels and (at or not is_first))
        if not has_class and (is_first or lone_rows[word] in last):
            raise DataError(f"{file} has a row of totals, with the word {word!r}. Remove that row.")
