"""The one notion of a span that every tracer is reduced to, and what its attributes mean."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse
from types import NoneType
from typing import Any, Literal, TypeAlias

from importers.sources.tracers.memo import Memo
from importers.values import MAX_DEPTH, as_count, as_dict, as_list, as_text, dig, parsed, plain_name, without
from importers.wire import billing
from storage.model import Json, JsonObject, Usage

Kind: TypeAlias = Literal["model", "tool", "agent", "other"]

# Tracers that are not OpenTelemetry file their fields under these attributes.
KIND, INPUT, OUTPUT, MODEL = "tracer.kind", "tracer.input", "tracer.output", "tracer.model"
SETTINGS, TOOLS, USAGE, CALL_ID = "tracer.settings", "tracer.tools", "tracer.usage", "tracer.call_id"
COST = "tracer.cost"

KIND_KEYS = (
    *(KIND, "openinference.span.kind", "mlflow.spanType", "langfuse.observation.type", "langsmith.span.kind"),
    *("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind", "ai.operationId"),
)
_KINDS: dict[Kind, re.Pattern[str]] = {
    "model": re.compile(
        r"llm|chat|chat_model|generation|generate_content|(text_)?completion|call_llm|response|ai\..*\.do(generate|stream)"
    ),
    "tool": re.compile(r"tool|execute_tool|function|ai\.toolcall"),
    "agent": re.compile(r"agent|invoke_agent"),
}
_MODEL_MARKS = (
    *("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.content", "gen_ai.request.model"),
    *("llm.input_messages.0.message.role", "llm.output_messages.0.message.role", "request_data"),
)
_NAMESPACE = re.compile(
    r"llm(\.token_count.*|\.request)?|input|output|tool|session|user|openinference(\.span)?"
    r"|gen_ai(\.(input|output|request|response|usage.*|tool|tool\.call|operation|agent|conversation))?"
)
_IN_LIST = re.compile(r"(.+?)\.(\d{1,9})(?:\.(.+))?")
_DERIVED_USAGE_KEYS = (USAGE, "mlflow.chat.tokenUsage", "langfuse.observation.usage_details")
_TIER_KEYS = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
_COST_KEYS = (COST, "llm.cost.total", "gen_ai.usage.cost", "operation.cost")
_BILLING_KEYS = frozenset((*_TIER_KEYS, *_COST_KEYS, "mlflow.llm.cost"))
# What the name of each count holds, without case or separators.
_COUNTS = {
    "input": "^(input|prompt)(tokens)?$",
    "output": "^(output|completion)(tokens)?$",
    "total": "^total(tokens)?$",
    "cache_read": "cacheread|cached",
    "cache_write": "cachewrite|cachecreation",
    "hour": "1h",
    "minutes": "5m",
    "reasoning": "reasoning|thoughts",
}
_MAX_ANCESTORS = 200
_NOT_FLAT = frozenset((dict, NoneType))
_VALUE_KEYS = ("content", "json_schema", "arguments", "parameters", "input_schema", "text")


@dataclass(eq=False, slots=True)
class Span:
    """What is read from it is kept, so one that is to differ is a new one."""

    trace: str
    id: str
    parent: str | None = None
    name: str = ""
    start: float | None = None
    end: float | None = None
    attributes: JsonObject = field(default_factory=dict)
    events: list[JsonObject] = field(default_factory=list)  # each one's attributes, with its `event.name`
    error: str | None = None
    dropped: bool = False  # the tracer threw attributes or events away
    about_trace: JsonObject = field(default_factory=dict)
    was_masked: bool = False
    logged_at: int = 0  # of a log record, in nanoseconds. It adds an event to the span with its id
    place: str = ""
    memo: Memo = field(default_factory=Memo)  # the spans of a conversation share one, once they are assembled or stored
    call: tuple[Any, ...] = field(default=(), init=False)  # the fields of its `Call`, once they have been read
    _kind: Kind | None = field(default=None, init=False)
    _lists: dict[str, dict[int, list[Json]]] | None = field(default=None, init=False)
    _single_names: tuple[str, ...] | None = field(default=None, init=False)

    def first(self, *keys: str) -> Json:
        attributes = self.attributes
        for key in keys:
            if key in attributes and (value := attributes[key]) is not None and value != "":
                return value
        return None

    @property
    def single_names(self) -> tuple[str, ...]:
        """Those of its attributes, without the flattened messages and tools that most of a model call's are.

        An export has only a few sets of them, so what they mean is worked out once for each set.
        """
        if self._single_names is None:
            self._single_names = tuple(filterfalse(_is_of_a_request, self.attributes))
        return self._single_names

    @property
    def kind(self) -> Kind:
        self._kind = self._kind or self._read_kind()
        return self._kind

    def _read_kind(self) -> Kind:
        declared = as_text(self.first(*KIND_KEYS))
        if "._prepare_chat" in self.name:  # LlamaIndex marks the step that builds a request as a call too
            return "other"
        if declared:
            return _kind_named(declared[:200])
        if self.first("gen_ai.tool.name", "tool.name"):
            return "tool"
        if self.id and not self.name and any(event.get("event.name") == "gen_ai.choice" for event in self.events):
            return "model"  # log records without their span
        return "model" if self.first(*_MODEL_MARKS) and "embed" not in self.name.lower() else "other"

    def listed(self, prefix: str) -> list[Json]:
        """The list that is flattened as `prefix.0.a`, `prefix.0.b`, `prefix.1.a`. Lost entries are None."""
        if self._lists is None:
            self._lists = _flattened_lists(self.attributes)
        if not (entries := self._lists.get(prefix)):
            return as_list(_expanded(parsed(self.attributes[prefix]))) if prefix in self.attributes else []
        fields = map(self.memo.shared, map(entries.__getitem__, sorted(entries)))
        return self.memo.each(_entry, fields) + [None] * (max(entries) >= len(entries))


@lru_cache(maxsize=256)
def _kind_named(declared: str) -> Kind:
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(declared.lower())), "other")


@lru_cache(maxsize=2**14)
def _is_of_a_request(key: str) -> bool:
    return key.startswith(("llm.input_messages.", "llm.output_messages.", "llm.tools.", "gen_ai.prompt."))


@lru_cache(maxsize=2**14)
def _place_in_list(key: str) -> tuple[str, int, str] | None:
    found = _IN_LIST.fullmatch(key)
    return (found[1], int(found[2]), sys.intern(found[3] or "")) if found else None


def _flattened_lists(attributes: JsonObject) -> dict[str, dict[int, list[Json]]]:
    """By prefix and index, the names and values of an entry's fields, in turn."""
    lists: dict[str, dict[int, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for key, value in attributes.items():
        if place := _place_in_list(key):
            prefix, index, name = place
            lists[prefix][index] += name, value
    return lists


def _entry(names_and_values: list[Json]) -> Json:
    fields = dict(zip(names_and_values[::2], names_and_values[1::2], strict=True))
    return _expanded(fields[""] if fields.keys() == {""} else without(fields, ""))


def ancestors(span: Span, by_id: Mapping[str, Span]) -> Iterator[Span]:
    for _ in range(_MAX_ANCESTORS):
        if span.parent is None or span.parent not in by_id or span.parent == span.id:
            return
        span = by_id[span.parent]
        yield span


def owner(span: Span, by_id: Mapping[str, Span]) -> Span | None:
    """The agent or the tool that a span runs in."""
    for above in ancestors(span, by_id):
        if above.kind in ("agent", "tool"):
            return above
    return None


def _expanded(value: Json) -> Json:
    if isinstance(value, list):
        return list(map(_expanded, value))
    if not isinstance(value, dict):
        return value
    groups: JsonObject = {}
    for key, item in value.items():
        head, dot, rest = key.partition(".")
        if dot and head not in _VALUE_KEYS and rest.count(".") < MAX_DEPTH // 4:
            groups[head] = {**groups[head], rest: item} if isinstance(groups.get(head), dict) else {rest: item}
        elif item is not None:
            groups[key] = item
    numbered = {}
    for key, item in groups.items():
        if key not in _VALUE_KEYS and not isinstance(item, str):
            groups[key] = item = _expanded(item)
        if key.isdecimal() and len(key) < 10:
            numbered[int(key)] = item
    if not numbered:
        return groups
    return [*(numbered[index] for index in sorted(numbered)), *[None] * (max(numbered) >= len(numbered))]


def flattened(attributes: JsonObject) -> JsonObject:
    """Some stores nest the dotted names of attributes."""
    return attributes if _NOT_FLAT.isdisjoint(map(type, attributes.values())) else dict(_flat_items("", attributes))


def _flat_items(prefix: str, fields: JsonObject) -> Iterator[tuple[str, Json]]:
    for key, value in fields.items():
        if isinstance(value, dict) and _NAMESPACE.fullmatch(prefix + key):
            yield from _flat_items(f"{prefix}{key}.", value)
        elif value is not None:
            yield prefix + key, value


@lru_cache(maxsize=1024)
def _under(prefixes: tuple[str, ...], names: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name.removeprefix(prefix), name) for name in names for prefix in prefixes if name.startswith(prefix)]


def attributes_under(span: Span, *prefixes: str) -> JsonObject:
    """By the rest of their names."""
    return {rest: span.attributes[name] for rest, name in _under(prefixes, span.single_names)}


def usage(span: Span) -> Usage | None:
    """The emitter's own attributes come first: a tracer's figures are derived from them, not always rightly."""
    emitted = attributes_under(span, "gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.")
    return usage_of(emitted) or usage_of(parsed(span.first(*_DERIVED_USAGE_KEYS)))


def with_billing(span: Span, counts: Usage | None) -> Usage | None:
    if _BILLING_KEYS.isdisjoint(span.single_names):
        return counts
    tier = billing.tier(span.first(*_TIER_KEYS))
    cost = span.first(*_COST_KEYS) or dig(parsed(span.first("mlflow.llm.cost")), "total_cost")
    return billing.with_logged_cost(billing.billed(counts, tier=tier), cost)


@lru_cache(maxsize=1024)
def _meanings(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each key of `_COUNTS` with each name that stands for it."""
    return [(meaning, name) for meaning, pattern in _COUNTS.items() for name in names if re.search(pattern, name)]


def usage_of(fields: Json) -> Usage | None:
    """Emitters disagree on whether input includes the cache, and output the reasoning. Their totals tell."""
    counts = {
        plain_name(f"{key}{inner}"): count
        for key, value in as_dict(fields).items()
        for inner, item in (value.items() if isinstance(value, dict) else [("", value)])
        if (count := as_count(item)) is not None
    }
    largest = dict.fromkeys(_COUNTS, 0)
    for meaning, name in _meanings(tuple(counts)):
        largest[meaning] = max(largest[meaning], counts[name])

    read, written = largest["input"], largest["output"]
    cache_read, reasoning, hour = largest["cache_read"], largest["reasoning"], largest["hour"]
    cache_write = max(largest["cache_write"], hour + largest["minutes"])
    cache = cache_read + cache_write
    if not read + written + cache:
        return None
    spare = largest["total"] - read - written
    apart = "input" in counts and "total" not in counts  # as Langfuse's SDK sends them
    if apart or cache > read or spare in (cache, cache + reasoning):
        read, spare = read + cache, spare - cache
    if reasoning > written or spare == reasoning:
        written += reasoning
    elif spare > 0 and read and written and not reasoning:  # Gemini's thinking, which some emitters have no field for
        written, reasoning = written + spare, spare
    return Usage(read or None, written or None, cache_read, cache_write, hour, reasoning)
