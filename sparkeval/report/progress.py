"""One line that says how long an evaluation has run, is rewritten as it goes on, and is wiped when it ends."""

import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from typing import Any

from sparkeval.spark import console

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_UPDATES = 0.5


def on_terminal() -> AbstractContextManager[None]:
    if not sys.stderr.isatty():
        return nullcontext()
    return _showing(lambda line: print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True))


def in_ipython() -> AbstractContextManager[None]:
    """Jupyter and Databricks run IPython. A plain script shows nothing."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    # Another thread, such as a stream's, would write to whichever cell happens to be running.
    if not shell or threading.current_thread() is not threading.main_thread():
        return nullcontext()
    return _showing(_cell_output(shell)) if hasattr(shell, "kernel") else on_terminal()


def _cell_output(shell: Any) -> Callable[[str], None]:
    """The first line adds an output to the cell, and later ones replace it."""
    output, is_added = {"display_id": uuid.uuid4().hex}, False

    def show(line: str) -> None:
        nonlocal is_added
        shell.display_pub.publish({"text/plain": line}, transient=output, update=is_added)
        is_added = True

    return show


@contextmanager
def _showing(show: Callable[[str], None]) -> Iterator[None]:
    started, finished = time.monotonic(), threading.Event()

    def keep_showing() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        while not finished.is_set():
            show(f"Evaluating, {time.monotonic() - started:.0f} s{console.tasks_done()}")
            finished.wait(_SECONDS_BETWEEN_UPDATES)
        show("")

    # The context tells the kernel which cell the thread belongs to.
    painter = threading.Thread(target=copy_context().run, args=[keep_showing], daemon=True)
    painter.start()
    try:
        yield
    finally:
        finished.set()
        painter.join()
