"""The records that every layer shares.

The provider's JSON (`raw`, `request`, `response`) is the stored truth; roles and parts are a view decoded
from it. Records share that JSON with each other, so never change it in place.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from typing import Any, Literal, TypeAlias, TypeVar, dataclass_transform

from storage.gaps import Gap

_T = TypeVar("_T")

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
Api: TypeAlias = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
Fidelity: TypeAlias = Literal["recorded", "reconstructed", "partial"]
Outcome: TypeAlias = Literal["passed", "failed"]
Severity: TypeAlias = Literal["error", "warning", "note"]
Span: TypeAlias = tuple[int, int]  # a half-open range of message indexes

ENTRY_KEY_BYTES = 8
_MAX_FIELD_CHARS = 160
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

DERIVED_ID = "derived-"  # starts a response id that the log lacks, and the importer made
LATER_CALLS = "later_calls"  # in a request log's metadata, the fields that its later rows add or change
NO_REPLY = "The log holds this request but no reply."  # stored as an error, so its wording is fixed


class StudioError(Exception):
    """A refusal, worded for the user: what went wrong, where, and what to do."""


# Keys keep their order: the model reads a schema in the order in which it is written.
to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(*, eq: bool = True) -> Callable[[type[_T]], type[_T]]:
    """A dataclass that only the type checker freezes: freezing at run time triples the cost of making one."""
    return dataclass(slots=True, eq=eq, unsafe_hash=eq)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def storable(text: str) -> str:
    """JSON allows a lone surrogate and SQLite does not, so it is written as its escape."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def short_values(value: Json, path: str = "", depth: int = 3) -> Iterator[tuple[str, Json]]:
    """The values of metadata that a list can show and filter by, with nested keys joined by dots."""
    if isinstance(value, dict):
        for key, item in value.items() if depth else ():
            yield from short_values(item, f"{path}.{key}" if path else str(key), depth - 1)
    elif isinstance(value, list):
        if value and all(isinstance(item, str) for item in value) and sum(map(len, value)) <= _MAX_FIELD_CHARS:
            yield path, value
    elif isinstance(value, str):
        if len(value) <= _MAX_FIELD_CHARS:
            yield path, value
    elif isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        yield path, value


def indexes(spans: Iterable[Span]) -> Iterator[int]:
    for start, stop in spans:
        yield from range(start, stop)


@record()
class Text:
    text: str


@record()
class Reasoning:
    text: str
    sealed: bool = False  # the real reasoning is signed or encrypted; `text` is at most a summary


@record()
class Media:
    mime: str
    data: str | None = None  # base64
    url: str | None = None  # shown as text, never fetched


@record()
class Unknown:
    """A block with no neutral meaning, such as a call to a tool that the provider runs."""

    kind: str
    raw: Json


@record()
class ToolCall:
    id: str  # may be empty or repeat
    name: str
    arguments: str  # as written, so possibly not JSON
    freeform: bool = False  # the tool takes plain text, such as a patch
    namespace: str = ""  # or the toolset that the tool belongs to
    signature: str = ""  # Gemini's, for the thinking that led to the call
    written: Literal["", "text", "code"] = ""  # the model wrote it in its reply, and the API saw no call


@record()
class ToolResult:
    call_id: str
    name: str  # empty in formats that only give the id
    text: str
    is_error: bool | None = None  # None where the format has no flag
    attachments: tuple[Media | Unknown, ...] = ()
    running: bool = False  # a later result ends the call
    written: bool = False  # the model got it as the user's text


Part: TypeAlias = Text | Reasoning | Media | Unknown | ToolCall | ToolResult


