"""Parquet in a folder that pyarrow can open: one file for each run and table, moved into place whole."""

import posixpath
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from sparkeval.errors import StoreError
from sparkeval.sources import checksums
from sparkeval.sources.locations import UnreachableError, check_readable
from sparkeval.store.backend import (
    SCHEMAS,
    Backend,
    ConflictError,
    Guard,
    Match,
    Parts,
    as_stream,
    conformed,
    file_name,
)
from sparkeval.store.record import RECORDS, RUNS

# Inside the records' folder, where Spark and pyarrow skip it for its underscore.
STAGING = "_staging"
_ABANDONED_AFTER_SECONDS = 3600


def list_folder(filesystem: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    return list(filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True)))


@contextmanager
def storage_errors(target: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"The target {target} cannot be used: {error}") from None


class ParquetFolder(Backend):
    def __init__(self, target: str, filesystem: fs.FileSystem, root: str) -> None:
        super().__init__(target)
        self._filesystem, self._root = filesystem, root
        self._staging = f"{root}/{RECORDS}/{STAGING}"

    def create(self, name: str) -> None:
        with storage_errors(self.target):
            self._filesystem.create_dir(self._staging if name == RECORDS else f"{self._root}/{name}")
            if name != RECORDS:
                self._add_missing_columns(name)

    def _add_missing_columns(self, name: str) -> None:
        """Replaces each older file by a copy with all the columns, as readers take those from any one file.

        A copy is newer than any file that still lacks a column, so the oldest file tells whether there is work left.
        """
        for entry in sorted(self._files(name, "r"), key=lambda entry: entry.mtime_ns):
            # A damaged file stays as it is, and must not fail every later job.
            with suppress(OSError, pa.ArrowInvalid):
                if not self._widen(name, entry.path):
                    return

    def _widen(self, name: str, path: str) -> bool:
        """Rewrites the file with all the table's columns if it lacks any, and returns whether it did."""

        def lacks_column() -> bool:
            return not set(SCHEMAS[name].names) <= set(pq.read_schema(path, filesystem=self._filesystem).names)

        def guard() -> None:
            if not lacks_column():
                raise ConflictError(f"Another job has replaced {path}.")

        if is_narrow := lacks_column():
            rows = self._read_columns(path, None)
            self._write(name, path, conformed(rows, pa.unify_schemas([SCHEMAS[name], rows.schema])), guard)
        return is_narrow

    def _files(self, name: str, prefix: str) -> list[fs.FileInfo]:
        entries = list_folder(self._filesystem, f"{self._root}/{name}")
        return [entry for entry in entries if entry.base_name.startswith(prefix) and entry.extension == "parquet"]

    def _select(self, name: str, columns: Sequence[str], match: Match) -> pa.Table:
        schema = pa.schema(SCHEMAS[name].field(column) for column in dict.fromkeys([*columns, *match]))
        with storage_errors(self.target), ThreadPoolExecutor(16) as pool:
            files = self._files(name, file_name(match) if "run_id" in match else "r")
            pieces = list(pool.map(lambda entry: self._read_file(name, entry.path, schema), files))
        rows = pa.concat_tables([schema.empty_table(), *pieces])
        for column, value in match.items():
            rows = rows.filter(pc.equal(rows[column], value))
        return rows

    def _read_columns(self, path: str, columns: Sequence[str] | None) -> pa.Table:
        with self._filesystem.open_input_file(path) as file:
            return pq.ParquetFile(file, **checksums.VERIFYING).read(columns, use_threads=False)

    def _read_file(self, name: str, path: str, schema: pa.Schema) -> pa.Table:
        try:
            return conformed(self._read_columns(path, schema.names), schema)
        except (OSError, pa.ArrowInvalid) as error:
            if name == RUNS:
                # Whether it is damaged or being replaced, the run counts as unfinished and is repaired.
                return schema.empty_table()
            if self._is_gone(path):
                raise ConflictError(f"{path} was replaced while it was being read.") from None
            try:
                check_readable(self._filesystem, path)
            except UnreachableError as refusal:
                raise StoreError(f"The target {self.target} cannot be used: {refusal}") from None
            raise StoreError(
                f"The record {path} cannot be read: {error} Restore it, or delete it and write its run again."
            ) from None

    def replace(self, name: str, key: Match, rows: pa.Table, guard: Guard) -> None:
        self._write(name, self._path(name, key), rows, guard)

    def replace_in_parts(self, name: str, key: Match, parts: Parts, guard: Guard) -> None:
        self._write(name, self._path(name, key), as_stream(name, parts), guard)

    def _write(self, name: str, path: str, rows: pa.Table | pa.RecordBatchReader, guard: Guard) -> None:
        prefix = f"{name}.{posixpath.basename(path).removesuffix('parquet')}"
        staged = f"{self._staging}/{prefix}{secrets.token_hex(8)}"
        text = [field.name for field in rows.schema if field.type == pa.string()]
        with storage_errors(self.target):
            try:
                # Dictionaries of numbers cost much time and save little.
                options = {"filesystem": self._filesystem, "use_dictionary": text, **checksums.WRITING}
                with pq.ParquetWriter(staged, rows.schema, **options) as writer:
                    for part in [rows] if isinstance(rows, pa.Table) else rows:
                        writer.write(part)
                guard()
                self._clear_staging(prefix, but=staged)
                self._move(staged, path)
            except Exception:
                with suppress(OSError):
                    self._delete(staged)
                raise

    def remove(self, name: str, key: Match) -> None:
        with storage_errors(self.target):
            self._delete(self._path(name, key))

    def _clear_staging(self, prefix: str, but: str) -> None:
        """Deletes abandoned files, and any that a rival has staged for the same path.

        The rival's move then fails, so it has to pass its guard again before it can overwrite ours.
        """
        abandoned = time.time() - _ABANDONED_AFTER_SECONDS
        for entry in list_folder(self._filesystem, self._staging):
            is_rival = entry.base_name.startswith(prefix) or entry.mtime.timestamp() < abandoned
            if is_rival and not but.endswith(entry.base_name):
                self._delete(entry.path)

    def _move(self, staged: str, path: str) -> None:
        try:
            self._filesystem.move(staged, path)
        except OSError:
            if self._is_gone(staged):
                raise ConflictError(f"Other jobs keep writing {path}. Try again.") from None
            raise

    def _delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.delete_file(path)

    def _is_gone(self, path: str) -> bool:
        return bool(self._filesystem.get_file_info(path).type == fs.FileType.NotFound)

    def _path(self, name: str, key: Match) -> str:
        return f"{self._root}/{name}/{file_name(key)}.parquet"
