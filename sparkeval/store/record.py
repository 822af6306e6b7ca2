"""The record of one attempt at a run, and the rows that it is kept in."""

import json
import zlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa

from sparkeval.errors import StoreError

FORMAT_VERSION = 2

# The table of records is made first, so its name also marks a target as ours.
RECORDS = "sparkeval_records"
RECORDS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "attempt": pa.string(),
        "format_version": pa.int64(),
        "checksum": pa.int64(),
        "part": pa.int64(),
        "content": pa.binary(),
    }
)
RUNS = "runs"
RUNS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "written_at": pa.timestamp("us", tz="UTC"),
        "passed": pa.bool_(),
        "source": pa.string(),
        "rows": pa.int64(),
        "rows_dropped": pa.int64(),
        "scanner": pa.string(),
        "passes": pa.int64(),
        "seconds": pa.float64(),
        "merged_from": pa.string(),
        "version": pa.string(),
        "settings": pa.string(),
        "attempt": pa.string(),
    }
)

# A record is cut into rows of this size, because up to 100,000 rows go to one Spark task, which must be under 128 MB.
_PART_BYTES = 1024


class DamagedRecordError(StoreError):
    """A record is not as it was written."""


@dataclass(frozen=True, kw_only=True)
class Record:
    """The authority for one attempt at a run. Every other table derives from it."""

    run_id: str
    settings: dict[str, Any]
    info: dict[str, Any]
    passed: bool | None
    # The serialised state.
    tally: bytes
    # The run's rows in the table of gates, where they were read with it.
    gates: pa.Table | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Attempt:
    """A record as a target holds it. Later attempts have names that sort later."""

    name: str
    written_at: datetime
    record: Record

    def to_rows(self) -> pa.Table:
        """One line of JSON and then the tally, cut into parts."""
        header = {
            "written_at": self.written_at.isoformat(),
            "settings": self.record.settings,
            "info": self.record.info,
            "passed": self.record.passed,
        }
        content = b"\n".join([json.dumps(header).encode(), self.record.tally])
        parts = [content[start : start + _PART_BYTES] for start in range(0, len(content), _PART_BYTES)]
        repeated = [self.record.run_id, self.name, FORMAT_VERSION, zlib.crc32(content)]
        columns = [pa.repeat(value, len(parts)) for value in repeated]
        return pa.table([*columns, range(len(parts)), parts], schema=RECORDS_SCHEMA)

    @classmethod
    def from_rows(cls, rows: pa.Table, target: str) -> "Attempt":
        (first,) = rows.slice(0, 1).to_pylist()
        check_version(first["format_version"], first["run_id"], target)
        content = b"".join(rows.sort_by("part")["content"].to_pylist())
        if zlib.crc32(content) != first["checksum"]:
            raise DamagedRecordError(
                f"The record of run {first['run_id']!r} in {target} is damaged: its checksum does not match. "
                "Write the run again."
            )
        line, _, tally = content.partition(b"\n")
        header = json.loads(line)
        written_at = datetime.fromisoformat(header.pop("written_at"))
        return cls(first["attempt"], written_at, Record(run_id=first["run_id"], tally=tally, **header))

    def to_runs_row(self) -> pa.Table:
        merged_from = self.record.info.get("merged_from")
        columns = {
            "run_id": self.record.run_id,
            "written_at": self.written_at,
            "passed": self.record.passed,
            "settings": json.dumps(self.record.settings, ensure_ascii=False),
            "merged_from": json.dumps(merged_from, ensure_ascii=False) if merged_from else None,
            "attempt": self.name,
        }
        return pa.Table.from_pylist([self.record.info | columns], RUNS_SCHEMA)


def check_version(format_version: int, run_id: str, target: str) -> None:
    if format_version > FORMAT_VERSION:
        raise StoreError(
            f"Run {run_id!r} in {target} was saved in format version {format_version}, and this sparkeval "
            f"knows versions up to {FORMAT_VERSION}. Upgrade sparkeval."
        )
