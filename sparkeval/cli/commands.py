"""What each command does. Gates are enforced last, so a run that fails them is still written and printed."""

import argparse
import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa

from sparkeval import api as evaluation
from sparkeval import history
from sparkeval.cli import flags, terminal
from sparkeval.cli.arguments import job_of
from sparkeval.cli.job import Destinations, JobConfig
from sparkeval.cli.roll_up import chosen_runs
from sparkeval.cli.run_list import read_history
from sparkeval.earlier_runs import find_reference, previous_run
from sparkeval.errors import SettingsError, SetupError, StoreError
from sparkeval.report import progress
from sparkeval.report.history import history_lines, history_page
from sparkeval.result import FirstRun, Result, saved_runs
from sparkeval.settings import Gate, Settings
from sparkeval.spark import session
from sparkeval.store import Subject, canonical_name, check_run_id, check_target, run_ids


def perform(arguments: argparse.Namespace) -> None:
    {"merge": _merge, "report": _report, "history": _history}.get(arguments.command, _evaluate)(arguments)


def _evaluate(arguments: argparse.Namespace) -> None:
    job = job_of(arguments)
    _check(job.destinations, inputs=[job.data, getattr(arguments, "file", job.data)], settings=job.settings)
    reference = _reference(job)
    with progress.on_terminal():
        result = evaluation.run(job.data, job.settings, reference=reference)
    _deliver(result, job.destinations, as_json=arguments.json)
    result.raise_for_gates()


def _reference(job: JobConfig) -> Result | FirstRun | None:
    if job.reference is None:
        return None
    (target, wanted), output = (job.reference.target, job.reference.run_id), job.destinations.output
    is_own = output is not None and canonical_name(output.target) == canonical_name(target)
    run_id = output.run_id if output else None
    if wanted is None:
        found = find_reference(target, run_id, job.settings)
    elif is_own and wanted == run_id:
        raise SettingsError(f"The reference is {wanted!r}, which is this run. Name an earlier one.")
    elif (
        is_own
        and wanted not in run_ids(target, spark=session.get_spark)
        and isinstance(first := previous_run(target, run_id), FirstRun)
    ):
        found = first
    else:
        found = history.load(target, wanted)
    if isinstance(found, FirstRun):
        if not is_own:
            before = f" before {run_id!r}" if run_id else ""
            raise StoreError(f"The reference's target {found.target} holds no run{before} that is not a roll-up.")
        terminal.tell("There is no earlier run to compare with, so the gates that need one do not apply.")
    elif output and (canonical_name(output.target), run_id) in saved_runs(found):
        raise SettingsError(f"The reference {found.run_id!r} is a roll-up that holds this run. Name another.")
    return found


def _history(arguments: argparse.Namespace) -> None:
    _check(Destinations(report=arguments.report))
    runs = read_history(arguments.target)
    if arguments.report:
        _write_report(lambda: history_page(runs), arguments.report)
    terminal.answer(_json_lines(runs.table) if arguments.json else history_lines(runs))


def _merge(arguments: argparse.Namespace) -> None:
    values = flags.settings_of(arguments.given, {})
    gates = [Gate.from_mapping(gate) for gate in values.pop("gates", ())]
    destinations = Destinations.from_mapping(values)
    _check(destinations)
    runs = chosen_runs(arguments.target, arguments.runs)
    result = history.merge(runs, gates=gates or None)
    _deliver(result, destinations, as_json=arguments.json)
    result.raise_for_gates()


def _report(arguments: argparse.Namespace) -> None:
    destinations = Destinations(report=arguments.report)
    _check(destinations)
    _deliver(history.load(arguments.target, arguments.run_id), destinations, as_json=arguments.json)
    if not (arguments.report or arguments.json):
        terminal.tell("Add --report FILE to write the page.")


def _check(destinations: Destinations, inputs: Sequence[str] = (), settings: Settings | None = None) -> None:
    """Refuse now what would otherwise fail after the scan."""
    if destinations.report:
        _check_report(destinations.report, inputs)
    if output := destinations.output:
        if output.run_id is not None:
            check_run_id(output.run_id)
        if output.target.startswith("table:"):
            _check_catalog(output.target)
        rerun = None
        if settings and output.run_id and not output.replace:
            rerun = Subject(output.run_id, settings.to_mapping()["task"])
        check_target(output.target, output.format, spark=session.get_spark, rerun=rerun)


def _check_report(report: str, inputs: Sequence[str]) -> None:
    if find_spec("plotly") is None:
        raise SetupError('The report needs plotly: install sparkeval with its "report" extra.')
    path = Path(report).expanduser().absolute()
    nearest = next(filter(os.path.exists, (path, *path.parents)))
    if ":/" in report and not Path(report).drive:
        problem = "is not on this machine. Give a local or mounted path"
    elif report.endswith("/") or (nearest == path and path.is_dir()):
        problem = "is a folder. Add a file name, such as report.html"
    elif nearest == path and any(os.path.exists(given) and path.samefile(given) for given in inputs):
        problem = "is the job's own input. Name another file"
    elif not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
        problem = f"cannot be written, because of {str(nearest)!r}. Choose another place"
    else:
        return
    raise SettingsError(f"report is {report!r}, which {problem}.")


def _check_catalog(target: str) -> None:
    spark = session.get_spark()
    if spark is session.own_spark():
        conf = dict(spark.sparkContext.getConf().getAll())
        has_plugin = any(key.startswith("spark.sql.catalog.") for key in conf)
        if conf.get("spark.sql.catalogImplementation") != "hive" and not has_plugin:
            raise SettingsError(
                f"output is {target!r}, but this local Spark forgets its tables when the command ends. "
                "Write to a path, or run the job where there is a catalog."
            )


def _deliver(result: Result, destinations: Destinations, *, as_json: bool) -> None:
    # The numbers may have taken hours, so they are printed even when they cannot be written.
    try:
        if output := destinations.output:
            run_id = result.write(output.target, format=output.format, run_id=output.run_id, replace=output.replace)
            terminal.tell(f"Wrote run {run_id!r} to {output.target}")
        if destinations.report:
            _write_report(result.to_html, destinations.report)
    finally:
        terminal.answer(_json_lines(result.metrics) if as_json else [str(result)])


def _write_report(page: Callable[[], str], report: str) -> None:
    try:
        (path := Path(report).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page(), encoding="utf-8")
    except OSError as error:
        raise StoreError(f"The report {report!r} could not be written: {error.strerror}.") from error
    terminal.tell(f"Wrote the report to {report}")


def _json_lines(table: pa.Table) -> Iterator[str]:
    for batch in table.to_batches(max_chunksize=10_000):
        for row in batch.to_pylist():
            yield json.dumps({name: _json_value(value) for name, value in row.items()})


def _json_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers. Spark writes them as this text too.
        return json.dumps(value)
    return value.isoformat() if isinstance(value, datetime) else value
