"""The rows that a Delta table has deleted from a file, as the Delta protocol and the Roaring format store them."""

from __future__ import annotations

import base64
import io
import posixpath
import string
import struct
import uuid
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkeval.core.cells import Array
from sparkeval.errors import DataError
from sparkeval.sources.source import NeedsSpark

# Z85 is Python's Base85 with another alphabet.
_FROM_Z85 = str.maketrans(
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)
_UUID_LETTERS = 20
_PORTABLE_BITMAPS = 1681511377
_COOKIE_WITH_RUNS = 12347
_MIN_CONTAINERS_WITH_OFFSETS = 4
_MAX_LISTED_VALUES, _BITSET_BYTES = 4096, 8192


class DeletionVector(NamedTuple):
    """The log's entry for a file's deleted rows. Whatever reads the file loads them, so the driver holds none."""

    table: str
    descriptor: Mapping[str, Any]

    def positions(self, filesystem: pa.fs.FileSystem) -> Array:
        """The positions of the deleted rows in their file, in order."""
        stream = io.BytesIO(self._bytes(filesystem))
        magic, bitmaps = _unpacked("<iq", stream)
        if magic != _PORTABLE_BITMAPS:
            raise NeedsSpark("a deletion vector has a format that only Delta Lake reads")
        parts = [np.empty(0, np.int64)]
        for _ in range(bitmaps):
            (high,) = _unpacked("<I", stream)
            parts += [(high << 32) + values for values in _containers(stream)]
        if len(positions := np.concatenate(parts)) != self.descriptor["cardinality"]:
            raise NeedsSpark("a deletion vector does not hold as many rows as the log says")
        return positions

    def _bytes(self, filesystem: pa.fs.FileSystem) -> bytes:
        storage, text, size = (self.descriptor[name] for name in ("storageType", "pathOrInlineDv", "sizeInBytes"))
        if storage == "i":
            return _from_z85(text)[:size]
        if storage != "u":
            raise NeedsSpark("a deletion vector lies outside its table")
        name = f"deletion_vector_{uuid.UUID(bytes=_from_z85(text[-_UUID_LETTERS:]))}.bin"
        with filesystem.open_input_file(posixpath.join(self.table, text[:-_UUID_LETTERS], name)) as file:
            # Its size comes before it and its checksum after, in four bytes each.
            stored: bytes = file.read_at(size + 8, self.descriptor.get("offset") or 0)
        if stored[-4:] != zlib.crc32(stored[4:-4]).to_bytes(4, "big") or len(stored) != size + 8:
            raise DataError(
                f"{name} is damaged: it does not match its checksum. Restore it, or read an earlier version."
            )
        return stored[4:-4]


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_FROM_Z85))


def _unpacked(layout: str, stream: io.BytesIO) -> tuple[int, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _shorts(stream: io.BytesIO, count: int) -> Array:
    return np.frombuffer(stream.read(2 * count), "<u2").astype(np.int64)


def _bits(stream: io.BytesIO, size: int) -> Array:
    return np.unpackbits(np.frombuffer(stream.read(size), np.uint8), bitorder="little")


def _containers(stream: io.BytesIO) -> Iterator[Array]:
    """The values of a 32-bit Roaring bitmap, in order. A container holds those with the same upper 16 bits."""
    cookie, last = _unpacked("<HH", stream)
    has_runs = cookie == _COOKIE_WITH_RUNS
    count = last + 1 if has_runs else _unpacked("<I", stream)[0]
    is_runs = _bits(stream, (count + 7) // 8) if has_runs else np.zeros(count)
    headers = _shorts(stream, 2 * count).reshape(-1, 2)
    if not has_runs or count >= _MIN_CONTAINERS_WITH_OFFSETS:
        stream.read(4 * count)
    for index, (key, values_less_one) in enumerate(headers.tolist()):
        if is_runs[index]:
            starts, lengths = (_shorts(stream, 2 * _unpacked("<H", stream)[0]).reshape(-1, 2) + np.array([0, 1])).T
            values = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        elif values_less_one < _MAX_LISTED_VALUES:
            values = _shorts(stream, values_less_one + 1)
        else:
            values = np.flatnonzero(_bits(stream, _BITSET_BYTES))
        yield (key << 16) + values
