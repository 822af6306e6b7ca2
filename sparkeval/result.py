"""What `evaluate` returns."""

from __future__ import annotations

import dataclasses
import os
import uuid
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sparkeval import store, tables
from sparkeval.analysis.gate_checks import check_gates
from sparkeval.analysis.reference import check_fits
from sparkeval.analysis.run_result import RunResult, with_run_id
from sparkeval.core import serialization
from sparkeval.core.fields import refuse, run_id_text
from sparkeval.core.state import State
from sparkeval.errors import GateError, SettingsError, StoreError
from sparkeval.report.summary import summary
from sparkeval.report.wording import shown
from sparkeval.settings import Settings
from sparkeval.spark.interop import to_spark
from sparkeval.spark.session import get_spark

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession

_MAX_FAILURES_NAMED = 10


class FirstRun(NamedTuple):
    """Takes the reference's place where a job's own target holds no earlier run. Gates that need one do not apply."""

    target: str


def check_reference(settings: Settings, reference: object) -> None:
    """Refuses a reference, or the lack of one, that does not fit the settings."""
    if isinstance(reference, Result):
        check_fits(settings, reference.settings)
    elif not (reference is None or isinstance(reference, FirstRun)):
        raise refuse("reference", reference, "a result, from evaluate, load or previous_run")
    check_gates(settings, has_reference=reference is not None)


def saved_runs(result: Result) -> list[tuple[str | None, str]]:
    """The target and id of the result, and of the runs that it is a roll-up of."""
    return [*store.merged_runs(result.info), *([(result.target, result.run_id)] if result.run_id else [])]


def _states(result: RunResult) -> dict[str | None, State]:
    return {name: part.state for name, part in result.parts.items()}


