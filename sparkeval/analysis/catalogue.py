"""Every metric of one task in one run: the task's own, and those that the run's settings add."""

from sparkeval.analysis import drift, estimates, fairness
from sparkeval.core import monitoring
from sparkeval.core.metric import Metric, size_metric
from sparkeval.settings import Settings

ADDED = {
    metric.name: metric
    for metric in (
        size_metric(monitoring.PENDING_ROWS, "Rows pending"),
        *drift.METRICS,
        *estimates.METRICS,
        *fairness.METRICS,
    )
}


def needs_reference(metric: str) -> bool:
    return metric in (*monitoring.DRIFT, *monitoring.ESTIMATES)


def missing_setting(metric: str, settings: Settings, has_reference: bool) -> str | None:
    """What a run lacks for one of the added metrics."""
    if needs_reference(metric) and not has_reference:
        return "a reference"
    if metric in (monitoring.PENDING_ROWS, *monitoring.ESTIMATES) and not settings.has_pending:
        return "on_missing_label to be 'pending'"
    return "fairness to name a column" if metric in monitoring.FAIRNESS and not settings.fairness else None


def catalogue(settings: Settings, has_reference: bool) -> dict[str, Metric]:
    task = settings.lone_task
    added = (name for name in ADDED if task.can_give(name) and not missing_setting(name, settings, has_reference))
    return task.catalogue | {name: ADDED[name] for name in added if name not in task.catalogue}
