"""Named sets of edits."""

from storage import edit_sets
from storage.model import StudioError
from storage.sqlite.database import Database
from storage.tables.edit_sets import EditSetRow
from storage.tables.transcripts import TranscriptRow
from studio.replay.edits.model import Edits

remove = edit_sets.remove


class NameTaken(StudioError):
    pass


def save(db: Database, row: TranscriptRow, name: str, edits: Edits, *, replacing: bool = False) -> None:
    if not name.strip():
        raise StudioError("Give the edits a name.")
    if not replacing and saved(db, row.project, row.id).get(name.strip(), edits) != edits:
        raise NameTaken(f"Other edits are saved as {name.strip()}. Choose another name, or replace them.")
    edit_sets.put(db, EditSetRow(project=row.project, name=name.strip(), transcript_id=row.id, edits=edits.to_json()))


def saved(db: Database, project: str, transcript_id: str | None = None) -> dict[str, Edits]:
    """By name. A set keeps its edits of messages only for the transcript that it was made in."""
    sets = {}
    for row in edit_sets.listed(db, project):
        edits = Edits.from_json(row.edits)
        sets[row.name] = edits if row.transcript_id == transcript_id else edits.general()
    return sets


def drafts(db: Database, project: str, limit: int) -> list[Edits]:
    return [Edits.from_json(row.edits) for row in edit_sets.drafts(db, project, limit)]
