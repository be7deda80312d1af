"""Text search: the word index narrows the transcripts down, and a scan confirms what words cannot.

A search goes in short steps, the likeliest matches first, so that a page can show them while it goes on.
"""

import json
import re
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlmodel import Session, col, func, select

from storage import slices
from storage.model import storable
from storage.slices import BySlice, Slice
from storage.sqlite import scanning, search
from storage.sqlite.database import Database
from storage.sqlite.vocabulary import Vocabulary
from storage.tables.entries import AliasRow
from storage.tables.slices import SLICE_RUNS
from storage.tables.transcripts import TranscriptRow
from storage.words import Query, spaced

_WORD = re.compile(r"[^\W_]+")
_MAX_WORDS = 64
_MAX_LOOKUPS = 1_000  # beyond this many words of the index, a scan is quicker
_QUICK_TO_SCAN = 100  # transcripts
_SCANNED_IN_A_STEP = 100
_SHARE_QUICKER_TO_SCAN = 0.1  # of all transcripts, than to list the words of the index
_QUICK_TO_SEARCH = SLICE_RUNS  # transcripts
_KEPT_SEARCHES = 4


class Progress(NamedTuple):
    found: int  # with replays, and before any other filter
    is_quick: bool  # so little is left, if anything, that nobody need be told


@dataclass
class _Found:
    """In one slice."""

    text_version: int
    pks: Sequence[int] = ()
    has_likely: bool = False
    has_all: bool = False

    def add(self, pks: Iterable[int]) -> None:
        self.pks = array("q", sorted({*self.pks, *pks}))


