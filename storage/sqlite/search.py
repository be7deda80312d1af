"""Text search: a word index narrows the transcripts down, and a scan confirms what words cannot."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import ColumnElement, false, true
from sqlalchemy import text as sql
from sqlmodel import Session, col, column, func, select

from storage.model import Json, digest, storable, to_json
from storage.packing import decompress
from storage.sqlite.words import collect_values, spaced
from storage.tables.transcripts import BodyRow, BodyUseRow, DocumentRow, TranscriptRow

_WORD = re.compile(r"[^\W_]+")
_MAX_WORDS = 64
_KEPT_SEARCHES = 4
_latest: dict[tuple[str, str, str], set[int]] = {}


def add(session: Session, entries: Sequence[tuple[int, str]]) -> None:
    if entries:
        session.connection().exec_driver_sql("INSERT INTO search(rowid, words) VALUES (?, ?)", list(entries))


def remove(session: Session, pk: int, words: str) -> None:
    statement = "INSERT INTO search(search, rowid, words) VALUES ('delete', ?, ?)"
    session.connection().exec_driver_sql(statement, (pk, words))


def words_of(session: Session, pk: int) -> str:
    """Reads the whole index, so it is only for a transcript whose own text is lost."""
    run = session.connection().exec_driver_sql
    run("CREATE VIRTUAL TABLE IF NOT EXISTS temp.uses USING fts5vocab(main, search, instance)")
    return " ".join(run("SELECT term FROM uses WHERE doc = ?", (pk,)).scalars())


def purge(session: Session) -> None:
    """Removed words stay in the index's old segments until those are merged."""
    session.connection().exec_driver_sql("INSERT INTO search(search) VALUES ('optimize')")


def matching(session: Session, project: str, query: str) -> set[int]:
    """Transcripts that hold `query`, ignoring case. Matches inside a word count only if none starts one."""
    # Every click on a page repeats its search, so the last few are kept until the project's transcripts change.
    row = TranscriptRow
    contents = select(func.group_concat(func.printf("%d %s", row.pk, row.digest))).where(row.project == project)
    key = (query, project, digest(session.exec(contents).one() or ""))
    if (found := _latest.get(key)) is None:
        found = _latest[key] = _matching(session, project, query.strip())
        for old in list(_latest)[:-_KEPT_SEARCHES]:
            _latest.pop(old, None)
    return found


def _matching(session: Session, project: str, query: str) -> set[int]:
    row = TranscriptRow
    in_project = select(row.pk).where(row.project == project)
    found = set(session.exec(select(row.pk).where(row.id == storable(query))))
    scanned: set[int] = set()
    if words := _WORD.findall(spaced(query))[:_MAX_WORDS]:
        indexed = in_project.where(_in_index(" ".join(f'"{word}"' for word in words) + "*"))
        if words == [query]:
            found.update(session.exec(indexed))
        else:
            scanned = set(session.exec(indexed))
            found |= _scan(session, scanned, query)
    return found or _scan(session, set(session.exec(in_project.where(_may_hide(session, query)))) - scanned, query)


def _in_index(expression: str) -> ColumnElement[bool]:
    hits = sql("SELECT rowid FROM search WHERE search MATCH :words").bindparams(words=expression)
    return col(TranscriptRow.pk).in_(hits.columns(column("rowid")))


def _may_hide(session: Session, query: str) -> ColumnElement[bool]:
    """Transcripts in which the query could start inside a word. The list of words is far shorter than the text."""
    # ASCII only, because the index folds accents.
    piece = max(re.findall("[a-z0-9]+", query.lower()), key=len, default="")
    run = session.connection().exec_driver_sql
    run("CREATE VIRTUAL TABLE IF NOT EXISTS temp.terms USING fts5vocab(main, search, row)")
    terms = run("SELECT term FROM terms WHERE instr(term, ?) LIMIT ?", (piece, _MAX_WORDS + 1)).scalars().all()
    if not piece or len(terms) > _MAX_WORDS:
        return true()
    return _in_index(" OR ".join(f'"{term}"' for term in terms)) if terms else false()


def one_of(values: Iterable[int | str]) -> Json:
    """A subquery for `IN` with any number of values; bound one by one, they would pass SQLite's limit."""
    return select(func.json_each(json.dumps(list(values))).table_valued("value").c.value)


def _spellings(word: str) -> set[str]:
    """In lower case: as it is, and as JSON inside a string may have it. An escape does not follow its letter's case."""
    escaped = [json.dumps(cased)[1:-1] for cased in (word, word.lower(), word.title(), word.upper())]
    return {way.lower() for way in (word, to_json(word)[1:-1], *escaped)}


def _phrase(words: list[set[str]]) -> Callable[[str], object]:
    """Finds the words with any white space between them, escaped or not. Compact JSON has none after `:` or `,`."""
    choices = (f"(?:{'|'.join(map(re.escape, ways))})" for ways in words)
    return re.compile(r"(?:(?:\s|\\{1,2}[nrt])++|(?<=[:,]))".join(choices)).search


def _scan(session: Session, remaining: set[int], query: str) -> set[int]:
    """Looks for the query as JSON would write it, and parses only the bodies that seem to hold it."""
    words = [_spellings(word) for word in query.split()]
    in_value = _phrase(words)
    in_body = _phrase([ways | {to_json(way)[1:-1] for way in ways} for ways in words])

    def in_values(body: str) -> bool:
        values: list[str] = []
        collect_values(json.loads(body), values)
        return any(in_value(value.lower()) for value in values)

    def holds(content: bytes) -> bool:
        text = decompress(content)
        if not in_body(lowered := text.lower()):
            return False
        bodies = zip(text.split("\n"), lowered.split("\n"), strict=True)
        return any(body[0] != "@" and in_body(lower) and in_values(body) for body, lower in bodies)

    documents = select(DocumentRow.transcript, DocumentRow.content)
    rows = session.connection().execute(documents.where(col(DocumentRow.transcript).in_(one_of(remaining))))
    found = {pk for pk, content in rows if holds(content)}

    users: dict[bytes, list[int]] = defaultdict(list)
    uses = select(BodyUseRow.digest, BodyUseRow.transcript)
    for name, pk in session.exec(uses.where(col(BodyUseRow.transcript).in_(one_of(remaining - found)))):
        users[name].append(pk)
    wanted = select(BodyUseRow.digest).where(col(BodyUseRow.transcript).in_(one_of(remaining - found)))
    bodies = select(BodyRow.digest, BodyRow.content).where(col(BodyRow.digest).in_(wanted))
    for name, content in session.connection().execute(bodies):
        if not found.issuperset(users[name]) and holds(content):
            found.update(users[name])
    return found
