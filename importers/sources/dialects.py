"""Frameworks' own message shapes, rewritten in the neutral one. A provider's message is left to `wire`."""

from collections.abc import Iterable

from importers import neutral, wire
from importers.containers.cells import structure
from importers.sources import langchain_messages
from importers.values import as_dict, as_list, as_text, dig, parsed, without
from importers.wire.common import role_of
from importers.wire.detect import api_of_messages, is_message
from storage.model import Api, Json, JsonObject, Media, Part, Reasoning, Text, ToolCall, ToolResult, Unknown

EVENT_CONTENT = "gen_ai.event.content"

ROLES = ("system", "developer", "user", "assistant", "tool", "function", "model")
_ROLE_WORDS = {"human": "user", "ai": "assistant", "chatbot": "assistant"}
# Each kind of block, with a key that a model's own JSON is unlikely to have beside it.
_BLOCK_KEYS = {
    "tool_result": "tool_use_id",
    "thinking": "thinking",
    "redacted_thinking": "data",
    "image": "source",
    "image_url": "image_url",
    "input_image": "image_url",
}
_FRAMEWORK_BLOCKS = ("tool-call", "tool-result", "tool_call", "tool_call_response", "reasoning")


def unwrapped(messages: list[Json]) -> list[Json]:
    """Semantic Kernel holds each message as JSON in an attribute. An SDK's objects are often logged by `repr`."""
    found = []
    for message in map(_printed, messages):
        inner = as_dict(parsed(dig(message, EVENT_CONTENT)))
        message = inner.get("message") or inner or message
        if any(isinstance(block, str) for block in as_list(dig(message, "content"))):
            message = {**message, "content": list(map(_printed, message["content"]))}
        found.append(message)
    return found


def _printed(value: Json) -> Json:
    fields = as_dict(structure(value)) if isinstance(value, str) else {}
    return {key: item for key, item in fields.items() if item is not None} if {"role", "type"} & {*fields} else value


def converted(raw: Json) -> list[JsonObject] | None:
    """None if `raw` is not in a framework's own shape."""
    if chat := langchain_messages.to_chat(raw):
        return [chat]
    message = as_dict(raw)
    role = as_text(message.get("role")).lower()
    role = _ROLE_WORDS.get(role, role)
    if "additional_kwargs" in message or "args" in as_dict(dig(message, "tool_calls", 0)):
        kind = {"assistant": "ai", "system": "system", "user": "human"}.get(role, "tool")
        name = {} if role in ROLES else {"name": message.get("role")}
        chat = langchain_messages.to_chat({"content": None, **name, **without(message, "role"), "type": kind})
        return [chat] if chat else None
    parts, content = as_list(message.get("parts")), as_list(message.get("content"))
    if any(map(_has_type, parts)) or any(map(_is_frameworks_block, content)):
        read = list(map(_part, parts or content))
        listed = () if ToolCall in map(type, read) else _listed_calls(message)
        return from_parts(role, [*read, *listed])
    if "event.name" in message or holds_own_calls(message):
        return from_flattened(message, role or "user")
    if calls := _calls_as_content(message):
        return from_parts("assistant", calls)
    if role in ROLES and role != as_text(message.get("role")):
        return [{**message, "role": role}]
    return None


def _has_type(part: Json) -> bool:
    return bool(as_dict(part).get("type"))


def _is_frameworks_block(block: Json) -> bool:
    return dig(block, "type") in _FRAMEWORK_BLOCKS or bool(dig(block, "partial_json"))


def holds_own_calls(raw: Json) -> bool:
    """Whether a message has calls, or parts, that no provider's decoder would find."""
    if not isinstance(raw, dict):
        return False
    if calls := raw.get("tool_calls"):
        function = dig(calls, 0, "function") or dig(calls, 0, "custom")
        return not isinstance(function, dict) or "args" in function or "parameters" in function
    blocks = as_list(raw.get("content"))
    return bool(dig(raw, "parts", 0, "type")) or any(dig(b, "type") in ("tool-call", "tool_call") for b in blocks)


def _listed_calls(message: JsonObject) -> list[ToolCall]:
    if not (written := message.get("tool_calls") or message.get("function_call")):
        return []
    written = structure(written) if isinstance(written, str) else written
    calls = [as_dict(dig(call, "tool_call") or parsed(call)) for call in as_list(written) or [written]]
    return [call_part(call) for call in calls if call]


