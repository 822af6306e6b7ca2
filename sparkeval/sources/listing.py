"""Finds the data files that paths and globs name, as Spark would, without Spark."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.fs

from sparkeval.errors import DataError, SettingsError
from sparkeval.sources.locations import LOCAL, UnreachableError, open_filesystem, spark_url, split_url

GLOB = re.compile(r"[*?\[{]")
THREADS = 16


class DataFile(NamedTuple):
    path: str
    size: int
    modified: int | None = None


@dataclass(frozen=True)
class Location:
    """A filesystem, and how Spark spells the paths in it."""

    filesystem: pa.fs.FileSystem
    spark_prefix: str
    arrow_prefix: str

    @property
    def is_local(self) -> bool:
        return bool(self.filesystem.type_name == "local")

    def url(self, path: str) -> str:
        return self.spark_prefix + path.removeprefix(self.arrow_prefix)

    def shown(self, path: str) -> str:
        """The path as messages give it."""
        return self.url(path).removeprefix(LOCAL)

    def for_spark(self, path: str) -> str:
        """The URL with nothing left in it that Spark would take for a glob."""
        return escape_glob(self.url(path))

    def holds(self, path: str) -> bool:
        # A reader is often allowed a folder but not those above it.
        with suppress(OSError):
            return bool(self.filesystem.get_file_info(path).type != pa.fs.FileType.NotFound)
        return False


@dataclass(frozen=True)
class Listing:
    location: Location
    # The files and folders that the paths name.
    roots: tuple[str, ...]
    # The folder below which `name=value` is a partition.
    base: str
    files: tuple[DataFile, ...]
    # The files and folders below the roots whose names say that they are not data, such as _SUCCESS.
    markers: tuple[str, ...]
    # Each path's deepest folder that is no glob: /data for /data/2026-*/part-*.
    fixed_folders: tuple[str, ...]
    # The folders and markers that matching the globs came across. A commit log may be among them.
    seen_by_globs: tuple[str, ...]


def escape_glob(path: str) -> str:
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", path)


def ancestry(path: str) -> Iterator[str]:
    """The path and each folder above it."""
    while path.strip("/"):
        yield path
        path = posixpath.dirname(path)


def is_marker(name: str) -> bool:
    hidden = name.startswith(".") or (name.startswith("_") and "=" not in name)
    return hidden or name.endswith(("._COPYING_", "_$folder$"))


def locate(paths: Sequence[str]) -> tuple[Location, list[str]]:
    """The one location that holds the paths, and each path within it."""
    if len({(scheme or "file", host) for scheme, host, _ in map(split_url, paths)}) > 1:
        raise SettingsError("data names paths in several filesystems or buckets. Give one, or a DataFrame.")
    scheme, host, rest = split_url(paths[0])
    filesystem, first = open_filesystem(paths[0])
    if scheme in ("", "file"):
        location = Location(filesystem, LOCAL if spark_url(first) != first else "", "")
        return location, [open_filesystem(path)[1] for path in paths]
    prefix = f"{scheme}://{host}" if host else f"{scheme}:"
    location = Location(filesystem, prefix, first.removesuffix(rest.rstrip("/")))
    return location, [location.arrow_prefix + split_url(path)[2].rstrip("/") for path in paths]


def list_files(location: Location, paths: Sequence[str]) -> Listing:
    """Lists the files that the paths and globs name. Raises FileNotFoundError, with the path, if one names nothing."""
    roots: dict[str, Any] = {}
    fixed_folders, seen = [], set[str]()
    for path in paths:
        found, fixed_folder = _resolve(location, path, seen)
        roots |= {info.path.rstrip("/"): info for info in found}
        fixed_folders.append(fixed_folder)
    # What lies inside another root would be read twice.
    tops = sorted(root for root in roots if roots.keys().isdisjoint(ancestry(posixpath.dirname(root))))
    files, markers = [], set()
    for top in tops:
        start = top.rfind("/") + 1 if roots[top].is_file else len(top) + 1
        for info in [roots[top]] if roots[top].is_file else children(location, top, recursive=True):
            path = info.path
            names = path[start:].split("/")
            marker = next(filter(is_marker, names), None)
            if marker is not None:
                markers.add(path[:start] + "/".join(names[: names.index(marker) + 1]))
            elif info.is_file:
                files.append(DataFile(path, info.size, info.mtime_ns))
    base = posixpath.commonpath(fixed_folders)
    starts = tuple(dict.fromkeys(fixed_folders))
    return Listing(
        location, tuple(tops), base, tuple(sorted(files)), tuple(sorted(markers)), starts, tuple(sorted(seen))
    )


def stat_files(location: Location, paths: Sequence[str]) -> list[DataFile]:
    """Those of the files that exist, as they are now."""
    if location.is_local:
        try:
            infos = location.filesystem.get_file_info(list(paths))
        except OSError as error:
            raise UnreachableError(str(error)) from None
    else:
        # One request lists a thousand files.
        with ThreadPoolExecutor(THREADS) as pool:
            listed = pool.map(lambda folder: children(location, folder), {posixpath.dirname(path) for path in paths})
        wanted = set(paths)
        infos = [info for entries in listed for info in entries if info.path in wanted]
    return [DataFile(info.path, info.size, info.mtime_ns) for info in infos if info.is_file]


def _resolve(location: Location, path: str, seen: set[str]) -> tuple[list[Any], str]:
    """What a path names, and its deepest folder that is no glob. A name that exists is not a glob."""
    try:
        info = location.filesystem.get_file_info(path)
    except OSError as error:
        raise _unlisted(location, path, error) from None
    if info.type != pa.fs.FileType.NotFound:
        return [info], posixpath.dirname(path) if info.is_file else path
    folder = posixpath.dirname(GLOB.split(path)[0])
    patterns = _alternatives(path[len(folder) :].lstrip("/")) if folder and GLOB.search(path) else []
    found = [info for pattern in patterns for info in _matches(location, folder, pattern.split("/"), seen)]
    if not found:
        raise FileNotFoundError(location.shown(path))
    return found, folder


def _alternatives(pattern: str) -> list[str]:
    """Expands braces: "a{b,c}" gives "ab" and "ac"."""
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [entry for choice in braces[1].split(",") for entry in _alternatives(before + choice + after)]


def _matches(location: Location, folder: str, patterns: Sequence[str], seen: set[str]) -> Iterator[Any]:
    pattern = patterns[0].replace("[^", "[!")
    for info in children(location, folder):
        name = info.base_name
        if name == pattern or (fnmatchcase(name, pattern) and not is_marker(name)):
            if len(patterns) == 1:
                yield info
            elif not info.is_file:
                yield from _matches(location, info.path, patterns[1:], seen)
        if is_marker(name) or not info.is_file:
            seen.add(info.path)


def children(location: Location, folder: str, *, recursive: bool = False) -> Iterable[Any]:
    selector = pa.fs.FileSelector(folder, allow_not_found=True, recursive=recursive)
    try:
        return list(location.filesystem.get_file_info(selector))
    except OSError as error:
        raise _unlisted(location, folder, error) from None


def _unlisted(location: Location, path: str, error: OSError) -> Exception:
    kind = DataError if location.spark_prefix == LOCAL else UnreachableError
    return kind(f"{location.shown(path)} cannot be listed: {error}")
