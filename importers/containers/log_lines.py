"""An application's text log, in which JSON or a printed Python value follows a time, a level or a label."""

import re
from collections.abc import Iterator
from typing import TextIO

from importers.containers.cells import structure
from importers.document import Record
from importers.report import FileReport
from importers.values import parsed

_PRINTED = re.compile(r"\s*[\[{][\s\[{]*'")
_AFTER_TEXT = re.compile(
    r"""
    ^(?! [\s{\#-] | \[\s*[\[{"] | [\w .]{1,80}\ =\  )     # not JSON, nested YAML or source code
    [^\n{]{1,300}
    ( \{(?=["']) [^\n]*? ["'](role|messages|choices)["']:  # a value on the same line
    | [ :][\[{] \r?\n \ +["{] )                            # or an indented one
    """,
    re.MULTILINE | re.VERBOSE,
)
_JSON_START = re.compile(r'[\s\[]*([{"\]]|null|$)')
_QUOTED = re.compile(r'\s*"\[?\{\\"')
_VALUE = re.compile(r"""(\[\s*){0,3}\{\s*["']|\b[A-Z]\w{1,40}\(id='|^"\[?\{""")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_TEXT_LEFT_OUT = "This is a text log. Only the JSON and Python values in it were read, not the text around them."


def fits(head: str) -> bool:
    return bool(
        _PRINTED.match(head) or _QUOTED.match(head) or (not _JSON_START.match(head) and _AFTER_TEXT.search(head))
    )


def _entries(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Each line with its number, and with the lines that go on from it: indented ones and closing brackets."""
    start, lines = 1, list[str]()
    for number, line in enumerate(stream, 1):
        if lines and not line.startswith((" ", "\t", "}", "]")):
            yield start, "".join(lines).strip()
            start, lines = number, []
        lines.append(line)
    yield start, "".join(lines).strip()


def records(stream: TextIO, report: FileReport) -> Iterator[Record]:
    for number, entry in _entries(stream):
        place, found = f"line {number:,}", _VALUE.search(entry)
        if entry and (not found or found.start()):
            report.note(_TEXT_LEFT_OUT)
        if not found:
            continue
        value = parsed(parsed(entry)) if _QUOTED.match(entry) else structure(entry[found.start() :])
        if _UNDECODED_BYTE.search(entry):
            report.problem(place, "Skipped: it holds bytes that are not UTF-8. Save the file as UTF-8.")
        elif isinstance(value, str):
            report.problem(place, "Skipped: its value is cut off, or has text after it. Log it whole, as JSON.")
        elif isinstance(value, list):
            yield from (Record(item, f"{place} (item {n:,})", number) for n, item in enumerate(value, 1))
        else:
            yield Record(value, place)
