"""What the engines are given to read, whatever the user named."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import pyarrow as pa

from sparkeval.errors import SparkevalError
from sparkeval.sources.snapshots import Snapshot
from sparkeval.spark.session import LazySpark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class NeedsSpark(Exception):
    """pyarrow cannot be sure to give the rows or the values that Spark would. The message says why."""


class Fragment(Protocol):
    """A piece of a table that one thread or Spark task reads. It pickles, so that it can travel to an executor.

    Its code travels with it, and so must not use `functools.cache`, which pickles by name.
    A DataError from it reaches the user. After an OSError or NeedsSpark, Spark reads the source.
    """

    @property
    def size(self) -> int:
        """About how many bytes reading it takes."""

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Its rows in bounded memory, with these columns of the dataset's schema."""


@runtime_checkable
class Divisible(Protocol):
    def part(self, start: float, end: float) -> Fragment:
        """The rows between two fractions of the fragment, from 0 to 1. Adjacent parts hold each row exactly once."""


@dataclass(frozen=True)
class Dataset:
    """Rows that pyarrow reads."""

    schema: pa.Schema
    fragments: Sequence[Fragment]
    # The filter that is still to be applied to the fragments' rows.
    where: str | None = None
    # Whether the bytes are on this machine.
    is_local: bool = True
    # Such rows are never sent to executors for speed: sending takes longer than tallying.
    in_memory: bool = False

    @property
    def size(self) -> int:
        return sum(fragment.size for fragment in self.fragments)

    def shares(self, count: int) -> list[list[Fragment]]:
        """Splits the fragments, in order, into at most `count` shares of about equal size, for threads or tasks."""
        sizes = [max(fragment.size, 1) for fragment in self.fragments]
        total, before = sum(sizes), 0
        shares: list[list[Fragment]] = [[] for _ in range(count)]
        for fragment, size in zip(self.fragments, sizes, strict=True):
            owners = range(before * count // total, ((before + size) * count - 1) // total + 1)
            if len(owners) > 1 and isinstance(fragment, Divisible):
                for at in owners:
                    start, end = ((edge * total - before * count) / (size * count) for edge in (at, at + 1))
                    shares[at].append(fragment.part(max(start, 0), min(end, 1)))
            else:
                shares[(before + size // 2) * count // total].append(fragment)
            before += size
        return [share for share in shares if share] or [[]]


def fragments_of_task(shares: Sequence[Sequence[Fragment]], numbers: Iterable[pa.RecordBatch]) -> list[Fragment]:
    """What one Spark task is to read. Its input rows hold no data, only the numbers of its shares."""
    return [fragment for batch in numbers for number in batch.column(0).to_pylist() for fragment in shares[number]]


@dataclass
class Source:
    """A table to evaluate. `open_frame` gives its filtered rows, and is called only if needed, as it starts Spark."""

    description: str
    open_frame: Callable[[], DataFrame]
    # The rows for pyarrow, or else the reason why only Spark can read them.
    dataset: Dataset | str
    # The rows before `Dataset.where` is applied.
    known_rows: int | None = None
    # Names the cause, and the file, when Spark fails while it reads this source.
    explain_failure: Callable[[Exception], SparkevalError | None] = lambda error: None
    snapshot: Snapshot | None = None
    # Raises an error that names the file, if a fault in one is why pyarrow failed.
    check_files: Callable[[], object] = lambda: None
    spark: LazySpark = field(default_factory=LazySpark)

    @cached_property
    def frame(self) -> DataFrame:
        return self.open_frame()

    def frame_because(self, reason: str) -> DataFrame:
        """The frame, or an error that gives the reason for wanting it if there is no Spark."""
        self.spark.get(reason)
        return self.frame

    def check_unchanged(self) -> None:
        if self.snapshot:
            self.snapshot.check_unchanged(self.description)
