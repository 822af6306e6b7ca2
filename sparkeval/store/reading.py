"""Reads runs from their records, so a run whose tables are half written still comes back whole."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from sparkeval.errors import StoreError, suggestion
from sparkeval.store.backend import SCHEMAS, Backend, ConflictError, Match, retrying
from sparkeval.store.record import RECORDS, RECORDS_SCHEMA, RUNS, Attempt, Record, check_version
from sparkeval.store.target_locations import SparkGetter
from sparkeval.store.targets import Target, open_if_saved, open_saved


def read(target: Target, run_id: str | None, *, spark: SparkGetter) -> Record:
    """The newest record of the run, or with `run_id=None` of the run that was written last."""
    backend = open_saved(target, spark)
    attempt = newest_attempt(backend, run_id)
    return replace(attempt.record, gates=_saved_gates(backend, attempt))


def _saved_gates(backend: Backend, attempt: Attempt) -> pa.Table | None:
    """The gates table as it was saved, as another release might judge otherwise. None if it is half written."""
    key = {"run_id": attempt.record.run_id}

    def is_complete() -> bool:
        return attempt.name in completed_attempts(backend, key).values()

    # The record alone is enough to open the run.
    with suppress(StoreError):
        if attempt.record.passed is not None and is_complete():
            gates = backend.read("gates", SCHEMAS["gates"].names, key)
            # A rerun may have replaced the rows meanwhile.
            return gates if gates.num_rows and is_complete() else None
    return None


def completed_attempts(backend: Backend, match: Match) -> dict[str, str]:
    """For each run that is marked complete, the attempt that its tables hold."""
    rows = backend.read(RUNS, ["run_id", "attempt"], match)
    return {row["run_id"]: row["attempt"] for row in rows.to_pylist()}


def run_ids(target: Target, *, spark: SparkGetter) -> list[str]:
    """The target's runs, in the order in which they were last written."""
    backend = open_if_saved(target, spark)
    return list(attempt_names(backend)) if backend else []


def records_before(target: Target, run_id: str | None, *, spark: SparkGetter) -> Iterator[Record]:
    """The runs whose ids sort before that one, or else all, from the last back. A new target has none."""
    if backend := open_if_saved(target, spark):
        earlier = [other for other in attempt_names(backend) if run_id is None or other < run_id]
        yield from (newest_attempt(backend, other).record for other in sorted(earlier, reverse=True))


def attempt_names(backend: Backend, run_id: str | None = None, *, to_write: bool = False) -> dict[str, list[str]]:
    """The attempts of every run, or of one. Runs and attempts alike come oldest first.

    With `to_write`, it raises if the target holds a format that this release does not know.
    """
    match = {} if run_id is None else {"run_id": run_id}
    heads = backend.read(RECORDS, ["run_id", "attempt", "format_version"], {**match, "part": 0})
    names: dict[str, list[str]] = {}
    for head in heads.sort_by("attempt").to_pylist():
        if to_write:
            check_version(head["format_version"], head["run_id"], backend.target)
        names[head["run_id"]] = [*names.pop(head["run_id"], []), head["attempt"]]
    return names


def newest_attempt(backend: Backend, run_id: str | None) -> Attempt:
    def fetch() -> Attempt:
        found = attempt_names(backend, run_id)
        if not found:
            raise _absent(backend, run_id)
        run, names = found.popitem()
        rows = backend.read(RECORDS, RECORDS_SCHEMA.names, {"run_id": run, "attempt": names[-1]})
        if not rows.num_rows:
            raise ConflictError(f"Run {run!r} in {backend.target} was replaced while it was being read.")
        return Attempt.from_rows(rows, backend.target)

    return retrying(fetch)


def _absent(backend: Backend, run_id: str | None) -> StoreError:
    if others := attempt_names(backend):
        return StoreError(f"{backend.target} holds no run {run_id!r}. {suggestion(run_id, reversed(others))}")
    return StoreError(f"{backend.target} holds no saved runs yet.")
