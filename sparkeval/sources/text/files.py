"""Samples CSV or JSON Lines files, and makes a reader for each."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa

from sparkeval.errors import DataError, SettingsError, suggestion
from sparkeval.settings import Settings
from sparkeval.sources.formats import COMPRESSED
from sparkeval.sources.references import named, referenced_columns, unknown_names, used_as_numbers
from sparkeval.sources.text.blocks import Block, read_blocks
from sparkeval.sources.text.cells import TYPES, Conversion, kinds_of
from sparkeval.sources.text.csv_layout import decimal_mark, find_layout
from sparkeval.sources.text.csv_rows import CsvLayout
from sparkeval.sources.text.json_lines import JsonLayout, is_array, objects, sampled_column
from sparkeval.sources.text.reader import TextLayout, TextReader, read_cells
from sparkeval.sources.text.roles import choose_kinds, list_inputs, truth_names

PIECE_BYTES = 2**25
_MAX_UNSPLIT_BYTES = 2**26
_SAMPLE_BYTES = 2**20
_MIN_SAMPLE_BYTES = 2**16
# Types are first guessed from so many files.
_MAX_FILES_TYPED = 16
_THREADS = 8


class TextFile(NamedTuple):
    name: str
    for_spark: str
    size: int
    # Gives so many bytes from the file's start, uncompressed.
    read_start: Callable[[int], bytes]
    partition: Mapping[str, str | None]


class TextTable(NamedTuple):
    schema: pa.Schema
    readers: Sequence[tuple[TextFile, TextReader]]
    where: str | None = None


class _Sample(NamedTuple):
    file: TextFile
    block: Block
    is_whole: bool


class _Opened(NamedTuple):
    names: list[str]
    layouts: Sequence[TextLayout]
    # The sampled cells of the columns in use, by lower-case name.
    cells: Sequence[Mapping[str, pa.Array]]
    # JSON keys that the settings may name, but that no sampled row has.
    unseen: Sequence[str] = ()


def has_plain_lines(reader: TextReader) -> bool:
    """Whether the byte of a line feed means nothing else, as it may in UTF-16."""
    return "\n\n".encode(reader.encoding).endswith(b"\n\n")


def is_split(file: TextFile, reader: TextReader) -> bool:
    """Whether several tasks read the file. A piece that ends inside a quoted cell is refused, never misread."""
    is_large = file.size > _MAX_UNSPLIT_BYTES and not file.name.lower().endswith(COMPRESSED)
    return is_large and has_plain_lines(reader) and not reader.layout.spans_lines


def open_text(
    files: Sequence[TextFile], kind: str, settings: Settings, collect: Callable[[TextTable], pa.Table]
) -> TextTable:
    """Finds the files' layouts and their columns' types, and makes a reader for each file.

    `collect` reads a table whole. It is called if the type of a column depends on cells beyond the samples.
    """
    samples = _take_samples(files, settings.encoding)
    first, is_whole = samples[0].file.name, all(sample.is_whole for sample in samples)
    is_all_seen = is_whole and len(samples) <= _MAX_FILES_TYPED
    opened = _open_csv(samples, settings) if kind == "csv" else _open_json(samples, is_all_seen, settings)
    if is_whole and not any(len(part[""]) for part in opened.cells):
        raise DataError(f"{first} has no rows.")
    partitions = {key: pa.array([file.partition[key] for file in files], pa.string()) for key in files[0].partition}
    names = [*(name for name in opened.names if not named([name], partitions)), *partitions]
    cells = {
        name: partitions[name]
        if name in partitions
        else pa.concat_arrays([part[name.casefold()] for part in opened.cells[:_MAX_FILES_TYPED]])
        for name in sorted(referenced_columns(settings, names))
    }
    # JSON's own numbers have a point whatever its strings have.
    decimal = ".," if settings.decimal == "," and kind == "json" else settings.decimal or "."
    if not settings.decimal and isinstance(layout := opened.layouts[0], CsvLayout):
        numbers = named(settings.number_inputs(), cells) | used_as_numbers(settings, cells)
        decimal = decimal_mark({name: cells[name] for name in sorted(numbers)}, cells, layout.separator, first)

    def table_of(types: Mapping[str, pa.DataType], conversions: Mapping[str, Conversion]) -> TextTable:
        readers = [
            (sample.file, TextReader(sample.file.name, settings.encoding, layout, sample.file.partition, conversions))
            for sample, layout in zip(samples, opened.layouts, strict=True)
        ]
        return TextTable(pa.schema(types), readers)

    def survey(columns: Collection[str]) -> dict[str, set[str]]:
        conversions = {name: Conversion(name, "kinds", decimal) for name in columns if name not in partitions}
        if is_all_seen or not conversions:
            return {}
        found = collect(table_of(dict.fromkeys(conversions, pa.string()), conversions))
        return {name: set("\n".join(found[name].to_pylist()).split("\n")) - {""} for name in conversions}

    sampled = {name: kinds_of(column, decimal) for name, column in cells.items()}
    sampled |= survey([name for name in sampled if not sampled[name]])
    absent = {name for name in opened.unseen if not sampled.get(name)}
    sampled = {name: kinds for name, kinds in sampled.items() if name not in absent}
    columns, where = choose_kinds(sampled, survey, settings, first)
    types, conversions = {name: pa.string() for name in names if name not in absent}, {}
    classes, renamed = frozenset(settings.declared_labels()), truth_names(sampled, settings)
    for name, (source, role) in columns.items():
        role = "array" if cells[source].type == TYPES["array"] else role
        types[name] = cells[source].type if role == "nested" else TYPES.get(role, pa.string())
        conversions[name] = Conversion(source, role, decimal, classes, renamed)
    return table_of(types, conversions)._replace(where=where)


def _take_samples(files: Sequence[TextFile], encoding: str) -> list[_Sample]:
    """The first lines of each file that holds anything. Spark writes empty parts, so those are skipped."""
    try:
        "".encode(encoding)
    except LookupError:
        raise SettingsError(f"encoding is {encoding!r}, which is unknown. Try cp1252 or utf-16.") from None
    count = max(_MIN_SAMPLE_BYTES, _SAMPLE_BYTES // len(files))

    def sample(file: TextFile) -> _Sample:
        start = file.read_start(count) if file.size else b""
        blocks = read_blocks([start], file.name, encoding, True, is_cut=len(start) >= count)
        return _Sample(file, next(blocks, Block(b"", file.name, 1)), len(start) < count)

    with ThreadPoolExecutor(_THREADS) as pool:
        if samples := [taken for taken in pool.map(sample, files) if taken.block.data.strip() or not taken.is_whole]:
            return samples
    raise DataError(f"{files[0].name} is empty.")


def _open_csv(samples: Sequence[_Sample], settings: Settings) -> _Opened:
    layouts = [find_layout(sample.block, settings) for sample in samples]
    # Each name's first spelling, and the file that has it.
    names: dict[str, tuple[str, str]] = {}
    for sample, layout in zip(samples, layouts, strict=True):
        for name in filter(None, layout.names):
            names.setdefault(name.casefold(), (name, sample.file.name))
    used = referenced_columns(settings, names) - {name.casefold() for name in samples[0].file.partition}
    cells = []
    for sample, layout in zip(samples, layouts, strict=True):
        for name, holder in (names[key] for key in sorted(used) if not named([key], layout.names)):
            advice = suggestion(name, filter(None, layout.names))
            raise DataError(f"{sample.file.name} has no column {name!r}, though {holder} has. {advice}")
        parts = read_cells(layout, [sample.block], used, sample.file.name)
        # A sample that is cut may end inside a quoted cell, which is an error only after its first rows are given.
        cells += list(parts if sample.is_whole else islice(parts, 1))[:1]
    return _Opened([name for name, _ in names.values()], layouts, cells)


def _open_json(samples: Sequence[_Sample], is_all_seen: bool, settings: Settings) -> _Opened:
    rows: list[dict[str, Any]] = []
    for at, (_, block, is_whole) in enumerate(samples):
        try:
            for row in islice(objects([block], is_array(block)), None if at < _MAX_FILES_TYPED else 1):
                rows.append(row)
        except DataError:
            # The sample may end inside an object.
            if is_whole or (not is_array(block) and block.data.endswith((b"\n", b"\r"))):
                raise
    if len(rows) == 1 and is_all_seen and all(isinstance(value, dict | list) for value in rows[0].values()):
        raise DataError(
            f"{samples[0].file.name} holds one object of whole columns, not an object for each row. "
            'Save it as JSON Lines, as pandas does with to_json(orient="records", lines=True).'
        )
    keys = list(dict.fromkeys(chain(*rows)))
    # A key that a setting names may first appear beyond the samples.
    known = [*(key.strip() for key in keys), *samples[0].file.partition]
    unseen = [] if is_all_seen else unknown_names(settings, known)
    spellings: dict[str, list[str]] = {}
    for key in (*keys, *unseen):
        spellings.setdefault(key.strip().casefold(), []).append(key)
    cells = {"": pa.nulls(len(rows))}
    types: dict[str, pa.DataType] = {}
    for name in referenced_columns(settings, filter(None, spellings)):
        values = [row[key] for row in rows for key in spellings[name] if key in row]
        of_numbers = settings.number_inputs()
        of_numbers += list_inputs(settings) if any(isinstance(value, dict) for value in values) else []
        cells[name] = sampled_column(values, name, samples[0].file.name, bool(named(of_numbers, [name])))
        types |= dict.fromkeys(spellings[name], cells[name].type)
    layouts = [JsonLayout(types, is_array(sample.block)) for sample in samples]
    return _Opened([spelt[0].strip() for name, spelt in spellings.items() if name], layouts, [cells], unseen)
