"""Refuses, before the scan, gates and fairness settings that could match nothing whatever the data."""

from collections.abc import Iterator
from itertools import chain, product

from sparkeval.analysis.catalogue import ADDED, missing_setting, needs_reference
from sparkeval.analysis.changes import has_change
from sparkeval.analysis.fairness import decision_of
from sparkeval.core import monitoring
from sparkeval.core.metric import Metric
from sparkeval.core.task import Task
from sparkeval.errors import SettingsError, listed, suggestion
from sparkeval.settings import Gate, Settings
from sparkeval.settings.rules import parse_operating_point


def check_gates(settings: Settings, *, has_reference: bool = False) -> None:
    deciding = [task for task in settings.tasks.values() if task.can_give(monitoring.FAIRNESS[0])]
    if settings.fairness and not deciding:
        raise SettingsError("fairness needs a task of two classes with a threshold, an operating point or predictions.")
    for entry, task in product(settings.fairness, deciding):
        decision_of(entry, task)
    for gate in settings.gates:
        _refuse(gate, _metric_problems(gate, settings))
    for of_task in map(settings.for_task, settings.tasks):
        for gate in of_task.gates:
            _refuse(
                gate,
                chain(
                    _setting_problems(gate, of_task, has_reference),
                    _difference_problems(gate, of_task),
                    _place_problems(gate, of_task),
                    _level_problems(gate, of_task.lone_task),
                ),
            )


def _refuse(gate: Gate, problems: Iterator[str]) -> None:
    for problem in problems:
        raise SettingsError(f"The gate {gate.rule!r} {problem}")


def _metric_problems(gate: Gate, settings: Settings) -> Iterator[str]:
    metric, names = gate.condition.metric, [name for name in settings.tasks if name is not None]
    if gate.task is not None and gate.task not in names:
        advice = suggestion(gate.task, names) if names else "Leave task out, as there is only one."
        yield f"names the task {gate.task!r}, which is not among the tasks. {advice}"
    tasks = [task for name, task in settings.tasks.items() if gate.task in (None, name)]
    metrics = [known for task in tasks for known in (*task.catalogue, *ADDED) if task.can_give(known)]
    if metric not in metrics:
        yield f"names {metric!r}, which this task does not give. {suggestion(metric, metrics)}"


def uses_reference(gate: Gate) -> bool:
    return gate.condition.contrast == "change" or needs_reference(gate.condition.metric)


def _metric_of(gate: Gate, task: Task) -> Metric:
    return task.catalogue.get(gate.condition.metric) or ADDED[gate.condition.metric]


def _setting_problems(gate: Gate, settings: Settings, has_reference: bool) -> Iterator[str]:
    metric = _metric_of(gate, settings.lone_task)
    if gate.condition.contrast == "change":
        if not has_change(metric):
            yield f"asks for a change in {metric.name!r}, which runs are not compared on."
        if not has_reference:
            yield "needs a reference, which is an earlier run to compare with."
    if metric.name not in settings.lone_task.catalogue and (
        lacking := missing_setting(metric.name, settings, has_reference)
    ):
        yield f"needs {lacking}."
    if metric.level == "fairness" and gate.slices:
        yield f"tests slices, but {metric.name!r} is one number for all the groups of fairness."


def _difference_problems(gate: Gate, settings: Settings) -> Iterator[str]:
    if gate.condition.contrast != "difference":
        return
    if settings.baseline_name is None:
        yield "needs a baseline. Give the task several columns, or set model and baseline."
    if gate.model == settings.baseline_name:
        yield f"compares the baseline {gate.model!r} with itself. Name another model."
    if not _metric_of(gate, settings.lone_task).is_compared:
        yield f"asks for a difference in {gate.condition.metric!r}, which models are not compared on."


def _place_problems(gate: Gate, settings: Settings) -> Iterator[str]:
    models = [name for name in settings.lone_task.models if name is not None]
    if gate.model is not None and not settings.model and gate.model not in models:
        advice = suggestion(gate.model, models) if models else "Leave model out, as there is only one."
        yield f"names the model {gate.model!r}, which the task does not have. {advice}"
    if gate.windows and not settings.window:
        yield "tests windows, but window is not set."
    if gate.slices and not settings.slices:
        yield "tests slices, but slices is not set."
    for names in gate.slices if isinstance(gate.slices, tuple) else ():
        if not settings.slices_named(names):
            wanted, choices = " x ".join(names), map(" x ".join, settings.slices)
            yield f"names the slice {wanted!r}, which is not among the slices. {suggestion(wanted, choices)}"


def _level_problems(gate: Gate, task: Task) -> Iterator[str]:
    metric = _metric_of(gate, task)
    thresholds = [threshold for threshold, _ in task.decisions if threshold is not None]
    if gate.class_name is not None:
        if metric.level != "class":
            yield f"names a class, but {metric.name!r} is not given for each class."
        if task.declared_classes and gate.class_name not in task.declared_classes:
            yield f"names the class {gate.class_name!r}. {suggestion(gate.class_name, task.declared_classes)}"
    if metric.level not in ("decision", "fairness"):
        if gate.threshold is not None or gate.operating_point:
            yield f"names a threshold or an operating point, but {metric.name!r} depends on neither."
    elif gate.operating_point:
        if gate.threshold is not None:
            yield "names both a threshold and an operating point. Give one."
        if spelt_operating_point(gate, task) is None:
            yield f"is at {gate.operating_point!r}, which takes a score and that rule in the task's operating_points."
    elif gate.threshold is not None and gate.threshold not in thresholds:
        yield f"is at the threshold {gate.threshold}, but the task's are {listed(thresholds) or 'none'}."
    elif all(point for _, point in task.decisions):
        yield "needs a threshold. Set the task's thresholds, or the gate's operating_point."


def spelt_operating_point(gate: Gate, task: Task) -> str | None:
    """The gate's operating point as the task spells it."""
    wanted = gate.operating_point and parse_operating_point(gate.operating_point)
    return next((rule for _, rule in task.decisions if rule and parse_operating_point(rule) == wanted), None)
