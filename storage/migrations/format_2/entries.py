"""Adds the tables for entries. Released transcripts have none, and are found by their first reply when entries come."""

import json

from sqlalchemy import Connection
from zstandard import ZstdError

from storage.identity import reply_key
from storage.packing import decompress

_NO_REPLY = "The log holds this request but no reply."
_GROUP = "FOREIGN KEY (entry_group) REFERENCES entry_groups (pk) ON DELETE CASCADE"
_STATEMENTS = (
    """CREATE TABLE entry_groups (
        pk INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, assembler VARCHAR NOT NULL,
        revision INTEGER NOT NULL, pending BOOLEAN NOT NULL)""",
    "CREATE INDEX pending_groups ON entry_groups (project) WHERE pending",
    f"""CREATE TABLE group_links (
        name INTEGER NOT NULL, entry_group INTEGER NOT NULL, PRIMARY KEY (name, entry_group), {_GROUP})
        WITHOUT ROWID""",
    "CREATE INDEX ix_group_links_entry_group ON group_links (entry_group)",
    f"""CREATE TABLE entries (
        pk INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, entry_group INTEGER NOT NULL, transcript INTEGER,
        is_source BOOLEAN NOT NULL, file TEXT NOT NULL, position INTEGER NOT NULL, entry_keys BLOB NOT NULL,
        content BLOB NOT NULL, {_GROUP}, FOREIGN KEY (transcript) REFERENCES transcripts (pk) ON DELETE CASCADE)""",
    "CREATE INDEX ix_entries_entry_group ON entries (entry_group)",
    "CREATE INDEX ix_entries_transcript ON entries (transcript)",
    """CREATE TABLE aliases (
        id VARCHAR NOT NULL, transcript VARCHAR NOT NULL, PRIMARY KEY (id),
        FOREIGN KEY (transcript) REFERENCES transcripts (id) ON DELETE CASCADE)""",
    "CREATE INDEX ix_aliases_transcript ON aliases (transcript)",
    "ALTER TABLE transcripts ADD COLUMN first_reply INTEGER",
    "CREATE INDEX ix_transcripts_first_reply ON transcripts (first_reply)",
)


def migrate(connection: Connection) -> None:
    run = connection.exec_driver_sql
    for statement in _STATEMENTS:
        run(statement)
    for (pk,) in run("SELECT transcript FROM documents").all():
        try:
            run("UPDATE transcripts SET first_reply = ? WHERE pk = ?", (_first_reply(connection, pk), pk))
        except ZstdError:  # opening it says that it is damaged
            continue


def _first_reply(connection: Connection, pk: int) -> int | None:
    run = connection.exec_driver_sql
    first, *lines = decompress(run("SELECT content FROM documents WHERE transcript = ?", (pk,)).scalar_one()).split(
        "\n"
    )
    logged, read = (json.loads(first)[half] for half in ("logged", "read"))
    for _, _, (start, stop), _, _, _, _, response_id, started_at in logged["calls"]:
        if start < stop:
            body = lines[logged["messages"][start]]
            if body.startswith("@"):
                shared = run("SELECT content FROM bodies WHERE digest = ?", (bytes.fromhex(body[1:]),)).scalar()
                body = decompress(shared or b"")
            return reply_key(response_id, started_at, json.loads(body))
    for call, error, request in zip(
        logged["calls"], read["calls"]["error"], read["calls"]["request_digest"], strict=True
    ):
        if error not in (None, _NO_REPLY) and request:
            return reply_key(None, call[-1], request)
    return None
