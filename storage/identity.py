"""The names by which stored things are known again. Users' data holds them, so how they are made never changes."""

from collections import Counter
from collections.abc import Iterable

from storage.model import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult, Unknown, digest, to_json

_NAMING_FIELDS: dict[type, tuple[str, tuple[str, ...]]] = {
    Text: ("Text", ("text",)),
    Reasoning: ("Reasoning", ("text", "sealed")),
    Media: ("Media", ("mime", "data", "url")),
    Unknown: ("Unknown", ("kind", "raw")),
    ToolCall: ("ToolCall", ("id", "name", "arguments", "freeform")),
    ToolResult: ("ToolResult", ("call_id", "name", "text", "is_error")),
}
_NAMING_CHARS = 4000


def message_name(message: Message) -> str:
    """A reply that is still being written gains parts, so only the first one counts."""
    return digest(to_json([message.role, _spelled_all(message.parts[:1])[:_NAMING_CHARS]]))[:12]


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
