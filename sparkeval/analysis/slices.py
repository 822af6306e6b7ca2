"""Summaries over slices: which are weakest, and how a metric varies across them."""

import numpy as np

from sparkeval.analysis.metric_table import Block, taken
from sparkeval.core.cells import factorize
from sparkeval.core.measurer import Columns
from sparkeval.core.state import State
from sparkeval.stats.estimates import NAN, Spread, ratio


def weakest(block: Block, state: State) -> Columns:
    """Ranks the slices by how far they are behind the whole table. The block must have one row for each group.

    A slice's *shortfall* is how much worse its value is. The *sure* shortfall is the lower confidence limit of that.
    """
    groups = state.groups
    metric, spread = block.metric, block.interval.spread if block.interval else Spread(*[block.defined(NAN)] * 2)
    columns = block.columns() | {"standard_error": spread.error, "size": spread.size / spread.design_effect}
    columns = {name: np.broadcast_to(column, len(groups)) for name, column in columns.items()}
    overall = taken(columns, state.whole_table_of)
    is_slice = np.array([group.slice_key is not None and group.window_start is None for group in groups], bool)
    if metric.ideal is None:
        shortfall = metric.sign * (overall["value"] - columns["value"])
    else:
        shortfall = np.abs(columns["value"] - metric.ideal) - np.abs(overall["value"] - metric.ideal)
    # A small slice's own standard error is itself unsure, and can even be 0.
    error = np.fmax(columns["standard_error"], overall["standard_error"] * np.sqrt(overall["size"] / columns["size"]))
    ranked = np.flatnonzero(is_slice[columns["group"]] & np.isfinite(shortfall))
    # Among many slices some look bad by chance, so the confidence level is corrected for their number.
    reach = block.confidence.bonferroni(len(ranked)).t(np.fmin(spread.size - 1, spread.degrees))
    sure = shortfall - reach * error
    # Slices with no standard error have no sure shortfall, and go by the plain one.
    ranked = ranked[np.lexsort((-shortfall[ranked], -sure[ranked], shortfall[ranked] <= 0))]
    columns |= {"overall": overall["value"], "shortfall": shortfall, "sure_shortfall": sure}
    return taken(columns, ranked)


def across(values: Columns, state: State, slice_key: str | None) -> Columns:
    """Each metric's mean and sample standard deviation over the slices where it is defined."""
    is_fold = np.array([group.slice_key == slice_key and group.window_start is None for group in state.groups], bool)
    columns = taken(values, is_fold[values["group"]])
    columns["group"] = state.whole_table_of[columns["group"]]
    columns["threshold"] = np.where(columns["operating_point"] < 0, columns["threshold"], np.nan)
    keys = [columns[name] for name in ("group", "metric", "class_name", "operating_point")]
    examples, kind = factorize(*keys, np.nan_to_num(columns["threshold"], nan=np.inf))
    count = np.bincount(kind, ~np.isnan(columns["value"]))
    mean = ratio(np.bincount(kind, np.nan_to_num(columns["value"])), count)
    squares = np.bincount(kind, np.nan_to_num(columns["value"] - mean[kind]) ** 2)
    summary = {
        "mean": mean,
        "std": np.sqrt(ratio(squares, np.maximum(count - 1, 0))),
        "slices": count.astype(int),
    }
    return taken(columns, examples) | summary