@record()
class Message:
    api: Api
    raw: Json
    role: Role
    parts: tuple[Part, ...]
    thread: int = 0
    origin: str = ""  # who wrote it, where that is not what its role suggests

    @property
    def text(self) -> str:
        return "\n".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str = ""
    parameters: Json = None
    strict: bool | None = None
    # "freeform" takes text, "builtin" is defined by the provider and run by the client, "provider" runs there.
    kind: Literal["function", "freeform", "builtin", "provider"] = "function"
    raw: Json = field(default=None, compare=False)
    namespace: str = ""  # or toolset. `name` starts with it only where another one has a tool of the same name

    @cached_property
    def definition(self) -> str:
        return to_json({"name": self.name, "description": self.description, "parameters": self.parameters})

    @cached_property
    def version(self) -> str:
        return digest(self.definition)[:8]


@record()
class SideCall:
    """Work that the provider did within a call and bills apart, such as a compaction."""

    kind: str
    model: str | None  # None for the call's own
    usage: "Usage"


@record()
class Billing:
    """What a log says about a call's price, beyond its token counts."""

    tier: str = ""  # "batch", or a service tier other than the standard one
    fast: bool = False
    us_only: bool = False
    from_cache: bool = False  # a gateway or harness answered it, and no model
    charged_usd: float | None = None  # by the provider
    logged_usd: float | None = None  # as an agent or tracer worked it out
    tool_uses: tuple[tuple[str, int], ...] = ()  # of tools that the provider runs for a fee
    media_tokens: tuple[tuple[str, int], ...] = ()  # those of the counts that are not text
    longest_input: int = 0  # of any one round, if the provider ran several and the counts are their sum
    side_calls: tuple[SideCall, ...] = ()
    output_unfinished: bool = False  # it was counted while the reply was still being written


PLAIN = Billing()


@record()
class Usage:
    """Tokens as the provider reported them. `input` includes the cache figures, `output` the reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of `cache_write` that is kept for an hour
    reasoning: int = 0
    billing: Billing = PLAIN

    @property
    def billed(self) -> "Usage":
        """The counts that totals add up. The fields themselves are those of the call's own context and reply."""
        if self.billing.from_cache:
            return Usage(0, 0)
        sides = self.billing.side_calls
        return summed([self, *(side.usage for side in sides)]) if sides else self


def summed(usages: Iterable[Usage]) -> Usage:
    counts = [(u.input or 0, u.output or 0, u.cache_read, u.cache_write, u.cache_write_1h, u.reasoning) for u in usages]
    totals: list[Any] = list(map(sum, zip(*counts, strict=True)))
    return Usage(*totals)


@record(eq=False)
class Decision:
    """One model call. A call that failed, or whose reply is not in the log, has an `error` and no number."""

    step: str  # "d3" for decision 3, "f1" for the first call without a reply
    api: Api
    request: JsonObject  # the body, with an empty value in place of the history
    context: tuple[Span, ...]
    reply: Span
    thread: int = 0
    recorded: bool = False  # the log held the request, not just a list of messages
    gaps: tuple[Gap, ...] = ()
    model: str | None = None
    usage: Usage | None = None
    response: Json = None
    response_id: str | None = None
    stop_reason: str | None = None
    error: str | None = None
    started_at: float | None = None
    seconds: float | None = None
    inherited: int = 0  # leading context messages that the server held, and the request left out
    # Known messages whose JSON is written differently from this call on, such as by a moved cache marker.
    resent: Mapping[int, Json] = field(default_factory=dict)
    request_digest: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # those that change the request's meaning, in lower case

    @property
    def number(self) -> int | None:
        return int(self.step[1:]) if self.error is None else None

    @property
    def is_unanswered(self) -> bool:
        """It did not fail, as far as the log tells. A later state of the log may have its reply."""
        return self.error == NO_REPLY


@dataclass(frozen=True, slots=True)
class Thread:
    name: str = "main"
    kind: Literal["main", "subagent", "branch"] = "main"
    parent: int | None = None


