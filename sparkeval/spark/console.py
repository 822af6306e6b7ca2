"""What is shown to the user by way of Spark's JVM."""

import io
from contextlib import suppress
from functools import cached_property
from typing import Any

from sparkeval.spark import session


class JavaStderr(io.TextIOBase):
    @cached_property
    def _stream(self) -> Any:
        from pyspark.java_gateway import launch_gateway

        return launch_gateway().jvm.System.err  # type: ignore[no-untyped-call]

    def write(self, text: str) -> int:
        self._stream.print(text)
        return len(text)


def tasks_done() -> str:
    if spark := session.own_spark():
        from py4j.protocol import Py4JError

        with suppress(Py4JError):
            tracker = spark.sparkContext.statusTracker()
            if stages := [*filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))]:
                done = sum(stage.numCompletedTasks for stage in stages)
                return f": {done:,} of {sum(stage.numTasks for stage in stages):,} tasks"
    return ""
