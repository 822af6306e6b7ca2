"""Makes the command start and exit faster. It changes global state, so it is only for a process of its own."""

import gc
import sys

import pyarrow as pa

from sparkeval.spark.session import is_configured_elsewhere


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def skip_needless_work() -> None:
    # The imported modules live as long as the process, so the garbage collector need not scan them, least of all at
    # exit.
    gc.freeze()
    if "pandas" not in sys.modules and not is_configured_elsewhere():
        # pyarrow imports pandas to see if its first array is made of pandas' types, which takes longer than a small
        # evaluation. If that import fails, it does without until something asks for pandas outright.
        sys.meta_path.insert(0, finder := _NoPandas())
        pa.array([0]).to_numpy()
        sys.meta_path.remove(finder)
