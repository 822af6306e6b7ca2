"""Keeps the rows of a stream, which can be read only once, for as many passes as an evaluation takes."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from sparkeval.errors import SetupError

_MAX_HELD_BYTES = 2**25
_FRAGMENT_BYTES = 2**22
# About what a batch takes in memory apart from its rows.
_BATCH_BYTES = 2**11


class Spool:
    """Holds batches in memory while they are few, and then in a private, unnamed file that goes with the process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_HELD_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, batches: Sequence[pa.RecordBatch]) -> "SpooledFragment":
        start = self._file.tell()
        try:
            with pa.ipc.new_stream(self._file, batches[0].schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            self._file.flush()
        except OSError as error:
            raise SetupError(
                f"The stream's rows cannot be kept in {tempfile.gettempdir()}: {error}. "
                "Set TMPDIR to a folder with more room."
            ) from None
        return SpooledFragment(self, start, self._file.tell() - start, sum(map(len, batches)))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


class SpooledFragment(NamedTuple):
    """A range of a spool's bytes. It cannot leave this process, so its dataset must be `in_memory`."""

    spool: Spool
    start: int
    size: int
    rows: int

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in pa.ipc.open_stream(self.spool.read(self.start, self.size)):
            yield batch.select(list(columns))


def spooled(batches: Iterable[pa.RecordBatch]) -> Iterator[SpooledFragment]:
    spool, waiting, size = Spool(), [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes + _BATCH_BYTES) >= _FRAGMENT_BYTES:
            yield spool.write(waiting)
            waiting, size = [], 0
    if waiting:
        yield spool.write(waiting)
