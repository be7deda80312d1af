"""Which runs may still be going. Few logs say that a run has ended, so one is taken to have when it falls quiet."""

import time
from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import ColumnElement, Float, bindparam, insert
from sqlmodel import Session, col, delete, or_, select

from storage.sqlite.database import Database
from storage.sqlite.search import one_of
from storage.tables.entries import EntriesRow
from storage.tables.live import ArrivalRow, GroupArrivalRow
from storage.tables.transcripts import TranscriptRow

QUIET_SECONDS = 60
TOOL_SECONDS = 15 * 60  # the same while a tool has yet to answer, as in a build or a test suite
# Their findings are stored like any other, and count only once the run has ended. So that moment needs no process.
RULES_THAT_WAIT = ("silent-stop",)

_QUIET_SINCE = bindparam("quiet_since", type_=Float, callable_=lambda: time.time() - QUIET_SECONDS)
_GIVEN_UP_SINCE = bindparam("given_up_since", type_=Float, callable_=lambda: time.time() - TOOL_SECONDS)
_GOING = select(ArrivalRow.transcript, ArrivalRow.arrived_at).where(
    or_(col(ArrivalRow.arrived_at) > _QUIET_SINCE, col(ArrivalRow.awaited_since) > _GIVEN_UP_SINCE)
)
_GROWING = select(GroupArrivalRow.entry_group, GroupArrivalRow.arrived_at).where(
    col(GroupArrivalRow.arrived_at) > _QUIET_SINCE
)


def is_going(transcript: int) -> ColumnElement[bool]:
    """A condition on a column that holds the `pk` of a transcript."""
    return col(transcript).in_(_GOING.with_only_columns(col(ArrivalRow.transcript)))


def going(db: Database) -> dict[int, float]:
    """By the `pk` of each run that may still be going, when its latest step came."""
    with db.read() as session:
        return dict(session.connection().execute(_GOING).all())


def growing(db: Database) -> dict[int, float]:
    """The same for groups, whose latest entries may be in no transcript yet."""
    with db.read() as session:
        return dict(session.connection().execute(_GROWING).all())


def next_end(db: Database) -> float:
    """The next moment at which a run may come to count as ended."""
    now, times = time.time(), [*going(db).values(), *growing(db).values()]
    ends = (latest + wait for latest in times for wait in (QUIET_SECONDS, TOOL_SECONDS))
    return min((end for end in ends if end > now), default=float("inf"))


def of_groups(session: Session, groups: Iterable[int]) -> dict[int, float]:
    row = GroupArrivalRow
    return dict(
        session.exec(select(row.entry_group, row.arrived_at).where(col(row.entry_group).in_(one_of(groups)))).all()
    )


def note_group(session: Session, group: int, arrived_at: float) -> None:
    latest = {"entry_group": group, "arrived_at": arrived_at}
    session.connection().execute(insert(GroupArrivalRow).prefix_with("OR REPLACE"), latest)


def note(session: Session, times: Mapping[str, float | None], awaiting: Collection[str]) -> None:
    """By transcript id. None is for a run whose log says that it has ended. `awaiting` wait for a tool."""
    found = select(TranscriptRow.id, TranscriptRow.pk).where(col(TranscriptRow.id).in_(one_of(times)))
    pks = dict(session.exec(found).all())
    session.exec(delete(ArrivalRow).where(col(ArrivalRow.transcript).in_(one_of(pks.values()))))
    rows = [
        {"transcript": pk, "arrived_at": times[name], "awaited_since": times[name] if name in awaiting else None}
        for name, pk in pks.items()
        if times[name]
    ]
    if rows:
        session.connection().execute(insert(ArrivalRow), rows)


def end(db: Database, groups: Iterable[int]) -> None:
    """For a source that knows that nothing more will come."""
    with db.write() as session:
        note_end(session, groups)


def note_end(session: Session, groups: Iterable[int]) -> None:
    named = one_of(groups)
    holders = select(EntriesRow.transcript).where(col(EntriesRow.entry_group).in_(named))
    session.exec(delete(GroupArrivalRow).where(col(GroupArrivalRow.entry_group).in_(named)))
    session.exec(delete(ArrivalRow).where(col(ArrivalRow.transcript).in_(holders)))
