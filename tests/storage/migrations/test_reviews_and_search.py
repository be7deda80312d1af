"""Format 2's parts for reviews, selections and the search index, on data that format 1 wrote."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from storage import listing, review, settings
from storage.migrations.format_2.reviews import read_scope
from storage.model import Supplied
from studio.library import Library
from tests.paths import FIXTURES


@pytest.mark.parametrize(
    ("draw", "scope", "read"),
    [
        ("random", "the project default", (False, {})),
        ("spread", "the project default", (True, {})),
        ("random", "the project default (a selection, replays included)", (True, {})),
        ("random", "the project a (search: no, thanks, outcome: failed)", (True, {"search": "no, thanks"})),
        ("random", "the project a (tool: pay, min decisions: 3)", (False, {"tool": "pay", "min_decisions": "3"})),
    ],
)
def test_how_a_session_was_drawn_is_read_from_its_words(draw, scope, read):
    assert read_scope(draw, scope) == read


def test_sessions_selections_and_the_index_come_through(db_path):
    shutil.copyfile(FIXTURES / "databases" / "format-1.db", db_path)
    with closing(sqlite3.connect(db_path)) as connection, connection:
        connection.execute("UPDATE reviews SET scope = 'the project default (a selection, replays included)'")
        connection.execute("INSERT INTO settings VALUES ('', 'selections', ?)", [json.dumps({"abc": ["1", "2"]})])

    def index():
        with closing(sqlite3.connect(db_path)) as connection:
            connection.execute("CREATE VIRTUAL TABLE temp.uses USING fts5vocab(main, search, instance)")
            return set(connection.execute("SELECT term, doc FROM uses"))

    library = Library(db_path)
    row = review.find(library.db, "default", "first").row
    assert (row.selective, row.is_copy, settings.get(library.db, "selection abc")) == (True, False, ["1", "2"])
    migrated, ids = index(), listing.ids(library.db, listing.Filter(replays=True))
    library.attach(ids, Supplied())  # writes each entry again, with today's code
    assert migrated == index() != set()
    library.delete(ids)
    assert index() == set()
    library.db.close()
