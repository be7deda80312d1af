"""How each transcript used its tools, kept so that measures across transcripts need no bodies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select

from storage.database import Database, insert_all
from storage.tables.tool_use import ToolUseRow
from storage.tables.transcripts import TranscriptRow


@dataclass(frozen=True, slots=True)
class ToolProfile:
    calls: Mapping[str, int]


def replace(session: Session, profiles: Sequence[tuple[int, ToolProfile]]) -> None:
    """Writes the profile of each transcript, named by its `pk`, in place of any earlier one."""
    session.exec(delete(ToolUseRow).where(col(ToolUseRow.transcript).in_([pk for pk, _ in profiles])))
    rows = [
        {"transcript": pk, "tool": tool, "calls": calls}
        for pk, profile in profiles
        for tool, calls in profile.calls.items()
    ]
    insert_all(session, ToolUseRow, rows)


def calls_tool(tool: str) -> ColumnElement[bool]:
    """A condition on `TranscriptRow`."""
    return col(TranscriptRow.pk).in_(select(ToolUseRow.transcript).where(ToolUseRow.tool == tool))


def called_tools(db: Database, project: str) -> list[str]:
    with db.read() as session:
        query = select(ToolUseRow.tool).distinct().join(TranscriptRow).where(TranscriptRow.project == project)
        return sorted(session.exec(query))
