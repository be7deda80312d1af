"""Tables for what the analysis of each transcript gave, and for what users have said about it."""

from sqlalchemy import DDL, event
from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText


class ResultSetRow(SQLModel, table=True):
    """A `scans.ResultSet`. Transcripts share them, so a scanner that finds nothing adds no row."""

    __tablename__ = "result_sets"

    key: int = Field(primary_key=True)  # a hash of the content
    content: str


class ScanRow(SQLModel, table=True):
    """A transcript's results hold only while it is at this revision."""

    __tablename__ = "scans"

    transcript: int = Field(primary_key=True, foreign_key="transcripts.pk", ondelete="CASCADE")
    revision: int
    result_set: int = Field(foreign_key="result_sets.key", index=True)


class CostsRow(SQLModel, table=True):
    __tablename__ = "costs"

    transcript: int = Field(primary_key=True, foreign_key="transcripts.pk", ondelete="CASCADE")
    content: bytes


class FindingRow(SQLModel, table=True):
    __tablename__ = "findings"
    __table_args__ = ({"sqlite_with_rowid": False},)

    transcript: int = Field(primary_key=True, foreign_key="transcripts.pk", ondelete="CASCADE")
    position: int = Field(primary_key=True)
    key: str = Field(sa_type=UserText)
    rule: str = Field(index=True)
    severity: str
    tool: str = Field(sa_type=UserText)  # empty if none
    repeats: int
    wasted_tokens: int
    wasted_usd: float | None
    detail: str  # JSON: its message, tool, decisions, evidence and wasted decisions


class AddedRuleRow(SQLModel, table=True):
    """A user's own rule, described so that a process without its code can show its findings."""

    __tablename__ = "added_rules"
    __table_args__ = ({"sqlite_with_rowid": False},)

    project: str = Field(primary_key=True, sa_type=UserText)
    id: str = Field(primary_key=True)
    title: str = Field(sa_type=UserText)
    severity: str
    looks_for: str = Field(sa_type=UserText)
    why: str = Field(sa_type=UserText)
    fix: str = Field(sa_type=UserText)


class DismissalRow(SQLModel, table=True):
    __tablename__ = "dismissals"

    transcript: int = Field(primary_key=True, foreign_key="transcripts.pk", ondelete="CASCADE")
    key: str = Field(primary_key=True, sa_type=UserText)


class MuteRow(SQLModel, table=True):
    __tablename__ = "mutes"

    project: str = Field(primary_key=True, sa_type=UserText)
    rule: str = Field(primary_key=True)
    tool: str = Field(primary_key=True, sa_type=UserText)


# A reason can quote a transcript, so each result set goes with the last transcript that used it.
_DROP_UNUSED_RESULT_SET = """
CREATE TRIGGER drop_unused_result_set AFTER DELETE ON scans
WHEN NOT EXISTS (SELECT 1 FROM scans WHERE result_set = old.result_set)
BEGIN DELETE FROM result_sets WHERE key = old.result_set; END
"""
event.listen(SQLModel.metadata.tables["scans"], "after_create", DDL(_DROP_UNUSED_RESULT_SET))  # type: ignore[no-untyped-call]