class _Search:
    def __init__(self, project: str, text: str) -> None:
        self._project, self._text, self._query = project, text, Query(text)
        self._words = _WORD.findall(spaced(text))[:_MAX_WORDS]
        self._is_word = self._words == [text]  # so the index needs no confirming
        self._found: dict[int, _Found] = {}
        self._lock = threading.Lock()

    def _in(self, part: Slice) -> _Found:
        found = self._found.get(part.number)
        return found if found and found.text_version == part.text_version else _Found(part.text_version)

    def found(self, session: Session) -> BySlice:
        found = {part.number: self._in(part).pks for part in slices.of(session, self._project)}
        for pk in _with_id(session, self._text):
            found[pk // SLICE_RUNS] = sorted({pk, *found.get(pk // SLICE_RUNS, ())})
        return found

    def unfinished(self, session: Session) -> list[Slice]:
        return [part for part in slices.of(session, self._project) if not self._in(part).has_all]

    def run(self, session: Session, is_wanted: Callable[[], bool] = lambda: True, end: int | None = None) -> BySlice:
        """Goes on from where it was left."""
        with self._lock:  # a second request joins the search under way
            parts = [part for part in self.unfinished(session) if end is None or part.number < end]
            self._found |= {part.number: self._in(part) for part in parts}
            for _ in self._steps(session, parts) if parts else ():
                if not is_wanted():
                    break
            return self.found(session)

    def _steps(self, session: Session, parts: list[Slice]) -> Iterator[None]:
        for part in parts:
            if not (found := self._in(part)).has_likely:
                likely = self._likely(session, part)
                if self._is_word:
                    found.add(likely)
                else:
                    yield from self._scan(session, found, likely)
                found.has_likely = True
                yield
        # The text may start and end inside a word. Its words between those two are whole ones.
        ending = self._words[1:] or self._words
        bounds = parts[0].first, parts[-1].last
        candidates = slices.split(search.with_words(session, ending, *bounds, open_end=True)) if ending else {}
        for part in parts if self._is_word else ():
            self._in(part).add(_own(session, self._project, part, candidates.get(part.number, ())))
        yield
        yield from self._inside_words(session, parts, candidates)

    def _likely(self, session: Session, part: Slice) -> set[int]:
        """Those that have each word whole."""
        pks = search.with_words(session, self._words, part.first, part.last) if self._words else []
        return _own(session, self._project, part, pks)

    def _inside_words(self, session: Session, parts: list[Slice], candidates: BySlice) -> Iterator[None]:
        holders = _Holders(session, self._project, parts, self._words, at_start=not self._is_word)
        for part in parts:
            found = self._in(part)
            among = candidates.get(part.number, ()) if len(self._words) > 1 else range(part.first, part.last + 1)
            rest = _own(session, self._project, part, among).difference(found.pks)
            if rest and not self._is_word:
                rest -= self._likely(session, part)
            if (held := holders.among(part, rest)) is not None and self._is_word:
                found.add(held)
            else:
                yield from self._scan(session, found, rest if held is None else held)
            found.has_all = True
            yield

    def _scan(self, session: Session, found: _Found, pks: set[int]) -> Iterator[None]:
        ordered = sorted(pks.difference(found.pks))
        for start in range(0, len(ordered), _SCANNED_IN_A_STEP):
            found.add(scanning.holding(session, ordered[start : start + _SCANNED_IN_A_STEP], self._query))
            yield


class _Holders:
    """The transcripts with a word that holds the text's first word."""

    def __init__(self, session: Session, project: str, parts: list[Slice], words: list[str], *, at_start: bool) -> None:
        self._session, self._parts, self._words, self._at_start = session, parts, words, at_start
        self._vocabulary = _memory(session).vocabulary
        runs = sum(part.runs for part in slices.of(session, project))
        self._most_to_scan = _QUICK_TO_SCAN + runs * _SHARE_QUICKER_TO_SCAN
        self._in_index = cache(self._look_up)

    def among(self, part: Slice, pks: set[int]) -> set[int] | None:
        """None if it is quicker to scan them."""
        if not (pks and self._words):
            return None
        with self._vocabulary.lock:
            if not self._vocabulary.covers(part):
                unlisted = [each for each in self._parts if each >= part and not self._vocabulary.covers(each)]
                if len(pks) * len(unlisted) <= self._most_to_scan:
                    return None
                self._vocabulary.read(self._session)
            holders = self._in_index(self._vocabulary.readings)
        return None if holders is None else pks.intersection(holders.get(part.number, ()))

    def _look_up(self, _reading: int) -> BySlice | None:
        words = self._vocabulary.holding(self._words[0], at_start=self._at_start, most=_MAX_LOOKUPS)
        if words is None:
            return None
        return slices.split(search.with_any_word(self._session, words, self._parts[0].first, self._parts[-1].last))


class _Memory:
    """Every click on a page repeats its search, so the last few are kept."""

    def __init__(self) -> None:
        self.search = lru_cache(_KEPT_SEARCHES)(_Search)
        self.vocabulary = Vocabulary()


_memories: WeakKeyDictionary[object, _Memory] = WeakKeyDictionary()


def _memory(session: Session) -> _Memory:
    database = session.get_bind().engine
    return _memories.get(database) or _memories.setdefault(database, _Memory())


def matching(session: Session, project: str, text: str, end: int | None = None) -> BySlice:
    """The transcripts that hold `text`, also inside a word, or that have it as their id.

    With `end`, the slices from that number on need not be searched.
    """
    return _memory(session).search(project, text.strip()).run(session, end=end)


def so_far(session: Session, project: str, text: str) -> BySlice:
    """Those of `matching` that have been found, without waiting."""
    return _memory(session).search(project, text.strip()).found(session)


def go_on(db: Database, project: str, text: str, is_wanted: Callable[[], bool]) -> None:
    """Searches until the end, or until nobody waits for it any more."""
    with db.read() as session:
        _memory(session).search(project, text.strip()).run(session, is_wanted)


def progress(db: Database, project: str, text: str) -> Progress:
    with db.read() as session:
        own = _memory(session).search(project, text.strip())
        left = sum(part.runs for part in own.unfinished(session))
        return Progress(sum(map(len, own.found(session).values())), left <= _QUICK_TO_SEARCH)


def in_metadata(session: Session, project: str, text: str) -> list[int]:
    """The transcripts that hold `text` in any key or value of their metadata."""

    def scan(part: Slice) -> Sequence[int]:
        pks = _own(session, project, part, range(part.first, part.last + 1))
        return array("q", scanning.holding_in_metadata(session, pks, Query(text.strip())))

    parts = [part._replace(version=part.text_version) for part in slices.of(session, project)]
    return [pk for found in slices.each(session, ("metadata", project, text), parts, scan) for pk in found]


def _with_id(session: Session, text: str) -> Sequence[int]:
    joined_into = select(AliasRow.transcript).where(AliasRow.id == storable(text)).scalar_subquery()
    return session.exec(select(TranscriptRow.pk).where(col(TranscriptRow.id).in_([storable(text), joined_into]))).all()


def _own(session: Session, project: str, part: Slice, pks: Sequence[int]) -> set[int]:
    """Those that are the project's."""
    if part.runs == SLICE_RUNS or not pks:
        return set(pks)
    in_project = func.likely(TranscriptRow.project == project)
    query = select(func.json_group_array(TranscriptRow.pk)).where(slices.holds(TranscriptRow.pk), in_project)
    return set(pks).intersection(json.loads(session.exec(query, params=part.bounds).one()))
