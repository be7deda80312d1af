"""Named sets of edits, and the editor's drafts."""

from sqlmodel import col, delete, select

from storage.sqlite.database import Database
from storage.tables.edit_sets import DraftRow, EditSetRow
from storage.tables.transcripts import TranscriptRow


def put(db: Database, row: EditSetRow | DraftRow) -> None:
    with db.write() as session:
        session.merge(row)


def listed(db: Database, project: str) -> list[EditSetRow]:
    with db.read() as session:
        return list(session.exec(select(EditSetRow).filter_by(project=project).order_by(EditSetRow.name)))


def remove(db: Database, project: str, name: str) -> None:
    with db.write() as session:
        session.exec(delete(EditSetRow).filter_by(project=project, name=name))


def draft(db: Database, transcript_id: str) -> DraftRow | None:
    with db.read() as session:
        return session.get(DraftRow, transcript_id)


def drafts(db: Database, project: str, limit: int) -> list[DraftRow]:
    """The latest first."""
    query = select(DraftRow).join(TranscriptRow).filter_by(project=project).order_by(col(DraftRow.changed_at).desc())
    with db.read() as session:
        return list(session.exec(query.limit(limit)))
