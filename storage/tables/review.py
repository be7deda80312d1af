"""Tables for review sessions, their labels, and the links that admit people to a shared studio."""

from typing import Any

from sqlalchemy import JSON, UniqueConstraint
from sqlmodel import Field, SQLModel

from storage.tables.columns import UserText


class ReviewRow(SQLModel, table=True):
    __tablename__ = "reviews"
    __table_args__ = (UniqueConstraint("project", "name"),)

    id: str = Field(primary_key=True)
    project: str = Field(sa_type=UserText)
    name: str = Field(sa_type=UserText)
    draw: str
    seed: int
    scope: str = Field(sa_type=UserText)  # the filter that it was drawn from, in words
    population: int
    created_at: float
    last_imported: int = 0  # the highest pk of a transcript at that time
    selective: bool = False  # chosen by outcome, by finding or by hand, so that its counts estimate nothing
    # The filter's conditions on what happens in a run. Two sessions are tested against each other only if these agree.
    conditions: dict[str, str] = Field(default_factory=dict, sa_type=JSON)
    is_copy: bool = False  # opened from a bundle, so its labels have to be sent to the host


class ItemRow(SQLModel, table=True):
    __tablename__ = "review_items"

    review: str = Field(primary_key=True, foreign_key="reviews.id", ondelete="CASCADE")
    transcript: str = Field(primary_key=True, foreign_key="transcripts.id", ondelete="CASCADE", index=True)
    position: int
    readers: int
    known_as: str  # its id in the studio that drew the session, which differs in a copy opened from a bundle


class ReviewerRow(SQLModel, table=True):
    __tablename__ = "reviewers"

    id: str = Field(primary_key=True)
    review: str = Field(foreign_key="reviews.id", ondelete="CASCADE", index=True)
    position: int
    name: str = Field(sa_type=UserText)
    away: bool = False
    invited: bool = False  # has had a link, so that a revoked one is not replaced unasked


class AssignmentRow(SQLModel, table=True):
    __tablename__ = "review_assignments"

    reviewer: str = Field(primary_key=True, foreign_key="reviewers.id", ondelete="CASCADE")
    transcript: str = Field(primary_key=True, foreign_key="transcripts.id", ondelete="CASCADE", index=True)
    handed_out: bool = False  # in a bundle, where the studio cannot see whether it has been begun


class CauseRow(SQLModel, table=True):
    """Shared by a project's sessions, so that they can be compared."""

    __tablename__ = "causes"

    pk: int = Field(default=None, primary_key=True)
    project: str = Field(sa_type=UserText, index=True)
    name: str = Field(sa_type=UserText)
    kind: str | None = None  # whose fault it is: "interface", "model" or "outside"
    advice: str = ""
    former_names: list[str] = Field(default_factory=list, sa_type=JSON)
    merged_into: int | None = None  # labels keep their own cause, so a merge can be undone


class Judgement(SQLModel):
    verdict: str | None = None  # "pass" or "fail"
    step: str | None = None  # the first bad message, as one of `Run.message_ids`
    newcomer: str | None = None  # "yes", "no" or "unsure"
    cause: int | None = None
    tool: str = Field(default="", sa_type=UserText)
    note: str = Field(default="", sa_type=UserText)

    def answers(self) -> dict[str, Any]:
        """Without whose they are, and on what."""
        return self.model_dump(include=set(Judgement.model_fields))


class LabelRow(Judgement, table=True):
    __tablename__ = "labels"

    reviewer: str = Field(primary_key=True, foreign_key="reviewers.id", ondelete="CASCADE")
    transcript: str = Field(primary_key=True, foreign_key="transcripts.id", ondelete="CASCADE", index=True)
    state: str = "draft"  # or "deferred", "done"
    own_cause: int | None = None  # the reviewer's, if the host has grouped the note under another
    answered_at: float | None = None
    # What the reviewer had said when the other labels and the outcome were first shown to them.
    blind_verdict: str | None = None
    blind_step: str | None = None

    def answers_and_state(self) -> dict[str, Any]:
        return self.answers() | {"state": self.state}


class ResolutionRow(Judgement, table=True):
    __tablename__ = "resolutions"

    review: str = Field(primary_key=True, foreign_key="reviews.id", ondelete="CASCADE")
    transcript: str = Field(primary_key=True, foreign_key="transcripts.id", ondelete="CASCADE", index=True)


class FixRow(SQLModel, table=True):
    __tablename__ = "fixes"

    review: str = Field(primary_key=True, foreign_key="reviews.id", ondelete="CASCADE")
    cause: int = Field(primary_key=True, foreign_key="causes.pk")
    plan: str = Field(default="", sa_type=UserText)
    owner: str = Field(default="", sa_type=UserText)
    status: str = "open"


class LinkRow(SQLModel, table=True):
    __tablename__ = "links"

    token_hash: str = Field(primary_key=True)
    reviewer: str | None = Field(foreign_key="reviewers.id", ondelete="CASCADE", index=True)  # None for the host
