"""A run's states as bytes: a zip of one JSON header and a Parquet file for each table."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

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
                return {None: _from_format_1(header, archive)}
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
    if "bin" in (bins := tables.get("residuals", ())):
        tables["residuals"] = _as_ranges(bins)
    search_values = tuple(SearchValue(*value) for value in task.get("search_values", ()))
    classes = Classes(tuple(names), are_ordered)
    return State(groups, tables, classes, tuple(task["reasons"]), task.get("cluster_ids"), search_values)


def _as_ranges(bins: Any) -> Cells:
    """Cells of predictions were first saved under the numbers of their bins."""
    renamed = {"min_prediction": "min_score", "max_prediction": "max_score"}
    values = {renamed.get(name, name): column for name, column in bins.values.items()}
    return Cells({"group": bins["group"]}, values, CellType({"min_score": "min", "max_score": "max"}, ("score",)))


def format_of(saved: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        return int(json.loads(archive.read("header.json"))["format_version"])


_LOSSES = ("log_loss", "brier", "mae", "mse")
_KEYS_OF_FORMAT_1 = {"side": "is_negative", "predicted_side": "calls_negative"}
# By table, format 1's name for each sum that now has another. One sum could serve several metrics.
_SUMS_OF_FORMAT_1 = {
    "sums": {
        **{f"{name}.sum": name for name in (*_LOSSES, "percent_error", "zero_labels", "label_size")},
        "bias.sum": "error",
    },
    "counts": {"probability.sum": "probability"},
}
# Format 1 weighted these by the weight and not by its square, so they hold only where there are no weights.
_PRODUCTS_OF_FORMAT_1 = {
    "sums": {
        **{f"{name}.squares": f"{name}_squared" for name in _LOSSES},
        **dict.fromkeys(("mae.squares", "bias.squares"), "mse"),
        "label*label_2": "label_3",
        "label_2.squares": "label_4",
        "label*mse": "mse_label",
        "label_2*mse": "mse_label_2",
        "mae.max": "max_error",
    },
    "pairs": {f"{name}.squares": name for name in (*_LOSSES, "bias")},
}


def _from_format_1(header: Mapping[str, Any], archive: zipfile.ZipFile) -> State:
    """Format 1 held one task, and a value's name told how it merged."""
    entries = {
        name.replace("set_aside", "dropped"): {"file": f"{name}.parquet", "keys": keys, "reductions": {}, "ranges": ()}
        for name, keys in header["keys"].items()
    }
    classes = header["classes"], header["classes_are_ordered"]
    state = _read_state({**header, "tables": entries, "classes": classes}, archive)
    for cells in state.tables.values():
        reductions: dict[str, Any] = {name: name[:3] for name in cells.values if name.startswith(("min_", "max_"))}
        cells.type = CellType(reductions, tuple(name[4:] for name in cells.values if name.startswith("min_score")))
        cells.keys = {_KEYS_OF_FORMAT_1.get(name, name): key for name, key in cells.keys.items()}
    if "losses" in state.tables:
        sums = state.tables["sums"] = state.tables.pop("losses")
        if "class" in state.tables.get("sweep", ()):
            # Its class probabilities were not checked, and are taken to have been sound.
            sums.values |= dict.fromkeys(("surplus", "ruled_out"), np.zeros(len(sums)))
        sums.values |= {f"{name}.sum": values for name, values in sums.values.items() if name.startswith("top_")}
        sums.type = CellType({**sums.type.reductions, **dict.fromkeys(("mae.max", "log_loss.max", "brier.max"), "max")})
        for name in {"log_loss", "brier"} & sums.values.keys():
            # The largest loss was not kept. It is at least this.
            sums.values[f"{name}.max"] = sums[f"{name}_squared"] / np.maximum(sums[name], 1e-300)
    is_weighted = any("weight" in cells for cells in state.tables.values())
    for name in ("pairs", "joint") if is_weighted else ():
        state.tables.pop(name, None)
    for renamed in (_SUMS_OF_FORMAT_1, {} if is_weighted else _PRODUCTS_OF_FORMAT_1):
        for name in renamed.keys() & state.tables.keys():
            values = state.tables[name].values
            values |= {new: values[old] for new, old in renamed[name].items() if old in values}
    return state
