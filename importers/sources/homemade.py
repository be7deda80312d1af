"""Messages as a team's own code logs them: printed SDK objects, other key names, several APIs in one list."""

from importers import neutral
from importers.containers.cells import structure
from importers.sources import dialects
from importers.values import as_dict, as_list, as_text, dig, without
from importers.wire.common import known_role
from importers.wire.detect import api_of_messages, api_of_response, is_message
from storage.model import Json, JsonObject

_USUAL_KEYS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id", "refusal"})
_OTHER_NAMES = {
    "role": ("sender", "speaker"),
    "content": ("text", "message", "output", "result"),
    "tool_calls": ("toolCalls", "tool_call", "toolCall", "function_calls"),
    "tool_call_id": ("toolCallId",),
}
_RESULT_KEYS = ("result", "output", "response")


def body_in(value: Json) -> Json:
    """The response, request or message that text holds, as JSON or as Python prints it. Other text stays text."""
    inner = structure(value) if isinstance(value, str) else value
    return inner if api_of_response(inner) or is_message(inner) or dig(inner, "messages") else value


def unprinted(raw: Json) -> Json:
    """`json.dumps(messages, default=str)` writes each of an SDK's messages, blocks or calls as text."""
    if isinstance(raw, str):
        return _printed(raw, "role")
    for key, mark in (("content", "type"), ("tool_calls", "function")):
        if isinstance(items := dig(raw, key), list) and str in map(type, items):
            raw = {**raw, key: [_printed(item, mark) for item in items]}
    return raw


def _printed(value: Json, mark: str) -> Json:
    fields = as_dict(structure(value)) if isinstance(value, str) else {}
    return {key: item for key, item in fields.items() if item is not None} if mark in fields else value


def mended(raw: Json) -> Json:
    """The message under the usual key names. One that has them already is returned as it is."""
    if isinstance(raw, dict) and raw.keys() <= _USUAL_KEYS:
        content = raw.get("content") or ""
        if (
            isinstance(content, str)
            and not content.startswith("[{")
            and str not in map(type, as_list(raw.get("tool_calls")))
        ):
            return raw
    raw = unprinted(raw)
    if not isinstance(raw, dict) or "parts" in raw:
        return raw
    if "messages" not in raw and is_message(reply := dig(raw, "choices", 0, "message")):
        about = {**raw, **raw["choices"][0]}
        return {**reply, **{key: about[key] for key in ("model", "usage", "finish_reason") if key in about}}
    if "role" in raw and "content" not in raw and isinstance(raw.get("message"), dict):
        raw = {**without(raw, "message"), **raw["message"]}
    if not raw.keys() <= _USUAL_KEYS and known_role(raw.get("role") or raw.get("sender") or raw.get("speaker")):
        for usual, others in _OTHER_NAMES.items():
            if raw.get(usual) is None and (other := next((key for key in others if raw.get(key) is not None), None)):
                raw = {**without(raw, other), usual: raw[other]}
    content = raw.get("content")
    if isinstance(content, str | dict) and known_role(raw.get("role")) != "tool":
        blocks = [content] if isinstance(content, dict) else structure(content) if content.startswith("[{") else None
        if any(map(_is_tool_block, as_list(blocks))):
            return {**raw, "content": blocks}
    return raw


def _is_tool_block(block: Json) -> bool:
    match block:
        case {"type": "tool_use", "id": _, "name": _} | {"type": "tool_result", "tool_use_id": _}:
            return True
    return False


def standard(messages: list[Json]) -> list[Json]:
    """A provider's messages as they are. Those of a framework, or of several providers, in the neutral shape."""
    messages = list(map(mended, messages))
    if not any(map(dialects.holds_own_calls, messages)) and not _mixes_apis(messages):
        return messages
    return [new for raw in messages for new in (*dialects.in_neutral_shape(raw), *_results_in_calls(raw))]


def _mixes_apis(messages: list[Json]) -> bool:
    """Whether Chat's calls stand beside another API's, which its decoder would not find."""
    foreign = (
        ("call_id" in raw and "role" not in raw) or any(map(_is_tool_block, as_list(raw.get("content"))))
        for raw in messages
        if isinstance(raw, dict) and not isinstance(raw.get("content"), str)
    )
    return any(foreign) and api_of_messages(messages) == neutral.API


def _results_in_calls(raw: Json) -> list[JsonObject]:
    calls = [(dialects.call_part(call), as_dict(call)) for call in as_list(dig(raw, "tool_calls"))]
    return [
        neutral.result(part.id, as_text(call[key]), part.name)
        for part, call in calls
        for key in [key for key in _RESULT_KEYS if call.get(key) is not None][:1]
    ]
