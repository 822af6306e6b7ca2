"""A Delta table's files as fragments, whichever library read its log."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval.errors import listed
from sparkeval.sources.arrow_types import is_ml_vector, nearest_spark_type
from sparkeval.sources.derived import DerivedFragment
from sparkeval.sources.fragments import FileFragment, StoredFile
from sparkeval.sources.locations import split_url
from sparkeval.sources.source import NeedsSpark
from sparkeval.sources.sql.ranges import Range
from sparkeval.sources.sql.terms import Term

_KNOWN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping", "deletionVectors"}
_MAX_READER_VERSION = 3
_PHYSICAL_NAME = "delta.columnMapping.physicalName"


class DeltaLayout(NamedTuple):
    """How the files hold the table's columns. `fields` are those of the schema in the log."""

    fields: Sequence[Mapping[str, Any]]
    mapping_mode: str

    @classmethod
    def of(
        cls,
        schema_json: str,
        partition_columns: Collection[str],
        configuration: Mapping[str, str],
        reader_version: int,
        reader_features: Iterable[str],
    ) -> DeltaLayout:
        """The layout that the log describes. Raises NeedsSpark if the files may not hold exactly its rows."""
        fields, unknown = json.loads(schema_json)["fields"], set(reader_features) - _KNOWN_FEATURES
        mode = configuration.get("delta.columnMapping.mode", "none").lower()
        # Where Delta made up a name, it stands for one id in every file. A converted table's names may not.
        if mode == "id" and not all(field["metadata"].get(_PHYSICAL_NAME, "").startswith("col-") for field in fields):
            unknown.add("columnMapping by id")
        if any(field["name"] in partition_columns and "__COLLATIONS" in field["metadata"] for field in fields):
            unknown.add("a collated partition column")
        if reader_version > _MAX_READER_VERSION:
            unknown.add(f"reader version {reader_version}")
        if unknown:
            raise NeedsSpark(f"uses {listed(sorted(unknown))}")
        return cls(fields, mode)

    @property
    def stored_names(self) -> dict[str, str]:
        is_mapped = self.mapping_mode != "none"
        return {
            field["name"]: field["metadata"][_PHYSICAL_NAME] if is_mapped else field["name"] for field in self.fields
        }

    def stored_ranges(self, ranges: Iterable[Range]) -> list[Range]:
        """The ranges under the columns' physical names, which statistics in the log and in the files use."""
        return [limits._replace(column=self.stored_names[limits.column]) for limits in ranges]

    def fragments(
        self, filesystem: pa.fs.FileSystem, files: Iterable[StoredFile], schema: pa.Schema, ranges: Sequence[Range]
    ) -> list[FileFragment | DerivedFragment]:
        """A fragment for each file. The arguments and the fragments all use the column names that users see."""
        if self.mapping_mode == "none":
            return [file.fragment(filesystem, schema, ranges, may_lack_columns=True) for file in files]
        names = self.stored_names
        fields, terms = _mapped(schema, self.fields, ())
        stored, renamed = pa.schema(fields), dict(zip(schema.names, terms, strict=True))
        ranges = self.stored_ranges(ranges)
        files = [
            file._replace(partition={names[name]: value for name, value in file.partition.items()}) for file in files
        ]
        # A file that lacks a name may still hold the column's id.
        may_lack = self.mapping_mode == "name"
        return [
            DerivedFragment(file.fragment(filesystem, stored, ranges, may_lack_columns=may_lack), renamed)
            for file in files
        ]


def is_outside_table(logged_path: str) -> bool:
    """Whether the log names a file by an absolute path or URL, as a shallow clone's does."""
    return logged_path.startswith("/") or bool(split_url(logged_path)[0])


def _mapped(
    fields: Iterable[pa.Field], logged: Sequence[Mapping[str, Any]], parent: tuple[str, ...]
) -> tuple[list[pa.Field], list[Term]]:
    """Each field as the files hold it, and the term that gives it with the names that users see."""
    by_name, stored, terms = {entry["name"]: entry for entry in logged}, [], []
    for field in fields:
        entry, kind = by_name[field.name], field.type
        path = (*parent, entry["metadata"][_PHYSICAL_NAME])
        term = Term(nearest_spark_type(kind), path=path)
        if pa.types.is_struct(kind) and not (is_ml_vector(kind) and entry["type"]["type"] == "udt"):
            parts, operands = _mapped(kind, entry["type"]["fields"], path)
            term = Term(term.type, _struct, (term, *operands), ([part.name for part in kind],))
            kind = pa.struct(parts)
        stored.append(pa.field(path[-1], kind))
        terms.append(term)
    return stored, terms


def _struct(names: Sequence[str], stored: pa.Array, *parts: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays(list(parts), list(names), mask=pc.is_null(stored))
