"""Splits a streamed body into its events."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Iterator

import zstandard

from importers.values import as_dict, as_text, parsed
from storage.model import Json, JsonObject, StudioError

MAX_BODY_BYTES = 256 * 2**20
DONE: JsonObject = {"done": "[DONE]"}

_LINE_END = re.compile(r"\r\n|\n|\r")  # not `splitlines`: JSON text may hold U+2028
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x1f]")
_AWS_PRELUDE = struct.Struct(">III")
_AWS_STRING = 7


def unpacked(payload: Json) -> Json:
    """Bytes become text, except for AWS event frames. Compression is told by content, since headers lie about it."""
    if not isinstance(payload, bytes):
        return payload
    try:
        if payload.startswith((b"\x1f\x8b", b"\x78\x9c", b"\x78\x01", b"\x78\xda")):
            payload = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS).decompress(payload, MAX_BODY_BYTES)
        elif payload.startswith(zstandard.FRAME_HEADER):
            payload = zstandard.ZstdDecompressor().stream_reader(payload, read_across_frames=True).read(MAX_BODY_BYTES)
        elif not _is_aws(payload) and _BINARY.search(payload[:200]):
            payload = _brotli(payload)
    except (zlib.error, zstandard.ZstdError) as error:
        raise StudioError(f"Skipped: its compressed body is damaged ({error}). Record it again.") from None
    if len(payload) == MAX_BODY_BYTES:
        raise StudioError(f"Skipped: its body unpacks to over {MAX_BODY_BYTES // 2**20} MB. Remove it.")
    return payload if _is_aws(payload) else payload.decode(json.detect_encoding(payload), "replace")


def _is_aws(payload: bytes) -> bool:
    return len(payload) >= _AWS_PRELUDE.size and zlib.crc32(payload[:8]) == _AWS_PRELUDE.unpack_from(payload)[2]


def _brotli(payload: bytes) -> bytes:
    """It has no mark, so what does not unpack is something else."""
    import pyarrow

    try:
        return bytes(pyarrow.input_stream(pyarrow.py_buffer(payload), compression="brotli").read(MAX_BODY_BYTES))
    except OSError:
        return payload


def text_events(text: str) -> list[JsonObject]:
    """Server-sent events, or one JSON event to a line. An event that was cut short is left out."""
    events: list[JsonObject] = []
    pending: list[str] = []
    for line in [*_LINE_END.split(text.removeprefix("\ufeff")), ""]:
        if line.startswith(("data:", "{")):
            data = line.removeprefix("data:").strip()
            # Logs often lose the blank line between events, so a whole value need not wait for it.
            if not pending and (event := _event(data)):
                events.append(event)
            else:
                pending.append(data)
        elif pending and not line:
            whole = _event("\n".join(pending))
            events += [whole] if whole else filter(None, map(_event, pending))
            pending = []
    return events


def _event(data: str) -> JsonObject:
    return DONE if data == "[DONE]" else as_dict(parsed(data))


def listed_events(items: list[Json]) -> list[JsonObject]:
    """A log's list of chunks: events, `{event, data}` pairs, lines, or pieces of the stream's text."""
    if all(isinstance(item, str) for item in items):
        in_lines = not any(item.endswith("\n") for item in items)
        return text_events(("\n" if in_lines else "").join(items))
    unwrapped = (as_dict(item).get("data", item) for item in items)
    return list(filter(None, (_event(item) if isinstance(item, str) else as_dict(item) for item in unwrapped)))


def aws_events(stream: bytes) -> list[JsonObject]:
    """Each event in the shape that boto3 gives it: `{type: payload}`."""
    events = []
    for headers, payload in _aws_frames(stream):
        kind = headers.get(":event-type") or headers.get(":exception-type") or "unknownException"
        body = parsed(payload.decode(errors="replace")) or headers.get(":error-message")
        if kind == "chunk":  # InvokeModel wraps the model's own events
            events.append(_event(base64.b64decode(as_text(as_dict(body).get("bytes"))).decode(errors="replace")))
        else:
            events.append({kind: body})
    return events


def _aws_frames(stream: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    start = 0
    while start + _AWS_PRELUDE.size <= len(stream):
        length, headers_length, _ = _AWS_PRELUDE.unpack_from(stream, start)
        frame = stream[start : start + length]
        if length < 16 or zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            return
        headers, at, end = {}, _AWS_PRELUDE.size, _AWS_PRELUDE.size + headers_length
        while at < end and frame[name_end := at + 1 + frame[at]] == _AWS_STRING:
            value_end = name_end + 3 + int.from_bytes(frame[name_end + 1 : name_end + 3])
            headers[frame[at + 1 : name_end].decode()] = frame[name_end + 3 : value_end].decode(errors="replace")
            at = value_end
        yield headers, frame[end:-4]
        start += length
