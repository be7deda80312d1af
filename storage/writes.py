"""What each run of a project wrote, beside its outcome and task. Runs that share all three share a number."""

import json
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, TypeAlias

from sqlalchemy import Text, cast, func, select
from sqlmodel import Session, col

from storage import slices
from storage.model import Json
from storage.slices import Slice
from storage.sqlite.database import Database
from storage.sqlite.search import one_of
from storage.tables.tool_use import SubjectRow, ToolUseRow
from storage.tables.transcripts import SettingRow, TranscriptRow

EXPECTED_ACTIONS = "expected actions"  # the setting that holds the user's file
_SLICES_AT_ONCE = 16  # each reading looks up every record of writes

Kind: TypeAlias = tuple[str | None, str | None, str | None]  # the digest of the writes, the outcome and the task


@dataclass(frozen=True)
class Part:
    pks: Sequence[int]  # in order
    kinds: Sequence[int]  # the number of each one's kind
    lacks_tasks: bool  # a run with an outcome has none


@dataclass(frozen=True)
class Snapshot:
    """One is equal to the earlier one that it was made from, unless something in it has changed."""

    parts: list[Part]
    openings: str  # the digest of each opening message that runs with no task share, and those runs
    expected_actions: str | None
    kinds: dict[Kind, int] = field(compare=False)  # in the order of their numbers. Some may have no run any more
    read_at: list[tuple[Slice, ...]] = field(compare=False)  # the slices of each part

    def opening_by_run(self) -> dict[int, str]:
        return {pk: digest for digest, pks in json.loads(self.openings).items() for pk in pks}

    def supplied(self) -> Json:
        return json.loads(self.expected_actions or "null")


def _records(project: str, *columns: Any, kind: str = "writes") -> Any:
    return select(*columns).select_from(SubjectRow).filter_by(project=project, replay=False, kind=kind)


def _shared_openings(project: str) -> Any:
    columns = (col(SubjectRow.version), func.json_group_array(ToolUseRow.transcript).label("runs"))
    shared = (
        _records(project, *columns, kind="opening")
        .join(ToolUseRow)
        .join(TranscriptRow)
        .where(col(TranscriptRow.task).is_(None), col(TranscriptRow.outcome).is_not(None))
        .group_by(SubjectRow.version)
        .having(func.count() > 1)
        .subquery()
    )
    return select(func.json_group_object(shared.c.version, func.json(shared.c.runs)))


def snapshot(db: Database, project: str, earlier: Snapshot | None = None) -> Snapshot:
    """Replays are left out. Only what has changed since `earlier` is read."""
    known = dict(zip(earlier.read_at, earlier.parts, strict=True)) if earlier else {}
    supplied = select(cast(SettingRow.value, Text)).filter_by(project=project, key=EXPECTED_ACTIONS)
    with db.read() as session:
        run = session.connection().execute
        together = groupby(slices.of(session, project), lambda part: part.number // _SLICES_AT_ONCE)
        read_at, expected = [tuple(some) for _, some in together], run(supplied).scalar()
        if earlier and read_at == earlier.read_at:
            return replace(earlier, expected_actions=expected)
        kinds = dict(earlier.kinds) if earlier else {}
        parts = [known.get(some) or _part(session, project, some, kinds) for some in read_at]
        openings = run(_shared_openings(project)).scalar_one() if any(part.lacks_tasks for part in parts) else "{}"
        return Snapshot(parts, openings, expected, kinds, read_at)


def _part(session: Session, project: str, some: Sequence[Slice], kinds: dict[Kind, int]) -> Part:
    """Adds to `kinds`. A column at a time is several times quicker than a row."""
    row, bounds = TranscriptRow, some[0].bounds | {"last_pk": some[-1].last}
    in_order = (
        select(col(row.pk), col(row.outcome), col(row.task))
        .where(col(row.project) == project, col(row.origin_id).is_(None), slices.holds(row.pk))
        .order_by(col(row.pk))
        .subquery()
    )
    runs = select(*map(func.json_group_array, in_order.c))
    holders = select(func.json_group_array(ToolUseRow.transcript))
    holders = holders.where(col(ToolUseRow.subject) == SubjectRow.pk, slices.holds(ToolUseRow.transcript))
    run = session.connection().execute
    held = run(_records(project, col(SubjectRow.version), holders.scalar_subquery()), bounds)
    digests: dict[int, str] = {}
    for digest, holding in held:
        digests |= dict.fromkeys(json.loads(holding), digest)
    pks, outcomes, tasks = map(json.loads, run(runs, bounds).one())
    own = zip(map(digests.get, pks), outcomes, tasks, strict=True)
    numbers = array("I", [kinds.setdefault(kind, len(kinds)) for kind in own])
    lacks_tasks = None in tasks and any(outcome and task is None for outcome, task in zip(outcomes, tasks, strict=True))
    return Part(array("q", pks), numbers, lacks_tasks)


def texts(db: Database, project: str, digests: set[str]) -> dict[str, str]:
    """Of the records that still exist."""
    query = _records(project, col(SubjectRow.version), col(SubjectRow.detail))
    with db.read() as session:
        found = session.connection().execute(query.where(col(SubjectRow.version).in_(one_of(digests))))
        return dict(found.all())


def names(db: Database, project: str) -> list[tuple[int, str, str]]:
    """Each run's `pk`, id and id in its log."""
    row = TranscriptRow
    query = select(col(row.pk), col(row.id), col(row.source_id)).filter_by(project=project, origin_id=None)
    with db.read() as session:
        return [(pk, id, source_id) for pk, id, source_id in session.connection().execute(query)]


def ids(db: Database, pks: Iterable[int]) -> dict[int, str]:
    """Of those that still exist."""
    query = select(col(TranscriptRow.pk), col(TranscriptRow.id)).where(col(TranscriptRow.pk).in_(one_of(pks)))
    with db.read() as session:
        return dict(session.connection().execute(query).all())
