"""Tables for how each transcript used its tools."""

from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText


class ToolUseRow(SQLModel, table=True):
    __tablename__ = "tool_uses"
    __table_args__ = ({"sqlite_with_rowid": False},)

    transcript: int = Field(primary_key=True, foreign_key="transcripts.pk", ondelete="CASCADE")
    tool: str = Field(primary_key=True, sa_type=UserText)
    calls: int
