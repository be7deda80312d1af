"""Parquet: one object per row."""

import base64
from collections.abc import Iterator
from datetime import date, time
from typing import IO

import pyarrow
from pyarrow import compute, parquet

from importers.containers.cells import is_verbatim, structure
from importers.document import Record
from importers.files import too_large_unpacked, unpacked_limit, unreadable
from importers.values import MAX_DEPTH
from storage.model import Json, StudioError

_BATCH_ROWS = 16
_VALUE_BYTES = 8  # even a null takes this once it is read


def records(stream: IO[bytes]) -> Iterator[Record]:
    limit = unpacked_limit(stream.seek(0, 2))
    number = unpacked = 0
    try:
        table = parquet.ParquetFile(stream)
        for size in _sizes(stream, table.metadata, limit):
            if (unpacked := unpacked + size) > limit:
                raise too_large_unpacked(limit)
        unpacked = 0
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            if (unpacked := unpacked + batch.nbytes + 64 * batch.num_rows) > limit:
                raise too_large_unpacked(limit)
            for row in batch.to_pylist(maps_as_pydicts="lossy"):
                number += 1
                yield Record({column: _cell(column, value) for column, value in row.items()}, f"row {number:,}")
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise StudioError(unreadable(error)) from None


def _sizes(stream: IO[bytes], metadata: parquet.FileMetaData, limit: int) -> Iterator[int]:
    """A value that repeats is stored once, so the declared size is not the whole story, and one row can be a bomb."""
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        for column in map(group.column, range(group.num_columns)):
            yield column.total_uncompressed_size + _VALUE_BYTES * column.num_values
            most = column.num_values * column.total_uncompressed_size
            if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page and most > limit:
                path = [column.path_in_schema]
                packed = parquet.ParquetFile(stream, metadata=metadata, read_dictionary=path)
                for batch in packed.iter_batches(256, [number], path, use_threads=False):
                    yield sum(map(_repeated_bytes, batch.columns))


def _repeated_bytes(array: pyarrow.Array) -> int:
    if isinstance(array, pyarrow.DictionaryArray):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_repeated_bytes, array.flatten()))
    return _repeated_bytes(array.values) if hasattr(array, "values") else 0


def _cell(column: str, value: object) -> Json:
    plain = _plain(value, MAX_DEPTH)
    return structure(plain) if isinstance(plain, str) and not is_verbatim(column) else plain


def _plain(value: object, depth: int) -> Json:
    if not depth:
        raise StudioError(f"It is nested more than {MAX_DEPTH} levels deep. Flatten it or store it as a string.")
    match value:
        case dict():
            # Parquet gives every object in a column the keys of all the others, as nulls.
            return {str(key): _plain(item, depth - 1) for key, item in value.items() if item is not None}
        case list() | tuple():
            return [_plain(item, depth - 1) for item in value]
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case None | str() | int() | float():
            return value
    return str(value)
