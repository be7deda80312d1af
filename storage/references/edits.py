"""Saved edits and drafts go with the messages that they change."""

from sqlmodel import Session

from storage.model import JsonObject
from storage.prepared import Move
from storage.references.rows import Moves, rows_of, take
from storage.tables.edit_sets import DraftRow, EditSetRow

_PLACED_EDITS = ("messages", "results")


def move_edits(session: Session, moves: Moves) -> None:
    for saved, move in rows_of(session, EditSetRow, "transcript_id", moves):
        (saved.transcript_id, saved.edits), *others = _edits_by_part(saved.edits, move).items()
        for part, edits in others:
            session.merge(
                EditSetRow(project=saved.project, name=f"{saved.name} ({part})", transcript_id=part, edits=edits)
            )
    for draft, move in take(session, DraftRow, "transcript_id", moves):
        current, earlier = _edits_by_part(draft.edits, move), [_edits_by_part(each, move) for each in draft.replaced]
        for part in set(current).union(*earlier):
            edits, replaced = current.get(part, {}), [each[part] for each in earlier if part in each]
            if kept := session.get(DraftRow, part):  # the editor can bring these back
                kept.replaced = [*kept.replaced, *replaced, *filter(None, [edits])]
            else:
                moved = {"transcript_id": part, "edits": edits, "replaced": replaced}
                session.add(DraftRow.model_validate(draft, update=moved))


def _edits_by_part(edits: JsonObject, move: Move) -> dict[str, JsonObject]:
    """They go where the last edited message has gone. Edits to messages which that part lacks go to their own."""
    edited = [_index(place) for name in _PLACED_EDITS for place in edits.get(name, ())]
    main = move.of(max(edited, default=None))
    owners = {index: main if index in main.messages else move.of(index) for index in edited}
    by_part = {}
    for own in (main, *owners.values()):
        if own.new_id not in by_part:
            kept = {
                name: {place: edit for place, edit in edits[name].items() if owners[_index(place)] is own}
                for name in _PLACED_EDITS
                if name in edits
            }
            by_part[own.new_id] = moved_edits(edits | kept if own is main else kept, own)
    return by_part


def _index(place: str) -> int:
    """Edits name a message by its index, and a result as `index` or `index.nth`."""
    return int(place.partition(".")[0])


def moved_edits(edits: JsonObject, move: Move) -> JsonObject:
    def moved(place: str) -> str:
        index, dot, nth = place.partition(".")
        return f"{move.messages.get(int(index), index)}{dot}{nth}"

    placed = {name: edits[name] for name in _PLACED_EDITS if name in edits}
    return edits | {name: {moved(place): edit for place, edit in each.items()} for name, each in placed.items()}