def _calls_as_content(message: JsonObject) -> list[ToolCall]:
    """Koog writes a reply's calls in place of its text, and in a history gives them the tool's role."""
    announced = message.get("finish_reason") == "tool_calls" or message.get("role") == "tool"
    if not announced or message.get("tool_call_id") or message.get("tool_calls"):
        return []
    items = as_list(parsed(message.get("content")))
    return list(map(call_part, items)) if all(dig(item, "function", "arguments") for item in items) else []


def in_neutral_shape(raw: Json, api: Api | None = None) -> list[JsonObject]:
    """Any message, for a call that mixes shapes."""
    if (chat := converted(raw)) is not None:
        return chat
    api = api or api_of_messages([raw])
    if api == neutral.API:
        return [raw]
    message = wire.decode(api, raw)
    return from_parts(message.role, message.parts)


def is_any_message(raw: Json) -> bool:
    return is_message(raw) or langchain_messages.is_message(raw)


def from_parts(role: str, parts: Iterable[Part]) -> list[JsonObject]:
    logged = list(parts)
    outputs = {part.text for part in logged if isinstance(part, ToolResult)} if role == "tool" else ()
    read: list[Part] = []
    for part in logged:
        if not isinstance(part, Text):
            read.append(part)
        elif role != "tool":
            for inner in _spelled_out(part):  # a call that is spelled out as well as logged is a copy
                if not (isinstance(inner, ToolCall) and ToolCall in map(type, logged)):
                    read.append(inner)
        elif part.text not in outputs:
            read.append(part)

    results, calls, thoughts, blocks = [], [], [], []
    for part in read:
        if isinstance(part, ToolResult):
            output = [neutral.text(part.text), *map(_block, part.attachments)] if part.attachments else part.text
            results.append(neutral.result(part.call_id, output, part.name, part.is_error))
        elif isinstance(part, ToolCall):
            calls.append(neutral.call(part.id, part.name, part.arguments))
        elif isinstance(part, Reasoning):
            thoughts.append(part.text)
        else:
            blocks.append(_block(part))
    said = blocks[0]["text"] if len(blocks) == 1 and dig(blocks, 0, "type") == "text" else blocks or ""
    if role_of(role) == "assistant" and (blocks or calls or not results):
        return [neutral.assistant(said, calls, "\n".join(thoughts)), *results]
    if results:
        return [*results, neutral.message("user", said)] if blocks else results
    return [neutral.message(role or "user", said)]


def _spelled_out(text: Text) -> list[Part]:
    """What an emitter has no place for, it writes as text: a provider's blocks, in JSON or as Python prints them."""
    if isinstance(value := structure(text.text), str):
        return [text]
    parts: list[Part] = []
    for item in as_list(value) or [value]:
        match item:
            case {"role": "assistant", "tool_calls": [_, *_]}:
                parts += wire.decode(neutral.API, item).parts
            case {"type": "function_call", "call_id": _} | {"type": "reasoning", "summary": _}:
                parts += wire.decode("openai-responses", item).parts
            case {"type": "text" | "input_text" | "output_text", "text": said} if item is not value or len(item) > 2:
                parts.append(Text(as_text(said)))
            case {"kind": "text" | "thinking" as kind, "text": _} if item is not value:  # Pydantic AI's
                parts.append(_part({**item, "type": kind}))
            case {"type": "tool_use", "id": _}:
                parts.append(call_part(item))
            case {"type": str(kind)} if _BLOCK_KEYS.get(kind) in item:
                raw = {"role": "user", "content": [item]}
                parts += wire.decode(api_of_messages([raw]), raw).parts
            case _:
                return [text]
    return parts


def _block(part: Text | Media | Unknown) -> Json:
    if isinstance(part, Media):
        return neutral.media(part.mime, data=part.data, url=part.url)
    return neutral.text(part.text) if isinstance(part, Text) else part.raw


def _pick(fields: JsonObject, *keys: str) -> Json:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def _arguments(value: Json) -> str:
    """An emitter that calls `str` on parsed arguments writes Python, where the model wrote JSON."""
    if isinstance(value, str) and value.startswith("{'") and repr(meant := structure(value)) == value:
        return as_text(meant)
    return as_text({} if value is None else value)


