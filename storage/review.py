"""Review sessions: who reads what, and what they said."""

import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from sqlmodel import Session, case, col, delete, func, select, update

from storage import findings, listing, review_causes
from storage.changes import Change
from storage.model import StudioError
from storage.review_causes import Causes, folded
from storage.sqlite.database import Database, insert_all
from storage.sqlite.search import one_of
from storage.tables.results import FindingRow
from storage.tables.review import (
    AssignmentRow,
    FixRow,
    ItemRow,
    Judgement,
    LabelRow,
    ResolutionRow,
    ReviewerRow,
    ReviewRow,
)
from storage.tables.transcripts import TranscriptRow
from storage.transcripts import NotFound

Assignment: TypeAlias = tuple[str, str]  # a reviewer's id and a transcript's
Dealer: TypeAlias = Callable[["Review"], set[Assignment]]


class Candidate(NamedTuple):
    id: str
    outcome: str | None
    rule: str | None  # of its gravest finding


@dataclass(frozen=True)
class Review:
    """A session as it stood at one moment."""

    row: ReviewRow
    items: dict[str, ItemRow]  # by transcript, in reading order
    reviewers: dict[str, ReviewerRow]
    dealt: set[Assignment]
    labels: dict[Assignment, LabelRow]  # unfinished ones too
    resolutions: dict[str, ResolutionRow]
    causes: Causes
    fixes: dict[int, FixRow]
    handed_out: frozenset[Assignment] = frozenset()

    @cached_property
    def answers(self) -> dict[str, list[LabelRow]]:
        """The finished labels of each transcript that has any, in reading order."""
        found = defaultdict(list)
        for label in sorted(self.labels.values(), key=lambda label: self.reviewers[label.reviewer].position):
            if label.state == "done":
                found[label.transcript].append(label)
        return {transcript: found[transcript] for transcript in self.items if transcript in found}

    def is_done(self, assignment: Assignment) -> bool:
        return assignment in self.labels and self.labels[assignment].state == "done"

    def label(self, assignment: Assignment) -> LabelRow:
        """Blank if it has not been begun."""
        return self.labels.get(assignment) or LabelRow(reviewer=assignment[0], transcript=assignment[1])

    def queue(self, reviewer: str) -> list[str]:
        return [transcript for transcript in self.items if (reviewer, transcript) in self.dealt]

    def fix_of(self, cause: int) -> FixRow | None:
        """Its own or, failing that, the fix of a cause that was merged into it."""
        merged = (fix for pk, fix in self.fixes.items() if self.causes.name(pk) == self.causes.name(cause))
        return self.fixes.get(cause) or next(merged, None)

    def reviewer_named(self, name: str) -> ReviewerRow | None:
        return next((row for row in self.reviewers.values() if folded(row.name) == folded(name)), None)


def new_id() -> str:
    return secrets.token_hex(6)


def candidates(db: Database, wanted: listing.Filter, since: ReviewRow | None) -> list[Candidate]:
    """The transcripts that the filter admits, of those imported after the session `since` was drawn."""
    gravity = case((col(FindingRow.severity) == "error", 0), else_=1)
    gravest = (
        select(FindingRow.rule)
        .where(FindingRow.transcript == TranscriptRow.pk, FindingRow.severity != "note")
        .where(findings.is_active(wanted.project))
        .order_by(gravity, col(FindingRow.position))
        .limit(1)
    )
    with db.read() as session:
        query = select(TranscriptRow.id, TranscriptRow.outcome, gravest.scalar_subquery())
        query = query.where(TranscriptRow.pk > (since.last_imported if since else 0))
        return [Candidate(*found) for found in session.exec(query.where(*listing.conditions(session, wanted)))]


def outcomes(db: Database, project: str) -> Counter[str | None]:
    """How many of a project's transcripts have each outcome."""
    query = select(TranscriptRow.outcome, func.count()).group_by(TranscriptRow.outcome)
    with db.read() as session:
        return Counter(dict(session.exec(query.where(*listing.conditions(session, listing.Filter(project)))).all()))


def count_labels(db: Database, transcripts: Iterable[str]) -> int:
    with db.read() as session:
        return session.exec(select(func.count()).where(col(LabelRow.transcript).in_(one_of(transcripts)))).one()


def sessions(db: Database, project: str | None = None) -> list[ReviewRow]:
    """Newest first; of every project if none is named."""
    query = select(ReviewRow).order_by(col(ReviewRow.created_at).desc())
    with db.read() as session:
        return list(session.exec(query if project is None else query.filter_by(project=project)))


class Period(NamedTuple):
    first: float
    last: float


