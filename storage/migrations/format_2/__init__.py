"""From format 1 to format 2.

A migration describes two fixed formats, so it uses plain SQL and never today's tables or records.
"""

from collections.abc import Callable

from sqlalchemy import Connection

from storage.migrations.format_2 import (
    documents,
    entries,
    replays,
    responses,
    results,
    reviews,
    search_index,
    selections,
)

_PARTS: list[Callable[[Connection], None]] = [
    documents.migrate,
    entries.migrate,
    search_index.migrate,
    results.migrate,
    responses.migrate,
    replays.migrate,
    reviews.migrate,
    selections.migrate,
]


def migrate(connection: Connection) -> None:
    for part in _PARTS:
        part(connection)
