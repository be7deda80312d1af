"""Pydantic AI message histories, as `all_messages_json()` writes them."""

from importers import neutral
from importers.builder import Builder, Track, spans
from importers.document import Document, Record
from importers.sources.apis.rows import row_fields
from importers.sources.lists import ItemList
from importers.values import as_count, as_dict, as_list, as_name, as_text, as_time, dig
from importers.wire.common import Reply
from storage.gaps import Gap
from storage.model import Json, JsonObject, Transcript, Usage, indexes

_INSTRUCTIONS = "agent instructions"
_CACHED = ("cached_tokens", "cache_read_input_tokens", "cached_content_tokens")


def _block(item: Json) -> Json:
    match item:
        case str():
            return neutral.text(item)
        case {"kind": "binary", "data": str(data)}:  # in URL-safe base64
            return neutral.media(item.get("media_type"), data=data.replace("-", "+").replace("_", "/"))
        case {"kind": str(kind), "url": url}:
            return neutral.media(kind.removesuffix("-url"), url=url)
    return {"type": as_text(dig(item, "part_kind") or dig(item, "kind")), **as_dict(item)}


def _usage(raw: Json) -> Usage | None:
    """Older versions have the cache only among the provider's details."""
    counts = {key: as_count(value) for key, value in as_dict(raw).items()}
    details = {key: as_count(value) or 0 for key, value in as_dict(dig(raw, "details")).items()}
    if not (tokens := counts.get("input_tokens") or counts.get("request_tokens")):
        return None
    return Usage(
        tokens,
        counts.get("output_tokens") or counts.get("response_tokens") or 0,
        cache_read=counts.get("cache_read_tokens") or max(details.get(key, 0) for key in _CACHED),
        cache_write=counts.get("cache_write_tokens") or details.get("cache_creation_input_tokens", 0),
        reasoning=details.get("reasoning_tokens", 0),
    )


def _reply(response: JsonObject) -> Reply:
    blocks, calls, thoughts = [], [], []
    for part in response["parts"]:
        match part["part_kind"]:
            case "tool-call":
                arguments = part.get("args")
                if list(as_dict(arguments)) in (["args_json"], ["args_dict"]):  # as the first versions wrap them
                    [arguments] = arguments.values()
                calls.append(neutral.call(part.get("tool_call_id"), part["tool_name"], arguments))
            case "thinking":
                thoughts.append(as_text(part.get("content")))
            case "text" | "file":
                blocks.append(_block(part["content"]))
            case _:
                blocks.append(_block(part))
    return Reply(
        [neutral.assistant(blocks, calls, "\n".join(thoughts))],
        _usage(response.get("usage")),
        as_name(response.get("model_name")),
        as_name(response.get("provider_response_id") or response.get("vendor_id")),
        as_name(dig(response, "provider_details", "finish_reason") or response.get("finish_reason")),
    )


def _instruct(track: Track, instructions: Json) -> None:
    """Only the latest request's instructions are sent, ahead of the history."""
    messages = track.builder.messages
    current = [index for index in indexes(track.context[:1]) if messages[index].origin == _INSTRUCTIONS][:1]
    if instructions and instructions not in [messages[index].text for index in current]:
        history = [index for index in indexes(track.context) if index not in current]
        new = track.add(neutral.API, neutral.message("system", instructions), origin=_INSTRUCTIONS)
        track.context = spans([new, *history])


def _add_request(track: Track, request: JsonObject) -> None:
    _instruct(track, request.get("instructions"))
    for part in request["parts"]:
        kind, content = part["part_kind"], part.get("content")
        if kind in ("tool-return", "retry-prompt") and part.get("tool_name"):
            failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            result = neutral.result(part.get("tool_call_id"), as_text(content), part["tool_name"], failed or None)
            track.add(neutral.API, result)
        elif kind in ("retry-prompt", "retry-feedback"):
            track.add(neutral.API, neutral.message("user", as_text(content)), origin="Pydantic AI")
        elif kind in ("system-prompt", "user-prompt"):
            said = list(map(_block, content)) if isinstance(content, list) else content
            track.add(neutral.API, neutral.message("system" if kind == "system-prompt" else "user", said))
        else:
            track.add(neutral.API, neutral.message("user", [_block(part)]), origin="Pydantic AI")


def transcript(messages: list[Record], row: JsonObject, document: Document) -> Transcript:
    builder = Builder()
    gaps: tuple[Gap, ...] = ()
    for record in messages:
        with document.report.guard(record.place):
            message = record.value
            if message["kind"] == "response":
                began = as_time(message.get("timestamp"))
                builder.main.decide(neutral.API, {}, _reply(message), started_at=began, gaps=gaps)
            else:
                _add_request(builder.main, message)
                gaps = (
                    (Gap.RETRY_WORDING,)
                    if any(part["part_kind"] == "retry-prompt" for part in message["parts"])
                    else gaps
                )
    return builder.finish("pydantic-ai", metadata=row, **row_fields(row))


def is_message(value: Json) -> bool:
    parts = as_list(dig(value, "parts"))
    return dig(value, "kind") in ("request", "response") and any(dig(part, "part_kind") for part in parts)


SOURCE = ItemList(is_message, "messages").source(
    "pydantic-ai", transcript, omits="A Pydantic AI history has no tool definitions."
)