def periods(db: Database) -> dict[str, tuple[Period | None, Period]]:
    """For each session: when its runs were made, if every log says so, and their places in the order of import."""
    made, imported = col(TranscriptRow.started_at), col(TranscriptRow.pk)
    figures = (func.count(made) == func.count(), func.min(made), func.max(made), func.min(imported), func.max(imported))
    query = select(ItemRow.review).add_columns(*figures).join(TranscriptRow).group_by(ItemRow.review)
    with db.read() as session:
        return {
            review: (Period(first, last) if is_timed else None, Period(*places))
            for review, is_timed, first, last, *places in session.connection().execute(query)
        }


def holding(db: Database, transcripts: Iterable[str]) -> list[Review]:
    query = select(ItemRow.review).distinct().where(col(ItemRow.transcript).in_(one_of(transcripts)))
    with db.read() as session:
        return [_load(session, review_id) for review_id in session.exec(query).all()]


def find(db: Database, project: str, name: str) -> Review:
    known = sessions(db, project)
    if found := next((row for row in known if folded(row.name) == folded(name)), None):
        return load(db, found.id)
    names = ", ".join(row.name for row in known[:10]) or "none; `studio review create` makes one"
    raise NotFound(f"The project {project!r} has no review session {name!r}. It has: {names}.")


def load(db: Database, review_id: str) -> Review:
    with db.read() as session:
        return _load(session, review_id)


def _load(session: Session, review_id: str) -> Review:
    if not (row := session.get(ReviewRow, review_id)):
        raise NotFound("This review session has been deleted.")
    items = session.exec(select(ItemRow).filter_by(review=row.id).order_by(col(ItemRow.position)))
    people = session.exec(select(ReviewerRow).filter_by(review=row.id).order_by(col(ReviewerRow.position)))
    reviewers = {reviewer.id: reviewer for reviewer in people}
    dealt = select(AssignmentRow.reviewer, AssignmentRow.transcript, AssignmentRow.handed_out)
    assignments = session.exec(dealt.where(col(AssignmentRow.reviewer).in_(reviewers))).all()
    labels = session.exec(select(LabelRow).where(col(LabelRow.reviewer).in_(reviewers)))
    return Review(
        row,
        {item.transcript: item for item in items},
        reviewers,
        {(reviewer, transcript) for reviewer, transcript, _ in assignments},
        {(label.reviewer, label.transcript): label for label in labels},
        {found.transcript: found for found in session.exec(select(ResolutionRow).filter_by(review=row.id))},
        review_causes.read(session, row.project),
        {fix.cause: fix for fix in session.exec(select(FixRow).filter_by(review=row.id))},
        frozenset((reviewer, transcript) for reviewer, transcript, handed_out in assignments if handed_out),
    )


def create(db: Database, row: ReviewRow, items: Sequence[ItemRow], names: Iterable[str], deal: Dealer) -> Review:
    with db.write() as session:
        taken = session.exec(select(ReviewRow.name).filter_by(project=row.project))
        if folded(row.name) in map(folded, taken):
            raise StudioError(f"There is already a review session {row.name!r}. Choose another name.")
        row.last_imported = session.exec(select(func.max(TranscriptRow.pk))).one() or 0
        session.add(row)
        session.flush()
        insert_all(session, ItemRow, [item.model_dump() for item in items])
        return _regroup(session, row.id, dict.fromkeys(names, False), deal)


def extend(db: Database, items: Iterable[ItemRow]) -> None:
    with db.write() as session:
        insert_all(session, ItemRow, [item.model_dump() for item in items])


def regroup(db: Database, review_id: str, away: dict[str, bool], deal: Dealer) -> Review:
    """Adds the named people or sets whether they are away, and deals again, with no label saved in between."""
    with db.write() as session:
        return _regroup(session, review_id, away, deal)


def _regroup(session: Session, review_id: str, away: dict[str, bool], deal: Dealer) -> Review:
    review = _load(session, review_id)
    for name, is_away in away.items():
        reviewer = review.reviewer_named(name)
        if not reviewer:
            reviewer = ReviewerRow(id=new_id(), review=review_id, position=len(review.reviewers), name=name)
            review.reviewers[reviewer.id] = reviewer
            session.add(reviewer)
        reviewer.away = is_away
    session.flush()
    session.exec(delete(AssignmentRow).where(col(AssignmentRow.reviewer).in_(review.reviewers)))
    dealt = deal(review)
    _assign(session, dealt & review.handed_out, handed_out=True)
    _assign(session, dealt - review.handed_out)
    return _load(session, review_id)


def _assign(session: Session, assignments: Iterable[Assignment], *, handed_out: bool = False) -> None:
    rows = [{"reviewer": reviewer, "transcript": id, "handed_out": handed_out} for reviewer, id in assignments]
    insert_all(session, AssignmentRow, rows)


def hand_out(db: Database, reviewer_id: str, transcripts: Iterable[str]) -> None:
    own = update(AssignmentRow).filter_by(reviewer=reviewer_id)
    with db.write() as session:
        session.exec(own.where(col(AssignmentRow.transcript).in_(one_of(transcripts))).values(handed_out=True))


