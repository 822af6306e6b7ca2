"""Tells a rerun, which replaces the run of its id, from a write that would destroy another run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

from sparkeval.errors import StoreError
from sparkeval.store.backend import Backend
from sparkeval.store.reading import newest_attempt
from sparkeval.store.record import DamagedRecordError, Record
from sparkeval.store.targets import canonical_name


class Subject(NamedTuple):
    """What a run is an evaluation of."""

    run_id: str
    task: Mapping[str, Any]
    is_roll_up: bool = False
    # A roll-up's runs, each with its target if that is known.
    parts: Sequence[tuple[str | None, str]] = ()

    @classmethod
    def of(cls, record: Record) -> "Subject":
        return cls(record.run_id, record.settings["task"], record.info.get("passes") == 0, merged_runs(record.info))


def merged_runs(info: Mapping[str, Any]) -> list[tuple[str | None, str]]:
    """The target and id of each run in a roll-up, which may have been saved without the targets."""
    return list(zip_longest(info.get("merged_from_targets", ()), info.get("merged_from", ())))


def check_is_rerun(backend: Backend, new: Subject) -> None:
    """Raises unless the new run is a rerun of the one that the target holds under the same id."""
    # Writing the run again is the way to fix a damaged record.
    with suppress(DamagedRecordError):
        if difference := _difference(Subject.of(newest_attempt(backend, new.run_id).record), new, backend.target):
            raise StoreError(
                f"Run {new.run_id!r} in {backend.target} {difference}, and would be lost. Nothing was changed. "
                "Give another run_id, or set replace to overwrite it."
            )


def _difference(old: Subject, new: Subject, target: str) -> str | None:
    """Why the new run may not replace the old one, as part of a sentence, or None if it may."""
    if (canonical_name(target), new.run_id) in new.parts or (None, new.run_id) in new.parts:
        return "is one of the runs in this roll-up"
    if new.is_roll_up and not old.is_roll_up:
        return "is not a roll-up, as this one is"
    for name, before in _by_name(old.task).items():
        if (now := _by_name(new.task).get(name)) is None:
            return "has other tasks than this one"
        for setting, words in (("type", "task"), ("label", "label")):
            if before.get(setting, "").casefold() != now.get(setting, "").casefold():
                return f"has the {words} {before[setting]!r} where this one has {now[setting]!r}"
    return None


def _by_name(task: Mapping[str, Any]) -> Mapping[Any, Mapping[str, Any]]:
    return {None: task} if isinstance(task.get("type"), str) else task
