"""The stored form of a transcript: one compressed document, plus large bodies that are shared.

A document is lines of JSON. The first is the structure, which names bodies by position. Each later line is
a distinct body, or `@` and the digest of a shared one; the last is what the user supplied. Small bodies
compress twice as well together as apart, which is why only large ones are shared.

The structure has two halves. `logged` is the provider's JSON and the log's own ids, and with the bodies it is all
that the digest covers, so its layout is fixed. `read` is what the studio made of the log. Its values are stored by
name, and a new field goes there.

A context is a splice of the previous decision's: the number of leading ranges kept, then the ranges added.
"""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import TypeAlias

import zstandard

from storage import usage_json
from storage.gaps import Gap
from storage.model import (
    Api,
    Decision,
    Event,
    Json,
    JsonObject,
    Message,
    Origin,
    Span,
    Supplied,
    Thread,
    ToolSpec,
    Transcript,
    Usage,
    digest,
    to_json,
)

Decode: TypeAlias = Callable[[Api, Json, int, str], Message]

SHARED_FROM_CHARS = 2048
DIGEST_VERSION = 2
_MAX_WINDOW_LOG = 27

_LOGGED_OF_RUN = ("source_id", "task", "outcome", "ending")
_READ_OF_RUN = ("format", "session", "title")
_READ_OF_CALL = (
    *("step", "api", "thread", "recorded", "stop_reason", "error", "seconds", "inherited", "request_digest"),
    "headers",
)


class _Codecs(threading.local):
    """Making one costs as much as using it on a small transcript, and one cannot be shared between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def compress(text: str, against: str = "") -> bytes:
    """What `text` has in common with `against` takes almost no room. It is needed again to decompress."""
    if not against:
        return _codecs.compress(_encoded(text))
    content, known = _encoded(text), _encoded(against)
    # The defaults would forget the start of a long `against`.
    reach = max(17, min(_MAX_WINDOW_LOG, (len(content) + len(known)).bit_length()))
    tables = {"window_log": reach, "hash_log": reach - 3, "chain_log": reach - 3}
    effort = {"strategy": zstandard.STRATEGY_LAZY2, "search_log": 4, "min_match": 5}
    parameters = zstandard.ZstdCompressionParameters(**tables, **effort, write_checksum=True)
    return zstandard.ZstdCompressor(dict_data=_dictionary(known), compression_params=parameters).compress(content)


def decompress(content: bytes, against: str = "") -> str:
    unpacked = zstandard.ZstdDecompressor(_dictionary(_encoded(against))).decompress if against else _codecs.decompress
    return unpacked(content).decode("utf-8", "surrogatepass")


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _dictionary(content: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(content, zstandard.DICT_TYPE_RAWCONTENT)


@dataclass(frozen=True, slots=True)
class Packed:
    logged: str
    logged_shared: Mapping[str, str]
    digest: str  # of what the log said; attaching tools does not change it
    supplied: str

    @property
    def text(self) -> str:
        return f"{self.logged}\n{_pack_supplied(self.supplied).lines[0]}"

    @property
    def structure(self) -> str:
        return self.logged.partition("\n")[0]

    @property
    def shared(self) -> Mapping[str, str]:
        """Digest -> JSON."""
        return {**self.logged_shared, **_pack_supplied(self.supplied).shared}

    @property
    def chars(self) -> int:
        return len(self.logged) + sum(map(len, self.logged_shared.values()))


# Thousands of transcripts are supplied the same tools, so both directions are cached.
@lru_cache(maxsize=1)
def _pack_supplied(text: str) -> "_Bodies":
    bodies = _Bodies()
    bodies.add_text(text)
    return bodies


@lru_cache(maxsize=1)
def _unpack_supplied(text: str) -> Supplied:
    tools, system, model = json.loads(text)
    return Supplied(tuple(ToolSpec(*fields) for fields in tools), system, model)


class _Bodies:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.shared: dict[str, str] = {}
        self._by_text: dict[str, int] = {}
        self._by_identity: dict[int, int] = {}

    def add(self, value: Json) -> int:
        """`value` must outlive this object, since it is known again by its address."""
        if (position := self._by_identity.get(id(value))) is None:
            position = self._by_identity[id(value)] = self.add_text(to_json(value))
        return position

    def add_text(self, text: str) -> int:
        position = self._by_text.setdefault(text, len(self.lines))
        if position == len(self.lines):
            if len(text) >= SHARED_FROM_CHARS:
                self.shared[name := digest(text)] = text
                text = f"@{name}"
            self.lines.append(text)
        return position

    def add_by_key(self, body: Json) -> Json:
        """Calls differ in a few settings and agree in the large ones, so each is a body of its own."""
        return {key: self.add(value) for key, value in body.items()} if isinstance(body, dict) else self.add(body)


def document_digest(logged: str, bodies: str) -> str:
    return digest(f"{DIGEST_VERSION}\n{logged}\n{bodies}")


def pack(transcript: Transcript) -> Packed:
    bodies = _Bodies()
    logged, read = to_json(_logged(transcript, bodies)), to_json(_read(transcript))
    lines = "\n".join(bodies.lines)
    text = f'{{"logged":{logged},"read":{read}}}\n{lines}'
    return Packed(text, bodies.shared, document_digest(logged, lines), transcript.supplied.text)


def repack(text: str, shared: Mapping[str, str], digest: str, supplied: Supplied) -> Packed:
    """A stored document, with something else supplied."""
    logged = text.rpartition("\n")[0]
    names = [line[1:] for line in logged.split("\n") if line[0] == "@"]
    return Packed(logged, {name: shared[name] for name in names}, digest, supplied.text)


def _logged(transcript: Transcript, bodies: _Bodies) -> JsonObject:
    messages = [bodies.add(message.raw) for message in transcript.messages]
    calls: list[Json] = []
    previous: tuple[Span, ...] = ()
    for call in transcript.decisions:
        context, kept = call.context, 0
        while kept < len(previous) and kept < len(context) and previous[kept] == context[kept]:
            kept += 1
        previous = context
        resent = [(index, bodies.add(raw)) for index, raw in call.resent.items()]
        request, response = bodies.add_by_key(call.request), bodies.add_by_key(call.response)
        ids = (call.model, call.response_id, call.started_at)
        calls.append((kept, context[kept:], call.reply, request, response, resent, *ids))
    return {
        **{name: getattr(transcript, name) for name in _LOGGED_OF_RUN},
        "messages": messages,
        "calls": calls,
        "metadata": bodies.add(transcript.metadata),
        "system": bodies.add(transcript.system),
    }


def _read(transcript: Transcript) -> JsonObject:
    calls, origin = transcript.decisions, transcript.origin
    return {
        **{name: getattr(transcript, name) for name in _READ_OF_RUN},
        "messages": [(message.api, message.thread, message.origin) for message in transcript.messages],
        "calls": {name: list(map(attrgetter(name), calls)) for name in _READ_OF_CALL},
        "gaps": [[gap.name for gap in call.gaps] for call in calls],
        "usages": [call.usage and usage_json.to_list(call.usage) for call in calls],
        "usage": transcript.usage and usage_json.to_list(transcript.usage),
        "threads": [(thread.name, thread.kind, thread.parent) for thread in transcript.threads],
        "events": [(event.kind, event.text, event.before, event.thread, event.dropped) for event in transcript.events],
        "notes": transcript.notes,
        "origin": origin and (origin.transcript_id, origin.step),
    }


def _spans(pairs: list[list[int]]) -> tuple[Span, ...]:
    return tuple([(start, stop) for start, stop in pairs])


def _usage(values: list[Json] | None) -> Usage | None:
    return None if values is None else usage_json.from_list(values)


def _resolved(lines: list[str], shared: Mapping[str, str]) -> list[str]:
    return [shared[line[1:]] if line[0] == "@" else line for line in lines]


def logged_text(text: str, shared: Mapping[str, str]) -> str:
    """What a document's digest covers, so it is the same for as long as that is."""
    first, *bodies, _supplied = text.split("\n")
    return "\n".join([*_resolved(bodies, shared), first.partition(',"read":{')[0]])


