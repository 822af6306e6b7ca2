"""What saving and reading need of a target that holds tables."""

import hashlib
import random
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa

from sparkeval.errors import StoreError
from sparkeval.store.record import RECORDS, RECORDS_SCHEMA, RUNS, RUNS_SCHEMA
from sparkeval.tables import WRITTEN

# In the order in which they are made.
SCHEMAS = {RECORDS: RECORDS_SCHEMA, **WRITTEN, RUNS: RUNS_SCHEMA}

# Picks the rows whose columns hold these values.
Match = Mapping[str, str | int]
# Called before a write. It raises if another job has saved a newer attempt.
Guard = Callable[[], None]
# Makes the rows of a table that is too large to hold, as often as it is called.
Parts = Callable[[], Iterable[pa.Table]]

_Value = TypeVar("_Value")


class ConflictError(StoreError):
    """Another job got in the way. The same step can be tried again."""

    tries = 40


class PossibleConflictError(ConflictError):
    """A failure that is not known as a lost race. Table formats and catalogs report those in many ways."""

    tries = 3


class Backend(ABC):
    """The tables of one target in one format. Every step can be repeated with no harm.

    A table that an earlier release made may lack columns. They are read as null, and the table has gained them once
    `create` and `replace` have run.
    """

    def __init__(self, target: str) -> None:
        self.target = target

    def check_safe(self) -> None:  # noqa: B027
        """Raises if a write here could undo another job's."""

    @abstractmethod
    def create(self, name: str) -> None:
        """Makes the table unless it is there."""

    def read(self, name: str, columns: Sequence[str], match: Match) -> pa.Table:
        schema = pa.schema(SCHEMAS[name].field(column) for column in columns)
        return conformed(retrying(self._select, name, columns, match), schema)

    @abstractmethod
    def _select(self, name: str, columns: Sequence[str], match: Match) -> pa.Table:
        """The rows that match, with at least those of the columns that the table has."""

    @abstractmethod
    def replace(self, name: str, key: Match, rows: pa.Table, guard: Guard) -> None:
        """Puts `rows` in the place of a run's rows, or of an attempt's in the table of records.

        `guard` raises if the rows have become stale. Where the storage allows it, a write that another
        job makes to the same rows after `guard` has returned is never overwritten.
        """

    def replace_in_parts(self, name: str, key: Match, parts: Parts, guard: Guard) -> None:
        """As `replace`. Storage that can take one part at a time need not hold them all."""
        self.replace(name, key, as_stream(name, parts).read_all(), guard)

    def remove(self, name: str, key: Match) -> None:
        self.replace(name, key, SCHEMAS[name].empty_table(), lambda: None)


def as_stream(name: str, parts: Parts) -> pa.RecordBatchReader:
    batches = (batch for part in parts() for batch in part.cast(SCHEMAS[name]).to_batches())
    return pa.RecordBatchReader.from_batches(SCHEMAS[name], batches)


def conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows with exactly the schema's columns, null in those that they lack."""
    columns = [rows[name] if name in rows.column_names else pa.nulls(len(rows)) for name in schema.names]
    return pa.table(columns, schema.names).cast(schema)


def retrying(step: Callable[..., _Value], *arguments: object) -> _Value:
    """Runs `step` until no other job gets in its way."""
    failures: Counter[type] = Counter()
    while True:
        started = time.monotonic()
        try:
            return step(*arguments)
        except ConflictError as error:
            failures[type(error)] += 1
            if failures[type(error)] >= error.tries:
                raise StoreError(str(error)) from None
        # Random backoff. Another job's step takes about as long as ours, so the pause is a multiple of that.
        took = max(time.monotonic() - started, 0.005)
        time.sleep(random.uniform(0, took * min(failures.total(), 5)))


def file_name(key: Match) -> str:
    """A name for the key's rows that is safe on any file system, and that starts with its run's name."""
    run = "r" + hashlib.sha256(str(key["run_id"]).encode()).hexdigest()[:32]
    return f"{run}-{key['attempt']}" if "attempt" in key else run


def predicate(match: Match, quote: Callable[[str], str]) -> str:
    """`match` as a SQL condition, with text written by `quote`."""
    terms = [f"{name} = {quote(value) if isinstance(value, str) else value}" for name, value in match.items()]
    return " AND ".join(terms) or "true"
