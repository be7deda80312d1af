"""Gives each call a valid id and one result, in the place where the API wants it."""

import re
from dataclasses import dataclass, replace
from itertools import count, pairwise

from storage.model import Message, Part, Text, ToolCall, ToolResult, Transcript
from studio.analysis.run import Run
from studio.replay.translate.working import Turn, Working

NO_RESULT = "[No result was recorded for this call.]"
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_NATIVE_IDS = {
    "openai-chat": re.compile(r".{1,40}", re.DOTALL),
    "openai-responses": re.compile(r".{1,64}", re.DOTALL),
    "anthropic": re.compile(r"[a-zA-Z0-9_-]+"),
}


@dataclass(frozen=True)
class Slot:
    turn: Turn
    place: int

    @property
    def part(self) -> Part | None:
        return self.turn.parts[self.place]

    def put(self, part: Part | None) -> None:
        self.turn.parts[self.place] = part


def paired(turns: list[Turn]) -> dict[Slot, Slot | None]:
    """Each call's result, found as the debugger finds it."""
    messages = [Message("openai-chat", None, t.role, tuple(part or Text("") for part in t.parts)) for t in turns]
    return {
        Slot(turns[action.message], action.part): (
            Slot(turns[answer.message], answer.part)
            if (answer := action.answer) and turns[answer.message].role == "tool"
            else None
        )
        for action in Run(Transcript("", tuple(messages), ())).actions
    }


def repair(work: Working) -> None:
    results = paired(work.turns)
    _orphans_to_text(work, set(results.values()))
    if not (work.exact and work.body.get("functions")):  # that form has no ids
        _repair_ids(work, results)
    turns: list[Turn] = []
    for reply in _replies(work):
        turns += work.turns[reply]
        calls = [Slot(turn, place) for turn in work.turns[reply] for place, _ in turn.each(ToolCall)]
        turns += _results_to_add(work, calls, results, reply.stop) if calls else []
    work.turns = [turn for turn in turns if turn.kept or turn.untouched]


def _replies(work: Working) -> list[slice]:
    """The turns in order, with each run of items that the API takes as one reply together."""
    starts, has_calls = [], False
    for position, turn in enumerate(work.turns):
        joins = position and turn.role == work.turns[position - 1].role == "assistant" and work.api != "openai-chat"
        # Some Responses servers take a call for unanswered if a message comes before its result.
        interrupts = work.api == "openai-responses" and has_calls and any(turn.each(Text)) and not work.proven
        if interrupts or not joins:
            starts.append(position)
            has_calls = False
        has_calls = has_calls or any(turn.each(ToolCall))
    return [slice(*bounds) for bounds in pairwise([*starts, len(work.turns)])]


def _orphans_to_text(work: Working, answers: set[Slot | None]) -> None:
    turns = []
    for turn in work.turns:
        turns.append(turn)
        for place, result in turn.each(ToolResult):
            if Slot(turn, place) not in answers:
                turn.parts[place] = None
                turns.append(Turn("user", [Text(f"Result of {result.name or 'a tool'}: {result.text}")], turn.index))
                work.changes.add("Sent the text of a result that answers no call as a user message.", turn)
    work.turns = turns


def _repair_ids(work: Working, results: dict[Slot, Slot | None]) -> None:
    recorded = {slot.part.id for slot in results if isinstance(slot.part, ToolCall)}
    fresh = (name for number in count(1) if (name := f"call{number:05}") not in recorded)
    latest: dict[str, Slot] = {}
    for slot, answer in results.items():
        call = slot.part
        assert isinstance(call, ToolCall)
        native, earlier = slot.turn.raw is not None, latest.get(call.id)
        may_repeat = native and work.api != "anthropic" and not (earlier and earlier.turn is slot.turn)
        if not (_NATIVE_IDS[work.api] if native else _PORTABLE_ID).fullmatch(call.id) or (earlier and not may_repeat):
            slot.put(call := replace(call, id=next(fresh)))
            work.changes.add("Gave new ids to calls whose id is missing, repeated or not valid here.", slot.turn)
        elif answer and isinstance(answer.part, ToolResult) and answer.part.call_id != call.id:
            work.changes.add("Paired results that name no call with the call before them.", answer.turn)
        latest[call.id] = slot
        if answer and isinstance(answer.part, ToolResult):
            answer.put(replace(answer.part, call_id=call.id))


def _results_to_add(work: Working, calls: list[Slot], results: dict[Slot, Slot | None], after: int) -> list[Turn]:
    """What has to go straight after a reply: results that are elsewhere, and notes for those that are missing."""
    answers = {answer for call in calls if (answer := results.get(call))}
    in_place = _lead(work, after, answers) or (work.api == "openai-responses" and work.proven)
    added = []
    for slot in calls:
        call, answer = slot.part, results.get(slot)
        assert isinstance(call, ToolCall)
        if answer is None:
            added.append(Turn("tool", [ToolResult(call.id, call.name, NO_RESULT)]))
            work.changes.add(
                f"The call to {call.name} ({call.id}) has no result, which the API refuses; a note says so.", slot.turn
            )
        elif not in_place:
            work.changes.add("Moved results to just after their calls.", answer.turn)
            alone = [part if place == answer.place else None for place, part in enumerate(answer.turn.parts)]
            added.append(replace(answer.turn, parts=alone))
            answer.put(None)
    return added


def _lead(work: Working, start: int, answers: set[Slot]) -> bool:
    """Whether `answers` are the first things in the turns from `start` on."""
    remaining = len(answers)
    for position in range(start, len(work.turns)):
        turn = work.turns[position]
        for place, part in enumerate(turn.parts):
            if remaining and part is not None:
                if Slot(turn, place) not in answers:
                    return False
                remaining -= 1
        if not remaining or (turn.untouched and not turn.parts):
            break
    return not remaining
