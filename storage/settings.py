"""Small JSON values by name, for one project or for the whole database."""

from storage.model import Json
from storage.sqlite.database import Database
from storage.tables.transcripts import SettingRow

EVERYWHERE = ""


def get(db: Database, key: str, project: str = EVERYWHERE) -> Json:
    with db.read() as session:
        row = session.get(SettingRow, (project, key))
        return row.value if row else None


def put(db: Database, key: str, value: Json, project: str = EVERYWHERE) -> None:
    with db.write() as session:
        session.merge(SettingRow(project=project, key=key, value=value))
