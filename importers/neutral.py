"""Writes messages for sources that have no provider format, in the shape that `wire.openai_chat` reads."""

from collections.abc import Iterable

from importers.values import as_text
from storage.model import Api, Json, JsonObject

API: Api = "openai-chat"


def text(value: Json) -> JsonObject:
    return {"type": "text", "text": as_text(value)}


def media(mime: Json, *, data: Json = None, url: Json = None) -> JsonObject:
    """A content block for an image or another file, given as base64 `data` or by its address."""
    address = f"data:{as_text(mime)};base64,{as_text(data)}" if data else as_text(url)
    if as_text(mime).startswith("image"):
        return {"type": "image_url", "image_url": {"url": address}}
    return {"type": "file", "file": {"file_data": address}}


def content(value: Json) -> Json:
    """Text or a list of typed blocks as it is; any other value, such as the rows a tool returned, as JSON."""
    blocks = isinstance(value, list) and value and all(isinstance(item, dict) and "type" in item for item in value)
    return value if blocks and any(item["type"] in ("text", "image_url", "file") for item in value) else as_text(value)


def message(role: str, said: Json) -> JsonObject:
    return {"role": role, "content": said if isinstance(said, list) else as_text(said)}


def call(call_id: Json, name: Json, arguments: Json) -> JsonObject:
    """Arguments that are a string stay as written."""
    function = {"name": as_text(name), "arguments": as_text({} if arguments is None else arguments)}
    return {"id": as_text(call_id), "type": "function", "function": function}


def assistant(said: Json, calls: Iterable[JsonObject] = (), reasoning: Json = None) -> JsonObject:
    raw = message("assistant", said)
    if reasoning:
        raw["reasoning_content"] = as_text(reasoning)
    if made := list(calls):
        raw["content"] = raw["content"] or None
        raw["tool_calls"] = made
    return raw


def result(call_id: Json, output: Json, name: Json = None, is_error: bool | None = None) -> JsonObject:
    """`is_error` is None where the source has no such flag."""
    raw = {"role": "tool", "tool_call_id": as_text(call_id), "content": content(output)}
    if name:
        raw["name"] = as_text(name)
    if is_error is not None:
        raw["is_error"] = is_error
    return raw


def tool(name: Json, description: Json, parameters: Json) -> JsonObject:
    """An entry of a request's `tools`."""
    fields = {"name": as_text(name), "description": description, "parameters": parameters}
    return {"type": "function", "function": {key: value for key, value in fields.items() if value is not None}}
