"""Labels as CSV: out for a spreadsheet, and back in as a spreadsheet saves them."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from typing import Any

from storage import listing
from storage import review as store
from storage.changes import Change
from storage.model import StudioError
from storage.review import Assignment, Review
from storage.review_causes import distinct, folded, tidy_name
from storage.sqlite.database import Database
from storage.tables.review import Judgement, LabelRow
from studio.library import Library
from studio.review import causes, labelling, sessions
from studio.text import figures
from studio.text.spreadsheet import safe_cell, to_csv

COLUMNS = ("transcript", "reviewer", "verdict", "first_bad_step", "cause", "note", "newcomer", "tool")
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
class Replacement:
    """A stored answer that a sheet changes."""

    transcript: str
    reviewer: str
    column: str
    old: str
    new: str


@dataclass(frozen=True)
class Loaded:
    added: int
    changed: int
    unchanged: int
    without_verdict: int
    new_reviewers: list[str]
    new_causes: list[str]

    @property
    def summary(self) -> str:
        sentences = [
            f"{figures.count(self.added, 'label')} added, {self.changed:,} changed, {self.unchanged:,} unchanged."
        ]
        if self.without_verdict:
            sentences.append(f"Passed over {figures.count(self.without_verdict, 'row')} with no verdict.")
        if self.new_reviewers:
            sentences.append(f"New reviewers: {', '.join(self.new_reviewers)}.")
        if self.new_causes:
            sentences.append(f"New causes: {', '.join(self.new_causes)}.")
        return " ".join(sentences)


@dataclass(frozen=True)
class _Row:
    line: int
    reviewer: str
    transcript: str
    answer: dict[str, Any]  # for the columns that the file has


def judgements(review: Review, transcript: str) -> Iterator[tuple[str, Judgement]]:
    """A transcript's finished labels, then its resolution, each with its name in the reviewer column."""
    for label in review.answers.get(transcript, ()):
        yield review.reviewers[label.reviewer].name, label
    if resolution := review.resolutions.get(transcript):
        yield sessions.RESOLUTION, resolution


def rows_of(library: Library, review: Review, transcript: str) -> list[list[object]]:
    rows: list[list[object]] = []
    for name, one in judgements(review, transcript):
        step = labelling.index_of(library.open(transcript).run, one.step) if one.step else None
        known_as, cause = review.items[transcript].known_as, review.causes.name(one.cause)
        rows.append([known_as, name, one.verdict, step, cause, one.note, one.newcomer, one.tool])
    return rows


def export(library: Library, review: Review, only: str | None = None) -> str:
    """Everyone's labels, or `only` those of the reviewer with that name."""
    rows = [row for transcript in review.items for row in rows_of(library, review, transcript)]
    return to_csv(COLUMNS, [row for row in rows if only in (None, row[1])])


def replacements(library: Library, review: Review, text: str) -> list[Replacement]:
    """What `load` would overwrite. It writes nothing, and refuses what `load` would."""

    def shown(row: _Row, field: str, value: Any) -> str:
        if field == "step":
            value = labelling.index_of(library.open(row.transcript).run, value)
        elif field == "cause" and isinstance(value, int):
            value = review.causes.name(value)
        return "" if value is None else str(value)

    found = []
    for row in _checked(library, review, text)[0]:
        old = _stored(review, row).answers()
        for field, value in _merged(review, row).items():
            if old[field] and value != old[field]:
                column = "first_bad_step" if field == "step" else field
                before, after = shown(row, field, old[field]), shown(row, field, value)
                found.append(Replacement(review.items[row.transcript].known_as, row.reviewer, column, before, after))
    return found


def load(library: Library, review: Review, text: str) -> Loaded:
    """Loads every row or, if any is wrong or a label has changed since `review` was read, none."""
    rows, blank = _checked(library, review, text)
    named = distinct(row.answer.get("cause", "") for row in rows)
    new_causes = [name for name in named if not review.causes.named(name)]
    if len(review.causes.rows) + len(new_causes) > labelling.MAX_CAUSES:
        raise StudioError(f"Nothing was loaded: a project holds {labelling.MAX_CAUSES} causes. Put text under note.")
    people = distinct(row.reviewer for row in rows if folded(row.reviewer) != sessions.RESOLUTION)
    if newcomers := [name for name in people if not review.reviewer_named(name)]:
        sessions.join(library.db, review, newcomers, with_work=False)
    known = causes.add(library.db, review.row.project, *new_causes)
    reviewers = store.load(library.db, review.row.id).reviewers
    counts = _save(library.db, replace(review, reviewers=reviewers, causes=known), rows)
    return Loaded(counts["added"], counts["changed"], counts["unchanged"], blank, newcomers, new_causes)