def _call_id(value: Json) -> str:
    """Microsoft's agent framework gives a pair: the run's id, then the call's."""
    return as_text(dig(value, -1) or value)


def call_part(call: Json) -> ToolCall:
    fields = {**as_dict(call), **as_dict(dig(call, "function"))}
    call_id = _pick(fields, "id", "toolCallId", "tool_call_id", "call_id")
    name = _pick(fields, "name", "toolName", "tool_name", "tool.name", "function_name", "function", "tool")
    arguments = _pick(fields, "arguments", "args", "partial_json", "input", "parameters", "tool.args")
    return ToolCall(_call_id(call_id), as_text(name), _arguments(arguments))


def _part(raw: Json) -> Part:
    """A part as OpenTelemetry's GenAI conventions or the Vercel AI SDK write it."""
    part = as_dict(raw)
    kind = as_text(part.get("type")).replace("-", "_")
    if kind == "text" or isinstance(raw, str):
        return Text(as_text(_pick(part, "content", "text") if part else raw))
    if kind in ("reasoning", "thinking"):
        summary = "\n".join(as_text(dig(piece, "text")) for piece in as_list(part.get("summary")))
        return Reasoning(as_text(_pick(part, "content", "text", "thinking", "reasoning") or summary))
    if kind in ("tool_call", "tool_use"):
        return call_part(part)
    if kind in ("tool_call_response", "tool_result"):
        output, failed = _pick(part, "response", "result", "output", "content"), part.get("isError")
        if "toolCallId" in part and as_dict(output).keys() == {"type", "value"}:
            output, failed = output["value"], as_text(output["type"]).startswith("error")
        call_id, name = _pick(part, "id", "toolCallId", "tool_use_id"), _pick(part, "name", "toolName")
        return ToolResult(_call_id(call_id), as_text(name), as_text(output), None if failed is None else bool(failed))
    mime = as_text(_pick(part, "mime_type", "media_type", "mediaType", "modality") or "file")
    if kind in ("blob", "binary") and isinstance(part.get("content"), str):
        return Media(mime, data=part["content"])
    if address := _pick(part, "uri", "url", "file_id") or dig(part, "image_url", "url"):
        return Media(mime, url=as_text(address))
    return Unknown(kind or "value", raw)


def from_flattened(entry: Json, default_role: str) -> list[JsonObject]:
    """A message of OpenInference or OpenLLMetry, or the attributes of a GenAI event."""
    fields = as_dict(dig(entry, "message")) or as_dict(entry)
    role = as_text(fields.get("role") or default_role).lower()
    role = default_role if role in ("unknown", "none") else _ROLE_WORDS.get(role, role)
    content, call_id = fields.get("content"), _pick(fields, "tool_call_id", "id")
    if role == "thinking":
        return from_parts("assistant", [Reasoning(as_text(content))])
    calls = _listed_calls(fields) or _calls_as_content(fields)
    if name := fields.get("function_call_name"):
        calls.append(call_part({"name": name, "arguments": fields.get("function_call_arguments_json")}))
    if calls:
        role = "assistant"

    # An empty reply is written as JSON by some.
    empty = content is None or (role == "assistant" and content in ('""', "[]", "null")) or _calls_as_content(fields)
    parts: list[Part] = [] if empty else [Text(as_text(content))]
    if thought := fields.get("reasoning_content"):
        parts.append(Reasoning(as_text(thought)))
    for item in filter(None, as_list(fields.get("contents"))):
        block = dig(item, "message_content") or item
        if image := dig(block, "image", "image", "url") or dig(block, "image", "url"):
            parts.append(Media("image", url=as_text(image)))
        elif dig(block, "type") != "tool_use":
            parts.append(_part({"type": "text", **as_dict(block)}))
    if not calls and (role in ("tool", "function") or fields.get("tool_call_id")):
        text = "\n".join(part.text for part in parts if isinstance(part, Text))
        media = tuple(part for part in parts if isinstance(part, Media))
        parts = [ToolResult(as_text(call_id), as_text(fields.get("name")), text, None, media)]
    return from_parts(role, [*parts, *calls])
