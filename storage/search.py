"""Text search: a word index narrows the transcripts down, and a scan confirms what words cannot."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import text as sql
from sqlmodel import Session, col, column, func, or_, select

from storage.model import Json, storable, to_json
from storage.packing import decompress
from storage.tables.transcripts import BodyRow, BodyUseRow, DocumentRow, TranscriptRow
from storage.words import collect_values, spaced

_WORD = re.compile(r"[^\W_]+")


def add(session: Session, entries: Sequence[tuple[int, str]]) -> None:
    if entries:
        session.connection().exec_driver_sql("INSERT INTO search(rowid, words) VALUES (?, ?)", list(entries))


def remove(session: Session, pk: int, words: str) -> None:
    statement = "INSERT INTO search(search, rowid, words) VALUES ('delete', ?, ?)"
    session.connection().exec_driver_sql(statement, (pk, words))


def purge(session: Session) -> None:
    """Removed words stay in the index's old segments until those are merged."""
    session.connection().exec_driver_sql("INSERT INTO search(search) VALUES ('optimize')")


def matching(session: Session, project: str, query: str) -> set[int]:
    """Transcripts that hold `query`, ignoring case. Matches inside a word count only if none starts one."""
    query, row = query.strip(), TranscriptRow
    in_project = select(row.pk).where(row.project == project)
    found = set(session.exec(select(row.pk).where(row.id == storable(query))))
    if words := _WORD.findall(spaced(query))[:64]:
        expression = " ".join(f'"{word}"' for word in words) + "*"
        hits = sql("SELECT rowid FROM search WHERE search MATCH :words").bindparams(words=expression)
        indexed = in_project.where(col(row.pk).in_(hits.columns(column("rowid"))))
        if words == [query]:
            found.update(session.exec(indexed))
        else:
            named = or_(*(col(name).contains(query, autoescape=True) for name in (row.source_id, row.title)))
            found.update(session.exec(indexed.where(named)))
            found |= _scan(session, set(session.exec(indexed)) - found, query)
    return found or _scan(session, set(session.exec(in_project)), query)


def one_of(values: Iterable[int | str]) -> Json:
    """A subquery for `IN` with any number of values; bound one by one, they would pass SQLite's limit."""
    return select(func.json_each(json.dumps(list(values))).table_valued("value").c.value)


def _scan(session: Session, remaining: set[int], query: str) -> set[int]:
    """Looks for the query as JSON would write it, and parses only the bodies that seem to hold it."""
    spellings = {spelling.lower() for spelling in (query, to_json(query)[1:-1], json.dumps(query)[1:-1])}
    needles = {to_json(spelling)[1:-1] for spelling in spellings}

    def in_values(body: str) -> bool:
        values: list[str] = []
        collect_values(json.loads(body), values)
        return any(spelling in value.lower() for value in values for spelling in spellings)

    def holds(content: bytes, first_body: int) -> bool:
        text = decompress(content)
        lowered = text.lower()
        if not any(needle in lowered for needle in needles):
            return False
        bodies = zip(text.split("\n")[first_body:], lowered.split("\n")[first_body:], strict=True)
        return any(
            needle in lower and body[0] != "@" and in_values(body) for body, lower in bodies for needle in needles
        )

    documents = select(DocumentRow.transcript, DocumentRow.content)
    rows = session.connection().execute(documents.where(col(DocumentRow.transcript).in_(one_of(remaining))))
    found = {pk for pk, content in rows if holds(content, 1)}

    users: dict[bytes, list[int]] = defaultdict(list)
    uses = select(BodyUseRow.digest, BodyUseRow.transcript)
    for name, pk in session.exec(uses.where(col(BodyUseRow.transcript).in_(one_of(remaining - found)))):
        users[name].append(pk)
    wanted = select(BodyUseRow.digest).where(col(BodyUseRow.transcript).in_(one_of(remaining - found)))
    bodies = select(BodyRow.digest, BodyRow.content).where(col(BodyRow.digest).in_(wanted))
    for name, content in session.connection().execute(bodies):
        if not found.issuperset(users[name]) and holds(content, 0):
            found.update(users[name])
    return found