def _checked(library: Library, review: Review, text: str) -> tuple[list[_Row], int]:
    """The rows that hold a label, and the number that hold none."""
    find, message_ids = _finder(library, review), cache(lambda id: library.open(id).run.message_ids)
    rows: dict[tuple[str, str], _Row] = {}
    problems, blank = [], 0
    for line, cells in _rows(text):
        if not any(cells.get(column) for column in COLUMNS[2:]):
            blank += 1
            continue
        try:
            transcript, name = find(cells["transcript"]), tidy_name(_unguarded(cells["reviewer"]), "reviewer")
            row = _Row(line, name, transcript, _answer(cells, message_ids(transcript)))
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


def _stored(review: Review, row: _Row) -> Judgement:
    """Blank if there is none."""
    if reviewer := review.reviewer_named(row.reviewer):
        return review.label((reviewer.id, row.transcript))
    is_resolution = folded(row.reviewer) == sessions.RESOLUTION
    return (is_resolution and review.resolutions.get(row.transcript)) or Judgement()


def _save(db: Database, review: Review, rows: list[_Row]) -> Counter[str]:
    labels: dict[Assignment, Change] = {}
    resolutions, counts = {}, Counter[str]()
    for row in rows:
        stored, merged = _stored(review, row), _merged(review, row)
        if isinstance(stored, LabelRow):
            is_new, change = (
                stored.state != "done",
                Change.between(stored.answers_and_state(), merged | {"state": "done"}),
            )
            if change.new:
                labels[stored.reviewer, row.transcript] = change
        else:
            is_new, change = not stored.verdict, Change.between(stored.answers(), merged)
            if change.new:
                resolutions[row.transcript] = change
        counts["added" if is_new else "changed" if change.new else "unchanged"] += 1
    store.change_labels(db, review.row.id, labels, resolutions)
    return counts


def _unguarded(cell: str) -> str:
    return _GUARD.sub("", cell)


def _merged(review: Review, row: _Row) -> dict[str, Any]:
    """The stored answers with the row's over them. A cause that the project lacks is given by its name.

    An empty cell erases nothing, unless a failure becomes a pass. A cell that reads as it was exported keeps the
    stored value, which an escape, a merge or the host's grouping may stand for.
    """
    stored = _stored(review, row)
    merged = stored.answers()
    if (stored.verdict, row.answer["verdict"]) == ("fail", "pass"):
        merged |= Judgement(note=stored.note).answers()
    for field, value in row.answer.items():
        if not value:
            continue
        if field in ("note", "tool"):
            exported = str(safe_cell(merged[field])).replace("\r\n", "\n").strip()
            value = merged[field] if value == exported else _unguarded(value)
        elif field == "cause" and (cause := review.causes.named(value)):
            exported_as = (merged["cause"], stored.own_cause if isinstance(stored, LabelRow) else None)
            is_kept = review.causes.name(cause.pk) in map(review.causes.name, exported_as)
            value = merged["cause"] if is_kept else cause.pk
        merged[field] = value
    return merged


def _answer(cells: dict[str, str], message_ids: list[str]) -> dict[str, Any]:
    given = {column: "" if cell.lower() in _NOTHING else cell for column, cell in cells.items()}
    if folded(cells["verdict"]) not in _VERDICTS:
        raise StudioError(f"the verdict is {cells['verdict'][:40]!r}. Write pass or fail.")
    answer: dict[str, Any] = {"verdict": _VERDICTS[folded(cells["verdict"])]}
    if (step := given.get("first_bad_step")) is not None:
        index = float(step.replace(",", ".")) if _INDEX.fullmatch(step) else -1.0
        if step and not (index.is_integer() and 0 <= index < len(message_ids)):
            raise StudioError(f"first_bad_step is {step[:40]!r}. Write a message index, 0 to {len(message_ids) - 1}.")
        answer["step"] = message_ids[int(index)] if step else None
    if (newcomer := given.get("newcomer")) is not None:
        if folded(newcomer) not in _NEWCOMER:
            raise StudioError(f"newcomer is {newcomer[:40]!r}. Write yes, no or unsure.")
        answer["newcomer"] = _NEWCOMER[folded(newcomer)]
    if (cause := given.get("cause")) is not None:
        answer["cause"] = cause and tidy_name(_unguarded(cause), "cause")
    texts = {column: source[column] for column, source in (("tool", given), ("note", cells)) if column in cells}
    if any(len(_unguarded(text)) > labelling.MAX_NOTE_CHARS for text in texts.values()):
        raise StudioError(f"a cell is longer than {labelling.MAX_NOTE_CHARS:,} characters. Shorten it.")
    return answer | texts


def _finder(library: Library, review: Review) -> Callable[[str], str]:
    ids = {name: item.transcript for item in review.items.values() for name in (item.transcript, item.known_as)}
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
                yield line, {column: cell for column, cell in padded if column in COLUMNS}
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise StudioError(f"Line {line:,} is not CSV ({error}). Check its quotation marks.") from None
