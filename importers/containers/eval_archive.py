"""Inspect's `.eval`: a zip with a header and one member per sample."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import zstandard

from importers.containers.json_values import MAX_RECORD_CHARS
from importers.document import Record
from importers.files import UNREADABLE, unreadable
from importers.report import FileReport
from importers.values import parsed
from storage.model import JsonObject, StudioError

# A run that is still going, or was killed, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_ZSTD = 93  # zipfile reads this method only from Python 3.14
_LOCAL_HEADER = struct.Struct("<26xHH")


def holds_log(names: set[str]) -> bool:
    return _HEADERS[1] in names or (_HEADERS[0] in names and any(name.startswith("samples/") for name in names))


def records(stream: IO[bytes], report: FileReport) -> Iterator[Record]:
    """One record per sample, shaped as a JSON log that holds only that sample."""
    archive = zipfile.ZipFile(stream)
    members = {entry.filename: entry for entry in archive.infolist()}  # a retried sample is written again
    name = next(name for name in _HEADERS if name in members)
    header = _member(archive, stream, members[name])
    samples = [name for name in members if name.startswith("samples/") and name.endswith(".json")]
    if not samples:
        yield Record({**header, "samples": []}, name)
    for name in samples:
        try:
            yield Record({**header, "samples": [_member(archive, stream, members[name])]}, name)
        except StudioError as error:
            report.problem(name, str(error))


def _member(archive: zipfile.ZipFile, stream: IO[bytes], entry: zipfile.ZipInfo) -> JsonObject:
    if entry.file_size > MAX_RECORD_CHARS:
        raise StudioError("It is over 1 GB. Run the evaluation with `--no-log-images`, or leave this sample out.")
    try:
        # With no size, zipfile unpacks a gigabyte before it looks at the declared one.
        content = _zstd(stream, entry) if entry.compress_type == _ZSTD else archive.open(entry).read(entry.file_size)
        value = parsed(content.decode())
    except (*UNREADABLE, struct.error, UnicodeDecodeError) as error:
        raise StudioError(unreadable(error)) from None
    if not isinstance(value, dict):
        raise StudioError("It is not valid JSON, or is nested too deeply. Copy the log again.")
    return value


def _zstd(stream: IO[bytes], entry: zipfile.ZipInfo) -> bytes:
    """Never unpacks more than the size that the archive declares, which has been checked against the limits."""
    stream.seek(entry.header_offset)
    stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), 1)
    packed = stream.read(min(entry.compress_size, MAX_RECORD_CHARS))
    content = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(entry.file_size)
    if zlib.crc32(content) != entry.CRC:
        raise zipfile.BadZipFile("its checksum does not match")
    return content
