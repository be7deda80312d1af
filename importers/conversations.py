"""Joins recorded model calls, each of which repeats its history, into conversations.

A request continues a conversation when its history holds that conversation's latest reply, or names it by
id. On a tie it starts a new one. A message that is sent again is stored once.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from importers import wire
from importers.builder import Builder, Track, spans
from importers.continuation import History, Turn, Waiting
from importers.credentials import masked, without_keys
from importers.values import as_dict, as_name, as_text, dig
from importers.wire.common import Reply, with_cache
from importers.wire.openai_responses import conversation_id
from storage.gaps import Gap
from storage.model import Api, Decision, Event, Json, JsonObject, Span, Transcript, digest, indexes, to_json

CACHE_ADDED = "The log reports more cached tokens than input tokens, so they were counted on top of the input."
SEVERAL_CHOICES = (
    "A response has several choices. The first is shown, and the raw response has the others. "
    "If the agent went on from another, the rest is a conversation of its own."
)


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
    gaps: tuple[Gap, ...] = ()
    turns_are_decisions: bool = False  # assistant turns in the first history count, as in a message list
    metadata: JsonObject = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)  # as `Decision.headers`
    scope: str | None = None  # the log's own id of the conversation; calls with different ones never join


@dataclass(eq=False, slots=True)
class Conversation:
    track: Track
    metadata: JsonObject
    latest: Decision | None = None

    def finish(self, format: str, **fields: Any) -> Transcript:
        return self.track.builder.finish(format, metadata=self.metadata, **fields)


class Conversations:
    """Each conversation becomes a transcript or, given `builder`, a thread of that one transcript."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.all: list[Conversation] = []
        self._builder = builder
        self._turns: dict[Api, dict[str | int, Turn]] = defaultdict(dict)  # by text, and by the address of its JSON
        self._shared: dict[str | int, Json] = {}  # likewise
        self._as_sent: dict[Builder, dict[int, Turn]] = defaultdict(dict)
        self._waiting: Waiting[Conversation] = Waiting()
        self._on_server: dict[str, tuple[Conversation, list[Span], tuple[Gap, ...]]] = {}

    def transcripts(self, format: str, **fields: Any) -> Iterator[Transcript]:
        return (conversation.finish(format, **fields) for conversation in self.all)

    def compact(self, exchange: Exchange) -> Exchange:
        """The same exchange in little memory, for a source that must hold many before it adds them."""
        request, raws = wire.split_request(exchange.api, exchange.request)
        history = [self._turn(exchange.api, raw).message.raw for raw in raws]
        request = wire.join_request(exchange.api, self._share(request), history)
        return replace(exchange, request=request, response=self._share(exchange.response))

    def add(self, exchange: Exchange, fallback: Conversation | None = None) -> Conversation:
        """`fallback` is the conversation that the source knows it belongs to, if its history does not tell."""
        api = exchange.api
        request, raws = wire.split_request(api, exchange.request)
        request, response = self._share(request), self._share(exchange.response)
        history = History([self._turn(api, raw) for raw in raws], exchange.scope)
        failed = exchange.error is not None or (exchange.status or 200) >= 400
        reply = None if failed else exchange.reply or wire.WIRES[api].reply(as_dict(response))
        previous, named = as_name(request.get("previous_response_id")), conversation_id(request)
        model = exchange.model or as_name(request.get("model") or request.get("modelId"))

        held: list[Span] = []
        held_gaps: tuple[Gap, ...] = (
            (Gap.HISTORY_ON_SERVER,) if previous else (Gap.CONVERSATION_ON_SERVER,) if named else ()
        )
        if (server_id := previous or named or "") in self._on_server:
            conversation, held, held_gaps = self._on_server[server_id]
        elif found := self._waiting.continued_by(history) or fallback:
            conversation = found
        else:
            conversation = self._start(exchange)
            if exchange.turns_are_decisions:
                conversation.track.history(api, request, raws, model=model, gaps=exchange.gaps)
        track, latest = conversation.track, conversation.latest
        if not held:
            earlier = list(indexes(track.context))
        else:  # only a call that failed leaves messages that the server does not hold
            earlier = list(indexes(latest.context))[latest.inherited :] if latest and latest.error else []
        resent = self._align(track, earlier, history, held, exact=exchange.recorded and not exchange.gaps)

        if reply and reply.usage and (usage := with_cache(reply.usage)).input != reply.usage.input:
            reply = replace(reply, usage=usage)
            track.builder.notes[CACHE_ADDED] = None
        if reply and (dig(response, "choices", 1) or dig(response, "candidates", 1)):
            track.builder.notes[SEVERAL_CHOICES] = None
        conversation.latest = decision = track.decide(
            api,
            request,
            reply,
            recorded=exchange.recorded,
            gaps=exchange.gaps + held_gaps + _stored_elsewhere(request, history),
            model=model,
            response=response,
            error=None if reply else (error := _error(exchange)) and without_keys(error, request),
            started_at=exchange.started_at,
            seconds=exchange.seconds,
            inherited=sum(stop - start for start, stop in held),
            resent=resent,
            headers=exchange.headers,
            request_digest=digest(to_json(masked(exchange.request))),
        )
        if reply:
            self._waiting.after_reply(conversation, history, self._last_sent(track.builder, range(*decision.reply)))
            for name in filter(None, (reply.id if api == "openai-responses" else None, named)):
                self._on_server[name] = (conversation, list(track.context), held_gaps)
        else:
            self._waiting.after_failure(conversation, history)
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
        return {key: self._one_copy(value) for key, value in body.items()}

    def _one_copy(self, value: Json) -> Json:
        if id(value) not in self._shared:
            value = self._shared.setdefault(to_json(value), value)
            self._shared[id(value)] = value
        return value

    def _turn(self, api: Api, raw: Json) -> Turn:
        turns = self._turns[api]
        if (turn := turns.get(id(raw)) or turns.get(text := to_json(raw))) is None:
            turn = turns[text] = turns[id(raw)] = Turn.of(wire.decode(api, raw))
        return turn

    def _last_sent(self, builder: Builder, message_indexes: Iterable[int]) -> list[Turn]:
        sent, messages = self._as_sent[builder], builder.messages
        return [
            sent.get(index) or sent.setdefault(index, self._turn(messages[index].api, messages[index].raw))
            for index in message_indexes
        ]

    def _align(
        self, track: Track, earlier: list[int], history: History, held: list[Span], *, exact: bool
    ) -> dict[int, Json]:
        """Sets the track's context to `held` and `history`, adding the new messages. Returns those rewritten."""
        builder, sent = track.builder, self._as_sent[track.builder]
        before = self._last_sent(builder, earlier)
        places = _places(before, history.turns)
        kept = set(places)
        left = [index for place, index in enumerate(earlier) if place not in kept]
        if exact and not held and any(builder.messages[index].role in ("user", "tool") for index in left):
            text = "The next request leaves out or rewrites earlier messages."
            builder.events.append(Event("compaction", text, len(builder.messages), track.thread, tuple(spans(left))))

        context, resent = [], {}
        for place, turn in zip(places, history.turns, strict=True):
            if place is None:
                index = track.append(replace(turn.message, thread=track.thread), seen=False)
            else:
                index = earlier[place]
                if before[place] is not turn:
                    resent[index] = turn.message.raw
            sent[index] = turn
            context.append(index)
        added = spans(context)
        if held and added and held[-1][1] == added[0][0]:
            track.context = [*held[:-1], (held[-1][0], added[0][1]), *added[1:]]
        else:
            track.context = [*held, *added]
        return resent


