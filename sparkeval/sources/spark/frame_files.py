"""Reads a DataFrame's Parquet or Delta files with pyarrow, where that provably gives the DataFrame's own rows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparkeval.errors import SparkevalError
from sparkeval.settings import Settings
from sparkeval.sources.arrow_types import SPARK_SCHEMA_KEY
from sparkeval.sources.derived import DerivedFragment
from sparkeval.sources.fragments import used_parts
from sparkeval.sources.parquet import MAX_COUNTED_FILES, check_footers, read_footer
from sparkeval.sources.references import referenced_columns
from sparkeval.sources.source import Dataset, NeedsSpark, Source
from sparkeval.sources.spark.catalyst import arrow_type, class_of
from sparkeval.sources.spark.frame_plans import PlainScan
from sparkeval.sources.spark.frame_tables import (
    DELTA_FORMAT,
    PARQUET_FORMAT,
    check_plain_reading,
    delta_table,
    parquet_table,
)
from sparkeval.sources.sql.ranges import ranges_in
from sparkeval.sources.sql.terms import columns_of
from sparkeval.spark.interop import is_connect, quote_name

_RELATION = "org.apache.spark.sql.execution.datasources.HadoopFsRelation"


def with_its_files(source: Source, settings: Settings) -> Source:
    """The source of a DataFrame or catalog table, with its files, or else with the reason why Spark must read it."""
    frame: Any = source.frame
    if settings.scanner == "sql" or is_connect(frame):
        return source
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    # The frame is filtered already.
    settings = replace(settings, where=None)
    referenced = referenced_columns(settings, frame.columns)
    used = [name for name in frame.columns if name in referenced]
    try:
        # Optimising a frame of local data would compute all its rows.
        leaves = frame._jdf.queryExecution().analyzed().collectLeaves()
        if not used or leaves.head().nodeName() != "LogicalRelation":
            return source
        try:
            # The frame's own plan is there already, and Delta takes a job to make another.
            dataset, rows = _dataset_of(frame, used, settings)
        except NeedsSpark:
            if leaves.size() > 1:
                raise
            # Spark drops the steps that only the other columns need.
            dataset, rows = _dataset_of(frame.select(*map(quote_name, used)), used, settings)
    except (NeedsSpark, SparkevalError) as error:
        return replace(source, dataset=f"Spark reads {source.description}, as {str(error).rstrip('.')}")
    except (Py4JError, PySparkException, RecursionError):
        # These classes are internal to Spark, and a vendor may change them or forbid the calls.
        return source
    # No `check_files`: if the files' schemas disagree, Spark reads them and decides what that means.
    return replace(source, dataset=dataset, known_rows=rows)


def _dataset_of(frame: Any, used: Sequence[str], settings: Settings) -> tuple[Dataset, int | None]:
    """The frame's `used` columns as a dataset, and its files' number of rows if there are few enough files to count."""
    spark, execution = frame.sparkSession, frame._jdf.queryExecution()
    plan = PlainScan.of(execution.optimizedPlan())
    relation = plan.scan.relation()
    kind = class_of(relation.fileFormat()) if class_of(relation) == _RELATION else None
    if kind not in (PARQUET_FORMAT, DELTA_FORMAT):
        raise NeedsSpark("it is neither Parquet nor open-source Delta")
    check_plain_reading(relation, plan.scan.catalogTable(), spark)
    if kind == PARQUET_FORMAT:
        plan = PlainScan.of(execution.sparkPlan())

    in_table = {field["name"] for field in json.loads(relation.schema().json())["fields"]}
    stored = _arrow_schema(
        field for field in json.loads(plan.scan.schema().json())["fields"] if field["name"] in in_table
    )
    places = {name: place for place, name in enumerate(frame.columns)}
    if len(set(used)) < len(used):
        raise NeedsSpark("two of its columns have one name")
    terms, condition = plan.terms(stored, [places[name] for name in used])
    every_term = [*terms, *([condition] if condition else [])]
    fields = {name for term in every_term for part in term.walk() for name in part.path[1:]}
    stored = used_parts(pa.schema(map(stored.field, columns_of(every_term))), settings, fields)

    table = parquet_table(plan.scan, stored, spark) if kind == PARQUET_FORMAT else delta_table(relation, stored, spark)
    filesystem, paths = table.location.filesystem, [file.path for file in table.files]
    # A partition's value is not in the file, whatever a column of that name there holds.
    ranges = [limits for limits in ranges_in(condition) if limits.column not in table.files[0].partition]
    if table.delta:
        files = table.delta.fragments(filesystem, table.files, stored, ranges)
    else:
        files = [file.fragment(filesystem, stored, ranges) for file in table.files]
    # Raises if only Spark has the credentials.
    read_footer(filesystem, paths[0])

    by_name = dict(zip(used, terms, strict=True))
    notes = json.dumps({"fields": [frame.schema.fields[places[name]].jsonValue() for name in used]})
    schema = pa.schema({name: term.type for name, term in by_name.items()}, {SPARK_SCHEMA_KEY: notes})
    fragments = [DerivedFragment(file, by_name, condition) for file in files]
    rows = check_footers(filesystem, paths, None) if len(paths) <= MAX_COUNTED_FILES else None
    return Dataset(schema, fragments, is_local=table.location.is_local), rows


def _arrow_schema(fields: Iterable[Mapping[str, Any]]) -> pa.Schema:
    """The fields that pyarrow holds and compares as Spark does."""
    kinds = []
    for field in fields:
        if "__COLLATIONS" not in json.dumps(field):
            with suppress(NeedsSpark):
                kinds.append((field["name"], arrow_type(field["type"])))
    return pa.schema(kinds)
