"""Looks for text in stored documents, unpacking as little of each as it can."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice

from sqlmodel import Session, col, select
from zstandard import ZstdError

from storage.model import Json, to_json
from storage.packing import decompress
from storage.sqlite.search import one_of
from storage.tables.transcripts import DocumentRow
from storage.words import Layout, Query, count_message_bodies, metadata_fields

_SHARED_LINE = re.compile(r"\n(@\w+)")


def _documents(session: Session, pks: Iterable[int]) -> Iterator[tuple[int, str]]:
    query = select(DocumentRow.transcript, DocumentRow.content).where(col(DocumentRow.transcript).in_(one_of(pks)))
    for pk, content in session.connection().execute(query):
        yield pk, _text(content)


def _text(content: bytes | None) -> str:
    """Empty if it is damaged. Opening its transcript says so, and the others can still be searched."""
    try:
        return decompress(content or b"")
    except ZstdError:
        return ""


def _line_tester(session: Session, query: Query, test: Callable[[Json], bool]) -> Callable[[str], bool]:
    """Puts a document's line to `test`. It parses only what may hold the query, and reads a shared body once."""
    run = session.connection().exec_driver_sql

    def in_json(text: str) -> bool:
        return query.may_be_in(text) and test(json.loads(text))

    @cache
    def in_shared(name: str) -> bool:
        stored = run("SELECT content FROM bodies WHERE digest = ?", (bytes.fromhex(name),))
        return in_json(_text(stored.scalar()))

    return lambda line: in_shared(line[1:]) if line[0] == "@" else in_json(line)


def holding(session: Session, pks: Iterable[int], query: Query) -> set[int]:
    tester = partial(_line_tester, session, query)
    in_any = tester(lambda _: True)
    in_body = tester(query.is_in)
    in_fields = tester(lambda metadata: query.is_in([value for _, value in metadata_fields(metadata)]))
    in_prompt = tester(lambda supplied: query.is_in(supplied[1]))

    def holds(document: str) -> bool:
        own = query.lines_that_may_hold(document)  # the structure is line 0
        earliest = list(islice(own, 1))
        shared = [line for line in _SHARED_LINE.findall(document) if in_any(line)]
        if not (earliest or shared):
            return False
        first, *lines = document.split("\n")
        messages = lines[: count_message_bodies(first)]
        suspects = chain(
            (line for line in shared if line in messages),
            (messages[number - 1] for number in chain(earliest, own) if 0 < number <= len(messages)),
        )
        if any(map(in_body, suspects)):  # nearly every match, with little parsing
            return True
        layout = Layout.of(json.loads(first))
        in_bodies = any(in_body(lines[position]) for position in layout.bodies)
        return in_bodies or query.is_in(layout.texts) or in_fields(lines[layout.metadata]) or in_prompt(lines[-1])

    return {pk for pk, document in _documents(session, pks) if holds(document)}


def holding_in_metadata(session: Session, pks: Iterable[int], query: Query) -> set[int]:
    in_line = _line_tester(session, query, lambda metadata: query.is_in(to_json(metadata)))

    def holds(document: str) -> bool:
        first, *lines = document.split("\n")
        return bool(lines) and in_line(lines[json.loads(first)["logged"]["metadata"]])

    return {pk for pk, document in _documents(session, pks) if holds(document)}
