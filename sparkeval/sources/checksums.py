"""Verifies the checksums of Parquet pages. pyarrow does so from version 15, and Databricks 15.4 has 14."""

import zlib
from collections.abc import Collection

import pyarrow as pa
import pyarrow.parquet as pq

_IS_BUILT_IN = int(pa.__version__.split(".")[0]) >= 15
# Options for pyarrow's Parquet reader and writer.
VERIFYING = {"page_checksum_verification": True} if _IS_BUILT_IN else {}
WRITING = {"write_page_checksum": True} if _IS_BUILT_IN else {}
# What pyarrow's error says for a damaged page.
MISMATCH = "CRC checksum verification failed"
# Fields of a page's header, and types of Thrift's compact protocol, in which it is written.
_PAGE_BYTES, _CRC = 3, 4
_INTEGERS, _BINARY, _STRUCT = (4, 5, 6), 8, 12


def verify(file: pa.NativeFile, row_group: pq.RowGroupMetaData, columns: Collection[str]) -> None:
    """Raises an OSError if a page of these columns is damaged and `VERIFYING` would not find it."""
    prefixes = tuple(f"{name}." for name in columns)
    for chunk in () if _IS_BUILT_IN else map(row_group.column, range(row_group.num_columns)):
        if not f"{chunk.path_in_schema}.".startswith(prefixes):
            continue
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        pages = pa.BufferReader(file.read_at(chunk.total_compressed_size, start))
        while pages.tell() < pages.size() and _CRC in (header := _integers_of_struct(pages)):
            if zlib.crc32(pages.read_buffer(abs(header[_PAGE_BYTES]))) != header[_CRC] % 2**32:
                raise OSError(MISMATCH)


def _integers_of_struct(stream: pa.BufferReader) -> dict[int, int]:
    """Reads one Thrift struct, and returns its integer fields by their ids."""
    integers, field = {}, 0
    while tag := int.from_bytes(stream.read(1), "little"):
        field, kind = field + (tag >> 4), tag & 15
        if kind in _INTEGERS:
            zigzag = _varint(stream)
            integers[field] = (zigzag >> 1) ^ -(zigzag & 1)
        elif kind == _BINARY:
            stream.read_buffer(_varint(stream) % 2**31)
        elif kind == _STRUCT:
            _integers_of_struct(stream)
    return integers


def _varint(stream: pa.BufferReader) -> int:
    value = shift = 0
    while (byte := int.from_bytes(stream.read(1), "little")) & 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift
