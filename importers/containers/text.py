"""Bytes to text."""

import io
import json
from typing import IO


def as_text_stream(stream: IO[bytes]) -> io.TextIOWrapper:
    """Bytes that are not valid UTF-8 become lone surrogates, so that a reader can say where they are."""
    encoding = json.detect_encoding(stream.read(4))
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
