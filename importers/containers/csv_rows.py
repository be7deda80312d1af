"""CSV with any common separator: one object per row, keyed by the header."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TextIO

from importers.containers.cells import is_verbatim, structure
from importers.containers.json_values import MAX_RECORD_CHARS
from importers.document import Record
from importers.report import FileReport
from storage.model import Json, JsonObject, StudioError

if TYPE_CHECKING:
    from _csv import Reader

csv.field_size_limit(MAX_RECORD_CHARS)

_SEPARATORS = ",;\t|"
_ROWS_TO_INSPECT = 50
_STRUCTURE = re.compile(r"""\s*[\[{][\s\[{]*["']""")
_MESSAGES = re.compile(r"""\s*\[\s*\{.{0,2000}?["'](role|from|kwargs|parts)["']\s*:""", re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,17})?")
_WORDS = {"": None, "true": True, "false": False}
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


class Layout(NamedTuple):
    separator: str
    columns: list[str]
    rows_before_data: int
    holds_json: bool


def _reader(stream: TextIO, separator: str) -> "Reader":
    return csv.reader(stream, delimiter=separator, skipinitialspace=True)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def layout(head: str) -> Layout | None:
    """How a file that starts with `head` is laid out, or None if it is no table."""
    found = [found for separator in _SEPARATORS if (found := _layout_with(head, separator))]
    return max(found, key=lambda found: (found.holds_json, len(found.columns)), default=None)


def _layout_with(head: str, separator: str) -> Layout | None:
    rows = list(islice(_reader(io.StringIO(head, newline=""), separator), _ROWS_TO_INSPECT))
    first_json = next((number for number, row in enumerate(rows) if any(map(_STRUCTURE.match, row))), None)
    above = range(len(rows) if first_json is None else first_json)
    # A title or a note above the header fills fewer cells than the header does.
    width = max((_filled(rows[number]) for number in above), default=0)
    if not width:
        return None
    candidates = [number for number in above if _filled(rows[number]) == width]
    header = candidates[0 if width > 1 else -1]
    data = [row for row in rows[header + 1 :] if _filled(row)]
    if first_json is None:
        if width < 2 or not data or len(data[0]) != len(rows[header]):
            return None
    elif width == 1 and not re.search(r'^"\s*[\[{]', head, re.MULTILINE) and len(rows[header]) == 1:
        return None  # JSON Lines under a heading
    elif len(rows[first_json]) > len(rows[header]) and not any(len(row) == len(rows[header]) for row in data):
        return None
    columns: list[str] = []
    for number, cell in enumerate(rows[header], 1):
        name = cell.strip() or f"column {number}"
        columns.append(f"{name} (column {number})" if name in columns else name)
    return Layout(separator, columns, header + 1, first_json is not None)


def records(stream: TextIO, table: Layout, report: FileReport) -> Iterator[Record]:
    reader = _reader(stream, table.separator)
    line = 1
    try:
        for number, row in enumerate(reader):
            place, line = f"line {line:,}", reader.line_num + 1
            if number >= table.rows_before_data and _filled(row) and list(map(str.strip, row)) != table.columns:
                try:
                    yield Record(_row(row, table.columns), place)
                except StudioError as error:
                    report.problem(place, str(error))
    except csv.Error as error:
        report.problem(f"line {line:,}", f"It is not valid CSV from here on ({error}). Export it again.")


def _row(cells: list[str], columns: list[str]) -> JsonObject:
    if _filled(cells[len(columns) :]):
        raise StudioError(
            f"Skipped: it has {len(cells):,} cells and the header has {len(columns):,}. "
            "Put quotes around cells that hold the separator."
        )
    if any(not cell.isascii() and _UNDECODED_BYTE.search(cell) for cell in cells):
        raise StudioError("Skipped: it holds bytes that are not UTF-8. Save the file as CSV UTF-8.")
    row = {name: cell if is_verbatim(name) else _value(cell) for name, cell in zip(columns, cells, strict=False)}
    for column, value in row.items():
        if isinstance(value, str) and not is_verbatim(column) and _MESSAGES.match(value):
            raise StudioError(
                f"Skipped: the messages in column `{column}` are cut off or not valid JSON. Export them again, "
                "not by way of a spreadsheet, which cuts cells at 32,767 characters."
            )
    return {column: value for column, value in row.items() if value is not None or not column.startswith("column ")}


def _value(cell: str) -> Json:
    text = cell.strip()
    if _NUMBER.fullmatch(text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text  # an id such as 1.10 must stay as written
    return _WORDS[text.lower()] if text[:6].lower() in _WORDS else structure(cell)
