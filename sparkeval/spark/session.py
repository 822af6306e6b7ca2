"""Finds the Spark that is there, or starts a quiet local one."""

from __future__ import annotations

import atexit
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from sparkeval.errors import SetupError

if TYPE_CHECKING:
    from py4j.java_gateway import JavaGateway
    from pyspark.sql import SparkSession

# Set by spark-submit, by a Spark Connect client and by Databricks: someone else has configured Spark.
_CONFIGURED_ELSEWHERE = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
_INSTALL_JAVA = "install Java 25, or 17 for Spark 4.1 and older, and put it on PATH or set JAVA_HOME."
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_started: SparkSession | None = None
_until_exit = ExitStack()


class LazySpark:
    """The Spark of one evaluation. None is started until something needs it."""

    def __init__(self, given: SparkSession | None = None) -> None:
        self._session = given

    @property
    def existing(self) -> SparkSession | None:
        """The session, if there is one without starting Spark."""
        if self._session is None and spark_is_there():
            self._session = get_spark()
        return self._session

    def get(self, reason: str = "only Spark can read the data") -> SparkSession:
        """The session, which is started if need be. If it cannot be, the error gives `reason` for needing it."""
        try:
            self._session = self._session or get_spark()
        except SetupError as error:
            raise SetupError(f"This needs Spark, because {reason.rstrip('.')}. {error}") from None
        return self._session

    def if_installed(self) -> SparkSession | None:
        """As `get`, but None if Spark cannot be started."""
        with suppress(SetupError):
            return self.get()
        return None


def spark_is_there() -> bool:
    """Whether a session can be had without starting a Spark of our own."""
    if is_configured_elsewhere():
        return True
    if "pyspark.sql" not in sys.modules:
        return False
    import pyspark
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    with suppress(PySparkRuntimeError):
        return bool(SparkSession.active())
    return hasattr(pyspark, "SparkContext") and pyspark.SparkContext._active_spark_context is not None


def get_spark() -> SparkSession:
    """The caller's session, with its settings left alone, or else a local one sized to the machine."""
    global _started
    if find_spec("pyspark") is None:
        raise SetupError('pyspark is not installed: install sparkeval with its "spark" extra.')
    import pyspark
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    if is_configured_elsewhere():
        return SparkSession.builder.getOrCreate()
    if not hasattr(pyspark, "SparkContext"):
        raise SetupError("This pyspark is only a Spark Connect client: set SPARK_REMOTE to its server.")
    if pyspark.SparkContext._active_spark_context:
        return SparkSession.builder.getOrCreate()
    _started = _start_local()
    return _started


def is_configured_elsewhere() -> bool:
    return any(name in os.environ for name in _CONFIGURED_ELSEWHERE)


def own_spark() -> SparkSession | None:
    """The session that `get_spark` started by itself, if it has."""
    return _started


@contextmanager
def quiet_query_logs() -> Iterator[None]:
    """Silences pyspark 4's log of each failed query, which has a stack trace even when the caller handles the error."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    loggers = []
    if spark_is_there() and find_spec("pyspark") and find_spec("pyspark.logger"):
        from pyspark.logger import PySparkLogger

        loggers = [PySparkLogger.getLogger(f"{kind}QueryContextLogger") for kind in ("DataFrame", "SQL")]
    with ExitStack() as stack:
        for logger in loggers:
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        yield


def _start_local() -> SparkSession:
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkConf, SparkContext, __version__
    from pyspark.sql import SparkSession

    # It concerns pandas functions, and this Spark is only ever handed Arrow.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    on_interrupt = signal.getsignal(signal.SIGINT)
    environment = {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        # The rest is for the Python workers and for this process.
        "SPARK_DRIVER_MEMORY": f"{max(1024, _memory_bytes() // 3 // 2**20)}m",
    }
    with _environment_defaults(environment):
        SparkContext._ensure_initialized(gateway=SparkContext._gateway or _launch_java())
        # The master is local[*] by default. What spark-defaults.conf or PYSPARK_SUBMIT_ARGS sets wins.
        conf = SparkConf().setAppName("sparkeval").set("spark.ui.showConsoleProgress", "false")
        for key, value in {
            "spark.driver.maxResultSize": "0",
            "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
            "spark.sql.session.timeZone": "UTC",
            "spark.ui.enabled": "false",
            "spark.log.level": "OFF",
        }.items():
            conf.setIfMissing(key, value)
        try:
            spark = SparkSession.builder.config(conf=conf).getOrCreate()
        except Py4JJavaError as error:
            # Java 23 ended a call that the Hadoop inside older Sparks makes.
            if "getSubject" not in str(error):
                raise
            raise SetupError(f"This Java is too new for Spark {__version__}: {_INSTALL_JAVA}") from None
    # pyspark replaces even a handler that the program set for itself.
    if on_interrupt is not signal.default_int_handler and on_interrupt is not None and _on_main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    _until_exit.enter_context(quiet_query_logs())
    if not (warehouse := Path("spark-warehouse").absolute()).exists():
        atexit.register(_remove_if_empty, warehouse)
    return spark


def _launch_java() -> JavaGateway:
    """Starts Spark's JVM, with its output going to an unnamed file.

    No setting stops Java's warnings, and a pipe that it shared with this process would keep the reader waiting while
    Java shuts down.
    """
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None):
        where = f" in JAVA_HOME ({java_home})" if java_home else ""
        raise SetupError(f"Java was not found{where}: {_INSTALL_JAVA}")
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            return launch_gateway(popen_kwargs={"stdout": output, "stderr": output})  # type: ignore[no-untyped-call]
        except PySparkRuntimeError:
            output.seek(0)
            said = " ".join(output.read(600).split())
            raise SetupError(f"Java could not start Spark: {_INSTALL_JAVA} It said: {said}") from None


def _memory_bytes() -> int:
    sizes = []
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes, default=8 * 2**30)


@contextmanager
def _environment_defaults(defaults: Mapping[str, str]) -> Iterator[None]:
    missing = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            del os.environ[name]


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
