"""What the backends that go through Spark have in common."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from sparkeval.spark.interop import spark_errors, spark_message, spark_schema, to_arrow, to_spark
from sparkeval.store.backend import SCHEMAS, Backend, ConflictError, Match, PossibleConflictError, predicate

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_Value = TypeVar("_Value")
# Delta, the catalogs and the file readers each have their own errors for a lost race.
_LOST_RACE = re.compile(
    r"concurrent|conflict|(protocol|metadata).?changed|already.?exists|file.?not.?(found|exist)"
    r"|file .* does not exist"
    r"|partitions.not.found|failed to commit",
    re.IGNORECASE,
)


@contextmanager
def as_store_errors(target: str, *, contended: bool = False) -> Iterator[None]:
    """Turns Spark's errors into conflicts, which are retried. With `contended`, any of them counts as a lost race."""
    try:
        yield
    except spark_errors() as error:
        lost_race = contended or _LOST_RACE.search(f"{type(error).__name__} {spark_message(error)}")
        kind = ConflictError if lost_race else PossibleConflictError
        raise kind(f"The target {target} cannot be used: {spark_message(error)}") from None


def unless_missing(read: Callable[[], _Value], otherwise: _Value, missing: str = "path does not exist") -> _Value:
    """Calls `read`, or returns `otherwise` if Spark's error matches `missing`, which says that nothing is there."""
    try:
        return read()
    except spark_errors() as error:
        if re.search(missing, spark_message(error), re.IGNORECASE):
            return otherwise
        raise


def quote_text(text: str) -> str:
    """A SQL literal in hex, as Spark's reading of quotes, backslashes and ${...} depends on its settings."""
    return f"CAST(X'{text.encode().hex()}' AS STRING)"


def table_details(spark: SparkSession, table: str) -> dict[str, str]:
    """The first value that the catalog gives for each heading, such as Provider and Location."""
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
    return {row[0]: row[1] for row in reversed(rows)}


class SparkBackend(Backend):
    def __init__(self, target: str, spark: SparkSession, base: str) -> None:
        """`base` is the target's path, or its name in backticks."""
        super().__init__(target)
        self._spark, self._base = spark, base

    @abstractmethod
    def _open(self, name: str) -> DataFrame: ...

    def _select(self, name: str, columns: Sequence[str], match: Match) -> pa.Table:
        with as_store_errors(self.target):
            rows = self._open(name).where(predicate(match, quote_text))
            return to_arrow(rows.select([column for column in rows.columns if column in columns]))

    def _empty(self, name: str) -> DataFrame:
        return to_spark(self._spark, SCHEMAS[name].empty_table())

    def _path(self, name: str) -> str:
        return f"{self._base}/{name}"

    def _table(self, name: str) -> str:
        return table_name(self._base, name)

    def _create_table(self, name: str, using: str) -> None:
        if not self._spark.catalog.tableExists(self._table(name)):
            columns = self._declared(SCHEMAS[name])
            self._spark.sql(f"CREATE TABLE IF NOT EXISTS {self._table(name)} ({columns}) USING {using}").collect()

    def _declared(self, fields: Iterable[pa.Field]) -> str:
        # What a plain TIMESTAMP means depends on a setting.
        types = {field.name: field.dataType.simpleString() for field in spark_schema(pa.schema(fields))}
        return ", ".join(f"`{column}` {kind.replace('timestamp', 'timestamp_ltz')}" for column, kind in types.items())


def table_name(quoted_base: str, name: str) -> str:
    """The catalog's name for one of a target's tables: `db`.`evals` and runs give `db`.`evals_runs`."""
    return f"{quoted_base[:-1]}_{name}`"
