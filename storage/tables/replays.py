"""Tables for experiments, their samples, and saved suites."""

from typing import Any

from sqlalchemy import DDL, JSON, ForeignKeyConstraint, event
from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText

SAMPLE_KEY = ("experiment", "position", "arm", "number")


class ExperimentRow(SQLModel, table=True):
    __tablename__ = "experiments"

    id: str = Field(primary_key=True)
    project: str = Field(sa_type=UserText, index=True)
    kind: str
    label: str = Field(sa_type=UserText)
    fingerprint: str = Field(index=True)  # equal for experiments that send the same requests
    created_at: float
    design: dict[str, Any] = Field(sa_type=JSON)
    destination: str = Field(sa_type=UserText)
    version: str  # of the tools, system prompt and model that it sends
    changes: list[dict[str, Any]] = Field(sa_type=JSON)
    max_cost: float
    max_tokens: int
    stop_requested: bool = False
    halted: str | None = Field(default=None, sa_type=UserText)  # why it stopped short
    headline: dict[str, Any] | None = Field(default=None, sa_type=JSON)  # for lists; None until worked out
    deleted_cases: int = 0  # those that went with their transcripts


class CaseRow(SQLModel, table=True):
    """A decision that an experiment samples, or a labelled request, which may have been made from a transcript."""

    __tablename__ = "experiment_cases"

    experiment: str = Field(primary_key=True, foreign_key="experiments.id", ondelete="CASCADE")
    position: int = Field(primary_key=True)
    transcript: str | None = Field(foreign_key="transcripts.id", ondelete="CASCADE", index=True)
    step: str  # empty for a labelled request
    requests: str  # a digest of what its arms send
    case: dict[str, Any] = Field(sa_type=JSON)


class SampleRow(SQLModel, table=True):
    __tablename__ = "experiment_samples"
    __table_args__ = (
        ForeignKeyConstraint(
            ["experiment", "position"], ["experiment_cases.experiment", "experiment_cases.position"], ondelete="CASCADE"
        ),
    )

    experiment: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    arm: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    summary: dict[str, Any] = Field(sa_type=JSON)
    branch: str | None = Field(default=None, foreign_key="transcripts.id", ondelete="SET NULL", index=True)
    journal: bytes  # every reply and result so far, compressed


class BorrowedRow(SQLModel, table=True):
    """A transcript that a sample borrowed a tool result from."""

    __tablename__ = "borrowed_results"
    __table_args__ = (
        ForeignKeyConstraint(SAMPLE_KEY, [f"experiment_samples.{name}" for name in SAMPLE_KEY], ondelete="CASCADE"),
    )

    experiment: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    arm: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    transcript: str = Field(primary_key=True, foreign_key="transcripts.id", ondelete="CASCADE", index=True)


class SuiteCaseRow(SQLModel, table=True):
    __tablename__ = "suite_cases"

    project: str = Field(primary_key=True, sa_type=UserText)
    suite: str = Field(primary_key=True, sa_type=UserText)
    key: str = Field(primary_key=True)
    position: int
    transcript: str | None = Field(foreign_key="transcripts.id", ondelete="CASCADE", index=True)
    line: dict[str, Any] = Field(sa_type=JSON)
    step: str | None = None  # the decision of that transcript which it was made from


# An experiment's edits can quote its transcripts, so it goes with the last of them.
# A change that was made to only some decisions can quote the one that goes.
_WITH_ITS_CASES = """
CREATE TRIGGER experiment_follows_cases AFTER DELETE ON experiment_cases BEGIN
  UPDATE experiments SET headline = NULL, deleted_cases = deleted_cases + 1, changes = (
    SELECT json_group_array(json(value)) FROM json_each(changes) WHERE json_extract(value, '$.decisions') IS NULL
  ) WHERE id = old.experiment;
  DELETE FROM experiments
    WHERE id = old.experiment AND NOT EXISTS (SELECT 1 FROM experiment_cases WHERE experiment = old.experiment);
END
"""
event.listen(SQLModel.metadata.tables["experiment_cases"], "after_create", DDL(_WITH_ITS_CASES))  # type: ignore[no-untyped-call]
