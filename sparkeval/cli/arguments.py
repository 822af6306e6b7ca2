"""The commands' arguments."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from sparkeval.cli import flags
from sparkeval.cli.job import DATA, JobConfig
from sparkeval.core.task import TASKS
from sparkeval.errors import SettingsError, suggestion
from sparkeval.version import VERSION

_EXIT_CODES = "Exit codes: 0 done, 2 bad settings or data, 3 a gate failed, 1 anything else."
_SAVED = "where the runs were written: a path, or table:catalog.schema.name"


class Answered(BaseException):
    """--help or --version has been printed, and nothing is left to do."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in a scheduled job would break when a flag is added.
        super().__init__(allow_abbrev=False, epilog=_EXIT_CODES, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # Unknown flags are reported before missing ones, as a misspelt flag would cause both errors.
        known = self._option_string_actions
        for word in args if self.get_default("given") is not None else ():
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in ("--", *known) and " " not in flag:
                self.error(f"unknown flag {flag}. {suggestion(flag, known).removesuffix('.')}")
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        stop = "" if message.endswith("?") else "."
        raise SettingsError(f"{message}{stop} See '{self.prog} --help'.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise Answered


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="sparkeval", description="Evaluate a table of a model's predictions.")
    parser.add_argument("--version", action="version", version=f"sparkeval {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, meaning: str, usage: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, prog=f"sparkeval {name}", help=meaning, description=meaning, usage=f"%(prog)s {usage} [flags]"
        )
        command.set_defaults(given=[])
        command.add_argument(
            "--json", action="store_true", help="print each row of the metrics table as a line of JSON"
        )
        return command

    for kind, task in TASKS.items():
        command = add_command(kind, str(task.__doc__).splitlines()[0], "DATA --label LABEL")
        command.add_argument("data", metavar="DATA", help=DATA)
        flags.add_task_flags(command, task)
        flags.add_reference_flags(command)
        flags.add_gate_flags(command)
        flags.add_destination_flags(command)

    command = add_command("run", "Run the job in a YAML file.", "FILE")
    command.add_argument("file", metavar="FILE", help="the keys are evaluate()'s own, plus data, output and report")
    command.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="such as output.run_id=2027-01-01"
    )
    flags.add_reference_flags(command)
    flags.add_destination_flags(command)

    command = add_command("merge", "Roll saved runs up into one, with no rescan.", "TARGET [RUN ...]")
    command.add_argument("target", metavar="TARGET", help=_SAVED)
    runs = "ids, or patterns like '2027-01-*' (default: all)"
    command.add_argument("runs", metavar="RUN", nargs="*", default=["*"], help=runs)
    flags.add_gate_flags(command)
    flags.add_destination_flags(command)

    command = add_command("report", "Write the report of a saved run.", "TARGET")
    command.add_argument("target", metavar="TARGET", help=_SAVED)
    command.add_argument("--run-id", help="the run (default: the latest)")
    command.add_argument("--report", "--output", metavar="FILE", help="the HTML file to write")

    command = add_command("history", "List the saved runs, with their verdicts and main metrics.", "TARGET")
    command.add_argument("target", metavar="TARGET", help=_SAVED)
    command.add_argument("--report", metavar="FILE", help="the HTML file to chart them in")
    # Any word but "latest" that follows this flag is the next argument, and not its value.
    is_bare = [
        word == "--gate-windows" and after != "latest" for word, after in zip(argv, [*argv[1:], ""], strict=False)
    ]
    return parser.parse_args([f"{word}=true" if bare else word for word, bare in zip(argv, is_bare, strict=True)])


def job_of(arguments: argparse.Namespace) -> JobConfig:
    """The job that `run`, or a task's own command, describes."""
    if arguments.command == "run":
        # Importing YAML takes time that the other commands need not spend.
        from sparkeval.cli.job_file import read_job_file

        base = read_job_file(arguments.file, arguments.set)
    else:
        base = {"data": arguments.data, "task": {"type": arguments.command}}
    return JobConfig.from_mapping(flags.settings_of(arguments.given, base))
