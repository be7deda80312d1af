"""Builds the search index again: with attached prompts and accents, and without the records in metadata's lists."""

import json
from functools import lru_cache

from sqlalchemy import Connection
from zstandard import ZstdError

from storage.model import Json
from storage.packing import decompress
from storage.words import Layout, words_in


def migrate(connection: Connection) -> None:
    """It reads documents of format 2."""
    run = connection.exec_driver_sql
    run("DROP TABLE search")
    run(
        "CREATE VIRTUAL TABLE search USING fts5("
        "words, content='', detail=none, columnsize=0, tokenize='unicode61 remove_diacritics 0')"
    )

    @lru_cache(maxsize=256)
    def shared(digest: str) -> Json:
        content = run("SELECT content FROM bodies WHERE digest = ?", (bytes.fromhex(digest),)).scalar()
        return json.loads(decompress(content or b""))

    def body(line: str) -> Json:
        return shared(line[1:]) if line[0] == "@" else json.loads(line)

    for pk in run("SELECT transcript FROM documents").scalars().all():
        try:
            content = run("SELECT content FROM documents WHERE transcript = ?", (pk,)).scalar_one()
            first, *lines = decompress(content).split("\n")
            layout, (_tools, prompt, _model) = Layout.of(json.loads(first)), body(lines[-1])
            words = words_in(
                [*layout.texts, prompt], [body(lines[at]) for at in layout.bodies], body(lines[layout.metadata])
            )
        except ZstdError:  # opening it says that it is damaged
            continue
        run("INSERT INTO search(rowid, words) VALUES (?, ?)", (pk, words))
