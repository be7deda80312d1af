"""The names by which stored things are known again. Users' data holds them, so how they are made never changes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from storage.model import (
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Transcript,
    Unknown,
    digest,
    to_json,
)

_NAMING_FIELDS: dict[type, tuple[str, tuple[str, ...]]] = {
    Text: ("Text", ("text",)),
    Reasoning: ("Reasoning", ("text", "sealed")),
    Media: ("Media", ("mime", "data", "url")),
    Unknown: ("Unknown", ("kind", "raw")),
    ToolCall: ("ToolCall", ("id", "name", "arguments", "freeform")),
    ToolResult: ("ToolResult", ("call_id", "name", "text", "is_error")),
}
_NAMING_CHARS = 4000


def number_of(text: str) -> int:
    """A hash that fits an integer column."""
    return int.from_bytes(bytes.fromhex(digest(text))[:8], signed=True)


def lineage(project: str, kin: Json) -> str:
    """Made of what stays the same while a run grows: its session, its own id, or its place in its file."""
    return digest(to_json([project, kin]))[:16]


def reply_key(response_id: str | None, started_at: float | None, first_message: Json) -> int:
    return number_of(to_json([started_at or response_id, first_message]))


def reply_keys(transcript: Transcript) -> Iterator[int]:
    """Of each reply, and then of each refusal."""
    for call in transcript.decisions:
        if call.reply[0] < call.reply[1]:
            yield reply_key(call.response_id, call.started_at, transcript.messages[call.reply[0]].raw)
    for call in transcript.decisions:
        if call.error and call.request_digest and not call.is_unanswered:
            yield reply_key(None, call.started_at, call.request_digest)


def message_name(message: Message) -> str:
    """A reply that is still being written gains parts, so only the first one counts."""
    role, first = _as_named(message)
    return digest(to_json([role, _spelled_all(first)[:_NAMING_CHARS]]))[:12]


def _as_named(message: Message) -> tuple[Role, tuple[Part, ...]]:
    """Its role and first part, without what the decoders of format 1 did not read and so did not name it by."""
    first = message.parts[:1]
    if first and isinstance(part := first[0], ToolCall | ToolResult):
        match message.raw:
            case {"type": "tool_search_call" | "tool_search_output" as kind}:
                return "assistant" if isinstance(part, ToolCall) else "user", (Unknown(kind, message.raw),)
            case {"content": [{"type": "tool_result", "status": "failed"} as block, *_]} if isinstance(
                part, ToolResult
            ):
                return message.role, (replace(part, is_error=block.get("is_error")),)
    return message.role, first


def message_ids(messages: Iterable[Message]) -> list[str]:
    """Labels point at these. Unlike an index, one stays the same when other messages are put before it."""
    seen: Counter[str] = Counter()
    ids = []
    for name in map(message_name, messages):
        seen[name] += 1
        ids.append(f"{name}-{seen[name]}")
    return ids


def _spelled_all(parts: tuple[Part, ...]) -> str:
    return f"({', '.join(map(_spelled, parts))}{',' if len(parts) == 1 else ''})"


def _spelled(part: Part) -> str:
    kind, names = _NAMING_FIELDS[type(part)]
    values = [f"{name}={getattr(part, name)!r}" for name in names]
    if isinstance(part, ToolResult):
        values.append(f"attachments={_spelled_all(part.attachments)}")
    return f"{kind}({', '.join(values)})"