def _places(before: Sequence[Turn], now: Sequence[Turn]) -> list[int | None]:
    """Where each turn of `now` is in `before`, keeping their order. None for a new one."""
    cursor, shortest = 0, min(len(before), len(now))
    while cursor < shortest and before[cursor] is now[cursor]:
        cursor += 1
    places: list[int | None] = list(range(cursor))
    by_key: dict[Hashable, deque[int]] = defaultdict(deque)
    for place, turn in enumerate(before[cursor:], cursor):
        by_key[turn.identity, turn.call_ids].append(place)
        by_key[turn.identity].append(place)
    for turn in now[cursor:]:
        places.append(None)
        # In a loop the same call recurs, and only its id says which one this is.
        for candidates in (by_key.get((turn.identity, turn.call_ids)), by_key.get(turn.identity)):
            while candidates and candidates[0] < cursor:
                candidates.popleft()
            if candidates:
                places[-1], cursor = candidates[0], candidates[0] + 1
                break
    return places


def _stored_elsewhere(request: JsonObject, history: History) -> tuple[Gap, ...]:
    named = request.get("cachedContent") or request.get("cached_content") or dig(request, "prompt", "id")
    referred = "input" in request and any(dig(t.message.raw, "type") == "item_reference" for t in history.turns)
    return (Gap.PROMPT_ON_SERVER,) if named or referred else ()


def _error(exchange: Exchange) -> str | None:
    response = dig(exchange.response, 0) or exchange.response
    places = (("error", "message"), ("error",), ("message",), ("detail",), ("promptFeedback",))
    said = next(filter(None, (dig(response, *place) for place in places)), None)
    text = exchange.error or as_text(said or response or None)[:2000]
    if (exchange.status or 200) >= 400:
        return f"HTTP {exchange.status}: {text}".removesuffix(": ")
    return (text if exchange.error or said else f"The response holds no reply: {text}") if text else None
