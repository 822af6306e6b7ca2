"""Reads what `history` shows from a target's tables, which is far less than loading each run."""

import json
from collections.abc import Iterator
from contextlib import suppress

from sparkeval.analysis.catalogue import ADDED
from sparkeval.core.metric import Metric
from sparkeval.errors import SettingsError
from sparkeval.report.history import History
from sparkeval.report.view import Decision, having
from sparkeval.settings import Settings
from sparkeval.spark.session import get_spark
from sparkeval.store.record import RUNS
from sparkeval.store.targets import open_saved

_MAX_METRICS = 5
_KEPT = ["run_id", "task", "model", "metric", "value", "ci_low", "ci_high"]
_PLACE = {"slice_key": None, "window_start": None, "class_name": None}


def read_history(target: str) -> History:
    backend = open_saved(target, get_spark)
    columns = ["run_id", "passed", "rows", "passes", "merged_from", "settings"]
    runs = backend.read(RUNS, columns, {}).sort_by("run_id").to_pylist()
    wanted = {
        (run["run_id"], task, metric.name): (metric, decision)
        for run in runs
        for task, metric, decision in _main_metrics(run["settings"])
    }
    titles, values = {name: metric.title for (*_, name), (metric, _) in wanted.items()}, []
    for name in titles:
        table = backend.read("metrics", [*_KEPT, *_PLACE, "threshold", "operating_point"], {"metric": name})
        for row in having(table, **_PLACE).to_pylist():
            if (found := wanted.get((row["run_id"], row["task"], name))) and found[1] == Decision.of(row):
                values.append({column: row[column] for column in _KEPT})
    return History(backend.target, runs, sorted(values, key=lambda row: row["run_id"]), titles)


def _main_metrics(saved: str) -> Iterator[tuple[str | None, Metric, Decision]]:
    """Each task's first headline, then what its gates test and its drift, then more headlines."""
    # A task of the user's own is unknown to the command, which can still show its verdict.
    with suppress(SettingsError):
        settings = Settings.from_saved(json.loads(saved))
        for name, task in settings.tasks.items():
            gated = [gate.condition.metric for gate in settings.for_task(name).gates]
            drift = ["score_psi"] if task.can_give("score_psi") else []
            for key in [*dict.fromkeys([*task.headlines[:1], *gated, *drift, *task.headlines])][:_MAX_METRICS]:
                metric = task.catalogue.get(key) or ADDED[key]
                is_at_decision = metric.level in ("decision", "fairness")
                yield name, metric, Decision(*task.leading_decision or () if is_at_decision else ())
