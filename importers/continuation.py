"""Finds the conversation that a request continues, in time that does not grow with their number.

A conversation waits under a few keys made from its latest reply. A request makes the same keys from each
assistant turn of its history, latest first and strictest first. A key that two conversations share is a tie.
"""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from importers.values import as_name, dig, parsed
from storage.model import Media, Message, Reasoning, ToolResult, Unknown, to_json

_T = TypeVar("_T")

# From these lengths on, a call id or a reply is unlikely to occur in another conversation by chance.
_UNIQUE_ID_CHARS = 12
_DISTINCTIVE_REPLY_CHARS = 60


@dataclass(frozen=True, slots=True, eq=False)
class Turn:
    """A distinct message. Equal `identity` means the same message, however a client rewrote its JSON."""

    message: Message
    identity: int
    call_ids: tuple[str, ...]
    only_reasoning: bool  # clients drop these at will

    @classmethod
    def of(cls, message: Message) -> "Turn":
        only_reasoning = bool(message.parts) and all(isinstance(part, Reasoning) for part in message.parts)
        return cls(message, hash(_identity(message)), tuple(c.id for c in message.calls if c.id), only_reasoning)

    @property
    def ids_to_expect(self) -> tuple[str, ...]:
        """Some clients send a Responses call back under the id of its item."""
        item_id = as_name(dig(self.message.raw, "id")) if self.call_ids else None
        return (*self.call_ids, item_id) if item_id else self.call_ids


def _identity(message: Message) -> Hashable:
    """Leaves out what clients change when they send a reply back: reasoning, ids, spacing, cache markers."""
    if calls := message.calls:
        return tuple((call.name, json.dumps(parsed(call.arguments) or {}, sort_keys=True)) for call in calls)
    content: list[Hashable] = [message.role, "".join(message.text.split())]
    for part in message.parts:
        if isinstance(part, ToolResult):
            content.append((part.call_id, part.text, len(part.attachments)))
        elif isinstance(part, Media):
            content.append(part)
        elif isinstance(part, Unknown) and message.role != "assistant":
            raw = part.raw
            content.append(to_json({**raw, "cache_control": None} if isinstance(raw, dict) else raw))
    if message.role == "assistant" and not message.text:
        content.append(tuple(getattr(part, "kind", "reasoning") for part in message.parts))
    return tuple(content)


class History:
    """A request's turns, with a fingerprint of every prefix."""

    def __init__(self, turns: Sequence[Turn], scope: str | None) -> None:
        self.turns = turns
        self._scope = scope
        self._opening = next((turn.identity for turn in turns if turn.message.role == "user"), 0)
        # Before each turn: everything; the same without system prompts and ids; the turn that prompted it.
        self._before = [(0, 0, 0)]
        exact = loose = 0
        for turn in turns:
            role, mark = turn.message.role, self._before[-1]
            if not turn.only_reasoning:
                exact = hash((exact, turn.identity, turn.call_ids))
                loose = loose if role == "system" else hash((loose, turn.identity))
                # A reply can be several items, and all of them follow the same prompt.
                if role != "assistant":
                    mark = (exact, *mark[1:]) if role == "system" else (exact, loose, turn.identity)
            self._before.append(mark)

    def reply_keys(self, position: int, reply: Turn) -> Iterator[Hashable]:
        """For `reply` coming after the first `position` turns."""
        exact, loose, prompt = self._before[position]
        yield self._scope, "exact", exact, reply.identity, reply.call_ids
        for call in reply.message.calls:
            if len(call.id) >= _UNIQUE_ID_CHARS:
                yield self._scope, "call", call.id, call.name
        yield self._scope, "new system prompt", loose, reply.identity
        yield self._scope, "shortened", self._opening, prompt, reply.identity

    def lone_key(self, reply: Turn) -> Hashable:
        return self._scope, "alone", reply.identity

    def window_key(self, position: int, reply: Turn) -> Hashable:
        return self._scope, "window", self._before[position][2], reply.identity

    def retry_key(self, position: int) -> Hashable:
        return self._scope, "retry", self._before[position][0]


class Waiting(Generic[_T]):
    """Conversations, by what their next request is expected to hold."""

    def __init__(self) -> None:
        self._by_key: dict[int, dict[_T, tuple[str, ...]]] = {}
        self._keys: dict[_T, list[int]] = {}
        self._replies: Counter[int] = Counter()
        self._turns: dict[_T, set[int]] = {}

    def after_reply(self, conversation: _T, history: History, reply: Sequence[Turn]) -> None:
        for key in self._keys.pop(conversation, ()):
            self._by_key[key].pop(conversation)
            if not self._by_key[key]:
                del self._by_key[key]
        end = len(history.turns)
        spoken = [turn for turn in reply if turn.message.text or turn.message.calls]
        self._turns.setdefault(conversation, set()).update(turn.identity for turn in history.turns)
        for turn in spoken or reply:
            self._replies[turn.identity] += 1
            for name in (*history.reply_keys(end, turn), history.window_key(end, turn), history.lone_key(turn)):
                self._wait(conversation, name, turn.ids_to_expect)

    def after_failure(self, conversation: _T, history: History) -> None:
        """The next request repeats this one, or still holds the reply before it."""
        if history.turns:
            self._wait(conversation, history.retry_key(len(history.turns)), ())

    def _wait(self, conversation: _T, name: Hashable, call_ids: tuple[str, ...]) -> None:
        waiting = self._by_key.setdefault(key := hash(name), {})
        if conversation not in waiting:
            waiting[conversation] = call_ids
            self._keys.setdefault(conversation, []).append(key)

    def continued_by(self, history: History) -> _T | None:
        turns, latest_reply = history.turns, True
        for position in reversed(range(len(turns))):
            turn, tied = turns[position], False
            from_model = turn.message.role == "assistant"
            if not from_model and position + 1 < len(turns) and turns[position + 1].message.role == "assistant":
                latest_reply = False
            if from_model:
                names = list(history.reply_keys(position, turn))
                names += self._weak_keys(history, position) if latest_reply else ()
            else:
                names = [history.retry_key(position + 1)]
            for name in names:
                waiting = self._by_key.get(hash(name), {})
                if len(waiting) == 1:
                    [(conversation, call_ids)] = waiting.items()
                    other_call = call_ids and turn.call_ids and set(call_ids).isdisjoint(turn.call_ids)
                    if not other_call and self._fits(conversation, name, history, position):
                        return conversation
                tied = tied or len(waiting) > 1
            if tied:
                return None
        return None

    def _weak_keys(self, history: History, position: int) -> list[Hashable]:
        reply = history.turns[position]
        written = reply.message.text + "".join([call.name + call.arguments for call in reply.message.calls])
        distinctive = len(written) >= _DISTINCTIVE_REPLY_CHARS and self._replies[reply.identity] == 1
        return [history.window_key(position, reply), *([history.lone_key(reply)] if distinctive else [])]

    def _fits(self, conversation: _T, name: Hashable, history: History, position: int) -> bool:
        """Many conversations end alike. A window onto this one opens with something that it has said."""
        if name != history.window_key(position, history.turns[position]):
            return True
        said = self._turns[conversation]
        return all(turn.identity in said for turn in history.turns[:position] if turn.message.role == "user")