def origin_in(text: str) -> Origin | None:
    origin = json.loads(text.partition("\n")[0])["read"]["origin"]
    return Origin(*origin) if origin else None


def with_origin(text: str, origin: Origin) -> str:
    first, _, rest = text.partition("\n")
    structure = json.loads(first)
    structure["read"]["origin"] = (origin.transcript_id, origin.step)
    return f"{to_json(structure)}\n{rest}"


def unpack(text: str, shared: Mapping[str, str], decode: Decode) -> Transcript:
    first, *lines = text.split("\n")
    structure = json.loads(first)
    logged, read = structure["logged"], structure["read"]
    *body_texts, supplied = _resolved(lines, shared)
    bodies = json.loads(f"[{','.join(body_texts)}]")
    messages = zip(logged["messages"], read["messages"], strict=True)
    return Transcript(
        messages=tuple([decode(api, bodies[at], thread, author) for at, (api, thread, author) in messages]),
        decisions=tuple(_decisions(logged, read, bodies)),
        threads=tuple(Thread(*thread) for thread in read["threads"]),
        events=tuple(Event(kind, said, at, thread, _spans(gone)) for kind, said, at, thread, gone in read["events"]),
        metadata=bodies[logged["metadata"]],
        system=bodies[logged["system"]],
        usage=_usage(read["usage"]),
        notes=tuple(read["notes"]),
        origin=read["origin"] and Origin(*read["origin"]),
        supplied=_unpack_supplied(supplied),
        **{name: logged[name] for name in _LOGGED_OF_RUN},
        **{name: read[name] for name in _READ_OF_RUN},
    )


def _decisions(logged: JsonObject, read: JsonObject, bodies: list[Json]) -> Iterator[Decision]:
    def by_key(stored: Json) -> Json:
        return {key: bodies[at] for key, at in stored.items()} if isinstance(stored, dict) else bodies[stored]

    context: tuple[Span, ...] = ()
    stored_request: Json = None
    body: JsonObject = {}
    columns = {"headers": [{}] * len(logged["calls"]), **read["calls"]}  # format 1 kept no headers
    settings = zip(*[columns[name] for name in _READ_OF_CALL], strict=True)
    for call, of_call, gaps, usage in zip(logged["calls"], settings, read["gaps"], read["usages"], strict=True):
        kept, added, reply, request, response, resent, model, response_id, started_at = call
        step, api, thread, recorded, stop_reason, error, seconds, inherited, request_digest, headers = of_call
        context = context[:kept] + _spans(added)
        # Calls with the same settings share them, as when they were read. Their order is part of the request.
        if request != stored_request or list(request) != list(body):
            stored_request, body = request, by_key(request)
        # By position, since this many keywords take three times as long.
        yield Decision(
            step,
            api,
            body,
            context,
            (reply[0], reply[1]),
            thread,
            recorded,
            tuple([Gap[name] for name in gaps]) if gaps else (),
            model,
            _usage(usage),
            by_key(response),
            response_id,
            stop_reason,
            error,
            started_at,
            seconds,
            inherited,
            {index: bodies[at] for index, at in resent} if resent else {},
            request_digest,
            headers,
        )
