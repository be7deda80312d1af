"""Tables of named edit sets, and of the editor's drafts."""

from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText


class EditSetRow(SQLModel, table=True):
    __tablename__ = "edit_sets"

    project: str = Field(primary_key=True, sa_type=UserText)
    name: str = Field(primary_key=True, sa_type=UserText)
    # An edited prompt or message is mostly the transcript's own text, so it goes when that transcript does.
    transcript_id: str = Field(foreign_key="transcripts.id", ondelete="CASCADE", index=True)
    edits: dict[str, Any] = Field(sa_type=JSON)


class DraftRow(SQLModel, table=True):
    __tablename__ = "edit_drafts"

    transcript_id: str = Field(primary_key=True, foreign_key="transcripts.id", ondelete="CASCADE")
    edits: dict[str, Any] = Field(sa_type=JSON)
    unreadable: dict[str, list[str]] = Field(sa_type=JSON)  # by field: JSON that is half typed, and its fault
    changed_at: float
    replaced: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)  # earlier edits, to bring back
    form: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)  # what the fields beside Send were set to
