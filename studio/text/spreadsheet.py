"""CSV that a spreadsheet opens as text: no cell is ever a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
# Where the list separator is a semicolon or a tab, a spreadsheet starts a cell after one.
_FORMULA_AFTER_SEPARATOR = re.compile(r'(?<=[;\t])(?=[ "]*[=+\-@])')


def encodable(text: str) -> str:
    """Lone surrogates, which JSON allows and UTF-8 does not, and NUL are written as escapes."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8").replace("\0", "\\x00")


def safe_cell(value: object) -> object:
    """Text that could be read as a formula gets a leading apostrophe. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    text = _FORMULA_AFTER_SEPARATOR.sub("'", encodable(value))
    return f"'{text}" if _FORMULA.match(text) else text


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """None is an empty cell. Encode it as `utf-8-sig` for a file that Excel will open."""
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(map(safe_cell, header))
    writer.writerows(map(safe_cell, row) for row in rows)
    return out.getvalue()
