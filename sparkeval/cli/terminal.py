"""Keeps standard output for the answer, and standard error for everything else."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from typing import NoReturn

from sparkeval.spark import console, session

INTERRUPTED = 130


def tell(message: str) -> None:
    print(f"sparkeval: {message}", file=sys.stderr)


def answer(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name that the terminal's encoding lacks must not fail the job.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def separate_streams() -> Iterator[None]:
    """spark-submit joins Python's standard error to its standard output. Java's own stays apart."""
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ and "DATABRICKS_RUNTIME_VERSION" not in os.environ
    if submitted and sys.stderr is sys.__stderr__ and os.path.sameopenfile(1, 2):
        with redirect_stderr(console.JavaStderr()), session.quiet_query_logs():
            yield
    else:
        yield


@contextmanager
def quiet_interrupt() -> Iterator[None]:
    """Ctrl-C ends the process, and its Spark with it. As a KeyboardInterrupt, Py4J would log a trace."""
    interrupted = threading.Event()

    def stop(*_: object) -> NoReturn:
        interrupted.set()
        if spark := session.own_spark():
            # pyspark waits for its job as it unwinds, and this thread's connection to Java may be busy.
            threading.Thread(target=spark.sparkContext.cancelAllJobs, daemon=True).start()
        raise SystemExit(INTERRUPTED)

    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupted.is_set():
            # In the place of the cancelled job's own error.
            raise SystemExit(INTERRUPTED)
