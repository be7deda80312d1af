"""Keeps labels, replays, tests and edits pointing at the same steps when a transcript grows or joins another."""

from sqlmodel import Session, SQLModel, col, select, update

from storage.model import JsonObject, Origin
from storage.packing import compress, decompress, origin_in, with_origin
from storage.prepared import Move
from storage.tables.edit_sets import DraftRow, EditSetRow
from storage.tables.entries import EntriesRow
from storage.tables.replays import CaseRow, ExperimentRow, SuiteCaseRow
from storage.tables.results import DismissalRow
from storage.tables.review import ItemRow, Judgement, LabelRow, ResolutionRow
from storage.tables.transcripts import DocumentRow, TranscriptRow


def follow(session: Session, move: Move) -> None:
    """Afterwards nothing that a user made points at the old transcript."""
    old, new = (session.exec(select(TranscriptRow).filter_by(id=name)).one() for name in (move.old_id, move.new_id))
    _move_labels(session, move)
    _move_replays(session, move)
    _move_edits(session, move)
    _move_dismissals(session, move, old.pk, new.pk)
    session.flush()
    if old is not new:
        for table in SQLModel.metadata.tables.values():
            for key in table.foreign_keys:
                if key.target_fullname == "transcripts.id":
                    repointed = update(table).where(key.parent == old.id).values({key.parent: new.id})
                    session.exec(repointed.prefix_with("OR IGNORE"))
        session.exec(update(EntriesRow).filter_by(transcript=old.pk, is_source=False).values(transcript=new.pk))
    session.expire_all()


def _move_labels(session: Session, move: Move) -> None:
    for label in session.exec(select(LabelRow).filter_by(transcript=move.old_id)).all():
        label.blind_step = move.message_ids.get(label.blind_step or "", label.blind_step)
        kept = session.get(LabelRow, (label.reviewer, move.new_id))
        if _moved_into(kept, label, move) and kept:
            kept.sqlmodel_update(label.model_dump(exclude={"transcript", "note"}))
    for resolution in session.exec(select(ResolutionRow).filter_by(transcript=move.old_id)).all():
        _moved_into(session.get(ResolutionRow, (resolution.review, move.new_id)), resolution, move)
    for item in session.exec(select(ItemRow).filter_by(transcript=move.old_id)).all():
        if other := session.get(ItemRow, (item.review, move.new_id)):
            other.readers = max(other.readers, item.readers)


def _moved_into(kept: Judgement | None, moved: Judgement, move: Move) -> bool:
    """One person may have judged both parts of a run. A failure in either stands, and the note keeps the other answer.

    Returns whether `kept` has taken the answers of `moved`.
    """
    moved.step = move.message_ids.get(moved.step or "", moved.step)
    if kept is None or kept is moved:
        return False
    takes_over = moved.verdict is not None and kept.verdict != "fail"
    first, second = (moved, kept) if takes_over else (kept, moved)
    about_other = f"On a part that has since joined this run: {second.verdict or 'no verdict'}. {second.note}".strip()
    note = f"{first.note}\n{about_other}".strip() if second.verdict or second.note else first.note
    kept.sqlmodel_update(first.answers() | {"note": note})
    return takes_over


def _move_replays(session: Session, move: Move) -> None:
    cases = session.exec(select(CaseRow).filter_by(transcript=move.old_id)).all()
    for case in cases:
        case.step = move.steps.get(case.step, case.step)
    for experiment in (session.get_one(ExperimentRow, name) for name in {case.experiment for case in cases}):
        experiment.design = experiment.design | {"edits": _moved_edits(experiment.design.get("edits", {}), move)}
    for test in session.exec(select(SuiteCaseRow).filter_by(transcript=move.old_id)).all():
        test.step = move.steps.get(test.step or "", test.step)
    branches = select(TranscriptRow, DocumentRow).join(DocumentRow).where(col(TranscriptRow.origin_id) == move.old_id)
    for branch, document in session.exec(branches).all():
        text = decompress(document.content)
        if origin := origin_in(text):
            document.content = compress(
                with_origin(text, Origin(move.new_id, move.steps.get(origin.step, origin.step)))
            )
            branch.revision += 1


def _move_edits(session: Session, move: Move) -> None:
    for saved in session.exec(select(EditSetRow).filter_by(transcript_id=move.old_id)).all():
        saved.edits = _moved_edits(saved.edits, move)
    if draft := session.get(DraftRow, move.old_id):
        draft.edits, draft.replaced = _moved_edits(draft.edits, move), [_moved_edits(e, move) for e in draft.replaced]
        if (kept := session.get(DraftRow, move.new_id)) and kept is not draft:  # the editor can bring these back
            kept.replaced = [*kept.replaced, draft.edits]


def _moved_edits(edits: JsonObject, move: Move) -> JsonObject:
    """Edits name a message by its index, and a result as `index` or `index.nth`."""

    def moved(place: str) -> str:
        index, dot, nth = place.partition(".")
        return f"{move.messages.get(int(index), index)}{dot}{nth}"

    placed = {name: edits[name] for name in ("messages", "results") if name in edits}
    return edits | {name: {moved(place): edit for place, edit in each.items()} for name, each in placed.items()}


def _move_dismissals(session: Session, move: Move, old_pk: int, new_pk: int) -> None:
    """A finding's key ends in the index of its first evidence."""
    dismissals = session.exec(select(DismissalRow).filter_by(transcript=old_pk)).all()
    for dismissal in dismissals:
        session.delete(dismissal)
    session.flush()
    for finding, _, index in [dismissal.key.rpartition(":") for dismissal in dismissals]:
        moved = move.messages.get(int(index), index) if index.isdecimal() else index
        session.merge(DismissalRow(transcript=new_pk, key=f"{finding}:{moved}"))
