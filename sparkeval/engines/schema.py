"""Finds the columns that settings name, and answers questions on them: with pyarrow where it can, or else Spark."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.core import expr as f
from sparkeval.core.expr import Column, Step
from sparkeval.core.plan import MAX_CLASSES
from sparkeval.core.schema import NUMBERS, Field
from sparkeval.engines.derivations import derived
from sparkeval.engines.kernel.columns import Batch, map_entries
from sparkeval.engines.kernel.reader import reader_of
from sparkeval.errors import SettingsError, suggestion
from sparkeval.sources.arrow_types import SPARK_SCHEMA_KEY, is_list, is_ml_vector, nearest_spark_type
from sparkeval.sources.datasets import fits_driver
from sparkeval.sources.references import unsubstituted
from sparkeval.sources.source import Dataset, NeedsSpark, Source
from sparkeval.sources.sql.coercion import coercion_of
from sparkeval.sources.sql.translation import NoSuchColumn, translate
from sparkeval.spark.interop import quote_name, spark_errors, spark_message, to_arrow

_FIRST_ROWS, _SAMPLED_ROWS, _COUNTED_ROWS, _COMMONEST = 1000, 10_000, 1_000_000, 20
_NAME = r"`(?:[^`]|``)+`|[^\W\d]\w*"
_WORD = r"[^\W\d]\w*"
_SPARK_KINDS = {
    **dict.fromkeys(("byte", "short", "integer", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("string", "char", "varchar"), "text"),
    **{name: name for name in ("boolean", "decimal", "date", "timestamp")},
    "timestamp_ntz": "local_time",
}


class _Entry(NamedTuple):
    kind: str
    type_name: str
    metadata: Mapping[str, Any]
    fields: Callable[[], Mapping[str, _Entry]] = dict
    # SQL that gives the column as the scanners take it.
    plain: str = "{}"


def _of_spark(field: Any) -> _Entry:
    kind = field.dataType
    if type(kind).__name__ == "VectorUDT":
        return _Entry("vector", "an ML Vector", field.metadata)
    name = kind.typeName()
    if name == "struct":
        return _Entry("other", "a struct", {}, lambda: {part.name: _of_spark(part) for part in kind})
    if name in ("array", "map"):
        inner = kind.elementType if name == "array" else kind.valueType
        if name == "array" and _SPARK_KINDS.get(inner.typeName()) == "text":
            plain = "transform({}, text -> collate(text, 'UTF8_BINARY'))" if _is_collated(inner) else "{}"
            return _Entry("text_array", kind.simpleString(), {}, plain=plain)
        entry = _Entry(name if _SPARK_KINDS.get(inner.typeName()) in NUMBERS else "other", kind.simpleString(), {})
        if name == "map" and _is_collated(kind.keyType):
            return entry._replace(plain="transform_keys({}, (key, _) -> collate(key, 'UTF8_BINARY'))")
        return entry
    entry = _Entry("float" if name == "void" else _SPARK_KINDS.get(name, "other"), kind.simpleString(), field.metadata)
    return entry._replace(plain="collate({}, 'UTF8_BINARY')") if _is_collated(kind) else entry


def _is_collated(kind: Any) -> bool:
    """Text compares letter for letter on every engine, whatever its collation."""
    return getattr(kind, "collation", None) not in (None, "UTF8_BINARY")


def _arrow_kind(kind: pa.DataType) -> str:
    """The kind, if the Arrow scanner reads the type as Spark does."""
    types = pa.types
    if types.is_dictionary(kind):
        return _arrow_kind(kind.value_type)
    if types.is_timestamp(kind):
        return "timestamp" if kind.tz else "local_time"
    if types.is_map(kind):
        return "map" if _arrow_kind(kind.item_type) in NUMBERS else "other"
    if is_list(kind):
        inner = _arrow_kind(kind.value_type)
        return "array" if inner in NUMBERS else "text_array" if inner == "text" else "other"
    if is_ml_vector(kind):
        return "vector"
    if types.is_integer(kind):
        return "integer"
    if types.is_decimal(kind):
        return "decimal"
    named = {"float": "float", "double": "float", "null": "float", "bool": "boolean", "date32[day]": "date"}
    return (named | {"string": "text"}).get(str(nearest_spark_type(kind)), "other")


def _of_arrow(field: pa.Field, metadata: Mapping[str, Any]) -> _Entry:
    parts = field.type if pa.types.is_struct(field.type) else ()
    return _Entry(
        _arrow_kind(field.type),
        "a struct" if parts else str(field.type),
        metadata,
        lambda: {part.name: _of_arrow(part, {}) for part in parts},
    )


def _locate(entries: Mapping[str, _Entry], name: str) -> tuple[tuple[str, ...], _Entry] | None:
    """An exact name wins, then one that differs in case or outer spaces, then a path into structs."""
    alike = [own for own in entries if own.strip().casefold() == name.strip().casefold()]
    if name in entries or len(alike) == 1:
        found = name if name in entries else alike[0]
        return (found,), entries[found]
    if not (match := re.fullmatch(rf"({_NAME})(?:\.(.+))?", name)) or (match[1] == name and name[0] != "`"):
        return None
    first = match[1][1:-1].replace("``", "`") if name[0] == "`" else match[1]
    outer = _locate(entries, first) if first != name else None
    if outer is None or match[2] is None:
        return outer
    inner = _locate(outer[1].fields(), match[2])
    return inner and (outer[0] + inner[0], inner[1])


def _plain(values: pa.Array) -> list[Any]:
    """Python values, with dates as numbers, as Python has none past the year 9999."""
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return list((values.cast(pa.int32()) if pa.types.is_date32(values.type) else values).to_pylist())


def _bracketed(sql: str) -> str:
    # The line break ends any comment in the expression.
    return f"({unsubstituted(sql)}\n)"


class SourceSchema:
    """The `core.schema.Schema` of a source. `reads` has a reason for each pass over the data that an answer needed."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._schema = source.dataset.schema if isinstance(source.dataset, Dataset) else pa.schema([])
        self._spark_notes: bytes = (self._schema.metadata or {}).get(SPARK_SCHEMA_KEY, b"{}")
        self.reads: list[str] = []

    @cached_property
    def _arrow_entries(self) -> dict[str, _Entry]:
        metadata = {field["name"]: field["metadata"] for field in json.loads(self._spark_notes).get("fields", [])}
        return {field.name: _of_arrow(field, metadata.get(field.name, {})) for field in self._schema}

    @cached_property
    def _spark_entries(self) -> dict[str, _Entry]:
        return {field.name: _of_spark(field) for field in self._source.frame.schema}

    @property
    def _all_entries(self) -> dict[str, _Entry]:
        """A DataFrame may have columns that its files lack, and Spark knows more types."""
        has_spark = isinstance(self._source.dataset, str) or self._source.spark.existing
        return self._spark_entries if has_spark else self._arrow_entries

    def find(self, setting: str, name: str) -> Field:
        path: tuple[str, ...]
        found = _locate(self._arrow_entries, name)
        is_in_files = found is not None and found[1].kind != "other"
        if not is_in_files and (entry := self._translated(name)):
            path, sql = (), _bracketed(name)
        elif found := found if is_in_files else _locate(self._all_entries, name):
            path, entry = found
            sql = unsubstituted(".".join(map(quote_name, path)))
        else:
            path, sql, entry = (), _bracketed(name), self._expression(setting, name)
        if is_in_files and b"__COLLATIONS" in self._spark_notes and self._source.spark.if_installed():
            # The files' own types do not show a collation, and Spark reads them if pyarrow fails.
            entry = entry._replace(plain=(_locate(self._spark_entries, name) or ((), entry))[1].plain)
        column = Column(name, entry.plain.format(sql), entry.kind, path if is_in_files else ())
        attributes = entry.metadata.get("ml_attr", {})
        return Field(column, entry.type_name, tuple(attributes.get("vals", ())), attributes.get("num_attrs", 0))

    def _translate(self, name: str) -> _Entry:
        term = translate(_bracketed(name), self._schema, coercion_of(self._source.spark))
        return _of_arrow(pa.field(name, term.type), {})

    def _translated(self, name: str) -> _Entry | None:
        if self._arrow_entries and not re.fullmatch(_WORD, name) and not _locate(self._arrow_entries, name):
            with suppress(NeedsSpark):
                return self._translate(name)
        return None

    def _expression(self, setting: str, name: str) -> _Entry:
        problem, missing = f"{setting} is {name!r}, but there is no such column", name
        # Spark would take a lone word such as user for a function. With a dot it may be an alias and its column.
        needs_spark = not re.fullmatch(_WORD, name)
        if needs_spark and self._all_entries is self._arrow_entries:
            try:
                return self._translate(name)
            except NoSuchColumn as error:
                problem, missing, needs_spark = f"{setting} is {name!r}, but {error}", error.args[0], False
            except NeedsSpark as error:
                # With no Spark to try them, words with spaces or dots are likelier a misspelt name than SQL.
                if re.fullmatch(r"[\w. ]*", name) and not self._source.spark.if_installed():
                    needs_spark = False
                else:
                    self._source.spark.get(f"{setting} is {name!r}, and {error}")
        if needs_spark:
            try:
                return _of_spark(self._source.frame.selectExpr(_bracketed(name)).schema[0])
            except spark_errors() as error:
                if not re.fullmatch(r"[\w.]*", name):
                    problem += f", and Spark cannot read it as an expression ({spark_message(error).rstrip('.')})"
        names = [
            full
            for own, entry in self._all_entries.items()
            for full in (own, *(f"{own}.{part}" for part in entry.fields()))
        ]
        raise SettingsError(f"{problem}. {suggestion(missing, names)}")

    def usual_length(self, column: Column) -> int:
        lengths: list[int] = []
        try:
            for batch in self._batches(column, vector_length=2**8):
                if lengths := [size for size in batch.read(f.length(column)).tolist() if size > 0]:
                    break
        except NeedsSpark as error:
            lengths = [len(row[0]) for row in self._present(column, error).limit(_FIRST_ROWS).collect()]
        return int(Counter(lengths).most_common(1)[0][0]) if lengths else 0

    def first_rows(self, column: Column) -> Sequence[Any]:
        values: list[Any] = []
        try:
            for batch in self._batches(column, vector_length=2**8):
                if len(values := values + batch.arrays[column].drop_null()[:_FIRST_ROWS].to_pylist()) >= _FIRST_ROWS:
                    break
        except NeedsSpark as error:
            return [row[0] for row in self._present(column, error).limit(_FIRST_ROWS).collect()]
        return values

    def sample(self, columns: Sequence[Column]) -> list[list[Any]]:
        found: list[list[Any]] = [[] for _ in columns]
        try:
            for batch in self._batches(*columns, vector_length=2**4):
                for values, column in zip(found, columns, strict=True):
                    values += _plain(batch.arrays[column][: _SAMPLED_ROWS - len(values)])
                if len(found[0]) >= _SAMPLED_ROWS:
                    break
        except NeedsSpark as error:
            self._source.check_files()
            named = (f"{column.sql} AS column{place}" for place, column in enumerate(columns))
            rows = to_arrow(self._source.frame_because(str(error)).selectExpr(*named).limit(_SAMPLED_ROWS))
            return [_plain(values.combine_chunks()) for values in rows.columns]
        return found

    def derived(self, column: Column, step: Step) -> Column:
        return derived(column, step)

    def map_keys(self, column: Column) -> Sequence[Any]:
        self.reads.append(f"to list the keys of {column.name!r}, as classes is not set")
        keys: dict[Any, None] = {}
        try:
            if not fits_driver(self._source):
                raise NeedsSpark("the table is large")
            for batch in self._batches(column, vector_length=2**4):
                keys |= dict.fromkeys(pc.unique(map_entries(batch.arrays[column]).flatten().field(0)).to_pylist())
                if len(keys) >= MAX_CLASSES:
                    break
        except NeedsSpark as error:
            found = self._present(column, error).selectExpr("explode(map_keys(value))").distinct()
            return [row[0] for row in found.limit(MAX_CLASSES).collect()]
        return list(keys)[:MAX_CLASSES]

    def commonest(self, column: Column) -> Sequence[Any]:
        counts: Counter[Any] = Counter()
        try:
            for batch in self._batches(column):
                counts.update(batch.arrays[column].drop_null().to_pylist())
                if counts.total() >= _COUNTED_ROWS:
                    break
        except NeedsSpark as error:
            found = self._present(column, error).limit(_COUNTED_ROWS).groupBy("value").count()
            return [row[0] for row in found.orderBy("count", ascending=False).limit(_COMMONEST).collect()]
        return [value for value, _ in counts.most_common(_COMMONEST)]

    def _batches(self, *columns: Column, vector_length: int = 0) -> Iterator[Batch]:
        reader = reader_of(self._source, columns, vector_length)
        assert isinstance(self._source.dataset, Dataset)
        return reader.batches(self._source.dataset.fragments)

    def _present(self, column: Column, reason: NeedsSpark) -> Any:
        self._source.check_files()
        return self._source.frame_because(str(reason)).selectExpr(f"{column.sql} AS value").where("value IS NOT NULL")
