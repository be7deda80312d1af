"""Labels and resolutions go with their first bad step, and take their place in the review with them."""

from typing import TypeAlias

from sqlmodel import Session, select

from storage.references.rows import Moves, take
from storage.tables.review import AssignmentRow, ItemRow, Judgement, LabelRow, ResolutionRow, ReviewerRow

# A review, its transcript and the part to which a judgement has gone, with the reviewer unless it is a resolution.
Departure: TypeAlias = tuple[str, str, str, str | None]


def move_judgements(session: Session, moves: Moves) -> list[Departure]:
    """Each goes with its first bad step. Returns those that have left the transcript that their review drew."""
    departures: list[Departure] = []
    for label, move in take(session, LabelRow, "transcript", moves):
        own = move.of(label.step)
        label.transcript, label.step = own.new_id, own.message_ids.get(label.step or "", label.step)
        label.blind_step = own.message_ids.get(label.blind_step or "", label.blind_step)
        if not (kept := session.get(LabelRow, (label.reviewer, own.new_id))):
            session.add(label)
        elif _merged(kept, label):
            kept.sqlmodel_update(label.model_dump(exclude={"note"}))
        if own is not move:
            review = session.get_one(ReviewerRow, label.reviewer).review
            departures.append((review, move.new_id, own.new_id, label.reviewer))
    for resolution, move in take(session, ResolutionRow, "transcript", moves):
        own = move.of(resolution.step)
        resolution.transcript = own.new_id
        resolution.step = own.message_ids.get(resolution.step or "", resolution.step)
        if standing := session.get(ResolutionRow, (resolution.review, own.new_id)):
            _merged(standing, resolution)
        else:
            session.add(resolution)
        if own is not move:
            departures.append((resolution.review, move.new_id, own.new_id, None))
    return departures


def _merged(kept: Judgement, moved: Judgement) -> bool:
    """One person may have judged both parts of a run. A failure in either stands, and the note keeps the other answer.

    Returns whether `kept` has taken the answers of `moved`.
    """
    takes_over = moved.verdict is not None and kept.verdict != "fail"
    first, second = (moved, kept) if takes_over else (kept, moved)
    about_other = f"On a part that has since joined this run: {second.verdict or 'no verdict'}. {second.note}".strip()
    note = f"{first.note}\n{about_other}".strip() if second.verdict or second.note else first.note
    kept.sqlmodel_update(first.answers() | {"note": note})
    return takes_over


def move_items(session: Session, departures: list[Departure]) -> None:
    """A part that a judgement has gone to enters the review, in place of the drawn one if none is left on that."""
    for review, drawn, part, reviewer in departures:
        if (item := session.get(ItemRow, (review, drawn))) and not session.get(ItemRow, (review, part)):
            session.add(ItemRow.model_validate(item, update={"transcript": part, "known_as": part}))
        if reviewer and not session.get(LabelRow, (reviewer, drawn)):
            _reassign(session, reviewer, drawn, part)
        if reviewer and not session.get(AssignmentRow, (reviewer, part)):
            session.add(AssignmentRow(reviewer=reviewer, transcript=part))
    for review, drawn, part, _ in departures:
        reviewers = session.exec(select(ReviewerRow.id).filter_by(review=review)).all()
        labelled = any(session.get(LabelRow, (reviewer, drawn)) for reviewer in reviewers)
        resolved = session.get(ResolutionRow, (review, drawn))
        if not (labelled or resolved) and (item := session.get(ItemRow, (review, drawn))):
            for reviewer in reviewers:
                _reassign(session, reviewer, drawn, part)
            session.delete(item)
            session.flush()


def _reassign(session: Session, reviewer: str, old_id: str, new_id: str) -> None:
    if assignment := session.get(AssignmentRow, (reviewer, old_id)):
        session.merge(AssignmentRow(reviewer=reviewer, transcript=new_id, handed_out=assignment.handed_out))
        session.delete(assignment)
        session.flush()
