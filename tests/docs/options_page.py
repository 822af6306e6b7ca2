"""Makes docs/options.md from the declared settings. Run it as `python -m tests.docs.options_page`."""

from dataclasses import MISSING, fields

from sparkeval.cli.flags import flag_of
from sparkeval.cli.job import Destinations, Output, SavedRun
from sparkeval.core.task import TASKS, Task
from sparkeval.settings import Fairness, Gate, Settings, TimeWindow
from tests.cli.conftest import ROOT

_OPENING = """# Options

Each option has the same name in Python and in a job file, and is also a flag of the command. This page is made from
the declarations in the source. [The Python interface](python.md) explains the options with examples, and
[the command line](command-line.md) says how to write lists and several models as flags.

Wherever a column is asked for, a Spark SQL expression will do.
"""
# These are written as several flags each, which have tables of their own.
_NESTED = {"task": "the command's name", "window": "`--window`", "gates": "`--gate`", "fairness": "`--fairness`"}


def _row(prefix, entry):
    default = "required" if entry.default is MISSING else "" if entry.default in (None, ()) else f"`{entry.default!r}`"
    flag = _NESTED.get(prefix + entry.name) or f"`{flag_of(prefix + entry.name)}`"
    return f"| `{entry.name}` | {flag} | {entry.metadata['meaning']} | {default} |"


def _section(title, about, prefix, entries):
    rows = [_row(prefix, entry) for entry in entries]
    return "\n".join(
        [f"## {title}", "", about, "", "| option | flag | meaning | default |", "|---|---|---|---|", *rows, ""]
    )


def options_page():
    shared = [entry for entry in fields(Task) if entry.name != "label"]
    tasks = [task for task in TASKS.values() if task.__module__.startswith("sparkeval.")]
    more = "`evaluate` also takes `reference`, an earlier result, and `spark`, the session to use."
    sections = [
        _section("evaluate", more, "", fields(Settings)),
        _section("Every task", "All the tasks below have these too.", "task.", shared),
        *(
            _section(
                task.__name__,
                task.__doc__.splitlines()[0],
                "task.",
                [entry for entry in fields(task) if entry not in shared],
            )
            for task in sorted(tasks, key=lambda task: task.__name__)
        ),
        *(
            _section(owner.__name__, owner.__doc__.splitlines()[0], prefix, fields(owner))
            for owner, prefix in ((TimeWindow, "window."), (Gate, "gate."), (Fairness, "fairness."))
        ),
        _section("A job's reference", "These go under `reference` in a job file.", "reference.", fields(SavedRun)),
        _section("A job's output", "These go under `output` in a job file.", "output.", fields(Output)),
        _section("A job's report", "This stands by itself in a job file.", "", fields(Destinations)[1:]),
    ]
    return "\n".join([_OPENING, *sections])


if __name__ == "__main__":
    (ROOT / "docs/options.md").write_text(options_page())
