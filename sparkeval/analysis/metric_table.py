"""Every metric value of a result as flat arrays, and the way from such arrays to Arrow tables."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array
from sparkeval.core.measurer import Columns, Measurer, Places
from sparkeval.core.metric import Level, Metric
from sparkeval.stats.delta import MIN_BUCKETS
from sparkeval.stats.estimates import NAN, Estimate, Interval, NoIntervalError
from sparkeval.stats.intervals import Confidence

_NO_ROWS = "there are no valid rows with any weight"
_PENDING = "{}% of the rows have no label yet, and early labels may be a biased sample"


class Names:
    """A dictionary encoding: each distinct text gets a small number, and null is -1."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._codes: dict[str, int] = {}
        self.texts: list[str] = list(texts)
        self._codes.update(zip(self.texts, range(len(self.texts)), strict=True))

    def code(self, text: str | None) -> int:
        if text is None:
            return -1
        if text not in self._codes:
            self._codes[text] = len(self.texts)
            self.texts.append(text)
        return self._codes[text]

    def find(self, text: str) -> int:
        """The text's number. An unknown text gives -2, which matches no row."""
        return self._codes.get(text, -2)

    def arrow(self, codes: Array) -> pa.Array:
        return pa.array(self.texts, pa.string()).take(pa.array(codes, mask=codes < 0))


class Block:
    """One metric's values at one set of places, such as recall at threshold 0.5 in every group.

    `names` encodes the metrics, operating points and notes.
    """

    def __init__(
        self, measurer: Measurer, metric: Metric, places: Places, confidence: Confidence, names: Names
    ) -> None:
        self.measurer, self.metric, self.places, self.confidence, self.names = (
            measurer,
            metric,
            places,
            confidence,
            names,
        )
        try:
            self.estimate = metric.compute(places.subject)
        except NoIntervalError as error:
            self.estimate = Estimate(np.full(len(places.group), NAN), str(error))
        self._is_empty = ~(measurer.weight > 0)[places.group]
        is_number = ~np.isnan(self.estimate.value) if metric.may_be_infinite else np.isfinite(self.estimate.value)
        self.is_undefined = ~is_number | (self._is_empty & metric.needs_rows)
        self.value = self.defined(self.estimate.value)
        self.why_no_interval = (
            f"there is no interval, as fewer than {MIN_BUCKETS} clusters hold the rows that this rests on"
            if measurer.is_clustered
            else "there are too few rows for an interval"
        )

    def defined(self, values: Array | float) -> Array:
        return np.where(self.is_undefined, NAN, values)

    @property
    def error_bound(self) -> Array:
        return self.defined(self.estimate.error_bound)

    def find(self, group: Array, class_index: Array) -> Array:
        """The place of each group and class, or -1 if the block has none."""
        keys = np.append(self.places.group * 2**32 + self.places.class_index, 2**62)
        found = np.searchsorted(keys, wanted := group * 2**32 + class_index)
        return np.where(keys[found] == wanted, found, -1)

    @cached_property
    def interval(self) -> Interval | None:
        try:
            return self.estimate.interval(self.confidence) if self.estimate.interval else None
        except NoIntervalError as error:
            self.why_no_interval = str(error)
            return None

    def values(self) -> dict[str, Any]:
        """The columns that need no interval. A single number stands for a whole column."""
        return {
            "group": self.places.group,
            "metric": self.names.code(self.metric.name),
            "class_name": self.places.class_index,
            "operating_point": self.names.code(self.places.operating_point),
            "threshold": self.places.threshold,
            "value": self.value,
        }

    def columns(self) -> dict[str, Any]:
        estimate, interval, code = self.estimate, self.interval, self.names.code
        note = np.full(len(self.value), code(self.why_no_interval) if estimate.interval else -1, np.int32)
        low = high = self.defined(NAN)
        if interval:
            is_absent = np.isnan(interval.low + interval.high) | self.is_undefined
            low, high = np.where(is_absent, NAN, interval.low), np.where(is_absent, NAN, interval.high)
            note[~is_absent] = -1
            for text, where in interval.notes.items():
                note[where] = code(text)
        for place, text in estimate.notes.items():
            note[place] = code(text if note[place] < 0 else f"{text}; {self.names.texts[note[place]]}")
        if self.metric.needs_rows and self.measurer.counts["rows_pending"]:
            note = self._with_pending_share(note)
        note[self.is_undefined] = code(estimate.why or "the value is too large for a double")
        note[self.is_undefined & self._is_empty & self.metric.needs_rows] = code(_NO_ROWS)
        return self.values() | {"ci_low": low, "ci_high": high, "error_bound": self.error_bound, "note": note}

    def _with_pending_share(self, note: Array) -> Array:
        """Adds the percentage of pending rows to each place's note."""
        sizes = self.measurer.sizes
        percent = np.ceil(100 * sizes["rows_pending"] / np.maximum(sizes["rows"] + sizes["rows_pending"], 1)).astype(
            int
        )
        # The note and the percentage, 0 to 100, are packed into one number, so that each distinct text is built once.
        kinds, kind = np.unique((note + 1) * 101 + percent[self.places.group], return_inverse=True)

        def noted(earlier: int, share: int) -> int:
            texts = [*([self.names.texts[earlier - 1]] if earlier else []), _PENDING.format(share)]
            return self.names.code("; ".join(texts)) if share else earlier - 1

        return np.array([noted(*divmod(both, 101)) for both in kinds.tolist()], np.int32)[kind]


