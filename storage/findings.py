"""Findings across transcripts, and the ones that users have dismissed or muted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement
from sqlalchemy.orm import aliased
from sqlmodel import Session, and_, col, delete, exists, func, or_, select

from storage import arrivals, slices
from storage.model import Finding, storable
from storage.slices import Slice
from storage.sqlite.database import Database, insert_all
from storage.sqlite.search import one_of
from storage.tables.live import ArrivalRow
from storage.tables.results import DismissalRow, FindingRow, MuteRow, ScanRow
from storage.tables.slices import SLICE_RUNS
from storage.tables.transcripts import TranscriptRow


def is_active(project: str) -> ColumnElement[bool]:
    """A condition on `FindingRow`: made for the transcript as it now is, and neither dismissed nor muted."""
    return and_(_is_current(), ~_is_silenced(project))


def is_hidden(project: str) -> ColumnElement[bool]:
    """As `is_active`, for those that are dismissed or muted."""
    return and_(_is_current(), _is_silenced(project))


def _is_current() -> ColumnElement[bool]:
    owner = aliased(TranscriptRow)
    scan = col(ScanRow.transcript) == FindingRow.transcript
    is_early = and_(col(FindingRow.rule).in_(arrivals.RULES_THAT_WAIT), arrivals.is_going(FindingRow.transcript))
    same_revision = col(owner.revision) == ScanRow.revision
    return and_(~is_early, exists().where(scan, col(owner.pk) == ScanRow.transcript, same_revision))


def _is_silenced(project: str) -> ColumnElement[bool]:
    dismissed = exists().where(
        col(DismissalRow.transcript) == FindingRow.transcript, col(DismissalRow.key) == FindingRow.key
    )
    muted = exists().where(
        col(MuteRow.project) == project, col(MuteRow.rule) == FindingRow.rule, col(MuteRow.tool) == FindingRow.tool
    )
    return or_(dismissed, muted)


def active(db: Database, project: str, pks: Iterable[int]) -> dict[int, list[FindingRow]]:
    found = defaultdict(list)
    with db.read() as session:
        query = select(FindingRow).where(col(FindingRow.transcript).in_(one_of(pks)), is_active(project))
        for finding in session.exec(query):
            found[finding.transcript].append(finding)
    return found


def slices_of(session: Session, project: str) -> list[Slice]:
    """With versions that also differ when findings come to stand, or cease to: at a mute, and when a run ends."""
    muted = session.exec(select(MuteRow.rule, MuteRow.tool).filter_by(project=project)).all()
    going = defaultdict(set)
    for pk in session.exec(select(ArrivalRow.transcript).where(arrivals.is_going(ArrivalRow.transcript))):
        going[pk // SLICE_RUNS].add(pk)
    return [
        part._replace(version=hash((part.version, *map(tuple, muted), frozenset(going[part.number]))))
        for part in slices.of(session, project)
    ]


def transcripts_per_rule(db: Database, project: str) -> Counter[str]:
    """Of the findings that stand."""
    row = TranscriptRow
    is_counted = exists().where(
        col(row.pk) == FindingRow.transcript, col(row.project) == project, col(row.origin_id).is_(None)
    )
    rule = col(FindingRow.rule).concat("")  # or SQLite would walk the index of rules for each slice
    query = (
        select(rule, func.count(col(FindingRow.transcript).distinct()))
        .where(slices.holds(FindingRow.transcript), is_counted, is_active(project))
        .group_by(rule)
    )
    with db.read() as session:

        def count(part: Slice) -> Counter[str]:
            return Counter(dict(session.connection().execute(query, part.bounds).all()))

        return sum(slices.each(session, ("rules", project), slices_of(session, project), count), Counter[str]())


def silenced(db: Database, row: TranscriptRow, findings: Sequence[Finding]) -> dict[str, str]:
    """Finding key -> "dismissed" or "muted"."""
    if not findings:
        return {}
    with db.read() as session:
        dismissed = set(session.exec(select(DismissalRow.key).where(DismissalRow.transcript == row.pk)))
    muted = set(mutes(db, row.project))
    reasons = {}
    for finding in findings:
        if (finding.rule, storable(finding.tool or "")) in muted:
            reasons[finding.key] = "muted"
        elif storable(finding.key) in dismissed:
            reasons[finding.key] = "dismissed"
    return reasons


def set_dismissed(db: Database, row: TranscriptRow, key: str, dismissed: bool) -> None:
    with db.write() as session:
        if dismissed:
            insert_all(session, DismissalRow, [{"transcript": row.pk, "key": key}])
        else:
            session.exec(delete(DismissalRow).filter_by(transcript=row.pk, key=key))


def set_muted(db: Database, project: str, rule: str, tool: str, muted: bool) -> None:
    with db.write() as session:
        if muted:
            insert_all(session, MuteRow, [{"project": project, "rule": rule, "tool": tool}])
        else:
            session.exec(delete(MuteRow).filter_by(project=project, rule=rule, tool=tool))


def mutes(db: Database, project: str) -> list[tuple[str, str]]:
    with db.read() as session:
        return [
            (rule, tool) for rule, tool in session.exec(select(MuteRow.rule, MuteRow.tool).filter_by(project=project))
        ]


def dismissed(db: Database, transcript_ids: Iterable[str]) -> dict[str, list[str]]:
    """Finding keys by transcript id."""
    query = select(TranscriptRow.id, DismissalRow.key).join(DismissalRow)
    found = defaultdict(list)
    with db.read() as session:
        for name, key in session.exec(query.where(col(TranscriptRow.id).in_(one_of(transcript_ids)))):
            found[name].append(key)
    return found
