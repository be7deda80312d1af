"""Named sets of edits."""

from sqlmodel import col, delete, select

from storage.database import Database
from storage.tables.edit_sets import EditSetRow


def put(db: Database, row: EditSetRow) -> None:
    with db.write() as session:
        session.merge(row)


def listed(db: Database, project: str) -> list[EditSetRow]:
    with db.read() as session:
        return list(session.exec(select(EditSetRow).where(EditSetRow.project == project).order_by(EditSetRow.name)))


def remove(db: Database, project: str, name: str) -> None:
    with db.write() as session:
        session.exec(delete(EditSetRow).where(col(EditSetRow.project) == project, col(EditSetRow.name) == name))
