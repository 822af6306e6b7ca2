"""Opens the states that were saved in format 1, which held one task and named its keys and sums otherwise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkeval.core.cells import Cells, CellType
from sparkeval.core.state import State

_LOSSES = ("log_loss", "brier", "mae", "mse")
_KEYS = {"side": "is_negative", "predicted_side": "calls_negative"}
# By table, format 1's name for each sum that now has another. One sum could serve several metrics.
_SUMS = {
    "sums": {
        **{f"{name}.sum": name for name in (*_LOSSES, "percent_error", "zero_labels", "label_size")},
        "bias.sum": "error",
    },
    "counts": {"probability.sum": "probability"},
}
# Format 1 weighted these by the weight and not by its square, so they hold only where there are no weights.
_PRODUCTS = {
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


def task_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1's header, in the shape that format 2 has for one task."""
    entries = {
        name.replace("set_aside", "dropped"): {"file": f"{name}.parquet", "keys": keys, "reductions": {}, "ranges": ()}
        for name, keys in header["keys"].items()
    }
    classes = header["classes"], header["classes_are_ordered"]
    return {**header, "tables": entries, "classes": classes}


def migrated(state: State) -> State:
    """Changes the state in place to format 2's names. In format 1, a value's name told how it merged."""
    if "bin" in state.tables.get("residuals", ()):
        state.tables["residuals"] = _as_ranges(state.tables["residuals"])
    for cells in state.tables.values():
        reductions: dict[str, Any] = {name: name[:3] for name in cells.values if name.startswith(("min_", "max_"))}
        cells.type = CellType(reductions, tuple(name[4:] for name in cells.values if name.startswith("min_score")))
        cells.keys = {_KEYS.get(name, name): key for name, key in cells.keys.items()}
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
    for renamed in (_SUMS, {} if is_weighted else _PRODUCTS):
        for name in renamed.keys() & state.tables.keys():
            values = state.tables[name].values
            values |= {new: values[old] for new, old in renamed[name].items() if old in values}
    return state


def _as_ranges(bins: Cells) -> Cells:
    """Format 1 keyed the cells of predictions by their bin. Format 2 knows a cell by its range."""
    renamed = {"min_prediction": "min_score", "max_prediction": "max_score"}
    values = {renamed.get(name, name): column for name, column in bins.values.items()}
    return Cells({"group": bins["group"]}, values, CellType({"min_score": "min", "max_score": "max"}, ("score",)))
