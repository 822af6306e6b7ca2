"""Tests the gates against a result."""

import operator
from collections.abc import Callable

import numpy as np

from sparkeval.analysis.changes import changes
from sparkeval.analysis.comparison import compare
from sparkeval.analysis.gate_checks import spelt_operating_point, uses_reference
from sparkeval.analysis.metric_table import MetricTable, Names, taken
from sparkeval.analysis.reference import NO_EARLIER_RUN, Reference
from sparkeval.core.cells import Array
from sparkeval.core.measurer import Columns, Measurer
from sparkeval.core.monitoring import ESTIMATES, PENDING_ROWS, SCORE_DRIFT
from sparkeval.core.state import baseline_twins, joined
from sparkeval.settings import Gate, Settings
from sparkeval.stats.intervals import Confidence
from sparkeval.stats.significance import holm

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "==": operator.eq}
_KEPT = ("group", "metric", "class_name", "operating_point", "threshold")
_AT_WORST = "the unfavourable end of the value's error bound"


def judge(settings: Settings, table: MetricTable, classes: Names, reference: Reference | None) -> Columns:
    """A row for each gate and place. `passed` is 1 or 0, or NaN where a gate does not apply.

    An undefined value compares as false, and so fails.
    """
    verdicts = []
    for gate in settings.gates:
        if reference is None and uses_reference(gate):
            verdict = _unmatched(gate, table.names, np.nan, NO_EARLIER_RUN)
        else:
            verdict = _tested(gate, settings, table, _row_finder(gate, settings, table, classes, reference))
        verdicts.append(verdict | {"rule": np.full(len(verdict["value"]), table.names.code(gate.rule))})
    return {name: np.concatenate([verdict[name] for verdict in verdicts]) for name in verdicts[0]}


def _covered(gate: Gate, settings: Settings, table: MetricTable) -> Array:
    """Which groups the gate tests."""
    groups, baseline = table.measurer.state.groups, settings.baseline_name
    crosses = gate.slices if isinstance(gate.slices, tuple) else ()
    keys = {joined(names) for cross in crosses for names in settings.slices_named(cross)} if crosses else {None}
    starts = {group.window_start for group in groups if group.window_start is not None}
    starts = {max(starts)} if gate.windows == "latest" and starts else starts
    is_covered = [
        # With a model column, the group of no model holds the rows that were dropped for naming none.
        (group.model is not None or not settings.model)
        and (group.model == gate.model if gate.model is not None else baseline is None or group.model != baseline)
        and (group.slice_key is not None if gate.slices is True else group.slice_key in keys)
        and (group.window_start in starts if gate.windows else group.window_start is None)
        for group in groups
    ]
    return np.where(_rows_behind(gate, table.measurer, baseline) >= gate.min_rows, np.array(is_covered, bool), False)


def _rows_behind(gate: Gate, measurer: Measurer, baseline: str | None) -> Array:
    """The rows of each group that `min_rows` counts."""
    metric, (labelled, pending) = gate.condition.metric, (measurer.sizes[name] for name in ("rows", "rows_pending"))
    rows = pending if metric in ESTIMATES else labelled + pending * (metric in (*SCORE_DRIFT, PENDING_ROWS))
    # A challenger is not excused from a place where it has no rows and the baseline has many.
    twin = baseline_twins(measurer.state.groups, baseline)
    return np.where((rows == 0) & (twin >= 0), rows[twin], rows)


def _row_finder(
    gate: Gate, settings: Settings, table: MetricTable, classes: Names, reference: Reference | None
) -> Callable[[Confidence], Columns]:
    """A function that gives the rows which the gate tests, with intervals of any confidence."""
    metrics, covered = [gate.condition.metric], _covered(gate, settings, table)
    point = spelt_operating_point(gate, settings.lone_task) or gate.operating_point

    def rows_at(confidence: Confidence) -> Columns:
        if gate.condition.contrast == "difference":
            source = compare(table, settings, metrics, confidence)
        elif gate.condition.contrast and reference:
            source = changes(table, reference, metrics, confidence)
        else:
            source = table.columns(metrics=metrics, confidence=confidence)
        if not source:
            return {}
        rows = covered[source["group"]] & (source["operating_point"] == (table.names.find(point) if point else -1))
        if gate.class_name is not None:
            rows &= source["class_name"] == classes.find(gate.class_name)
        if gate.threshold is not None:
            rows &= source["threshold"] == gate.threshold
        return taken(source, rows) if rows.any() else {}

    return rows_at


def _unmatched(gate: Gate, names: Names, passed: float, note: str) -> Columns:
    """The one row of a gate that has nothing to test."""
    return {name: np.array([-1]) for name in _KEPT} | {
        "metric": np.array([names.code(gate.condition.metric)]),
        **dict.fromkeys(("threshold", "value"), np.array([np.nan])),
        "passed": np.array([passed]),
        "note": np.array([names.code(note)]),
    }


def _tested(gate: Gate, settings: Settings, table: MetricTable, rows_at: Callable[[Confidence], Columns]) -> Columns:
    condition, names = gate.condition, table.names
    if not (rows := rows_at(table.measurer.confidence)):
        return _unmatched(gate, names, 0.0, "the gate matches nothing")
    value, in_parts = rows[condition.column], bool(gate.slices or gate.windows)
    if condition.fails_on_evidence and in_parts:
        # Among many places some look harmed by chance, so the evidence has to hold for all of them at once.
        if condition.column == "p_value":
            value = holm(value, np.zeros(len(value)))
        else:
            value = rows_at(table.measurer.confidence.bonferroni(int(np.isfinite(value).sum())))[condition.column]
    note = np.full(len(value), -1)
    is_shared = table.catalogue[condition.metric].level == "fairness" or (
        in_parts and settings.lone_task.shares_thresholds
    )
    if gate.operating_point and is_shared and not condition.column.startswith("p_"):
        # The whole table's threshold may fall inside a slice's cells, and then the slice's counts are estimates.
        slack = np.nan_to_num(rows["error_bound"], posinf=np.inf)
        value, note[slack > 0] = value + slack * (1 if "<" in condition.operator else -1), names.code(_AT_WORST)
    missing = names.code(f"the metric has no {condition.column} here")
    return {name: rows[name] for name in _KEPT} | {
        "value": value,
        "passed": _OPERATORS[condition.operator](value, condition.limit).astype(float),
        "note": np.where(np.isnan(value), np.where(rows["note"] < 0, missing, rows["note"]), note),
    }
