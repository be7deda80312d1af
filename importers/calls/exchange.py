"""One model call: as a log holds it, and as it is kept."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from importers import wire
from importers.copies import changed
from importers.credentials import masked, masked_metadata, without_keys
from importers.values import as_dict, as_name, as_text, dig, parsed, without
from importers.wire.client_options import kept_headers
from importers.wire.common import Reply
from storage.gaps import Gap
from storage.model import (
    Api,
    Json,
    JsonObject,
    Media,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    Unknown,
    digest,
    record,
    to_json,
)

_REWRITTEN_AT_END = 10  # a cache marker moves among the last few messages
_with_sorted_keys = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_SIGNATURE = re.compile(r'ignature":"([^"]{40})')


class Ids(NamedTuple):
    """What a log says of whose call it is."""

    session: str | None = None  # of the conversation. Calls with different ones never join
    user: str | None = None  # likewise
    trace: str | None = None  # may be new for each call, so it only decides between conversations that tie


_NO_IDS = Ids()


@record(eq=False)
class Exchange:
    """A request and its response, as a source found them."""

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
    format: str = ""  # of its transcript, where that is not its assembler's name
    # These are set by `Pool.call`, from its `Ids`.
    session: str | None = None
    user: str | None = None
    trace: str | None = None
    half: str | None = None  # where a log writes request and response apart: what pairs them, or "" for nothing

    @property
    def owner(self) -> str:
        """The most telling id that the log gives its conversation, or "" if it gives none."""
        return f"session {self.session}" if self.session else f"user {self.user}" if self.user else ""


@record(eq=False)
class Turn:
    """A distinct message. Equal `identity` means the same message, however a client rewrote its JSON."""

    message: Message
    text: str  # its JSON
    identity: int
    call_ids: tuple[str, ...]
    only_reasoning: bool  # clients drop these at will
    is_reference: bool  # it only names an item that the provider holds
    # What a fingerprint of a history takes of it, or 0 for nothing: exactly, and without system prompts and ids.
    exact: int
    loose: int
    signature: str | None  # how that of its reasoning starts. Clients re-encode or replace these too

    @property
    def ids_to_expect(self) -> tuple[str, ...]:
        """Some clients send a Responses call back under the id of its item."""
        item_id = as_name(dig(self.message.raw, "id")) if self.call_ids else None
        return (*self.call_ids, item_id) if item_id else self.call_ids

    @property
    def name(self) -> str:
        """As `identity`, and the same in every process."""
        return digest(to_json(_identity(self.message)))


def _turn(message: Message, text: str) -> Turn:
    call_ids, only_reasoning = [], bool(message.parts)
    for part in message.parts:
        if type(part) is ToolCall and part.id:
            call_ids.append(part.id)
        only_reasoning &= type(part) is Reasoning
    signed = _SIGNATURE.search(text) if message.role == "assistant" else None
    signature = re.sub(r"\W|_", "", signed[1]) if signed else None
    identity, ids = hash(_identity(message)), tuple(call_ids)
    is_reference = as_dict(message.raw).get("type") == "item_reference"
    exact = 0 if only_reasoning else hash((identity, ids))
    loose = 0 if only_reasoning or message.role == "system" else identity
    return Turn(message, text, identity, ids, only_reasoning, is_reference, exact, loose, signature)


def _identity(message: Message) -> Hashable:
    """Leaves out what clients change when they send a reply back: reasoning, ids, spacing, cache markers."""
    if calls := message.calls:
        return tuple((call.name, _with_sorted_keys(parsed(call.arguments) or {})) for call in calls)
    content: list[Hashable] = [message.role, "".join(message.text.split())]
    for part in message.parts:
        if isinstance(part, ToolResult):
            content.append((part.call_id, part.text, len(part.attachments)))
        elif isinstance(part, Media):
            content.append((part.mime, part.data, part.url))
        elif isinstance(part, Unknown) and message.role != "assistant":
            raw = part.raw
            content.append(to_json({**raw, "cache_control": None} if isinstance(raw, dict) else raw))
    if message.role == "assistant" and not message.text:
        content.append(tuple(getattr(part, "kind", "reasoning") for part in message.parts))
    return tuple(content)


@dataclass(eq=False)
class Call:
    """An exchange without credentials, whose history is held once for all the calls that repeat it."""

    exchange: Exchange  # its request has no history
    history: list[Turn]
    reply: Reply | None
    said: list[Turn]  # the reply's messages
    request_digest: str
    was_masked: bool
    attempt: int = 0  # how often its file had held the same request before it


class Pool:
    """Makes calls. Every request repeats its history, tools and prompt, and this keeps one copy of each."""

    def __init__(self) -> None:
        self._turns: dict[Api, dict[str | int, Turn]] = defaultdict(dict)  # by text, and by the address of its JSON
        self._values: dict[str | int, Json] = {}  # likewise
        self._texts: dict[int, str] = {}  # the JSON of those values, by address
        self._held: list[Json] = []  # copies that are known by their address too

    def call(self, exchange: Exchange, ids: Ids = _NO_IDS) -> Call:
        request, response = self._masked(exchange.request), masked(exchange.response)
        metadata = masked_metadata(exchange.metadata)
        settings, history = wire.split_request(exchange.api, request)
        reply = _reply(exchange, response)
        error = None if reply else _error(exchange)
        kept = changed(
            exchange,
            request=self.shared(settings),
            response=self._sharing_echoes(response, settings),
            metadata=metadata,
            headers=kept_headers(wire.WIRES[exchange.api], exchange.headers, exchange.request),
            error=error and without_keys(error, exchange.request),
            session=ids.session,
            user=ids.user,
            trace=ids.trace,
        )
        is_exact = request is exchange.request and response is exchange.response and metadata is exchange.metadata
        known = self._turns[exchange.api]
        turns = [known.get(id(raw)) or self.turn(exchange.api, raw) for raw in history]
        return Call(
            kept, turns, reply, self._said(kept, reply), digest(self._as_json(request, history, turns)), not is_exact
        )

    def _masked(self, request: JsonObject) -> Json:
        """Tools that an earlier call has shared were searched then."""
        if id(request.get("tools")) not in self._values or not isinstance(request.get("tools"), list):
            return masked(request)
        rest = without(request, "tools")
        return request if (safe := masked(rest)) is rest else request | safe

    def kept(self, exchange: Exchange, history: list[Turn], request_digest: str, was_masked: bool) -> Call:
        """For an exchange that `call` has been through before."""
        reply = _reply(exchange, exchange.response)
        return Call(exchange, history, reply, self._said(exchange, reply), request_digest, was_masked)

    def _said(self, exchange: Exchange, reply: Reply | None) -> list[Turn]:
        return [self.turn(exchange.api, raw) for raw in reply.messages] if reply else []

    def _sharing_echoes(self, response: Json, settings: JsonObject) -> Json:
        """Some responses repeat the request's tools and prompt."""
        if not isinstance(response, dict):
            return response
        return {key: self._one_copy(value) if key in settings else value for key, value in response.items()}

    def turn(self, api: Api, raw: Json) -> Turn:
        turns = self._turns[api]
        if (turn := turns.get(id(raw)) or turns.get(text := to_json(raw))) is None:
            turn = turns[text] = turns[id(raw)] = _turn(wire.decode(api, raw), text)
        return turn

    def turns(self, api: Api, raws: Iterable[Json]) -> list[Turn]:
        """For messages that will be asked about again, as the very same objects."""
        known = self._turns[api]
        return [known.get(id(raw)) or self._remembered(api, raw) for raw in raws]

    def _remembered(self, api: Api, raw: Json) -> Turn:
        self._turns[api][id(raw)] = turn = self.turn(api, raw)
        self._held.append(raw)
        return turn

    def turn_written(self, api: Api, text: str) -> Turn:
        return self._turns[api].get(text) or self.turn(api, json.loads(text))

    def shared(self, body: Json) -> Json:
        if not isinstance(body, dict):
            return body
        known = self._values
        return {key: value if id(value) in known else self._one_copy(value) for key, value in body.items()}

    def _one_copy(self, value: Json) -> Json:
        if id(value) not in self._values:
            value = self._values.setdefault(text := to_json(value), value)
            self._values[id(value)] = value
            self._texts.setdefault(id(value), text)
        return value

    def _as_json(self, request: JsonObject, history: list[Json], turns: list[Turn]) -> str:
        """As `to_json(request)`, without writing each message and setting a second time."""
        if not {str}.issuperset(map(type, request)):
            return to_json(request)
        messages = f"[{','.join([turn.text for turn in turns])}]"
        fields = [
            f"{to_json(key)}:{messages if value is history else self._texts.get(id(value)) or to_json(value)}"
            for key, value in request.items()
        ]
        return f"{{{','.join(fields)}}}"


def shared_opening(first: list[Turn], second: list[Turn]) -> int:
    """How many turns two histories open with in common, or a few fewer. Comparing lists is quick; a loop is not."""
    for length in (len(first), len(first) - _REWRITTEN_AT_END):
        if length > 0 and first[:length] == second[:length]:
            return length
    return 0


def _reply(exchange: Exchange, response: Json) -> Reply | None:
    if exchange.error is not None or (exchange.status or 200) >= 400:
        return None
    return exchange.reply or wire.WIRES[exchange.api].reply(as_dict(response))


def _error(exchange: Exchange) -> str | None:
    response = dig(exchange.response, 0) or exchange.response
    places = (("error", "message"), ("error",), ("message",), ("detail",), ("promptFeedback",))
    said = next(filter(None, (dig(response, *place) for place in places)), None)
    text = exchange.error or as_text(said or response or None)[:2000]
    if (exchange.status or 200) >= 400:
        return f"HTTP {exchange.status}: {text}".removesuffix(": ")
    return (text if exchange.error or said else f"The response holds no reply: {text}") if text else exchange.error
