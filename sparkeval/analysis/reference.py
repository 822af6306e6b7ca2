"""A run beside its reference: an earlier run that it is compared with."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sparkeval.analysis.metric_table import MetricTable
from sparkeval.core.cells import Array
from sparkeval.core.measurer import Measurer
from sparkeval.core.state import Group, State, joined
from sparkeval.errors import SettingsError, listed
from sparkeval.settings import Settings

NO_EARLIER_RUN = "not applicable, as there is no earlier run to compare with"
NO_TWIN = "the reference has no such slice, model or class, or no rows there"


def mismatch(settings: Settings, reference: Settings) -> str | None:
    """What keeps a run with the second settings from being the reference, if anything does."""
    for name, task in settings.tasks.items():
        if (earlier := reference.tasks.get(name)) is None:
            theirs = listed(reference.tasks) if None not in reference.tasks else "one task with no name"
            return f"it has {theirs}, but this run has {'one task with no name' if name is None else repr(name)}"
        ours, theirs_by_key = _definition(settings, name), _definition(reference, name)
        for key, value in ours.items():
            if theirs_by_key.get(key) != value:
                place = "" if name is None else f" in {name!r}"
                return f"its {key} is {theirs_by_key.get(key)!r}{place}, but this run's is {value!r}"
        if len(earlier.models) > 1 and not settings.model and set(earlier.models).isdisjoint(task.models):
            return f"it has the models {listed(earlier.models)}, and none of this run's. Name the model as it was named"
    return None


def _definition(settings: Settings, task: str | None) -> dict[str, Any]:
    return settings.tasks[task].definition() | {"weight": settings.weight and settings.weight.casefold()}


def check_fits(settings: Settings, reference: Settings) -> None:
    if problem := mismatch(settings, reference):
        raise SettingsError(f"The reference cannot be compared with this run: {problem}.")


class Reference:
    """One task's state in the reference run, and which of its groups and classes go with the current run's."""

    def __init__(self, current: Measurer, settings: Settings, state: State, earlier: Settings) -> None:
        self._current, self._settings, self._earlier = current, settings, earlier
        task = earlier.lone_task.measured_like(current.task)
        with np.errstate(all="ignore"):
            self.measurer = task.measurer(task, state, settings.confidence_level)
        self.table = MetricTable(self.measurer, task.catalogue, self.measurer.places)

    @cached_property
    def twin(self) -> Array:
        """For each current group, the reference's group or -1. A window is compared with all the reference's time."""
        groups, crosses = self.measurer.state.groups, _crosses(self._earlier)
        place = {
            (group.model, _slice_of(group, crosses)): at
            for at, group in enumerate(groups)
            if group.window_start is None
        }
        models = {group.model for group in groups} - ({None} if self._earlier.model else set())
        # A reference of one model serves every model, whatever it was called.
        stand_in = next(iter(models)) if len(models) == 1 else ""
        crosses = _crosses(self._settings)
        keys = (
            (group.model if group.model in models else stand_in, _slice_of(group, crosses))
            for group in self._current.state.groups
        )
        return np.array([place.get(key, -1) for key in keys], np.intp)

    @cached_property
    def class_places(self) -> Array:
        """Each current class's index among the reference's. New classes get indices past the reference's last."""
        place = {name: index for index, name in enumerate(self.measurer.class_identities)}
        return np.array([place.setdefault(name, len(place)) for name in self._current.class_identities], np.intp)

    @property
    def shares_buckets(self) -> bool:
        """Whether a cluster is in the same bucket in both runs."""
        ours, theirs = self._current.state.cluster_ids, self.measurer.state.cluster_ids
        return bool(ours) and (self._settings.cluster, ours) == (self._earlier.cluster, theirs)

    def defines_alike(self, metric: str) -> bool:
        """Whether the reference has the metric. One of the user's must also have the same SQL."""
        ours, theirs = ((task.metrics or {}).get(metric) for task in (self._current.task, self.measurer.task))
        return metric in self.table.catalogue and (ours and ours.meaning()) == (theirs and theirs.meaning())


def _crosses(settings: Settings) -> Mapping[str | None, tuple[str, ...]]:
    return {joined(names): names for names in settings.slices if len(names) > 1}


def _slice_of(group: Group, crosses: Mapping[str | None, tuple[str, ...]]) -> Hashable:
    """The same whatever the order of a cross's columns."""
    if group.slice_key not in crosses:
        return group.slice_key, group.slice_value
    return frozenset(zip(crosses[group.slice_key], json.loads(str(group.slice_value)), strict=True))
