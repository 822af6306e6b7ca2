"""Finds the saved run that a job compares itself with."""

from __future__ import annotations

import os
from datetime import date
from typing import TYPE_CHECKING

from sparkeval import store
from sparkeval.analysis.reference import mismatch
from sparkeval.core.fields import run_id_text
from sparkeval.errors import SettingsError
from sparkeval.history import load
from sparkeval.result import FirstRun, Result
from sparkeval.settings import Settings
from sparkeval.spark.session import get_spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def previous_run(
    target: str | os.PathLike[str], before: str | date | None = None, *, spark: SparkSession | None = None
) -> Result | FirstRun:
    """The reference for a job that writes its runs to `target`: the last one there that is no roll-up.

    Runs are in the order of their ids. If there is none yet, the gates that need a reference do not apply.

    Parameters
    ----------
    target
        Where the job writes its runs.
    before
        The id that this run will be written under, so that a rerun or a backfill looks at the runs before it.
    spark
        The session, for a target that only Spark reaches.

    Examples
    --------
    >>> from sparkeval import Binary, evaluate, previous_run
    >>> reference = previous_run("no/runs/here/yet", before="2027-01-01")
    >>> table = {"y": [0, 1], "s": [0.2, 0.7]}
    >>> result = evaluate(table, Binary("y", "s"), reference=reference, gates="score_psi < 0.2")
    >>> result.passed, result.gates["passed"].to_pylist()
    (True, [None])
    """
    return find_reference(target, None if before is None else run_id_text(before), None, spark)


def find_reference(
    target: str | os.PathLike[str], before: str | None, settings: Settings | None, spark: SparkSession | None = None
) -> Result | FirstRun:
    """With `settings`, runs that cannot be compared with them are skipped too. It is an error if all are."""
    problems = []
    for record in store.records_before(target, before, spark=lambda: spark or get_spark()):
        # A roll-up made no pass over the data.
        if record.info.get("passes") != 0:
            problem = settings and mismatch(settings, Settings.from_saved(record.settings))
            if not problem:
                return load(target, record.run_id, spark=spark)
            problems.append(f"{record.run_id!r} is the last, and {problem}")
    if problems:
        raise SettingsError(f"No earlier run in {store.canonical_name(target)} can be the reference: {problems[0]}.")
    return FirstRun(store.canonical_name(target))
