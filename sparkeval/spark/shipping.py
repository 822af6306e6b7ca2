"""Sends a function to executors with the code that it needs, so that they do not have to have the package."""

from __future__ import annotations

import io
import math
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkeval.spark.interop import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# What `DataFrame.mapInArrow` takes.
BatchFunction = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]
_PACKAGE = __name__.partition(".")[0]
_PICKLING = threading.Lock()
_MB = 2**20


def task_count(spark: SparkSession, size: int) -> int:
    """How many tasks should read `size` bytes. Few, because each has a fixed cost and sends cells of its own."""
    size = max(size, 1)
    if is_connect(spark):
        # A Connect client cannot see how many cores there are.
        return max(min(math.ceil(size / (16 * _MB)), 4), math.ceil(size / (256 * _MB)))
    cores = spark.sparkContext.defaultParallelism
    return min(math.ceil(size / _MB), cores * math.ceil(size / (cores * 4096 * _MB)))


@cache
def _code(definitions: tuple[Any, ...]) -> bytes:
    """Our classes and functions, pickled by value. Cached, as that takes as long as tallying millions of rows."""
    from pyspark import cloudpickle

    library: Any = cloudpickle

    class Pickler(library.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # Before Python 3.12 it holds a lock, which cannot be pickled.
            if isinstance(value, cached_property):
                return cached_property, (value.func,), {"attrname": value.attrname}
            return super().reducer_override(value)

    with _PICKLING:
        library.register_pickle_by_value(sys.modules[_PACKAGE])
        try:
            Pickler(buffer := io.BytesIO()).dump(definitions)
            return buffer.getvalue()
        finally:
            library.unregister_pickle_by_value(sys.modules[_PACKAGE])


def shipped(stage: BatchFunction) -> BatchFunction:
    """The same function, in a form that runs where sparkeval is not installed.

    Its arguments are pickled apart from our classes and functions, to which they refer by number. So the code is
    pickled only once, whatever the arguments.
    """
    numbers: dict[Any, int] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            is_ours = isinstance(value, type | FunctionType) and value.__module__.partition(".")[0] == _PACKAGE
            return numbers.setdefault(value, len(numbers)) if is_ours else None

    Pickler(buffer := io.BytesIO()).dump(stage)
    code, call = _code(tuple(numbers)), buffer.getvalue()

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        definitions = pickle.loads(code)

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: int) -> Any:
                return definitions[number]

        loaded: BatchFunction = Unpickler(io.BytesIO(call)).load()
        return loaded(batches)

    return run
