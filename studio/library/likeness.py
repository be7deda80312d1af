"""Whether one transcript holds all of another, and where the other's steps are in it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable

from storage.identity import message_ids, message_name
from storage.model import Decision, Transcript
from storage.prepared import Move


def _call(transcript: Transcript, call: Decision) -> Hashable:
    """The same for one call in two states of a log."""
    said = [message_name(message) for message in transcript.messages[slice(*call.reply)][:1]]
    return call.started_at or call.response_id, call.error, *said


def _calls(transcript: Transcript) -> list[Hashable]:
    return [_call(transcript, call) for call in transcript.decisions if not call.is_unanswered]


def _parts(transcript: Transcript) -> list[Hashable]:
    return [repr(part) for message in transcript.messages for part in message.parts]


def holds_calls(transcript: Transcript, of: Transcript) -> bool:
    """Whether it has every call and message of the other, whose last part may have been unfinished."""
    if len(transcript.messages) < len(of.messages) or Counter(_calls(of)) - Counter(_calls(transcript)):
        return False
    # Two runs can go alike, and then only their requests and metadata tell them apart.
    if not of.session and _calls(of)[:1] == _calls(transcript)[:1] and of.decisions and transcript.decisions:
        first, other_first = transcript.decisions[0], of.decisions[0]
        if (transcript.metadata, first.request) != (of.metadata, other_first.request):
            return False
    return not Counter(_parts(of)[: -1 if of.session else None]) - Counter(_parts(transcript))


def says_all(transcript: Transcript, of: Transcript) -> bool:
    """Whether the other adds nothing to it: no call, word, usage or outcome."""
    counted, other_counted = (bool(t.usage) + sum(bool(call.usage) for call in t.decisions) for t in (transcript, of))
    if counted < other_counted or of.outcome not in (None, transcript.outcome) or not holds_calls(transcript, of):
        return False
    return len(transcript.decisions) >= len(of.decisions) and set(_parts(of)[-1:]) <= set(_parts(transcript))


def move(old_id: str, old: Transcript, new_id: str, new: Transcript) -> Move | None:
    """None if everything is where it was."""
    unmatched: dict[Hashable, list[Decision]] = defaultdict(list)
    for call in reversed(new.decisions):
        unmatched[_call(new, call)].append(call)
    calls = {call: found.pop() for call in old.decisions if (found := unmatched[_call(old, call)])}
    old_ids, new_ids = message_ids(old.messages), message_ids(new.messages)
    messages = _moved_messages(old_ids, new_ids, {was.reply[0]: now.reply[0] for was, now in calls.items()})

    # A request that had no reply yet is now the call that was sent the same last message.
    by_last_message = {call.context[-1][1] - 1: call for call in new.decisions if call.context}
    for call in old.decisions:
        if call not in calls and call.context and (last := messages.get(call.context[-1][1] - 1)) in by_last_message:
            calls[call] = by_last_message[last]

    moved = Move(
        old_id,
        new_id,
        {was.step: now.step for was, now in calls.items() if was.step != now.step},
        {was: now for was, now in messages.items() if was != now},
        {old_ids[was]: new_ids[now] for was, now in messages.items() if old_ids[was] != new_ids[now]},
    )
    return moved if old_id != new_id or moved.steps or moved.messages or moved.message_ids else None


def _moved_messages(old_ids: list[str], new_ids: list[str], replies: dict[int, int]) -> dict[int, int]:
    """In a loop the same message recurs. Each goes to the copy that is as far from the next reply as it was."""
    copies: dict[str, list[int]] = defaultdict(list)
    for index, message_id in enumerate(new_ids):
        copies[message_id.partition("-")[0]].append(index)
    anchors, moved = sorted(replies), {}
    for index, message_id in enumerate(old_ids):
        anchor = anchors[min(bisect_left(anchors, index), len(anchors) - 1)] if anchors else 0
        expected, found = index + replies.get(anchor, 0) - anchor, copies[message_id.partition("-")[0]]
        at = bisect_left(found, expected)
        if nearest := found[max(0, at - 1) : at + 1]:
            moved[index] = min((abs(candidate - expected), candidate) for candidate in nearest)[1]
    return moved