class Result(RunResult):
    """Every metric of an evaluation, as pyarrow tables. It prints as a summary and displays as a report."""

    # Where the run was last loaded from or written to.
    target: str | None = None
    # The state of a run of format 1, which stays in that format wherever it is written.
    format_1_state: bytes | None = None

    @classmethod
    def from_record(cls, record: store.Record) -> Result:
        states, reference = serialization.from_bytes(record.tally), None
        if saved := serialization.reference_in(record.tally):
            about = record.info["reference"]
            reference = cls(
                saved.states, Settings.from_saved(saved.settings), {"source": about["source"]}, about["run_id"]
            )
        result = cls(states, Settings.from_saved(record.settings), record.info, record.run_id, reference)
        result.saved_verdict, result.saved_gates = record.passed, record.gates
        result.format_1_state = record.tally if serialization.format_of(record.tally) == 1 else None
        return result

    def against(self, reference: Result | FirstRun, *, gates: Any = None) -> Result:
        """This run compared with an earlier one, as a new result, with no rescan.

        Parameters
        ----------
        reference
            The earlier result, from `evaluate`, `load` or `previous_run`.
        gates
            The gates to test; by default this run's own.
        """
        settings = self.settings if gates is None else dataclasses.replace(self.settings, gates=gates)
        check_reference(settings, reference)
        earlier = reference if isinstance(reference, Result) else None
        if earlier and self._is_part_of(earlier):
            raise SettingsError("The reference is this run, or a roll-up that holds it. Compare with other rows.")
        about = {
            "target": reference.target,
            "run_id": earlier and earlier.run_id,
            "source": earlier and earlier.info["source"],
        }
        measurers = {name: part.measurer for name, part in self.parts.items()}
        result = Result(measurers, settings, self.info | {"reference": about}, self.run_id, earlier)
        result.target = self.target
        return result

    def _is_part_of(self, other: Result) -> bool:
        ours, theirs = ({*run.info.get("scans", ()), *saved_runs(run)} for run in (self, other))
        return not ours.isdisjoint(theirs)

    def to_pandas(self, name: str = "metrics") -> pd.DataFrame:
        """The table of that name, such as "metrics" or "curves", as a pandas DataFrame."""
        try:
            return self.table(name).to_pandas()
        except pa.ArrowInvalid:
            # pandas 1 has no timestamps outside the years 1677 to 2262.
            return self.table(name).to_pandas(timestamp_as_object=True)

    def to_spark(self, name: str = "metrics", *, spark: SparkSession | None = None) -> DataFrame:
        """The table of that name as a Spark DataFrame, in the session `spark` or else the active one."""
        return to_spark(spark or get_spark(), self.table(name))

    def write(
        self,
        target: str | os.PathLike[str],
        format: str | None = None,
        run_id: str | None = None,
        *,
        replace: bool = False,
        spark: SparkSession | None = None,
    ) -> str:
        """Save this run beside the target's other runs, and return its id.

        Parameters
        ----------
        target
            A path, or "table:NAME".
        format
            "parquet" or "delta". By default a target keeps the one it has, and a new one is Parquet, or Delta in a
            catalog that has it.
        run_id
            The run's name. A rerun replaces the run with its id. By default the id that this result already has, or
            else one made from the time.
        replace
            True to overwrite a run that this is no rerun of: one of another task or label, or, if this is a roll-up,
            a run that is not a roll-up or is one of its parts.
        spark
            The session, for a target that only Spark reaches.
        """
        if run_id is None:
            run_id = self.run_id or f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
        run_id = run_id_text(run_id)
        self._check_first_run(target)
        record = store.Record(
            run_id=run_id,
            settings=self.settings.to_mapping(),
            info=self.info,
            passed=self.passed if self.settings.gates else None,
            tally=self.format_1_state or serialization.to_bytes(_states(self), self._saved_reference()),
        )
        store.save(
            target,
            record,
            self._written(run_id),
            format=format,
            derive=lambda other: Result.from_record(other)._written(other.run_id),
            spark=lambda: spark or get_spark(),
            replace=replace,
        )
        self.run_id, self.target = run_id, store.canonical_name(target)
        return run_id

    def _check_first_run(self, target: str | os.PathLike[str]) -> None:
        """Raises if a run that found no earlier one is written elsewhere than where it looked.

        The reference's target is then probably misspelt, which would switch off its gates on every run.
        """
        about = self.info.get("reference")
        if about and not self.reference and not self.target and about["target"] != store.canonical_name(target):
            raise StoreError(
                f"The reference's target {about['target']} holds no earlier run, and is not the target that this run "
                "is written to. Nothing was changed. Check its name."
            )

    def _saved_reference(self) -> serialization.SavedReference | None:
        if self.reference is None:
            return None
        return serialization.SavedReference(_states(self.reference), self.reference.settings.to_mapping())

    def _written(self, run_id: str) -> dict[str, pa.Table | store.Parts]:
        def parts(name: str) -> Iterator[pa.Table]:
            return (with_run_id(rows, run_id) for task in self.parts.values() for rows in task.table_parts(name))

        return {
            name: partial(parts, name)
            if any(task.is_large(name) for task in self.parts.values())
            else with_run_id(self.table(name), run_id)
            for name in tables.WRITTEN
        }

    def raise_for_gates(self) -> None:
        """Raise a GateError that says which gates failed where, if any did."""
        if self.passed:
            return
        failed = self.gates.filter(pc.invert(self.gates["passed"]))
        lines = [f"{len(failed):,} gate check(s) failed:"]
        for row in failed.slice(0, _MAX_FAILURES_NAMED).to_pylist():
            keys = ("task", "model", "window_start", "slice_key", "slice_value", "class_name", "threshold")
            place = "".join(f", {key} {shown(row[key])}" for key in keys if row[key] is not None)
            lines.append(f"  {row['rule']}{place}: {row['note'] or row['value']}")
        raise GateError("\n".join(lines))

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report as one self-contained page, also written to `path` if that is given."""
        from sparkeval.report.page import page

        html = page(self)
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(html, encoding="utf-8")
        return html

    def plot(self, name: str, model: str | None = None, *, task: str | None = None) -> Any:
        """One of the report's charts as a plotly figure.

        Parameters
        ----------
        name
            The chart, such as "roc". The error for an unknown name lists those that this result has.
        model
            The model to draw alone. By default all, or the baseline in a chart that has room for one.
        task
            The task's name, if there are several.
        """
        from sparkeval.report.figures import figure

        return figure(self, name, model, task)

    def log_to_mlflow(self, **options: Any) -> Any:
        """Log the metrics, and the report if plotly is installed, to an MLflow run. Returns that run's id.

        Parameters
        ----------
        run_id
            The MLflow run; by default the active one, or else a new one, which is ended.
        prefix
            Text such as "test" to start each name with, which keeps several results apart in one run.
        step
            MLflow's step for the metrics.
        """
        from sparkeval.tracking import log_to_mlflow

        return log_to_mlflow(self, self.to_html() if find_spec("plotly") else None, **options)

    def _repr_html_(self) -> str | None:
        from sparkeval.report.page import notebook_view

        return notebook_view(self)

    def __repr__(self) -> str:
        return summary(self)
