"""Text without what its display added: colour codes, and the escapes of JSON and HTML."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

Span: TypeAlias = tuple[int, int]

# An escaped quote stays as it is, since its backslashes tell which other quote closes it.
_CONTROL = r"(?:\[[\d;?]{0,30}[A-Za-z]|\(B)"  # what follows a terminal's escape character
_DISPLAY = re.compile(
    rf"""\\\\{{0,15}} (?: (?:u001[bB]|x1[bB]|033|e(?=\[[\d;]*m)){_CONTROL} | (?P<letter>[nrt/])
                       | u(?P<code>00[2-7][\da-fA-F]) )
    | \x1b{_CONTROL} | \^\[{_CONTROL} | \[\d[\d;]{{0,30}}m(?!s\b|\])
    | &(?P<entity>quot|apos|amp|lt|gt|\#3[49]|\#x2[27]);""",
    re.VERBOSE,
)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "/": "/"}


def _meaning(match: re.Match[str]) -> str:
    match match.lastgroup:
        case "letter":
            return _LETTERS[match["letter"]]
        case "code":
            return chr(int(match["code"], 16))
        case "entity":
            return html.unescape(match[0])
    return ""


class PlainText:
    def __init__(self, shown: str) -> None:
        self.shown = shown
        self.text = _DISPLAY.sub(_meaning, shown)

    @cached_property
    def _shifts(self) -> tuple[list[int], list[int]]:
        """From each of these positions in the plain text, how much further on the shown text is."""
        positions, shifts = [0], [0]
        for match in _DISPLAY.finditer(self.shown):
            shifts.append(shifts[-1] + len(match[0]) - len(_meaning(match)))
            positions.append(match.end() - shifts[-1])
        return positions, shifts

    def shown_span(self, span: Span) -> Span:
        """It never cuts an escape in two, so JSON stays JSON."""
        positions, shifts = self._shifts
        start, last = (at + shifts[bisect_right(positions, at) - 1] for at in (span[0], span[1] - 1))
        escape = _DISPLAY.match(self.shown, last)
        return start, escape.end() if escape else last + 1


def positions(needle: str, text: str) -> Iterator[int]:
    at = text.find(needle)
    while at >= 0:
        yield at
        at = text.find(needle, at + 1)
