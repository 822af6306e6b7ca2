"""The order of writes that lets a job be killed at any point, or work beside another.

Each write of a run is an *attempt*. Its *record* holds the settings and the state, from which every result table can be
rebuilt. The record is written first, atomically, and from then on the run exists. The result tables follow, and the row
in `runs` comes last. So a run is half written exactly when that row does not name its newest attempt.
"""

import logging
import secrets
from collections.abc import Callable, Mapping
from datetime import datetime, timezone

import pyarrow as pa

from sparkeval.errors import SettingsError, SparkevalError
from sparkeval.store.backend import SCHEMAS, Backend, Parts, retrying
from sparkeval.store.reading import attempt_names, completed_attempts, newest_attempt
from sparkeval.store.record import RECORDS, RUNS, Attempt, Record
from sparkeval.store.replacing import Subject, check_is_rerun
from sparkeval.store.target_locations import SparkGetter
from sparkeval.store.targets import Target, open_for_writing
from sparkeval.tables import OPTIONAL, WRITTEN

Tables = Mapping[str, pa.Table | Parts]
# Rebuilds a run's result tables from its record.
Derive = Callable[[Record], Tables]

_log = logging.getLogger(__name__)


class _SupersededError(Exception):
    """Another job has saved a newer attempt at the run."""


def check_run_id(run_id: object) -> None:
    is_text = isinstance(run_id, str) and not any("\ud800" <= letter <= "\udfff" for letter in run_id)
    if not (is_text and run_id):
        raise SettingsError(f"run_id is {run_id!r}, but must be text that is not empty, such as '2027-01-01'.")


def check_target(target: Target, format: str | None, *, spark: SparkGetter, rerun: Subject | None = None) -> None:
    """Raises what `save` would raise on opening the target. Writes nothing."""
    _open_checked(target, format, spark, rerun)


def save(
    target: Target,
    record: Record,
    tables: Tables,
    *,
    format: str | None,
    derive: Derive,
    spark: SparkGetter,
    replace: bool = False,
) -> None:
    """Writes the run, then repairs those that were left half written.

    It takes the place of an earlier attempt at it, and with `replace` of any run that has its id.
    """
    check_run_id(record.run_id)
    backend, earlier = _open_checked(target, format, spark, None if replace else Subject.of(record))
    now = datetime.now(timezone.utc)
    attempt = Attempt(_name_after(earlier, now), now, record)
    # Anything that cannot be stored has to fail now, while the run's earlier attempt still stands.
    rows, contents = attempt.to_rows(), _contents(attempt, tables)
    if record.run_id not in earlier:
        # There are no rows of an earlier attempt to clear.
        contents = {name: own for name, own in contents.items() if name not in OPTIONAL or len(own)}  # type: ignore[arg-type]
    for name in (RECORDS, *contents):
        retrying(backend.create, name)
    key = {"run_id": record.run_id, "attempt": attempt.name}
    retrying(backend.replace, RECORDS, key, rows, lambda: None)
    del rows
    _complete(backend, attempt, contents, derive)
    _repair(backend, derive)


def _open_checked(
    target: Target, format: str | None, spark: SparkGetter, rerun: Subject | None
) -> tuple[Backend, dict[str, list[str]]]:
    backend, exists = open_for_writing(target, format, spark)
    earlier = attempt_names(backend, to_write=True) if exists else {}
    if rerun and rerun.run_id in earlier:
        check_is_rerun(backend, rerun)
    return backend, earlier


def _name_after(earlier: Mapping[str, list[str]], now: datetime) -> str:
    """A name that sorts after every earlier one, even where this machine's clock is behind."""
    last = max((int(names[-1].partition("-")[0]) for names in earlier.values()), default=0)
    return f"{max(int(now.timestamp() * 1e6), last + 1):020d}-{secrets.token_hex(4)}"


def _contents(attempt: Attempt, tables: Tables) -> Tables:
    """The rows of each table in the order of writing."""
    written = {name: rows if callable(rows := tables[name]) else rows.cast(schema) for name, schema in WRITTEN.items()}
    return written | {RUNS: attempt.to_runs_row()}


def _rebuild(backend: Backend, run_id: str, derive: Derive) -> tuple[Attempt, Tables]:
    attempt = newest_attempt(backend, run_id)
    for name in SCHEMAS:
        retrying(backend.create, name)
    return attempt, _contents(attempt, derive(attempt.record))


def _complete(backend: Backend, attempt: Attempt, contents: Tables, derive: Derive) -> None:
    """Leaves the run's tables holding its newest attempt."""
    while True:
        try:
            return _write_tables(backend, attempt, contents)
        except _SupersededError:
            # Not all storage can stop a stale write, so ours may have landed on top of the newer one.
            attempt, contents = _rebuild(backend, attempt.record.run_id, derive)


def _write_tables(backend: Backend, attempt: Attempt, contents: Tables) -> None:
    run_id = attempt.record.run_id
    key = {"run_id": run_id}

    def guard() -> None:
        if attempt_names(backend, run_id).get(run_id, [])[-1:] != [attempt.name]:
            raise _SupersededError

    if completed_attempts(backend, key).get(run_id, attempt.name) != attempt.name:
        retrying(backend.replace, RUNS, key, SCHEMAS[RUNS].empty_table(), guard)
    for name, rows in contents.items():
        retrying(backend.replace_in_parts if callable(rows) else backend.replace, name, key, rows, guard)
    guard()


def _repair(backend: Backend, derive: Derive) -> None:
    """Finishes half-written runs and removes superseded records."""
    attempts, completed = attempt_names(backend), completed_attempts(backend, {})
    for run_id, (*superseded, newest) in attempts.items():
        try:
            if completed.get(run_id, "") < newest:
                # Repairing the runs before this one took time, in which its own job may have finished it.
                completed |= completed_attempts(backend, {"run_id": run_id})
            if completed.get(run_id, "") < newest:
                _complete(backend, *_rebuild(backend, run_id, derive), derive)
            for name in superseded:
                retrying(backend.remove, RECORDS, {"run_id": run_id, "attempt": name})
        except SparkevalError as error:
            # Our own run is saved, and one bad run must not fail every job that comes after it.
            _log.warning("Run %r in %s could not be repaired: %s", run_id, backend.target, error)
