"""Every word of the search index, to find text inside words. The list is far shorter than the text."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from itertools import islice

from sqlmodel import Session

from storage.slices import Slice

_NEXT_WORDS = "SELECT group_concat(term, char(10)), max(term) FROM (SELECT term FROM terms WHERE term > ? LIMIT 20000)"


class Vocabulary:
    """Listing the words reads the whole index, so the list is kept. It still holds for slices that have not changed."""

    def __init__(self) -> None:
        # A database with no name stays in memory while it is small, and then moves to a file that has no name either.
        self._store = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._store.execute("CREATE TABLE pages (words)")
        weakref.finalize(self, self._store.close)
        self._text_versions: set[int] = set()
        self.readings = 0
        self.lock = threading.Lock()  # hold it from `covers` to `holding`

    def covers(self, part: Slice) -> bool:
        return part.text_version in self._text_versions

    def read(self, session: Session) -> None:
        run = session.connection().exec_driver_sql
        run("CREATE VIRTUAL TABLE IF NOT EXISTS temp.terms USING fts5vocab(main, search, row)")
        self._text_versions, self.readings = set(), self.readings + 1
        self._store.execute("DELETE FROM pages")
        words, last = run(_NEXT_WORDS, ("",)).one()
        while words:
            self._store.execute("INSERT INTO pages VALUES (?)", (words,))
            words, last = run(_NEXT_WORDS, (last,)).one()
        self._text_versions = set(run("SELECT text_version FROM slices").scalars())

    def holding(self, piece: str, *, at_start: bool, most: int) -> list[str] | None:
        """The words that hold `piece`, or None if there are more than `most`."""
        # As the index folds case: one letter for one.
        folded = "".join(letter.casefold() if len(letter.casefold()) == 1 else letter for letter in piece)
        wanted = (word for word in self._holding(folded) if at_start or not word.startswith(folded))
        words = list(islice(wanted, most + 1))
        return words if len(words) <= most else None

    def _holding(self, piece: str) -> Iterator[str]:
        for (words,) in self._store.execute("SELECT words FROM pages WHERE instr(words, ?)", (piece,)):
            for rest in re.finditer(f"{re.escape(piece)}.*", words):
                yield words[words.rfind("\n", 0, rest.start()) + 1 : rest.end()]
