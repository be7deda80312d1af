"""The word index: which transcripts have a word. `storage.searches` finds any text with it."""

import json
from collections.abc import Iterable, Sequence

from sqlalchemy import JSON, bindparam
from sqlmodel import Session, func, select

from storage.model import Json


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


def one_of(values: Iterable[int | str]) -> Json:
    """A subquery for `IN` with any number of values; bound one by one, they would pass SQLite's limit."""
    return select(func.json_each(json.dumps(list(values))).table_valued("value").c.value)


def one_of_parameter(name: str) -> Json:
    """As `one_of`, for a statement that is built once. Building it takes ten times as long as running it."""
    return select(func.json_each(bindparam(name, type_=JSON)).table_valued("value").c.value)


def with_words(session: Session, words: Sequence[str], first: int, last: int, *, open_end: bool = False) -> list[int]:
    """The transcripts from one `pk` to another that have all the words. With `open_end`, the last may only start one.

    That takes as long for a few transcripts as for all.
    """
    return _look_up(session, " ".join(f'"{word}"' for word in words) + "*" * open_end, first, last)


def with_any_word(session: Session, words: Sequence[str], first: int, last: int) -> list[int]:
    return _look_up(session, " OR ".join(f'"{word}"' for word in words), first, last) if words else []


def _look_up(session: Session, expression: str, first: int, last: int) -> list[int]:
    query = "SELECT json_group_array(rowid) FROM search WHERE search MATCH ? AND rowid BETWEEN ? AND ?"
    found = session.connection().exec_driver_sql(query, (expression, first, last))
    return sorted(json.loads(found.scalar_one()))  # several times quicker than a row each
