"""Reads the data, and reads it again while any task's error bounds are wider than its tolerance allows."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sparkeval.core.binning import Binning
from sparkeval.core.bound import Scanned
from sparkeval.core.measurer import Measurer
from sparkeval.core.plan import MAX_CLUSTERED_SLICES, MAX_EXACT_CELLS, MAX_SLICES, Plan
from sparkeval.core.planner import Planner
from sparkeval.core.queries import key_of
from sparkeval.core.schema import Schema
from sparkeval.engines.limits import too_many_slices
from sparkeval.errors import DataError, SettingsError, SparkevalError
from sparkeval.result import Result
from sparkeval.settings import Settings
from sparkeval.version import VERSION

# A table with at most this many rows is evaluated with no binning.
EXACT_ROWS = 100_000
_EXACT = Binning(exact=True, is_small=True)
# Each pass splits a crowded bin thousands of ways, so this is more than any set of doubles can need.
_MAX_PASSES = 12


def bind_tasks(settings: Settings, schema: Schema) -> dict[str | None, Planner]:
    """Checks every task against the table's schema."""
    planners = {}
    for place, name in enumerate(settings.tasks):
        with _naming_task_in_errors(name):
            planners[name] = Planner.of(settings.for_task(name), schema, place)
    return planners


@contextmanager
def _naming_task_in_errors(task: str | None) -> Iterator[None]:
    try:
        yield
    except SparkevalError as error:
        error.args = error.args if task is None else (f"In the task {task!r}: {error}",)
        raise


def read_until_accurate(
    settings: Settings,
    bound: Mapping[str | None, Planner],
    scan: Callable[[Plan], list[Scanned]],
    expected_rows: int | None,
    earlier_reads: Sequence[str],
) -> Result:
    """Runs the passes. Each task's result comes from a single one, so a source that changes cannot mix versions."""
    planners = {
        name: replace(planner, binning=_EXACT) if _is_small_enough_for_exact(expected_rows, planner) else planner
        for name, planner in bound.items()
    }
    # A task that groups rows by query needs its own shuffle, and so its own pass.
    apart = {name: planners.pop(name) for name in bound if key_of(planners[name].plan)}
    most_passes, reasons, measurers = settings.max_passes or _MAX_PASSES + len(apart), list(earlier_reads), {}
    if apart and (needed := len(reasons) + len(apart) + bool(planners)) > most_passes:
        raise SettingsError(
            f"max_passes is {most_passes}, but the tasks need {needed} reads, as grouping rows by query takes its own."
        )
    if planners:
        reasons.append("to tally the rows")
        measurers = _read_together(planners, scan, reasons, most_passes - len(apart))
    for place, (name, planner) in enumerate(apart.items(), 1):
        reasons.append("to rank each query's items" + ("" if name is None else f" for {name!r}"))
        measurers |= _read_together({name: planner}, scan, reasons, most_passes - len(apart) + place)
    info = {"passes": len(reasons), "pass_reasons": reasons, "version": VERSION, "merged_from": []}
    # Whatever ids it is saved under, this lets a merge see that it was given the same scan twice.
    return Result({name: measurers[name] for name in bound}, settings, info | {"scans": [uuid.uuid4().hex]})


def _read_together(
    planners: dict[str | None, Planner], scan: Callable[[Plan], list[Scanned]], reasons: list[str], most_passes: int
) -> dict[str | None, Measurer]:
    """Reads for all these tasks at once, until none asks for another pass. Appends each further pass's reason."""
    while True:
        may_read_again = len(reasons) < most_passes
        try:
            scanned = scan(Plan.of_all([planner.plan for planner in planners.values()]))
        except DataError as error:
            searches = {name: search for name, planner in planners.items() if (search := planner.search.after(error))}
            if not (searches and may_read_again):
                raise
            planners |= {name: replace(planners[name], search=search) for name, search in searches.items()}
            reasons.append("to cut a searched column's numbers into ranges")
            continue
        measurers, again = {}, []
        for name, planner in planners.items():
            with _naming_task_in_errors(name), np.errstate(all="ignore"):
                part = planner.part_of(scanned)
                if not (better := may_read_again and planner.reconsidered(part)):
                    measurers[name] = _measured(planner, part)
                    better = may_read_again and _refined(planner, measurers[name])
            if better:
                planners[name] = better[0]
                again.append(better[1])
        if not again:
            return measurers
        reasons.append(" and ".join(dict.fromkeys(again)))


def _is_small_enough_for_exact(rows: int | None, planner: Planner) -> bool:
    length = max(check.value.length for check in planner.bound.checks)
    return rows is not None and rows <= EXACT_ROWS and rows * length <= MAX_EXACT_CELLS


def _measured(planner: Planner, scanned: Sequence[Scanned]) -> Measurer:
    state, task = planner.state(scanned), planner.bound.task
    if np.count_nonzero(~state.is_whole_table) > MAX_SLICES * max(int(state.is_whole_table.sum()), 1):
        raise too_many_slices(
            tuple(dimension for grouping_set in planner.slicing.grouping_sets for dimension in grouping_set.grouping)
        )
    places = len(state.groups) * max(planner.plan.vector_length, 1)
    if planner.settings.cluster and places > MAX_CLUSTERED_SLICES:
        raise DataError(
            f"With cluster, the limit is {MAX_CLUSTERED_SLICES:,} slices, counting windows, models and the classes of "
            f"probabilities, but there are {places:,}. Use fewer slices, or leave cluster out."
        )
    return task.measurer(task, state, planner.settings.confidence_level)


def _refined(planner: Planner, measurer: Measurer) -> tuple[Planner, str] | None:
    """The planner of a better read and the reason for it, if the state calls for one."""
    if not (rows := measurer.counts["rows"] + measurer.counts["rows_pending"]):
        return None
    if not planner.binning.exact and _is_small_enough_for_exact(rows, planner) and not measurer.is_exact:
        return replace(planner, binning=_EXACT), f"to make every value exact, as there are at most {EXACT_ROWS:,} rows"
    if not (finer := measurer.refined(planner.binning, planner.settings)):
        return None
    has_new_edges_alone = finer == planner.binning._replace(edges=finer.edges)
    reason = (
        "count each slice at the chosen thresholds"
        if has_new_edges_alone
        else "refine the bins where scores are crowded"
    )
    return replace(planner, binning=finer), f"to {reason}"