EventKind: TypeAlias = Literal["compaction", "rewind", "fork", "interrupt", "stop", "notice"]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened to the run and that the model did not read."""

    kind: EventKind
    text: str
    before: int  # the index of the message that it precedes
    thread: int = 0
    dropped: tuple[Span, ...] = ()  # messages that left the context here


@dataclass(frozen=True)
class Supplied:
    """What the user attached because the log lacks it. It never overrides the log."""

    tools: tuple[ToolSpec, ...] = ()
    system: str | None = None
    model: str | None = None

    @cached_property
    def text(self) -> str:
        tools = [(t.name, t.description, t.parameters, t.strict, t.kind, t.raw) for t in self.tools]
        return to_json([tools, self.system, self.model])

    @cached_property
    def version(self) -> str:
        """Of what a reader is shown, so not of the model's name."""
        return digest("".join([self.system or "", *(tool.version for tool in self.tools)]))

    def over(self, earlier: "Supplied") -> "Supplied":
        return Supplied(self.tools or earlier.tools, self.system or earlier.system, self.model or earlier.model)

    def changed(self, before: "Supplied", after: "Supplied") -> "Supplied | None":
        """With the change from `before` to `after`, or None if that would overwrite a change made since `before`."""
        if self == before:
            return after
        parts = [name for name in ("tools", "system", "model") if getattr(before, name) != getattr(after, name)]
        if any(getattr(self, name) not in (getattr(before, name), getattr(after, name)) for name in parts):
            return None
        return replace(self, **{name: getattr(after, name) for name in parts})


@dataclass(frozen=True, slots=True)
class Origin:
    """The step of another transcript that a replay started from."""

    transcript_id: str
    step: str


@dataclass(frozen=True, slots=True, eq=False)
class Transcript:
    format: str
    messages: tuple[Message, ...]
    decisions: tuple[Decision, ...]
    threads: tuple[Thread, ...] = (Thread(),)
    events: tuple[Event, ...] = ()
    source_id: str | None = None
    session: str | None = None  # an id that is unique beyond its file, by which a grown log is known again
    title: str | None = None
    task: str | None = None  # equal across attempts at one task
    outcome: Outcome | None = None
    ending: str | None = None  # why the run ended, in the source's words
    metadata: JsonObject = field(default_factory=dict)
    usage: Usage | None = None  # for the whole run, where the source gives only that or a truer total
    notes: tuple[str, ...] = ()  # what the reader should know about this record
    supplied: Supplied = Supplied()
    origin: Origin | None = None
    system: str | None = None  # a prompt that the log keeps beside its list of messages


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    decisions: tuple[int, ...] = ()
    evidence: tuple[int, ...] = ()  # message indexes, in order
    tool: str | None = None
    repeats: int = 0
    wasted_tokens: int = 0
    wasted_usd: float | None = None
    wasted_decisions: tuple[int, ...] = ()  # what they cost is `wasted_usd`, so a new price needs no new scan

    @property
    def key(self) -> str:
        """Names the finding within its transcript, and stays the same when the transcript grows."""
        return f"{self.rule}:{self.tool or ''}:{self.evidence[0] if self.evidence else ''}"


@record()
class DecisionCost:
    """Estimated tokens of a call by kind, and its price."""

    system: int
    tools: int
    conversation: int
    results: int
    unlogged: int  # reported input that the log cannot explain
    estimate: int  # the whole input, not calibrated by reported usage
    output: int
    cost_usd: float | None
    is_estimate: bool = False  # its usage is not reported, or something in it has no price
    remarks: str = ""  # how it was priced, if not by its tokens at the standard rates


@record()
class ResultCost:
    tool: str
    decision: int | None
    message_index: int
    part: int
    tokens: int
    rereads: int
    cost_usd: float | None

    @property
    def carried_tokens(self) -> int:
        return self.tokens * self.rereads


@dataclass(frozen=True, slots=True)
class Costs:
    messages: tuple[int, ...]  # estimated tokens of each message
    decisions: tuple[DecisionCost, ...]  # in the order of `Transcript.decisions`
    results: tuple[ResultCost, ...]
    total_usd: float | None  # None if any decision has no price
    is_estimate: bool = False


@dataclass(frozen=True, slots=True)
class Analysis:
    costs: Costs
    findings: tuple[Finding, ...]
    unchecked: Mapping[str, str]  # rule -> why it could not check
