"""A Dataset as a Source, which can also give its rows to Spark."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from sparkeval.errors import SettingsError, suggestion
from sparkeval.settings import Settings
from sparkeval.sources.references import referenced_columns
from sparkeval.sources.snapshots import Snapshot
from sparkeval.sources.source import Dataset, NeedsSpark, Source
from sparkeval.sources.spark.dataset_frames import SMALL_BYTES, dataset_frame, explain_failure
from sparkeval.sources.spark.frames import filtered
from sparkeval.sources.sql.coercion import Coercion
from sparkeval.sources.sql.translation import NoSuchColumn, translate_filter
from sparkeval.spark.session import LazySpark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def dataset_source(
    dataset: Dataset,
    description: str,
    settings: Settings,
    spark: LazySpark | None = None,
    *,
    known_rows: int | None = None,
    snapshot: Snapshot | None = None,
    open_frame: Callable[[SparkSession], DataFrame] | None = None,
    check_files: Callable[[], object] = lambda: None,
) -> Source:
    """The dataset as a source. `open_frame` gives its rows before `where`, if Spark has its own reader for them."""
    lazy = spark or LazySpark()
    if dataset.where and lazy.existing is None:
        _refuse_unknown_columns(dataset)

    def frame() -> DataFrame:
        session = lazy.get()
        if open_frame:
            return filtered(open_frame(session), settings.where)
        return filtered(
            dataset_frame(dataset, referenced_columns(settings, dataset.schema.names), session), dataset.where
        )

    return Source(description, frame, dataset, known_rows, explain_failure, snapshot, check_files, lazy)


def _refuse_unknown_columns(dataset: Dataset) -> None:
    """Raises if the filter names a column that is not there, so that a typo does not start Spark."""
    try:
        translate_filter(str(dataset.where), dataset.schema, Coercion())
    except NoSuchColumn as error:
        advice = suggestion(error.args[0], dataset.schema.names)
        raise SettingsError(f"where is {dataset.where!r}, but {error}. {advice}") from None
    except NeedsSpark:
        return


def unfit_filter(where: str | None, error: NeedsSpark) -> str:
    """The reason to give for using Spark, when pyarrow cannot apply the filter."""
    return f"where is {where!r}, and {error}"


def fits_driver(source: Source) -> bool:
    """Whether to read the source on one thread of this process: it is small or in memory, or there is no session."""
    dataset = source.dataset
    is_small = isinstance(dataset, Dataset) and (dataset.in_memory or dataset.size <= SMALL_BYTES)
    return is_small or source.spark.existing is None
