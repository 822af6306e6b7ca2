"""Tables in memory and streams: pandas, Polars, dicts of columns, and whatever has the Arrow stream protocol."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkeval.errors import DataError, SettingsError, listed
from sparkeval.settings import Settings
from sparkeval.sources.arrow_types import without_views
from sparkeval.sources.datasets import dataset_source
from sparkeval.sources.fragments import batch_rows
from sparkeval.sources.references import referenced_columns
from sparkeval.sources.source import Dataset, Fragment, Source
from sparkeval.sources.spool import spooled
from sparkeval.spark.session import LazySpark


class TableFragment(NamedTuple):
    table: pa.Table
    # Columns in which NaN is pandas' null. Each batch is looked at as it is read, when it is in the cache anyway.
    nan_is_null: Collection[str] = ()

    @property
    def size(self) -> int:
        return int(self.table.get_total_buffer_size())

    def part(self, start: float, end: float) -> TableFragment:
        first, last = (round(share * len(self.table)) for share in (start, end))
        return self._replace(table=self.table.slice(first, last - first))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in self.table.select(list(columns)).to_batches(batch_rows(0)):
            arrays = [_with_nulls(batch[name]) if name in self.nan_is_null else batch[name] for name in columns]
            yield without_views(pa.RecordBatch.from_arrays(arrays, list(columns)) if arrays else batch)


def _with_nulls(array: pa.Array) -> pa.Array:
    values = array.to_numpy()
    return pa.array(values, from_pandas=True) if np.isnan(values.min(initial=0)) else array


def _is_numpy_floats(values: Any) -> bool:
    kind = getattr(values, "dtype", None)
    return (
        isinstance(kind, np.dtype) and kind in (np.float32, np.float64) and values.ndim == 1 and not np.ma.isMA(values)
    )


def memory_source(data: Any, settings: Settings, spark: LazySpark) -> Source:
    """A source over the data. Columns that no setting uses are kept as names alone, so their types cannot matter."""
    description, names, columns = _opened(data, settings)
    if not names:
        raise DataError(f"data is {description} with no columns.")
    used = referenced_columns(settings, names)
    if repeated := sorted(name for name in used if names.count(name) > 1):
        raise DataError(f"data has several columns called {listed(repeated)}. Give each its own name.")
    fragments: Sequence[Fragment]
    if isinstance(columns, pa.RecordBatchReader):
        types = {field.name: field.type for field in columns.schema if field.name in used}
        fragments = parts = list(spooled(without_views(batch.select(list(types))) for batch in columns))
        rows = sum(part.rows for part in parts)
    else:
        given = {name: values for name, values in zip(names, columns, strict=True) if name in used}
        floats = {name: pa.array(np.asarray(values)) for name, values in given.items() if _is_numpy_floats(values)}
        table = _table(given | floats)
        types, rows = {field.name: field.type for field in table.schema}, len(table)
        fragments = [TableFragment(table, tuple(floats))]
    schema = pa.schema({name: types.get(name, pa.null()) for name in names})
    dataset = Dataset(schema, fragments, settings.where, in_memory=True)
    return dataset_source(dataset, description, settings, spark, known_rows=rows)


def _opened(data: Any, settings: Settings) -> tuple[str, list[str], Any]:
    """What the data is, the names of its columns, and either those columns or a stream of the used ones."""
    kind = type(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return "a pyarrow table", data.schema.names, data.columns
    if hasattr(kind, "itertuples"):
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        columns = [*map(data.index.get_level_values, levels), *(values for _, values in data.items())]
        return "a pandas DataFrame", list(map(str, [*levels, *data.columns])), columns
    if isinstance(data, Mapping):
        return "a dict of columns", list(map(str, data)), data.values()
    if kind.__module__.startswith("polars.") and hasattr(kind, "collect_schema"):
        names = data.collect_schema().names()
        is_lazy = hasattr(kind, "collect")
        return "a Polars frame", names, _polars_stream(data, referenced_columns(settings, names)) if is_lazy else data
    if hasattr(kind, "__arrow_c_stream__") and not isinstance(data, pa.RecordBatchReader):
        # A stream of one column's values is no table.
        with suppress(pa.ArrowInvalid):
            # pyarrow 14 has no public way to open a stream.
            data = pa.RecordBatchReader._import_from_c_capsule(data.__arrow_c_stream__())
    if isinstance(data, pa.RecordBatchReader):
        return "an Arrow stream", data.schema.names, data
    raise SettingsError(
        "data must be a Spark, pandas or Polars DataFrame, an Arrow table, a dict of columns, a path or table:NAME, "
        f"but is {reprlib.repr(data)}."
    )


def _polars_stream(query: Any, used: Collection[str]) -> pa.RecordBatchReader:
    query = query.select(sorted(used))
    # Polars before 1.34 gives the rows only all at once.
    frames = query.collect_batches() if hasattr(query, "collect_batches") else [query.collect()]
    batches = (batch for frame in frames for batch in frame.to_arrow().to_batches())
    return pa.RecordBatchReader.from_batches(query.clear().collect().to_arrow().schema, batches)


def _table(columns: Mapping[str, Any]) -> pa.Table:
    arrays = {name: _as_arrow(name, values) for name, values in columns.items()}
    if len(lengths := {len(array): name for name, array in arrays.items()}) > 1:
        (rows, name), (other_rows, other), *_ = lengths.items()
        raise DataError(f"data's columns differ in length: {name!r} has {rows:,} rows and {other!r} {other_rows:,}.")
    return pa.table(arrays)


def _as_arrow(name: str, values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
        raise DataError(f"The column {name!r} must be a list or an array, but is {reprlib.repr(values)}.")
    try:
        if getattr(values, "ndim", 1) == 2:
            matrix = np.asarray(values)
            return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])
        if type(values).__module__.startswith("polars."):
            # A series by itself would copy its chunks into one.
            return values.to_frame().to_arrow().column(0)
        array = pa.array(values, from_pandas=True)
        if pa.types.is_dictionary(array.type) and isinstance(array.type.value_type, pa.BaseExtensionType):
            # pandas.cut gives intervals, which read best as pandas prints them.
            return pa.array(values.astype(object).map(str, na_action="ignore"), from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise DataError(f"The column {name!r} must hold values of one plain type: {error}") from None
    return array
