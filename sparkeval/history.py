"""`load` and `merge`, which make results from saved states with no rescan."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval import store
from sparkeval.analysis.gate_checks import check_gates, uses_reference
from sparkeval.analysis.task_result import TaskResult
from sparkeval.core.fields import run_id_text
from sparkeval.core.state import State, merge_states
from sparkeval.errors import MergeError, StoreError, check_same, listed
from sparkeval.report.wording import counted
from sparkeval.result import Result, saved_runs
from sparkeval.spark.session import get_spark
from sparkeval.store.backend import Backend
from sparkeval.store.reading import completed_attempts, newest_attempt
from sparkeval.store.targets import open_saved
from sparkeval.tables import WRITTEN
from sparkeval.version import VERSION

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# What the cells mean depends on these. The rest only say which rows were read, or how to show them.
_OPTIONS_THAT_MUST_AGREE = ("slices", "weight", "cluster", "window", "model", "baseline_name", "search")
_WITH_INTERVALS = ("metrics", "comparison", "calibration")
_FORMAT_1_NOTE = "the interval was saved by an earlier release, and takes the weights as unrelated to the outcomes"


def load(
    target: str | os.PathLike[str], run_id: str | date | None = None, *, spark: SparkSession | None = None
) -> Result:
    """Open a saved run, with no rescan.

    Parameters
    ----------
    target
        The path or "table:NAME" that `Result.write` was given.
    run_id
        The run's id; by default the run that was written last.
    spark
        The session, for a target that only Spark reaches.
    """
    record = store.read(target, None if run_id is None else run_id_text(run_id), spark=lambda: spark or get_spark())
    result = Result.from_record(record)
    if result.format_1_state:
        saved = _tables_as_saved(open_saved(target, lambda: spark or get_spark()), record)
        result.part().saved_tables = {
            name: _with_format_1_note(rows) if result.settings.weight else rows for name, rows in saved.items()
        }
    result.target = store.canonical_name(target)
    return result


def _tables_as_saved(backend: Backend, record: store.Record) -> dict[str, pa.Table]:
    """The saved tables that have intervals, or none if they are half written.

    A state of format 1 lacks the sums to compute its intervals again.
    """
    key = {"run_id": record.run_id}
    with suppress(StoreError):
        found = {
            name: backend.read(name, schema.names, key) for name, schema in WRITTEN.items() if name in _WITH_INTERVALS
        }
        attempt = newest_attempt(backend, record.run_id)
        if attempt.record == record and attempt.name in completed_attempts(backend, key).values():
            return found if found["metrics"].num_rows else {}
    return {}


def _with_format_1_note(rows: pa.Table) -> pa.Table:
    if "note" not in rows.column_names:
        return rows
    is_unnoted = pc.and_(rows["ci_low"].is_valid(), rows["note"].is_null())
    return rows.set_column(
        rows.column_names.index("note"), "note", pc.if_else(is_unnoted, _FORMAT_1_NOTE, rows["note"])
    )


def merge(results: Iterable[Result], *, gates: Any = None) -> Result:
    """Roll results up into the one that a single scan over all their rows would give.

    Parameters
    ----------
    results
        Results of the same tasks and settings over different rows, from `evaluate` or `load`.
    gates
        The gates to test. By default the first run's, except those that need a reference, as a roll-up has none.

    Examples
    --------
    >>> from sparkeval import Regression, evaluate, merge
    >>> days = [{"y": [1, 2], "p": [2, 3]}, {"y": [5], "p": [9]}]
    >>> merge(evaluate(day, Regression("y", "p")) for day in days)["mae"]
    2.0
    """
    if isinstance(results, Result):
        raise MergeError("merge takes a list of results, as in merge([monday, tuesday]), but was given one result.")
    results = list(results)
    if not results or not all(isinstance(result, Result) for result in results):
        raise MergeError("merge needs one or more results, from evaluate or load.")
    first = results[0]
    check_same("the set of tasks", [sorted(map(str, result.parts)) for result in results])
    for name in first.parts:
        meanings = [_what_must_agree(result.parts[name]) for result in results]
        for key in meanings[0]:
            check_same(key.removesuffix("_name"), [meaning[key] for meaning in meanings])
    origins = _origins(results)
    gates = [gate for gate in first.settings.gates if not uses_reference(gate)] if gates is None else gates
    settings = replace(first.settings, gates=gates)
    if any(result.settings.has_pending for result in results):
        settings = replace(settings, on_missing_label="pending")
    if any(result.settings.where != settings.where for result in results):
        settings = replace(settings, where=None)
    check_gates(settings)
    states = {name: _merged([result.parts[name] for result in results]) for name in first.parts}
    info = {
        "source": f"a roll-up of {counted(len(results), 'run')}",
        "scanner": "none",
        "scanner_reason": "the tallies were merged",
        "passes": 0,
        "pass_reasons": [],
        "seconds": 0.0,
        "version": VERSION,
        **origins,
    }
    return Result(states, settings, info)


def _origins(results: list[Result]) -> dict[str, list[Any]]:
    """The entries of a roll-up's `info` that say what it was made from. Raises if any rows would count twice."""
    scans, snapshots = (
        [entry for run in results for entry in run.info.get(name, ())] for name in ("scans", "snapshots")
    )
    saved = [saved_runs(result) for result in results]
    every_target = {result.target for result in results}
    # A target can be moved or mounted under another name, so a roll-up's parts also count as runs of its own target.
    twice = _repeated(
        run
        for result, runs in zip(results, saved, strict=True)
        for run in {
            (place, run_id)
            for target, run_id in runs
            for place in ({target, result.target} if target else every_target)
        }
    )
    if twice or _repeated(scans):
        named = f" ({listed(sorted({run_id for _, run_id in twice}))})" if twice else ""
        raise MergeError(
            f"The same run is given twice{named}, directly or inside a roll-up, "
            "so its rows would count twice. Give each run once."
        )
    if repeated := _repeated(snapshots):
        runs = [run.run_id or run.info["source"] for run in results if repeated[0] in run.info.get("snapshots", ())]
        raise MergeError(
            f"The runs {listed(runs)} read the same files with the same filter, as a job that is retried does, "
            "so their rows would count twice. Give one of them."
        )
    return {
        "merged_from": [run_id for runs in saved for _, run_id in runs],
        "merged_from_targets": [target for runs in saved for target, _ in runs],
        "scans": scans,
        "snapshots": snapshots,
    }


def _repeated(values: Iterable[Hashable]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]


def _what_must_agree(part: TaskResult) -> dict[str, Any]:
    options = {name: getattr(part.settings, name) for name in _OPTIONS_THAT_MUST_AGREE}
    slices = sorted(tuple(sorted(names)) for names in part.settings.slices)
    return {
        "task": part.task.kind,
        "models": part.task.models,
        **part.task.meaning(part.state),
        **options,
        "slices": slices,
        "search": sorted(part.settings.search),
    }


def _merged(parts: list[TaskResult]) -> State:
    settings, task = parts[0].settings, parts[0].task
    # A run with no rows adds nothing, and may not know the classes.
    filled = [part for part in parts if any(part.measurer.counts.values())] or parts[:1]
    states = [part.state.with_crosses_as(settings.slices) for part in filled]
    return merge_states(task.aligned(states), task.models, settings.baseline_name)
