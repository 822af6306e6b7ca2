"""Finds a CSV file's header, separator and decimal mark from its start, and refuses what would be a guess."""

import io
import re
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.errors import DataError, SettingsError, suggestion
from sparkeval.settings import Settings
from sparkeval.sources.references import named, referenced_columns
from sparkeval.sources.text.blocks import Block
from sparkeval.sources.text.cells import grouped_digits
from sparkeval.sources.text.csv_quotes import split_cells
from sparkeval.sources.text.csv_rows import CsvLayout

# The comma is last because it also marks decimals.
_SEPARATORS = "\t;|,"
_MAX_TITLE_LINES = 50
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")


def find_layout(sample: Block, settings: Settings) -> CsvLayout:
    """The file's layout. Its header is the first line that shows the most of the columns that the settings use."""
    lines = io.StringIO(sample.data.decode(), newline="").readlines()
    given = {"\\t": "\t", "tab": "\t"}.get(settings.separator or "", settings.separator)
    if given and (len(given) != 1 or given in '"\r\n'):
        raise SettingsError(f"separator must be one character, or 'tab', but is {given!r}.")
    hint = re.fullmatch(r'"?sep=([^"\r\n])"?[,;\s]*', lines[0])
    separators = given or (hint[1] if hint else _SEPARATORS)
    start = max(settings.skip_rows, bool(hint))
    filled = [at for at in range(start, len(lines))[: 20 * _MAX_TITLE_LINES] if lines[at].strip(f'{separators} "\r\n')]
    if not (filled := filled[:_MAX_TITLE_LINES]):
        raise DataError(f"{sample.file} has no header after skip_rows={settings.skip_rows}.")
    rows = {mark: {at: split_cells(lines[at : at + 1], mark)[0] for at in filled} for mark in separators}
    seen = {name for mark in rows for cells in rows[mark].values() for name in (*cells, *_bare(cells))}
    used = referenced_columns(settings, seen - {""}) if settings.header is True else set()

    def merit(candidate: tuple[int, str]) -> tuple[int, int, bool, int]:
        at, mark = candidate
        cells = rows[mark][at]
        shown = len(used & {*cells, *_bare(cells)})
        return shown, -at, len(cells) > 1, sum(len(other) == len(cells) for other in rows[mark].values())

    top, separator = max(((at, mark) for at in filled for mark in separators), key=merit)
    names, height = split_cells(lines[top:], separator)
    if settings.header is True:
        names[:1] = _bare(names) if used.isdisjoint(names[:1]) and used & {*_bare(names)} else names[:1]
        _check_header(names, top, rows[separator], sample.file, settings)
    else:
        names, height = list(settings.header or (f"_c{at}" for at in range(len(names)))), 0
    body = [cells for at, cells in rows[separator].items() if at >= top + height]
    if body and all(
        len(cells) == len(body[0]) and not any([*cells, *names][len(names) : len(cells)]) for cells in body
    ):
        # Only the rows end in separators, or only the header does.
        width = len(body[0]) if not any(names[len(body[0]) :]) else len(names)
        names = (names + [""] * width)[:width]
    labels = tuple(sorted(map(names.index, named(settings.label_inputs(), names))))
    has_open_quote = any(line.count('"') % 2 for line in lines)
    head, classes = tuple(lines[: top + height]), frozenset(settings.declared_labels())
    return CsvLayout(separator, tuple(names), head, labels, classes, has_open_quote)


def _bare(names: list[str]) -> list[str]:
    """The first name, without the # that numpy.savetxt puts before it."""
    return [name.removeprefix("#").strip() for name in names[:1]]


def _check_header(names: list[str], top: int, rows: Mapping[int, list[str]], file: str, settings: Settings) -> None:
    """Raises if the header, which is line `top`, names no column in use or has rows of data above it."""
    referenced = referenced_columns(settings, filter(None, names))
    if not (used := [at for at, name in enumerate(names) if name in referenced]):
        advice = suggestion(settings.inputs()[0], filter(None, names)) if len(names) > 1 else "Set separator."
        raise SettingsError(
            f"The first line of {file} names none of the columns that the settings use. {advice} "
            "If the file has no header, set header to the columns' names, or to false to call them _c0, _c1 and so on."
        )

    def shape(cells: list[str]) -> list[bool] | None:
        is_full = len(cells) == len(names) and all(cells[at] for at in used)
        return [bool(_NUMBER.fullmatch(cells[at])) for at in used] if is_full else None

    below = [shape(cells) for at, cells in rows.items() if at > top]
    seen = Counter(cell for at, cells in rows.items() if at != top for cell in cells)
    for at, cells in rows.items():
        # Sorting a file moves its header down. A note's words, unlike classes, come only once.
        is_like_data = any(seen[cell] > 1 or re.fullmatch(r"\d*[.,]\d+", cell) for cell in filter(None, cells))
        if at < top and (numeric := shape(cells)) and (all(numeric) or (numeric in below and is_like_data)):
            raise DataError(
                f"Line {at + 1} of {file} looks like a row, but is above the header on line {top + 1}. "
                f"Move the header to the top. Set skip_rows={top} if the lines above it are notes."
            )


def decimal_mark(numbers: Mapping[str, pa.Array], others: Mapping[str, pa.Array], separator: str, file: str) -> str:
    """The decimal mark, "." or ",", that the sampled cells show. The scan refuses a later number that has the other.

    The columns used as `numbers` decide. If they have no fraction, `others` do, unless the separator is a comma.
    """
    usual = "," if separator == ";" else "."
    for columns in (numbers, {} if separator == "," else others):
        marked: dict[str, tuple[str, str]] = {}
        plain = dict.fromkeys(".,", 0)
        for name, cells in columns.items():
            for mark in plain:
                fraction = rf"^[-+]?(?:\d*|{grouped_digits(mark)})[{mark}]\d+(?:[eE][-+]?\d+| ?%)?$"
                found = cells.filter(pc.match_substring_regex(cells, fraction))
                may_be_thousands = pc.match_substring_regex(found, r"^[-+]?[1-9]\d{0,2}.\d{3}$")
                plain[mark] += pc.sum(pc.invert(may_be_thousands), min_count=0).as_py()
                marked |= {mark: (name, found[0].as_py())} if len(found) else {}
        if any(plain.values()):
            return max(plain, key=plain.__getitem__)
        for mark, (name, cell) in marked.items():
            if mark != usual and columns is numbers:
                raise DataError(
                    f"The column {name!r} of {file} holds {cell!r}, where {mark!r} may mark decimals or thousands. "
                    f"Set decimal={mark!r}, or save the file without thousands separators."
                )
        if marked:
            return next(iter(marked))
    return "."
