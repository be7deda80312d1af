"""From format 1 to format 2.

A migration describes two fixed formats, so it uses plain SQL and never today's tables or records.
"""

from collections.abc import Callable

from sqlalchemy import Connection

from storage.migrations.format_2 import documents, replays, results

_PARTS: list[Callable[[Connection], None]] = [documents.migrate, results.migrate, replays.migrate]


def migrate(connection: Connection) -> None:
    for part in _PARTS:
        part(connection)
