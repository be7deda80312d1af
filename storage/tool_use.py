"""How each transcript used its tools, kept so that measures across transcripts need no bodies."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select

from storage import slices
from storage.model import storable
from storage.profile import Subject, ToolProfile, Use
from storage.sqlite.database import Database, insert_all, update_all
from storage.sqlite.search import one_of, one_of_parameter
from storage.tables.tool_use import SubjectRow, ToolUseRow
from storage.tables.transcripts import TranscriptRow

_WITH_RESULTS = (
    select(ToolUseRow.transcript, ToolUseRow.subject)
    .join(SubjectRow)
    .where(col(ToolUseRow.transcript).in_(one_of_parameter("pks")), col(ToolUseRow.sizes).is_not(None))
    .order_by(col(ToolUseRow.transcript), SubjectRow.kind, SubjectRow.version, SubjectRow.name)
)
_INSERT_USE = "INSERT INTO tool_uses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


def replace(session: Session, profiles: Sequence[tuple[int, ToolProfile]]) -> None:
    """Writes the profile of each transcript, named by its `pk`, in place of any earlier one."""
    pks = one_of(pk for pk, _ in profiles)
    session.exec(delete(ToolUseRow).where(col(ToolUseRow.transcript).in_(pks)))
    owners = select(TranscriptRow.pk, TranscriptRow.project, TranscriptRow.origin_id)
    scopes = {
        pk: (project, bool(origin))
        for pk, project, origin in session.exec(owners.where(col(TranscriptRow.pk).in_(pks)))
    }
    for scope in set(scopes.values()):
        inside = [(pk, profile) for pk, profile in profiles if scopes[pk] == scope]
        keys = _subject_keys(session, *scope, {subject for _, profile in inside for subject in profile})
        rows = {(keys[subject], pk): _columns(use) for pk, profile in inside for subject, use in profile.items()}
        if rows:
            session.connection().exec_driver_sql(_INSERT_USE, [key + columns for key, columns in rows.items()])


def reprice(session: Session, carried_usd: Mapping[int, Sequence[float | None]]) -> None:
    """For each transcript, those of its subjects that have results, in order of kind, version and name."""
    subjects = defaultdict(list)
    for pk, subject in session.connection().execute(_WITH_RESULTS, {"pks": list(carried_usd)}).all():
        subjects[pk].append(subject)
    rows = [
        {"transcript": pk, "subject": subject, "carried_usd": usd}
        for pk, prices in carried_usd.items()
        for subject, usd in zip(subjects[pk], prices, strict=True)
    ]
    update_all(session, ToolUseRow, rows)


def _columns(use: Use) -> tuple[object, ...]:
    sizes = ",".join(map(str, use.sizes)) or None
    return use.decisions, use.calls, use.errors, use.checked, use.invalid, use.carried_tokens, use.carried_usd, sizes


def _subject_keys(session: Session, project: str, replay: bool, subjects: set[Subject]) -> dict[Subject, int]:
    insert_all(session, SubjectRow, [{"project": project, "replay": replay, **s._asdict()} for s in subjects])
    query = (
        select(SubjectRow.kind, SubjectRow.version, SubjectRow.name, SubjectRow.pk)
        .filter_by(project=project, replay=replay)
        .where(col(SubjectRow.kind).in_({subject.kind for subject in subjects}))
        .where(col(SubjectRow.version).in_(one_of({subject.version for subject in subjects})))
    )
    stored = {(kind, version, name): pk for kind, version, name, pk in session.exec(query)}
    return {subject: stored[subject.kind, subject.version, storable(subject.name)] for subject in subjects}


def calls_tool(project: str, tool: str, *, in_slice: bool = False) -> ColumnElement[bool]:
    """A condition on `TranscriptRow`."""
    versions = select(SubjectRow.pk).filter_by(project=project, kind="tool", name=tool)
    versions = versions.where(col(SubjectRow.replay).in_((False, True)))  # so that the index serves
    uses = select(ToolUseRow.transcript).where(col(ToolUseRow.subject).in_(versions))
    return col(TranscriptRow.pk).in_(uses.where(slices.holds(ToolUseRow.transcript)) if in_slice else uses)


def opens_like(pk: int) -> ColumnElement[bool]:
    """A condition on `TranscriptRow`. Subjects belong to one project, so it keeps to that."""
    opening = (
        select(ToolUseRow.subject).filter_by(transcript=pk).join(SubjectRow).filter_by(kind="opening", replay=False)
    )
    return col(TranscriptRow.pk).in_(select(ToolUseRow.transcript).where(col(ToolUseRow.subject).in_(opening)))


def called_tools(db: Database, project: str) -> list[str]:
    with db.read() as session:
        names = select(SubjectRow.name).distinct().filter_by(project=project, replay=False, kind="tool")
        return sorted(session.exec(names))
