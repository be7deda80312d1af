"""Builds a transcript one message and one model call at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any, Literal

from importers import wire
from importers.credentials import MASKED_NOTE, masked, masked_metadata
from importers.wire.client_options import kept_headers
from importers.wire.common import Reply
from storage.model import (
    NO_REPLY,
    PLAIN,
    Api,
    Decision,
    Event,
    EventKind,
    Json,
    JsonObject,
    Message,
    Span,
    Thread,
    Transcript,
    Usage,
    indexes,
)


def spans(message_indexes: Iterable[int]) -> list[Span]:
    return extended([], message_indexes)


def extended(context: Iterable[Span], message_indexes: Iterable[int]) -> list[Span]:
    result = list(context)
    for index in message_indexes:
        _extend(result, index)
    return result


def first_of(context: Iterable[Span], count: int) -> list[Span]:
    """The spans of its first `count` messages."""
    result = []
    for start, stop in context:
        if count <= 0:
            break
        result.append((start, min(stop, start + count)))
        count -= stop - start
    return result


def _extend(context: list[Span], index: int) -> None:
    if context and context[-1][1] == index:
        context[-1] = (context[-1][0], index + 1)
    else:
        context.append((index, index + 1))


def _counted(usage: Usage | None) -> Usage | None:
    """No request is empty, so a server that reports 0 input tokens did not count them."""
    if usage is None or usage.input != 0 or usage.cache_read or usage.cache_write or usage.billing.side_calls:
        return usage
    return replace(usage, input=None) if usage.output or usage.billing != PLAIN else None


class Builder:
    """Messages are numbered in the order in which they are added, which is the order of the timeline."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.decisions: list[Decision] = []
        self.events: list[Event] = []
        self.threads = [Thread()]
        self.notes: dict[str, None] = {}
        self.main = Track(self, 0)
        self._steps = {"d": 0, "f": 0}
        self._cleaned: dict[int, tuple[Json, Json]] = {}

    def next_step(self, failed: bool) -> str:
        letter = "f" if failed else "d"
        self._steps[letter] += 1
        return f"{letter}{self._steps[letter]}"

    def clean(self, value: Json) -> Json:
        """`value` without credentials. Calls share their settings, so each object is searched once."""
        if not value:
            return value
        if id(value) not in self._cleaned:
            safe = masked(value)
            if safe is not value:
                self.notes[MASKED_NOTE] = None
            self._cleaned[id(value)] = (value, safe)
        return self._cleaned[id(value)][1]

    def take_as_clean(self, *values: Json) -> None:
        """For those that have been masked already."""
        for value in values:
            self._cleaned[id(value)] = (value, value)

    def finish(self, format: str, *, notes: Iterable[str] = (), **fields: Any) -> Transcript:
        """`fields` are those of `Transcript`."""
        metadata = fields.get("metadata") or {}
        fields |= {"metadata": masked_metadata(metadata), "usage": _counted(fields.get("usage"))}
        if fields["metadata"] is not metadata:
            self.notes[MASKED_NOTE] = None
        return Transcript(
            format,
            tuple(self.messages),
            tuple(self.decisions),
            tuple(self.threads),
            tuple(self.events),
            notes=tuple(dict.fromkeys([*notes, *self.notes])),
            **fields,
        )


class Track:
    """One thread of a transcript. `context` is what its next model call will see; sources may set it."""

    def __init__(self, builder: Builder, thread: int, context: Iterable[Span] = ()) -> None:
        self.builder = builder
        self.thread = thread
        self.context = list(context)

    def spawn(self, name: str, kind: Literal["subagent", "branch"], context: Iterable[Span] = ()) -> "Track":
        self.builder.threads.append(Thread(name, kind, self.thread))
        return Track(self.builder, len(self.builder.threads) - 1, context)

    def add(self, api: Api, raw: Json, *, origin: str = "", seen: bool = True) -> int:
        """Appends a message and returns its index. One that is not `seen` never reached the model."""
        return self.append(wire.decode(api, raw, self.thread, origin), seen=seen)

    def append(self, message: Message, *, seen: bool = True) -> int:
        index = len(self.builder.messages)
        self.builder.messages.append(message)
        if seen:
            _extend(self.context, index)
        return index

    def event(self, kind: EventKind, text: str, keep: Iterable[Span] | None = None) -> None:
        """Notes an event. With `keep`, the context is cut to those messages, as by a compaction."""
        dropped: list[Span] = []
        if keep is not None:
            earlier, self.context = self.context, list(keep)
            kept = set(indexes(self.context))
            dropped = spans(index for index in indexes(earlier) if index not in kept)
        self.builder.events.append(Event(kind, text, len(self.builder.messages), self.thread, tuple(dropped)))

    def decide(self, api: Api, request: JsonObject, reply: Reply | None, **fields: Any) -> Decision:
        """Records a model call on the current context, and appends its reply.

        `request` has no history. Without a reply the call has failed, and `error` says how.
        `fields` are those of `Decision`.
        """
        said = [wire.decode(api, raw, self.thread) for raw in reply.messages] if reply else []
        return self.decide_decoded(api, request, reply, said, **fields)

    def decide_decoded(
        self, api: Api, request: JsonObject, reply: Reply | None, said: list[Message], **fields: Any
    ) -> Decision:
        """As `decide`, for a caller that has the reply's messages already."""
        if reply is None:
            fields["error"] = fields.get("error") or NO_REPLY
            return self._record(api, request, [], fields)
        fields = {"usage": reply.usage, "response_id": reply.id, "stop_reason": reply.stop_reason, **fields}
        fields["model"] = reply.model or fields.get("model")
        return self._record(api, request, said, fields)

    def history(self, api: Api, request: JsonObject, raws: Iterable[Json], **fields: Any) -> None:
        """Appends a message list in which every assistant turn is a decision."""
        messages = [wire.decode(api, raw, self.thread) for raw in raws]
        for from_model, run in groupby(messages, lambda message: message.role == "assistant"):
            if not from_model:
                for message in run:
                    self.append(message)
            elif api == "openai-responses":  # one reply is a run of items
                self._record(api, request, list(run), fields)
            else:
                for message in run:
                    self._record(api, request, [message], fields)

    def _record(self, api: Api, request: JsonObject, reply: list[Message], fields: Mapping[str, Any]) -> Decision:
        builder = self.builder
        start = len(builder.messages)
        step = builder.next_step(failed=fields.get("error") is not None)
        fields = dict(fields)
        if fields.get("response"):
            fields["response"] = builder.clean(fields["response"])
        if fields.get("usage"):
            fields["usage"] = _counted(fields["usage"])
        if headers := kept_headers(wire.WIRES[api], fields.get("headers"), request):  # before its options are masked
            fields["headers"] = headers
        span = (start, start + len(reply))
        decision = Decision(step, api, builder.clean(request), tuple(self.context), span, self.thread, **fields)
        builder.decisions.append(decision)
        for message in reply:
            self.append(message)
        return decision
