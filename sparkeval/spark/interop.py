"""Moves tables, names and errors between Spark and Python, alike on every Spark."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkeval.errors import SettingsError
from sparkeval.sources.arrow_types import as_spark_holds, nearest_spark_schema
from sparkeval.sources.locations import without_credentials

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

_NAME_PART = r"`(?:[^`]|``)+`|[^.`]+"
_JAVA_CLASS = re.compile(r"(?:[a-z]\w*\.)+[\w$]*(?:Exception|Error)\w*\)?:? ")
# The line that ends the traceback of a Python worker.
_PYTHON_ERROR = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)+(\S.*)")
_BATCH_ROWS = 100_000
# Spark Connect's own threshold for sending a table ahead of the query.
_LARGEST_INLINE_BYTES = 64 * 2**20


def quote_name(name: str) -> str:
    """One identifier, as SQL that means nothing but that name."""
    return "`" + name.replace("`", "``") + "`"


def quote_table(name: str) -> str:
    """`catalog.schema.name` with each part quoted. A part that holds a dot comes in backticks."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", name) or "${" in name:
        raise SettingsError(f"{name!r} is not a table's name. Write it like table:catalog.schema.name.")
    return ".".join(part if part[0] == "`" else quote_name(part) for part in re.findall(_NAME_PART, name))


def is_connect(spark_object: object) -> bool:
    """Whether a session or DataFrame works through Spark Connect."""
    return any(".connect." in kind.__module__ for kind in type(spark_object).__mro__)


def spark_errors() -> tuple[type[Exception], ...]:
    """What Spark raises, for an `except` clause. A Connect client may come without Py4J."""
    if not sys.modules.get("pyspark"):
        return ()
    from pyspark.errors import PySparkException

    try:
        from py4j.protocol import Py4JJavaError
    except ImportError:
        return (PySparkException,)
    return (PySparkException, Py4JJavaError)


def spark_setting(spark: SparkSession, name: str) -> str:
    """A setting's value, or "" if it is not set. Serverless Spark refuses to tell most, and has their defaults."""
    with suppress(*spark_errors()):
        return spark.conf.get(name, None) or ""
    return ""


def effective_setting(spark: SparkSession, name: str) -> str:
    """One of Spark's own settings, or its default. Empty if Spark refuses to tell it."""
    with suppress(*spark_errors()):
        return str(spark.conf.get(name))
    return ""


def spark_message(error: BaseException) -> str:
    """Spark's own cause on one line, with no trace or plan."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    if raised := _PYTHON_ERROR.search(str(error)):
        return without_credentials(raised[1].strip())
    wrapped = "An error occurred while calling" in lines[0] or "Job aborted" in lines[0] or "NO_HINT" in lines[0]
    causes = [line for line in lines if _JAVA_CLASS.search(line) and not line.startswith("at ")]
    line = causes[-1] if wrapped and causes else lines[0]
    line = re.split(r" ?SQLSTATE: |; line \d+ pos \d+", _JAVA_CLASS.split(line)[-1])[0]
    return without_credentials(line.strip(" (;"))


def spark_schema(schema: pa.Schema) -> StructType:
    """Spark's schema for Arrow's. A time without a zone stays without one."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(nearest_spark_schema(schema), prefer_timestamp_ntz=True)


def to_spark(spark: SparkSession, table: pa.Table) -> DataFrame:
    """The table as a DataFrame, value for value. Times are cut to Spark's microseconds."""
    import pyspark

    schema = spark_schema(table.schema)
    if not table.num_rows:
        return spark.createDataFrame([], schema)
    held = nearest_spark_schema(table.schema)
    table = pa.Table.from_batches([as_spark_holds(batch, held) for batch in table.to_batches()]).combine_chunks()
    if int(pyspark.__version__.split(".")[0]) >= 4:
        return spark.createDataFrame(table, schema)
    # Spark 3.5 takes Arrow only by way of pandas, which turns NaN into null and whole numbers into floats.
    return _send_by_connect(spark, table, schema) if is_connect(spark) else _send_to_jvm(spark, table, schema)


def _send_by_connect(spark: Any, table: pa.Table, schema: StructType) -> Any:
    dataframe, plan = (import_module(f"pyspark.sql.connect.{name}") for name in ("dataframe", "plan"))
    relation = plan.LocalRelation(table, schema=schema.json())
    if table.nbytes >= _LARGEST_INLINE_BYTES:
        relation = plan.CachedLocalRelation(spark._cache_local_relation(relation))
    # Databricks' clients call themselves 3.5, but have the constructor of Spark 4.
    return getattr(dataframe.DataFrame, "withPlan", dataframe.DataFrame)(relation, spark)


def _send_to_jvm(spark: Any, table: pa.Table, schema: StructType) -> DataFrame:
    from pyspark.sql import DataFrame
    from pyspark.sql.pandas.serializers import ArrowStreamSerializer

    helpers = spark._jvm.PythonSQLUtils
    batches = spark._sc._serialize_to_jvm(
        table.to_batches(_BATCH_ROWS),
        ArrowStreamSerializer(),
        helpers.readArrowStreamFromFile,
        lambda: spark._jvm.ArrowIteratorServer(),
    )
    return DataFrame(helpers.toDataFrame(batches, schema.json(), spark._jsparkSession), spark)


def to_arrow(frame: DataFrame) -> pa.Table:
    """The DataFrame's rows, value for value, with instants in UTC."""
    from pyspark.sql.pandas.types import to_arrow_schema

    source: Any = frame
    if hasattr(type(frame), "toArrow"):
        table = source.toArrow()
    elif is_connect(frame):
        client = source.sparkSession.client
        table = client.to_table(source._plan.to_proto(client))[0]
    else:
        batches = source._collect_as_arrow()
        table = pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))
    return table.cast(nearest_spark_schema(table.schema))
