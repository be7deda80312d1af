"""Reads a file's records, whatever it is stored as. The content decides, never the name."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO

from importers.containers import json_values
from importers.containers.text import as_text_stream
from importers.document import FileReport, Record
from storage.model import StudioError

_HEAD_CHARS = 65_536
_JSON_LINE = re.compile(r'^\s*[\[{]\s*(["\[{]|$)', re.MULTILINE)
_YAML_START = re.compile(r"(\s*#.*\n)*\s*(---|%YAML|- \w+:|[\w-]+:\s)")


def is_one_log(archive: zipfile.ZipFile) -> bool:
    """Whether a zip is itself a log, as opposed to a folder of logs."""
    return False


def records(stream: IO[bytes], report: FileReport) -> Iterator[Record]:
    text = as_text_stream(stream)
    head = text.read(_HEAD_CHARS)
    text.seek(0)
    if not head.strip() and len(head) < _HEAD_CHARS:
        raise StudioError("The file is empty. Check that the log was written, and export it again.")
    if head.lstrip()[:1] in ("", "[", "{"):
        yield from json_values.records(text, report)
    elif (position := head.find("\0")) >= 0:
        raise StudioError(f"It is a binary file (a NUL at character {position:,}). Bring a JSON or JSON Lines log.")
    elif _YAML_START.match(head) and not re.search(r'^\{"', head, re.MULTILINE):
        from importers.containers import yaml_values

        yield from yaml_values.records(text, report)
    elif _JSON_LINE.search(head):
        yield from json_values.records(text, report)
    else:
        raise StudioError("Line 1 is plain text, not JSON. Bring the agent's messages as JSON or JSON Lines.")
