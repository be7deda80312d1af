"""Reads a sheet of labels as a spreadsheet saves it, and checks each row against its session."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from storage import aliases, listing
from storage.model import Message, StudioError, digest, to_json
from storage.review import Review
from storage.review_causes import folded, tidy_name
from studio.analysis.run import Run
from studio.library import Library
from studio.review import labelling

COLUMNS = ("transcript", "reviewer", "verdict", "first_bad_step", "cause", "note", "newcomer", "tool")
STEP_ID = "step_id"  # an index and a digest of its message, such as `m3 5f1c09a2b7de`
MAX_CHARS = 20 * 2**20
_REQUIRED = COLUMNS[:3]
_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
_SHOWN_PROBLEMS = 10
_VERDICTS = {"pass": "pass", "passed": "pass", "fail": "fail", "failed": "fail"}
_NEWCOMER = {"yes": "yes", "y": "yes", "no": "no", "n": "no", "unsure": "unsure", "": None}
_NOTHING = {"", "-", "–", "—", "n/a", "#n/a", "na", "nan", "null", "none"}
_NUMBER = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?(?:e\+?\d{1,3})?", re.ASCII)
# Not "1,000", which is one in some countries and a thousand in others.
_INDEX = re.compile(r"\d{1,9}(?:[.,]0{1,2})?|\d(?:[.,]\d{1,15})?[eE]\+?\d{1,2}")
# The apostrophe that kept a cell from being read as a formula.
_GUARD = re.compile(r"""^'(?=\s*[=+\-@＝＋－＠]|[\t\r\n])|(?<=[;\t])'(?=[ "]*[=+\-@])""")


@dataclass(frozen=True)
class Row:
    line: int
    reviewer: str
    transcript: str
    answer: dict[str, Any]  # for the columns that the file has


def read(library: Library, review: Review, text: str) -> tuple[list[Row], int]:
    """The rows that hold a label, and the number that hold none."""
    find = _finder(library, review)
    rows: dict[tuple[str, str], Row] = {}
    problems, blank = [], 0
    for line, cells in _rows(text):
        if not any(cells.get(column) for column in COLUMNS[2:]):
            blank += 1
            continue
        try:
            transcript, name = find(cells["transcript"]), tidy_name(unguarded(cells["reviewer"]), "reviewer")
            row = Row(line, name, transcript, _answer(cells, library.open(transcript).run))
            first = rows.setdefault((folded(name), transcript), row)
            if first.answer != row.answer:
                raise StudioError(f"{name} labels this transcript differently on line {first.line}. Keep one row.")
        except StudioError as error:
            problems.append(f"Line {line:,}: {error}")
    if len(problems) > _SHOWN_PROBLEMS:
        problems[_SHOWN_PROBLEMS:] = [f"And {len(problems) - _SHOWN_PROBLEMS:,} more."]
    if problems:
        raise StudioError("\n".join(["Nothing was loaded.", *problems]))
    return list(rows.values()), blank


def unguarded(cell: str) -> str:
    return _GUARD.sub("", cell)


def step_id(run: Run, index: int) -> str:
    return f"m{index} {_digest_of(run.messages[index])}"


def _digest_of(message: Message) -> str:
    return digest(to_json(message.raw))[:12]


def _index_now(run: Run, index: int, written_id: str) -> int:
    """Where a message is, now that others may have been put before it. An index that was changed by hand stands."""
    written_index, _, wanted = written_id.partition(" ")
    later = range(index, len(run.messages)) if written_index == f"m{index}" else ()
    return next((at for at in later if _digest_of(run.messages[at]) == wanted), index)


def _answer(cells: dict[str, str], run: Run) -> dict[str, Any]:
    message_ids = run.message_ids
    given = {column: "" if cell.lower() in _NOTHING else cell for column, cell in cells.items()}
    if folded(cells["verdict"]) not in _VERDICTS:
        raise StudioError(f"the verdict is {cells['verdict'][:40]!r}. Write pass or fail.")
    answer: dict[str, Any] = {"verdict": _VERDICTS[folded(cells["verdict"])]}
    if (step := given.get("first_bad_step")) is not None:
        index = float(step.replace(",", ".")) if _INDEX.fullmatch(step) else -1.0
        if step and not (index.is_integer() and 0 <= index < len(message_ids)):
            raise StudioError(f"first_bad_step is {step[:40]!r}. Write a message index, 0 to {len(message_ids) - 1}.")
        answer["step"] = message_ids[_index_now(run, int(index), cells.get(STEP_ID, ""))] if step else None
    if (newcomer := given.get("newcomer")) is not None:
        if folded(newcomer) not in _NEWCOMER:
            raise StudioError(f"newcomer is {newcomer[:40]!r}. Write yes, no or unsure.")
        answer["newcomer"] = _NEWCOMER[folded(newcomer)]
    if (cause := given.get("cause")) is not None:
        answer["cause"] = cause and tidy_name(unguarded(cause), "cause")
    texts = {column: source[column] for column, source in (("tool", given), ("note", cells)) if column in cells}
    if any(len(unguarded(text)) > labelling.MAX_NOTE_CHARS for text in texts.values()):
        raise StudioError(f"a cell is longer than {labelling.MAX_NOTE_CHARS:,} characters. Shorten it.")
    return answer | texts


def _finder(library: Library, review: Review) -> Callable[[str], str]:
    ids = {name: item.transcript for item in review.items.values() for name in (item.transcript, item.known_as)}
    ids = aliases.former_ids(library.db, review.items) | ids
    numeric = [known for known in ids if _NUMBER.fullmatch(known)]
    by_source = defaultdict(set)
    for row in listing.rows(library.db, listing.Filter(review.row.project, ids=tuple(review.items), replays=True)):
        by_source[row.source_id].add(row.id)

    def find(cell: str) -> str:
        name = cell.lower().lstrip("'")
        if name in ids:
            return ids[name]
        found = by_source.get(cell) or {ids[known] for known in numeric if _as_number(known, name)}
        if len(found) == 1:
            return next(iter(found))
        problem = "could be several transcripts" if found else f"is no transcript of the session {review.row.name!r}"
        remedy = "Use an id that `studio review status` lists, or remove the row if its transcript was deleted."
        raise StudioError(f"{cell[:40]!r} {problem}. {remedy}")

    return find


def _as_number(id: str, cell: str) -> bool:
    """A spreadsheet takes one id in a hundred for a number, and drops its leading zero or rounds it to 1.23E+11."""
    if not _NUMBER.fullmatch(cell):
        return False
    exact, saved = Decimal(id), Decimal(cell.replace(",", "."))
    return abs(exact - saved) <= (Decimal(5).scaleb(int(saved.as_tuple().exponent) - 1) if "e" in cell else 0)


def _column(cell: str) -> str:
    name = re.sub(r"[\W_]+", "_", folded(cell)).strip("_")
    return name[:-1] if name.endswith("s") and name[:-1] in COLUMNS else name


def _rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line. The header is the first line that names the columns, whatever separates them."""
    if len(text) > MAX_CHARS:
        raise StudioError(f"The file is larger than {MAX_CHARS // 2**20} MB, which is too much for labels. Split it.")
    lines = io.StringIO(text.replace("\r\n", "\n").replace("\r", "\n")).readlines()
    starts = (
        (number, separator)
        for number, line in enumerate(lines[:_TITLE_LINES])
        for separator in _SEPARATORS
        if set(_REQUIRED) <= set(map(_column, line.split(separator)))
    )
    start, separator = next(starts, (0, ""))
    if not separator:
        raise StudioError(f"No header names the columns {', '.join(_REQUIRED)}. Add one, and save the sheet as CSV.")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        header = list(map(_column, next(reader)))
        if twice := [column for column in COLUMNS if header.count(column) > 1]:
            raise StudioError(f"Line {line}: two columns are named {twice[0]}. Keep one.")
        line += 1
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise StudioError(f"Line {line:,} has more cells than the header. Quote text that holds {separator!r}.")
            if any(cells) and not set(_REQUIRED) <= set(map(_column, cells)):
                padded = zip(header, cells + [""] * len(header), strict=False)
                yield line, {column: cell for column, cell in padded if column in (*COLUMNS, STEP_ID)}
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise StudioError(f"Line {line:,} is not CSV ({error}). Check its quotation marks.") from None
