"""Reads the files in which a user supplies what a log lacks."""

import json
import re
from pathlib import Path

from storage.model import StudioError, Supplied


def is_url(place: str) -> bool:
    return place.startswith(("http://", "https://"))


def is_code(place: str) -> bool:
    """Whether it names an MCP server, or a Python file as `file.py` or `file.py:name,name`."""
    return is_url(place) or bool(re.search(r"\.py(:[\w, ]+)?$", place))


def as_text(name: object, content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        remedy = "Save it as UTF-8, which Excel calls “CSV UTF-8”."
        raise StudioError(f"{name}, byte {error.start:,}: this is not UTF-8 text. {remedy}") from None


def read_text(path: Path) -> str:
    try:
        return as_text(path, path.read_bytes())
    except OSError as error:
        raise StudioError(f"{path}: {error.strerror}. Check the path.") from None


def read_supplied(tools: Path | None, system: Path | None = None, model: str | None = None) -> Supplied:
    from importers.files import from_paths
    from importers.reading import read_tools

    specs = read_tools(next(from_paths([tools]))) if tools else ()
    prompt = read_text(system) if system else None
    if system and not (prompt or "").strip():
        raise StudioError(f"{system} is empty. Put the system prompt in it.")
    return Supplied(specs, prompt, model)
