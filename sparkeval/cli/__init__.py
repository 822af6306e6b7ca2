"""The `sparkeval` command."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

from sparkeval.cli import commands, start_up, terminal
from sparkeval.cli.arguments import Answered, parse
from sparkeval.errors import GateError, SetupError, SparkevalError

OTHER_FAILURE, BAD_SETTINGS_OR_DATA, GATE_FAILED = 1, 2, 3


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command. It returns on success, since Databricks fails a task on any SystemExit."""
    if argv is None:
        start_up.skip_needless_work()
    with terminal.separate_streams(), suppress(Answered):
        try:
            with terminal.quiet_interrupt():
                commands.perform(parse(sys.argv[1:] if argv is None else argv))
        except SparkevalError as error:
            terminal.tell(str(error))
            raise SystemExit(_exit_code(error)) from error
        except Exception as error:
            traceback.print_exc()
            raise SystemExit(OTHER_FAILURE) from error


def _exit_code(error: SparkevalError) -> int:
    if isinstance(error, GateError):
        return GATE_FAILED
    return OTHER_FAILURE if isinstance(error, SetupError) else BAD_SETTINGS_OR_DATA
