"""Compiles generated loops with numba, and keeps them on disk for the next process."""

from __future__ import annotations

import hashlib
import os
import pickle
import pkgutil
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

# Read now, so that it travels to executors with this module's code.
_LIBRARY = (pkgutil.get_data(__name__, "loop_library.py") or b"").decode()


def numba_obstacle() -> str | None:
    """Why loops cannot be compiled here, if they cannot."""
    try:
        import numba
    except ImportError as error:
        return str(error)
    return "NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else None


def is_loaded(source: str) -> bool:
    """Whether this process already has the loop, so that using it takes no compiling."""
    return _name("loop", _with_library(source)) in sys.modules


def library() -> Any:
    """loop_library.py, as a module that is made from its text."""
    return _module("library", _LIBRARY)


def loop_of(source: str) -> Any:
    """The source's function `loop`."""
    library()
    return ready(_module("loop", _with_library(source)).loop)


def ready(function: Any) -> Any:
    """The function, compiled for arguments that are all integers."""
    from numba import types

    if not function.signatures:
        signature = (types.int64,) * function.py_func.__code__.co_argcount
        try:
            function.compile(signature)
        except (EOFError, OSError, pickle.UnpicklingError):
            # The cache is damaged, as after a full disk.
            shutil.rmtree(function.stats.cache_path, ignore_errors=True)
            function.compile(signature)
    return function


def _with_library(source: str) -> str:
    return f"from {_name('library', _LIBRARY)} import *\n\n\n{source}"


def _name(kind: str, source: str) -> str:
    return f"sparkeval_{kind}_{_digest(source)}"


def _module(kind: str, source: str) -> Any:
    """The source as a module, made once in a process. `kind` is "library" or "loop"."""
    name = _name(kind, source)
    if name not in sys.modules:
        # numba caches only code that has a file. If the library could not be saved, caching is off for loops too.
        path = _saved(name, source) if kind == "library" or library().__spec__.has_location else None
        module = module_from_spec((path and spec_from_file_location(name, path)) or ModuleSpec(name, None))
        exec(compile(source, path or name, "exec"), vars(module))
        sys.modules.setdefault(name, module)
    return sys.modules[name]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _saved(name: str, source: str) -> Path | None:
    """Writes the source to the cache folder, and returns its path, or None if it cannot be cached.

    Code is loaded from that folder, so only this user may have access to it.
    """
    import numba
    from llvmlite import binding

    machine = numba.__version__, sys.version, binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    with suppress(OSError, RuntimeError):
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sparkeval"
        cache.mkdir(0o700, parents=True, exist_ok=True)
        if hasattr(os, "geteuid") and (cache.stat().st_uid != os.geteuid() or cache.stat().st_mode & 0o077):
            return None
        path = cache / _digest(repr(machine)) / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(source)
            draft.flush()
            # A link never replaces a file, whose new time would make numba compile again.
            os.link(draft.name, path)
        return path
    return None