class MetricTable:
    """A state's metrics. Nothing is worked out before it is asked for."""

    def __init__(
        self, measurer: Measurer, catalogue: Mapping[str, Metric], places_of: Callable[[Level], Iterable[Places]]
    ) -> None:
        self.measurer, self.catalogue, self.names = measurer, catalogue, Names(catalogue)
        self._places_of = places_of
        self._places: dict[Level, list[Places]] = {}

    def _metrics_and_places(self, metrics: Collection[str] | None) -> Iterator[tuple[Metric, Places]]:
        catalogue = self.catalogue
        for level in get_args(Level):
            chosen = [metric for metric in map(catalogue.__getitem__, metrics or catalogue) if metric.level == level]
            if chosen and level not in self._places:
                self._places[level] = list(self._places_of(level))
            yield from ((metric, places) for places in self._places.get(level, ()) for metric in chosen)

    def blocks(self, metrics: Collection[str] | None = None, confidence: Confidence | None = None) -> Iterator[Block]:
        for metric, places in self._metrics_and_places(metrics):
            yield Block(self.measurer, metric, places, confidence or self.measurer.confidence, self.names)

    def columns(
        self,
        of_block: Callable[[Block], Mapping[str, Any]] = Block.columns,
        metrics: Collection[str] | None = None,
        confidence: Confidence | None = None,
        has_rows: Array | None = None,
    ) -> Columns:
        """The blocks' rows, sorted by group. `of_block` gives a row for each place of the groups that `has_rows`.

        Each block is written straight to its rows and let go, as there may be tens of millions.
        """
        with np.errstate(all="ignore"):
            count = len(self.measurer.rows)
            groups = [
                places.group if has_rows is None else places.group[has_rows[places.group]]
                for _, places in self._metrics_and_places(metrics)
            ]
            # Most blocks share one array of groups, so its layout is computed once.
            layouts = {id(group): _Layout.of(group, count) for group in {id(group): group for group in groups}.values()}
            sizes = sum((layouts[id(group)].sizes for group in groups), np.zeros(count, np.intp))
            free, columns = np.cumsum(sizes) - sizes, dict[str, Array]()
            for group, block in zip(groups, self.blocks(metrics, confidence), strict=True):
                rows = free[group] + layouts[id(group)].rank
                free += layouts[id(group)].sizes
                for name, values in of_block(block).items():
                    if name not in columns:
                        kind = np.asarray(values).dtype
                        columns[name] = np.empty(sizes.sum(), np.int32 if kind.kind == "i" else kind)
                    columns[name][rows] = values
        return columns


class _Layout(NamedTuple):
    """How many of a block's rows each group has, and each row's place among those of its group."""

    sizes: Array
    rank: Array

    @classmethod
    def of(cls, group: Array, count: int) -> "_Layout":
        sizes = np.bincount(group, minlength=count)
        return cls(sizes, np.arange(len(group)) - (np.cumsum(sizes) - sizes)[group])


def taken(columns: Columns, rows: Array) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def as_arrow(columns: Mapping[str, Any], schema: pa.Schema, rows: int) -> pa.Table:
    """The columns under the schema. NaN becomes null, as does a column that is absent."""

    def array(field: pa.Field) -> pa.Array:
        values = columns.get(field.name)
        if values is None:
            return pa.nulls(rows, field.type)
        if isinstance(values, str):
            return pa.repeat(pa.scalar(values), rows)
        # A verdict is held as 1, 0 or NaN, and cast.
        return (
            values
            if isinstance(values, pa.Array | pa.ChunkedArray)
            else pa.array(values, from_pandas=True).cast(field.type)
        )

    return pa.Table.from_arrays([array(field) for field in schema], schema=schema)
