"""Named sets of edits, and edited tools in the form that goes into the user's code."""

from collections.abc import Iterable
from dataclasses import replace

from importers import wire
from storage import edit_sets
from storage.model import Api, JsonObject, StudioError, ToolSpec
from storage.sqlite.database import Database
from storage.tables.edit_sets import EditSetRow
from storage.tables.transcripts import TranscriptRow
from studio.replay.edits.model import Edits
from studio.replay.planning.schemas import standard_schema

remove = edit_sets.remove


def save(db: Database, row: TranscriptRow, name: str, edits: Edits) -> None:
    if not name.strip():
        raise StudioError("Give the edits a name.")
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


def definitions(tools: Iterable[ToolSpec], recorded: Api, api: Api) -> list[JsonObject]:
    """The value of `tools` in a request to `api`. Tools that only a provider can define are left out."""
    functions = [tool for tool in tools if tool.kind == "function"]
    if recorded != api and wire.WIRES[recorded].TOOL_RULES.own_schema_dialect:
        functions = [replace(tool, parameters=standard_schema(tool.parameters)) for tool in functions]
    request = wire.WIRES[api].with_tools({}, functions)
    entries: list[JsonObject] = request.get("toolConfig", request)["tools"]
    return entries
