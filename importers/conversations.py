"""Joins recorded model calls, each of which repeats its history, into conversations.

A request continues a conversation when its history holds that conversation's latest reply, or names it by
id. On a tie it starts a new one. A message that is sent again is stored once.
"""

import json
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from importers import wire
from importers.builder import Builder, Track, spans
from importers.credentials import masked
from importers.values import as_dict, as_name, as_text, dig, parsed
from importers.wire.common import Reply
from importers.wire.openai_responses import conversation_id
from storage.model import (
    Api,
    Decision,
    Json,
    JsonObject,
    Media,
    Message,
    Reasoning,
    Span,
    Text,
    ToolResult,
    Transcript,
    digest,
    indexes,
    to_json,
)

HISTORY_ON_SERVER = "Earlier turns were held on the provider's server and are not in the log."
CONVERSATION_ON_SERVER = "The provider's server may have held earlier turns that are not in the log."


@dataclass(frozen=True, slots=True)
class Exchange:
    """One model call as a log holds it."""

    api: Api
    request: JsonObject
    response: Json = None
    reply: Reply | None = None  # for a source whose response is not the provider's own body
    status: int | None = None
    error: str | None = None
    model: str | None = None
    started_at: float | None = None
    seconds: float | None = None
    recorded: bool = True
    gaps: tuple[str, ...] = ()
    turns_are_decisions: bool = False  # assistant turns in the first history count, as in a message list
    metadata: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Known:
    """A distinct message. Equal `identity` means the same message, however a client rewrote its JSON."""

    message: Message
    identity: Hashable


@dataclass(eq=False, slots=True)
class Conversation:
    track: Track
    metadata: JsonObject
    awaits: list[Hashable] = field(default_factory=list)
    latest: Decision | None = None


