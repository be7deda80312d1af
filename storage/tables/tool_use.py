"""Tables for how each transcript used its tools."""

from sqlalchemy import DDL, Index, event
from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText


class SubjectRow(SQLModel, table=True):
    """Something that transcripts have in common, such as a version of a tool. See `tool_use.Subject`."""

    __tablename__ = "tool_subjects"
    __table_args__ = (Index("tool_subjects_by_name", "project", "replay", "kind", "version", "name", unique=True),)

    pk: int = Field(primary_key=True)
    project: str = Field(sa_type=UserText)
    replay: bool  # replay branches are kept apart, because measures leave them out
    kind: str
    name: str = Field(sa_type=UserText)
    version: str
    detail: str = Field(sa_type=UserText)


class ToolUseRow(SQLModel, table=True):
    """Ordered by subject, so that adding up a subject's rows is one scan with no join or sort."""

    __tablename__ = "tool_uses"
    __table_args__ = ({"sqlite_with_rowid": False},)

    subject: int = Field(primary_key=True, foreign_key="tool_subjects.pk")
    transcript: int = Field(primary_key=True, foreign_key="transcripts.pk", ondelete="CASCADE", index=True)
    decisions: int
    calls: int
    errors: int
    checked: int
    invalid: int
    carried_tokens: int
    carried_usd: float | None
    sizes: str | None  # the tokens of each result, with commas between


# Subjects hold tool names, so each goes with the last transcript that used it.
_DROP_UNUSED_SUBJECT = """
CREATE TRIGGER drop_unused_subject AFTER DELETE ON tool_uses
WHEN NOT EXISTS (SELECT 1 FROM tool_uses WHERE subject = old.subject)
BEGIN DELETE FROM tool_subjects WHERE pk = old.subject; END
"""
event.listen(SQLModel.metadata.tables["tool_uses"], "after_create", DDL(_DROP_UNUSED_SUBJECT))  # type: ignore[no-untyped-call]
