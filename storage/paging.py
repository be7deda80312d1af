"""A page of a list, with the list's totals. Neither holds more than a slice of its runs in memory."""

import json
import sys
from array import array
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import select
from sqlmodel import Session, and_, col, func, or_

from storage import findings, listing, periods, questions, slices
from storage.listing import Filter
from storage.slices import Slice
from storage.sqlite.database import Database
from storage.sqlite.search import one_of, one_of_parameter
from storage.tables.transcripts import TranscriptRow

_T = TypeVar("_T")
_PK, _ID, _COST = col(TranscriptRow.pk), col(TranscriptRow.id), col(TranscriptRow.cost_usd)


class Totals(NamedTuple):
    runs: int
    dollars: float
    priced: int  # runs


class _List:
    """The runs that match a filter, a slice at a time."""

    def __init__(self, session: Session, wanted: Filter, start: int = 0, end: int | None = None) -> None:
        """`start` and `end` are numbers of slices."""
        self.session, self.wanted = session, wanted
        self._picked = listing.picked(session, wanted, end)
        self._conditions = listing.other_conditions(session, wanted, in_slice=True)
        self.slices = [
            part
            for part in findings.slices_of(session, wanted.project)
            if start <= part.number and (end is None or part.number < end)
        ]
        if self._picked is not None:
            self._conditions.append(_PK.in_(one_of_parameter("picked")))
            sizes = [(part, len(self._picked.get(part.number, ()))) for part in self.slices]
            # A search that goes on only adds to what it has found.
            self.slices = [part._replace(version=(part.version, size)) for part, size in sizes if size]

    def select(self, *columns: Any) -> Any:
        return select(*columns).where(*self._conditions)

    def run(self, query: Any, part: Slice) -> Any:
        picked = {} if self._picked is None else {"picked": list(self._picked[part.number])}
        return self.session.connection().execute(query, part.bounds | picked)

    def each(self, name: Hashable, work: Callable[[Slice], _T]) -> Iterator[_T]:
        if not self._is_steady():
            return map(work, self.slices)
        return slices.each(self.session, (name, replace(self.wanted, so_far=False)), self.slices, work)

    def once(self, name: Hashable, work: Callable[[], _T]) -> _T:
        """Until any slice changes."""
        whole = Slice(0, 0, 0, tuple(self.slices))
        if not self._is_steady():
            return work()
        return next(slices.each(self.session, (name, self.wanted), [whole], lambda _: work()))

    def _is_steady(self) -> bool:
        """Whether only its slices decide what matches, and not the clock, a model's answers or former ids."""
        wanted = self.wanted
        times = [wanted.since, wanted.until, *(value for _, value in wanted.where)]
        asked = questions.read(self.session, wanted.project) if wanted.where else {}
        moves = any(periods.is_age(text) for text in times if text) or any(key in asked for key, _ in wanted.where)
        return not (moves or wanted.ids is not None)

    def totals(self) -> Iterator[Totals]:
        query = self.select(func.count(), func.total(_COST), func.count(_COST))
        return self.each("totals", lambda part: Totals(*self.run(query, part).one()))


def totals(db: Database, wanted: Filter) -> Totals:
    with db.read() as session:
        return Totals._make(map(sum, zip(Totals(0, 0, 0), *_List(session, wanted).totals(), strict=True)))


def has_estimate(db: Database, wanted: Filter) -> bool:
    """Whether any price in the total is one."""
    with db.read() as session:
        listed = _List(session, wanted)
        query = listed.select(_PK).where(func.likely(_COST.is_not(None)), col(TranscriptRow.cost_is_estimate)).limit(1)
        return any(listed.each("estimate", lambda part: listed.run(query, part).first()))


def pks(db: Database, wanted: Filter) -> Iterator[Sequence[int]]:
    """All of them in import order, in batches. The first comes before the later runs are looked at."""
    with db.read() as session:
        second = min((part.number + 1 for part in slices.of(session, wanted.project)), default=0)
    for start, end in ((0, second), (second, None)):
        with db.read() as session:  # not held while the caller works
            listed = _List(session, wanted, start, end)
            query = listed.select(func.json_group_array(_PK))
            batches = [array("q", sorted(json.loads(listed.run(query, part).scalar_one()))) for part in listed.slices]
        yield from filter(None, batches)


def rows(db: Database, wanted: Filter, limit: int | None = None) -> Iterator[list[TranscriptRow]]:
    """As `listing.rows`, in batches."""
    left = sys.maxsize if limit is None else limit
    for batch in pks(db, wanted):
        with db.read() as session:
            found = list(session.scalars(select(TranscriptRow).where(_PK.in_(one_of(batch[:left]))).order_by(_PK)))
        yield found
        if (left := left - len(found)) <= 0:
            return


def ids(db: Database, wanted: Filter, sort: str, start: int, limit: int) -> list[str]:
    """As `listing.ids(...)[start : start + limit]`."""
    with db.read() as session:
        listed = _List(session, wanted)
        if sort != "imported":
            return listed.once((sort, start, limit), lambda: _sorted_ids(listed, sort, start, limit))
        found: list[str] = []
        for part, own in zip(listed.slices, listed.totals(), strict=True):
            if start < own.runs:
                query = listed.select(_ID).order_by(_PK).offset(start).limit(limit - len(found))
                found += listed.run(query, part).scalars()
            if len(found) == limit:
                break
            start = max(start - own.runs, 0)
        return found


def _sorted_ids(listed: _List, sort: str, start: int, limit: int) -> list[str]:
    """SQLite sorts all that it skips, so the later half is read from the end."""
    after = sum(own.runs for own in listed.totals()) - start - limit
    if backwards := after < start:
        start, limit = max(after, 0), max(limit + min(after, 0), 0)
    query = select(_ID).where(*listing.conditions(listed.session, listed.wanted))
    query = query.order_by(*listing.order(sort, listed.wanted.project, backwards=backwards))
    found = list(listed.session.connection().scalars(query.offset(start).limit(limit)))
    return found[::-1] if backwards else found


def position(db: Database, wanted: Filter, sort: str, transcript_id: str) -> int | None:
    """Its place in the list, from 0. None if it is not there."""
    key, descends = listing.sort_key(sort, wanted.project)
    with db.read() as session:
        listed = _List(session, wanted)
        own = (
            session.connection()
            .execute(select(_PK, key.label("key")).where(col(TranscriptRow.id) == transcript_id))
            .first()
        )
        if not own or not (home := [part for part in listed.slices if part.first <= own.pk <= part.last]):
            return None
        if not listed.run(listed.select(_PK).where(col(TranscriptRow.pk) == own.pk), home[0]).first():
            return None
        if own.key is None:  # these come last
            is_before = or_(key.is_not(None), own.pk > _PK)
        else:
            is_before = or_(key > own.key if descends else key < own.key, and_(key == own.key, own.pk > _PK))
        before = listed.select(func.count()).where(is_before)
        if sort == "imported":
            earlier = zip(listed.slices[: listed.slices.index(home[0])], listed.totals(), strict=False)
            return sum(own.runs for _, own in earlier) + int(listed.run(before, home[0]).scalar_one())
        return sum(listed.run(before, part).scalar_one() for part in listed.slices)