class Conversations:
    """Each conversation becomes a transcript or, given `builder`, a thread of that one transcript."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.all: list[Conversation] = []
        self._builder = builder
        self._known: dict[tuple[Api, str], _Known] = {}
        self._shared: dict[str, Json] = {}
        self._as_sent: dict[Builder, dict[int, _Known]] = defaultdict(dict)
        self._awaited: dict[Hashable, dict[Conversation, None]] = defaultdict(dict)
        self._on_server: dict[str, tuple[Conversation, list[Span], tuple[str, ...]]] = {}

    def transcripts(self, format: str, **fields: Any) -> Iterator[Transcript]:
        for conversation in self.all:
            yield conversation.track.builder.finish(format, metadata=conversation.metadata, **fields)

    def add(self, exchange: Exchange) -> Conversation:
        api = exchange.api
        request, raws = wire.split_request(api, exchange.request)
        request = self._share(request)
        history = [self._know(api, raw) for raw in raws]
        previous, named = as_name(request.get("previous_response_id")), conversation_id(request)
        model = exchange.model or as_name(request.get("model") or request.get("modelId"))

        held: list[Span] = []
        held_gaps: tuple[str, ...] = (HISTORY_ON_SERVER,) if previous else (CONVERSATION_ON_SERVER,) if named else ()
        if (server_id := previous or named or "") in self._on_server:
            conversation, held, held_gaps = self._on_server[server_id]
            conversation.track.context = []
        elif found := self._continued_by(history):
            conversation = found
        else:
            conversation = self._start(exchange)
            if exchange.turns_are_decisions:
                conversation.track.history(api, request, raws, model=model, gaps=exchange.gaps)
        track = conversation.track
        resent = self._align(track, history, held)

        failed = exchange.error is not None or (exchange.status or 200) >= 400
        reply = None if failed else exchange.reply or wire.WIRES[api].reply(as_dict(exchange.response))
        decision = track.decide(
            api,
            request,
            reply,
            recorded=exchange.recorded,
            gaps=exchange.gaps + held_gaps,
            model=model,
            response=self._share(exchange.response),
            error=None if reply else _error(exchange),
            started_at=exchange.started_at,
            seconds=exchange.seconds,
            inherited=sum(stop - start for start, stop in held),
            resent=resent,
            request_digest=digest(to_json(masked(exchange.request))),
        )
        if reply:
            for name in filter(None, (reply.id if api == "openai-responses" else None, named)):
                self._on_server[name] = (conversation, list(track.context), held_gaps)
        self._await_next(conversation, decision)
        return conversation

    def _start(self, exchange: Exchange) -> Conversation:
        if self._builder is None:
            track = Builder().main
        elif self.all:
            track = self._builder.main.spawn(f"conversation {len(self.all) + 1}", "subagent")
        else:
            track = self._builder.main
        self.all.append(Conversation(track, exchange.metadata))
        return self.all[-1]

    def _share(self, body: Json) -> Json:
        """Every request repeats its tools and prompt; keep one copy of each in memory."""
        if not isinstance(body, dict):
            return body
        return {key: self._shared.setdefault(to_json(value), value) for key, value in body.items()}

    def _know(self, api: Api, raw: Json) -> _Known:
        key = (api, to_json(raw))
        if (known := self._known.get(key)) is None:
            message = wire.decode(api, raw)
            known = self._known[key] = _Known(message, _identity(message))
        return known

    def _last_sent(self, builder: Builder, index: int) -> _Known:
        sent = self._as_sent[builder]
        if index not in sent:
            message = builder.messages[index]
            sent[index] = self._know(message.api, message.raw)
        return sent[index]

    def _align(self, track: Track, history: list[_Known], held: list[Span]) -> dict[int, Json]:
        """Sets the track's context to `history`, adding the new messages. Returns those rewritten."""
        builder = track.builder
        earlier = [(index, self._last_sent(builder, index)) for index in indexes(track.context)]
        places: dict[Hashable, deque[int]] = defaultdict(deque)
        for place, (_, known) in enumerate(earlier):
            places[known.identity].append(place)

        context, resent, cursor = list(indexes(held)), {}, 0
        for known in history:
            candidates = places.get(known.identity)
            while candidates and candidates[0] < cursor:
                candidates.popleft()
            if candidates:
                cursor = candidates[0] + 1
                index, before = earlier[cursor - 1]
                if before is not known:
                    resent[index] = known.message.raw
            else:
                index = track.append(replace(known.message, thread=track.thread), seen=False)
            self._as_sent[builder][index] = known
            context.append(index)
        track.context = spans(context)
        return resent

    def _await_next(self, conversation: Conversation, decision: Decision) -> None:
        """The next request holds this reply or, after a failure, the last message that was sent."""
        for identity in conversation.awaits:
            self._awaited[identity].pop(conversation, None)
        wanted = list(range(*decision.reply)) or [stop - 1 for _, stop in decision.context[-1:]]
        builder = conversation.track.builder
        conversation.latest = decision
        conversation.awaits = [self._last_sent(builder, index).identity for index in wanted]
        for identity in conversation.awaits:
            self._awaited[identity][conversation] = None

    def _continued_by(self, history: list[_Known]) -> Conversation | None:
        identities = {known.identity for known in history}
        for known in reversed(history):
            if waiting := self._awaited.get(known.identity):
                scores = sorted(((self._overlap(c, known, identities), c) for c in waiting), key=lambda s: -s[0])
                best, conversation = scores[0]
                if best:
                    return None if scores[1:] and scores[1][0] == best else conversation
        return None

    def _overlap(self, conversation: Conversation, echo: _Known, history: set[Hashable]) -> int:
        """How strongly a history that holds `echo` belongs to this conversation; 0 if it does not."""
        builder, latest = conversation.track.builder, conversation.latest
        assert latest
        sent_ids = {call.id for call in echo.message.calls if call.id}
        reply_ids = {call.id for i in range(*latest.reply) for call in builder.messages[i].calls if call.id}
        if sent_ids and reply_ids and not sent_ids & reply_ids:
            return 0
        shared = [self._last_sent(builder, index).identity in history for index in indexes(latest.context)]
        if latest.error is not None:
            return sum(shared) if all(shared) else 0
        # Many conversations hold "Done."; only a long call id, or the turn before it, ties a reply to one.
        unique_id = any(len(call_id) >= 12 for call_id in sent_ids & reply_ids)
        return 1 + unique_id + sum(shared) if unique_id or not shared or shared[-1] else 0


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
        elif message.role != "assistant" and not isinstance(part, Text | Reasoning):
            content.append(to_json(getattr(part, "raw", None)))
    if message.role == "assistant" and not message.text:
        content.append(tuple(getattr(part, "kind", "reasoning") for part in message.parts))
    return tuple(content)


def _error(exchange: Exchange) -> str | None:
    response = dig(exchange.response, 0) or exchange.response
    said = dig(response, "error", "message") or dig(response, "message") or dig(response, "error") or response
    text = exchange.error or as_text(said or None)[:2000]
    failed_status = f"HTTP {exchange.status}" if (exchange.status or 200) >= 400 else ""
    return ": ".join(filter(None, (failed_status, text))) or None