def remove(db: Database, review_id: str) -> None:
    with db.write() as session:
        session.exec(delete(ReviewRow).filter_by(id=review_id))
    db.empty_log()


def reviewer(db: Database, reviewer_id: str) -> ReviewerRow:
    with db.read() as session:
        if found := session.get(ReviewerRow, reviewer_id):
            return found
    raise NotFound("This review session has been deleted.")


def holds(db: Database, reviewer_id: str, transcript: str) -> bool:
    """Whether the transcript is in the reviewer's session."""
    with db.read() as session:
        return bool(_in_session(session, [reviewer_id], [transcript]))


def _in_session(session: Session, reviewers: Iterable[str], transcripts: Iterable[str]) -> set[Assignment]:
    """Each of the reviewers with each of the transcripts that is in their session."""
    query = select(ReviewerRow.id, ItemRow.transcript).where(ReviewerRow.review == ItemRow.review)
    query = query.where(col(ReviewerRow.id).in_(one_of(reviewers)), col(ItemRow.transcript).in_(one_of(transcripts)))
    return {(reviewer, transcript) for reviewer, transcript in session.exec(query)}


def label(db: Database, assignment: Assignment) -> LabelRow | None:
    with db.read() as session:
        return session.get(LabelRow, assignment)


def change_labels(
    db: Database, review_id: str, labels: Mapping[Assignment, Change], resolutions: Mapping[str, Change] | None = None
) -> None:
    """All or none. `resolutions` are by transcript."""
    reviewers, transcripts = {reviewer for reviewer, _ in labels}, {transcript for _, transcript in labels}
    earlier = select(LabelRow).where(
        col(LabelRow.reviewer).in_(one_of(reviewers)), col(LabelRow.transcript).in_(one_of(transcripts))
    )
    with db.write() as session:
        known = {(row.reviewer, row.transcript): row for row in session.exec(earlier)}
        # A transcript may have been deleted meanwhile.
        assignments = _in_session(session, reviewers, transcripts) & labels.keys()
        for reviewer, transcript in assignments:
            change = labels[reviewer, transcript]
            stored = known.get((reviewer, transcript)) or LabelRow(reviewer=reviewer, transcript=transcript)
            change.apply(stored, "The label")
            if "cause" in change.new:
                stored.own_cause = None
            if stored.state == "done" and stored.answered_at is None:
                stored.answered_at = time.time()
            session.add(stored)
        _assign(session, assignments)
        for transcript, change in (resolutions or {}).items():
            if session.get(ItemRow, (review_id, transcript)):
                resolution = session.get(ResolutionRow, (review_id, transcript))
                resolution = resolution or ResolutionRow(review=review_id, transcript=transcript)
                change.apply(resolution, "The resolution")
                session.add(resolution)


def resolve(db: Database, review_id: str, transcript: str, chosen: Judgement, seen: Judgement | None = None) -> None:
    """`seen` is the resolution that the user was looking at, if there was one."""
    change_labels(db, review_id, {}, {transcript: Change(chosen.answers(), (seen or Judgement()).answers())})


def mark_revealed(db: Database, assignment: Assignment) -> bool:
    """False unless the reviewer has answered."""
    with db.write() as session:
        stored = session.get(LabelRow, assignment)
        if not stored or stored.state != "done":
            return False
        if stored.blind_verdict is None:
            stored.blind_verdict, stored.blind_step = stored.verdict, stored.step
        return True


def reopen(db: Database, seen: ResolutionRow) -> None:
    with db.write() as session:
        if stored := session.get(ResolutionRow, (seen.review, seen.transcript)):
            Change({}, seen.answers()).apply(stored, "The resolution")
            session.delete(stored)


def group(db: Database, judgements: Iterable[tuple[LabelRow | ResolutionRow, Change]]) -> None:
    """Changes the causes of notes for the host, all or none, and remembers those that their reviewers chose."""
    with db.write() as session:
        for one, change in judgements:
            owner = one.reviewer if isinstance(one, LabelRow) else one.review
            if stored := session.get(type(one), (owner, one.transcript)):
                if isinstance(stored, LabelRow):
                    own = stored.own_cause or change.was["cause"]
                    stored.own_cause = None if change.new["cause"] in (None, own) else own  # None after an undo
                change.apply(stored, "The cause of a note")


def change_fix(db: Database, shown: FixRow, change: Change) -> None:
    """A fix that is not stored yet starts as `shown`."""
    with db.write() as session:
        stored = session.get(FixRow, (shown.review, shown.cause)) or FixRow(**shown.model_dump())
        change.apply(stored, "The fix")
        session.add(stored)


def add_fix(db: Database, fix: FixRow) -> None:
    """A stored one is left as it is."""
    change_fix(db, fix, Change({}, {}))
