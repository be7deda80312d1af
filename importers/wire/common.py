"""What the modules for the provider APIs have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Protocol, TypeAlias

from importers.values import as_text
from importers.wire.namespaces import named_apart
from storage.model import Json, JsonObject, Media, Part, Role, Text, ToolResult, ToolSpec, Unknown, Usage

Decoded: TypeAlias = tuple[Role, tuple[Part, ...]]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    "system": "system",
    "developer": "system",
    **dict.fromkeys(("assistant", "model", "ai", "agent", "bot", "chatbot", "gpt"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "tool_result", "tool_response"), "tool"),
}


@dataclass(frozen=True, slots=True)
class Reply:
    messages: list[Json]
    usage: Usage | None = None
    model: str | None = None
    id: str | None = None
    stop_reason: str | None = None


@dataclass(frozen=True)
class ToolRules:
    """What an API demands of tool definitions."""

    schema_key: str
    layout: Literal["flat", "inside function", "grouped"] = "flat"  # where a definition has its name and schema
    needs_schema: bool = False
    shown_apart: bool = False  # the model gets them in a message of their own
    name_chars: int = 128
    name_punctuation: str = "_-"  # what a name may hold besides letters and digits
    max_tools: int | None = None
    max_strict_tools: int | None = None
    own_schema_dialect: bool = False  # it takes a variant of JSON Schema, so the rules below do not apply
    implies_object_root: bool = False  # unless the schema is strict
    banned_at_root: tuple[str, ...] = ("oneOf", "anyOf", "allOf")
    arrays_need_items: bool = False
    strict_mode: Literal["all required", "no bounds"] | None = None  # what it demands besides closed objects


OPENAI_TOOL_RULES = ToolRules(
    "parameters",
    implies_object_root=True,
    banned_at_root=("oneOf", "anyOf", "allOf", "enum", "not"),
    arrays_need_items=True,
    strict_mode="all required",
)


class Wire(Protocol):
    """What each API's module provides."""

    TITLE: str
    HISTORY: str  # the request key that holds the messages
    REQUEST_KEYS: frozenset[str]
    TOOL_RULES: ToolRules
    HEADERS: tuple[str, ...]  # those that change what a request means. No other is stored, or sent again
    CLIENT_OPTIONS: dict[str, str | None]  # what its SDK takes beside the body, with the header that each becomes

    def decode(self, raw: Json) -> Decoded: ...
    def reply(self, response: JsonObject) -> Reply | None: ...
    def usage(self, raw: Json) -> Usage | None: ...
    def system(self, request: JsonObject) -> str | None:
        """The system prompt that sits outside the history."""

    def tools(self, request: JsonObject) -> list[ToolSpec]:
        """Those that its messages declare too, if the request has its history."""

    def declared_tools(self, raw: Json) -> list[Json]:
        """The definitions that a message adds to the request's own."""

    def with_system(self, request: JsonObject, text: str) -> JsonObject:
        """A whole request that lacked a system prompt, with this one."""

    def with_tools(self, request: JsonObject, specs: Iterable[ToolSpec]) -> JsonObject: ...


def with_cache(usage: Usage) -> Usage:
    """Some gateways leave the cache out of the input count. Where it exceeds that count, they must have."""
    written = max(usage.cache_write, usage.cache_write_1h)
    cached = usage.cache_read + written
    if usage.input is None or (cached <= usage.input and written == usage.cache_write):
        return usage
    return replace(usage, input=usage.input + cached * (cached > usage.input), cache_write=written)


def role_of(name: Json) -> Role:
    return known_role(name) or "user"


def known_role(name: Json) -> Role | None:
    return _ROLES.get(name.strip().lower()) if isinstance(name, str) else None


def spoken_by(name: Json, parts: Iterable[Part]) -> Decoded:
    """Some APIs wrap tool results in a user message; the role here says what the message holds."""
    parts = tuple(parts)
    role = role_of(name)
    holds_results = role == "user" and any(isinstance(part, ToolResult) for part in parts)
    return "tool" if holds_results else role, parts


def unknown(block: Json) -> Unknown:
    kind = block.get("type") or next(iter(block), "") if isinstance(block, dict) else ""
    return Unknown(as_text(kind) or "value", block)


def media_at(url: Json, mime: str) -> Media:
    address = as_text(url)
    header, found, data = address.partition(";base64,")
    if found and header.startswith("data:"):
        return Media(header.removeprefix("data:"), data=data)
    return Media(mime, url=address)


def joined_text(parts: Iterable[Part]) -> str:
    return "\n".join([part.text for part in parts if isinstance(part, Text)])


def tool_result(call_id: Json, name: Json, content: str | list[Part], is_error: Json = None) -> ToolResult:
    flag = is_error if isinstance(is_error, bool) else None
    if isinstance(content, str):
        return ToolResult(as_text(call_id), as_text(name), content, flag)
    attachments = tuple([part for part in content if isinstance(part, Media | Unknown)])
    return ToolResult(as_text(call_id), as_text(name), joined_text(content), flag, attachments)


def function_spec(fields: JsonObject, parameters: Json, raw: Json) -> ToolSpec:
    strict = fields.get("strict")
    name, description = as_text(fields.get("name")), as_text(fields.get("description"))
    return ToolSpec(name, description, parameters, strict if isinstance(strict, bool) else None, raw=raw)


def with_declared(listed: list[ToolSpec], declared: Iterable[ToolSpec]) -> list[ToolSpec]:
    """A request's tools, and those of its messages. A message can declare a tool again."""
    latest = {(spec.namespace, spec.name): spec for spec in declared}
    return named_apart([*(latest.pop((spec.namespace, spec.name), spec) for spec in listed), *latest.values()])


def function_fields(spec: ToolSpec, schema_key: str) -> JsonObject:
    fields: JsonObject = {"name": spec.name}
    if spec.description:
        fields["description"] = spec.description
    fields[schema_key] = {"type": "object", "properties": {}} if spec.parameters is None else spec.parameters
    if spec.strict is not None:
        fields["strict"] = spec.strict
    return fields
