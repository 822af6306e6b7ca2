"""A run's states as bytes: a zip of one JSON header and a Parquet file for each table."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sparkeval.core import format_1
from sparkeval.core.cells import Cells, CellType
from sparkeval.core.state import Classes, Group, SearchValue, State
from sparkeval.errors import StoreError

FORMAT_VERSION = 2


class SavedReference(NamedTuple):
    """A run keeps a copy of its reference, so that it opens whole even if that run is replaced or deleted."""

    states: Mapping[str | None, State]
    settings: Mapping[str, Any]


def to_bytes(states: Mapping[str | None, State], reference: SavedReference | None = None) -> bytes:
    saved, tasks = io.BytesIO(), []
    with zipfile.ZipFile(saved, "w") as archive:
        for number, (task, state) in enumerate(states.items()):
            tables = {}
            for name, cells in state.tables.items():
                tables[name] = {"file": f"{number}/{name}.parquet", "keys": list(cells.keys), **cells.type._asdict()}
                sink = pa.BufferOutputStream()
                pq.write_table(pa.table(cells.keys | cells.values), sink, use_dictionary=False, write_statistics=False)
                archive.writestr(f"{number}/{name}.parquet", memoryview(sink.getvalue()))
            facts: dict[str, Any] = {"groups": state.groups, "classes": state.classes, "reasons": state.reasons}
            facts |= {"cluster_ids": state.cluster_ids, "search_values": state.search_values}
            tasks.append({"name": task, "tables": tables, **facts})
        header = {"format_version": FORMAT_VERSION, "tasks": tasks}
        if reference:
            header["reference_settings"] = reference.settings
            archive.writestr("reference.zip", to_bytes(reference.states))
        archive.writestr("header.json", json.dumps(header), zipfile.ZIP_DEFLATED)
    return saved.getvalue()


def from_bytes(saved: bytes) -> dict[str | None, State]:
    try:
        with zipfile.ZipFile(io.BytesIO(saved)) as archive:
            header = json.loads(archive.read("header.json"))
            if header["format_version"] > FORMAT_VERSION:
                raise StoreError(
                    f"The saved state has format version {header['format_version']}, but this release reads "
                    f"up to {FORMAT_VERSION}. Upgrade sparkeval."
                )
            if header["format_version"] == 1:
                return {None: format_1.migrated(_read_state(format_1.task_header(header), archive))}
            return {task["name"]: _read_state(task, archive) for task in header["tasks"]}
    except zipfile.BadZipFile as error:
        raise StoreError(f"The saved state is damaged: {error}. Evaluate that run again.") from error


def reference_in(saved: bytes) -> SavedReference | None:
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        settings = json.loads(archive.read("header.json")).get("reference_settings")
        return SavedReference(from_bytes(archive.read("reference.zip")), settings) if settings else None


def _read_state(task: Mapping[str, Any], archive: zipfile.ZipFile) -> State:
    tables = {}
    for name, entry in task["tables"].items():
        table = pq.ParquetFile(pa.BufferReader(archive.read(entry["file"]))).read()
        values = {column: table[column].to_numpy() for column in table.column_names}
        keys = {key: values.pop(key) for key in entry["keys"]}
        tables[name] = Cells(keys, values, CellType(entry["reductions"], tuple(entry["ranges"])))
    names, are_ordered = task["classes"]
    groups = [Group(*group) for group in task["groups"]]
    search_values = tuple(SearchValue(*value) for value in task.get("search_values", ()))
    classes = Classes(tuple(names), are_ordered)
    return State(groups, tables, classes, tuple(task["reasons"]), task.get("cluster_ids"), search_values)


def format_of(saved: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        return int(json.loads(archive.read("header.json"))["format_version"])
