"""Logs a result to MLflow."""

from __future__ import annotations

import re
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sparkeval.errors import SetupError
from sparkeval.sources.locations import without_credentials

if TYPE_CHECKING:
    from sparkeval.analysis.run_result import RunResult
    from sparkeval.analysis.task_result import TaskResult

# Past this, per-class values would bury the others in MLflow's tables. The report holds them.
MAX_CLASSES = 50
_LONGEST_NAME = 60
_IN_WORDS = {">=": " at least ", "<=": " at most ", "%": " percent"}
_SUFFIXES = {
    "metrics": {"value": "", "ci_low": ".ci_low", "ci_high": ".ci_high"},
    **{
        table: {"difference": f".{word}"} | {column: f".{word}.{column}" for column in ("ci_low", "ci_high", "p_value")}
        for table, word in (("comparison", "difference"), ("changes", "change"))
    },
}


def log_to_mlflow(
    result: RunResult, report_html: str | None, *, run_id: str | None = None, prefix: str = "", step: int = 0
) -> str:
    """Log the whole table's metrics, the settings, the verdict and the report. Returns MLflow's run id.

    They go to the MLflow run `run_id`, or else to the active run, or else to a new one, which is ended.
    `prefix`, such as "test", keeps several results apart in one run.
    """
    if find_spec("mlflow") is None:
        raise SetupError('MLflow is not installed: install sparkeval with its "mlflow" extra.')
    import mlflow
    from mlflow.entities import Metric, RunTag
    from mlflow.exceptions import MlflowException

    try:
        client = mlflow.MlflowClient()
    except MlflowException as error:
        raise SetupError(
            "MLflow has no tracking store that it can use. Set MLFLOW_TRACKING_URI to a tracking server or to "
            "'databricks', or install the full mlflow package, which keeps runs in a local file. "
            f"It says: {without_credentials(str(error))}"
        ) from None
    start = f"{_allowed(prefix)}." if prefix else ""
    now = int(time.time() * 1000)
    metrics = [
        Metric(start + name, value, now, step) for part in result.parts.values() for name, value in _named_values(part)
    ]
    verdict = str(result.passed).lower() if result.settings.gates else None
    tags = {"passed": verdict, "run_id": result.run_id, "source": result.info.get("source")}

    if run_id is None and (active := mlflow.active_run()):
        run_id = active.info.run_id
    new_run = None if run_id else mlflow.start_run(run_name=result.run_id)
    with new_run or nullcontext():
        target = str(new_run.info.run_id if new_run else run_id)
        named_tags = [RunTag(f"{start}sparkeval.{key}", text) for key, text in tags.items() if text]
        client.log_batch(target, metrics=metrics, tags=named_tags)
        client.log_dict(target, result.settings.to_mapping(), f"sparkeval/{start}settings.json")
        if report_html is not None:
            client.log_text(target, report_html, f"sparkeval/{start}report.html")
    return target


def _named_values(result: TaskResult) -> Iterator[tuple[str, float]]:
    several_thresholds = sum(point is None for _, point in result.task.decisions) > 1
    for table, suffixes in _SUFFIXES.items():
        for row in result.table(table, whole_table_only=True).to_pylist():
            if row["class_name"] is not None and len(result.classes) > MAX_CLASSES:
                continue
            name = _metric_name(row, several_thresholds)
            for column, suffix in suffixes.items():
                if row[column] is not None:
                    yield name + suffix, row[column]


def _metric_name(row: Mapping[str, Any], several_thresholds: bool) -> str:
    parts = [row["task"], row["model"], row["metric"]]
    if row["class_name"] is not None:
        parts.append(f"class_{row['class_name']}")
    if point := row["operating_point"]:
        parts.append("_".join(re.sub("[<>]=|%", lambda sign: _IN_WORDS[sign[0]], point).split()))
    elif several_thresholds and row["threshold"] is not None:
        parts.append(f"at_{row['threshold']}")
    return ".".join(_allowed(part) for part in parts if part is not None)


def _allowed(name: str) -> str:
    """The name in characters that MLflow takes. A checksum keeps apart names such as "A+" and "A*"."""
    plain = re.sub(r"[^\w. -]|^\.|^$", "_", name)[:_LONGEST_NAME]
    return name if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"
