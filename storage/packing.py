"""The stored form of a transcript: one compressed document, plus large bodies that are shared.

A document is lines of JSON. The first is the structure, which names bodies by position. Each later line is
a distinct body, or `@` and the digest of a shared one; the last is what the user supplied. Small bodies
compress twice as well together as apart, which is why only large ones are shared.

A context is a splice of the previous decision's: the number
of leading ranges kept, then the ranges added.
"""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, dataclass, fields
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeAlias

import zstandard

from storage.model import (
    Analysis,
    Api,
    Costs,
    Decision,
    DecisionCost,
    Event,
    Finding,
    Json,
    Message,
    Origin,
    ResultCost,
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
_DESCRIPTIVE = ("source_id", "session", "title", "task", "outcome", "ending")
_CALL_FIELDS = (
    *("step", "api", "thread", "recorded", "gaps", "model", "response_id", "stop_reason", "error"),
    *("started_at", "seconds", "inherited", "request_digest"),
)
_call_fields = attrgetter(*_CALL_FIELDS)


def _values_of(record: type) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*(field.name for field in fields(record)))


_usage_values, _finding_values = _values_of(Usage), _values_of(Finding)
_decision_cost_values, _result_cost_values = _values_of(DecisionCost), _values_of(ResultCost)


class _Codecs(threading.local):
    """Making one costs as much as using it on a small transcript, and one cannot be shared between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def compress(text: str) -> bytes:
    return _codecs.compress(text.encode("utf-8", "surrogatepass"))


def decompress(content: bytes) -> str:
    return _codecs.decompress(content).decode("utf-8", "surrogatepass")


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


def pack(transcript: Transcript) -> Packed:
    bodies = _Bodies()
    messages = [(bodies.add(m.raw), m.api, m.thread, m.origin) for m in transcript.messages]
    calls: list[Json] = []
    previous: tuple[Span, ...] = ()
    for decision in transcript.decisions:
        context, kept = decision.context, 0
        while kept < len(previous) and kept < len(context) and previous[kept] == context[kept]:
            kept += 1
        previous = context
        resent = [(index, bodies.add(raw)) for index, raw in decision.resent.items()]
        request, response = bodies.add_by_key(decision.request), bodies.add_by_key(decision.response)
        usage = decision.usage and _usage_values(decision.usage)
        calls.append((kept, context[kept:], decision.reply, request, response, resent, usage, *_call_fields(decision)))
    said = to_json(
        {
            **{name: getattr(transcript, name) for name in _DESCRIPTIVE},
            "messages": messages,
            "calls": calls,
            "metadata": bodies.add(transcript.metadata),
            "system": bodies.add(transcript.system),
            "threads": [(thread.name, thread.kind, thread.parent) for thread in transcript.threads],
            "events": [asdict(event) for event in transcript.events],
            "usage": transcript.usage and astuple(transcript.usage),
        }
    )
    # These tell how it was read or made, not what the log said, so the digest leaves them out.
    ours = to_json([transcript.format, transcript.notes, transcript.origin and astuple(transcript.origin)])
    lines = "\n".join(bodies.lines)
    return Packed(f"[{said},{ours}]\n{lines}", bodies.shared, digest(f"{said}\n{lines}"), transcript.supplied.text)


def _spans(pairs: list[list[int]]) -> tuple[Span, ...]:
    return tuple([(start, stop) for start, stop in pairs])


def unpack(text: str, shared: Mapping[str, str], decode: Decode) -> Transcript:
    first, *lines = text.split("\n")
    said, (format, notes, origin) = json.loads(first)
    *logged, supplied = [shared[line[1:]] if line[0] == "@" else line for line in lines]
    bodies = json.loads(f"[{','.join(logged)}]")

    def by_key(stored: Json) -> Json:
        return {key: bodies[at] for key, at in stored.items()} if isinstance(stored, dict) else bodies[stored]

    decisions: list[Decision] = []
    context: tuple[Span, ...] = ()
    for kept, added, reply, request, response, resent, usage, *values in said["calls"]:
        context = context[:kept] + _spans(added)
        details = dict(zip(_CALL_FIELDS, values, strict=True))
        details["gaps"] = tuple(details["gaps"])
        decisions.append(
            Decision(
                request=by_key(request),
                context=context,
                reply=(reply[0], reply[1]),
                usage=usage and Usage(*usage),
                response=by_key(response),
                resent={index: bodies[at] for index, at in resent},
                **details,
            )
        )
    return Transcript(
        format=format,
        messages=tuple([decode(api, bodies[at], thread, author) for at, api, thread, author in said["messages"]]),
        decisions=tuple(decisions),
        threads=tuple(Thread(*thread) for thread in said["threads"]),
        events=tuple(Event(**{**event, "dropped": _spans(event["dropped"])}) for event in said["events"]),
        metadata=bodies[said["metadata"]],
        system=bodies[said["system"]],
        usage=said["usage"] and Usage(*said["usage"]),
        notes=tuple(notes),
        origin=origin and Origin(*origin),
        supplied=_unpack_supplied(supplied),
        **{name: said[name] for name in _DESCRIPTIVE},
    )


def pack_analysis(analysis: Analysis) -> bytes:
    costs = analysis.costs
    decisions, results = map(_decision_cost_values, costs.decisions), map(_result_cost_values, costs.results)
    findings = map(_finding_values, analysis.findings)
    return compress(
        to_json([costs.messages, list(decisions), list(results), costs.total_usd, list(findings), analysis.unchecked])
    )


def unpack_analysis(content: bytes) -> Analysis:
    messages, decisions, results, total_usd, findings, unchecked = json.loads(decompress(content))
    costs = Costs(
        tuple(messages),
        tuple([DecisionCost(*values) for values in decisions]),
        tuple([ResultCost(*values) for values in results]),
        total_usd,
    )
    frozen: list[list[Any]] = [[tuple(v) if isinstance(v, list) else v for v in values] for values in findings]
    return Analysis(costs, tuple([Finding(*values) for values in frozen]), unchecked)
