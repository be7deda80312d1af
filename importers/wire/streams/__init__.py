"""Turns a response as it crossed the wire, streamed or not, into the provider's non-streamed body."""

from collections.abc import Callable
from typing import NamedTuple

from importers.values import as_dict, as_text, dig, parsed
from importers.wire.openai_chat import from_ollama
from importers.wire.streams import anthropic_messages, bedrock, framing, gemini, openai_chat, openai_responses
from storage.model import Api, Json, JsonObject

CUT_OFF = "The stream was cut off before the reply was complete. The raw response holds what had arrived."

# Each takes the events, and gives the body and whether the stream reached its end.
_ASSEMBLERS: dict[Api, Callable[[list[JsonObject]], tuple[JsonObject, bool]]] = {
    "openai-chat": openai_chat.assemble,
    "openai-responses": openai_responses.assemble,
    "anthropic": anthropic_messages.assemble,
    "gemini": gemini.assemble,
    "bedrock": bedrock.assemble,
}


class Assembled(NamedTuple):
    body: Json
    error: str | None = None  # the stream was cut off or ended in an error, and `body` is what had arrived


def assemble(payload: Json) -> Assembled:
    """From server-sent events, AWS event frames, a list of chunks, or JSON; as bytes, gzip or text.

    The events say which API they belong to. What is not a stream comes back as it is, parsed if it is JSON.
    """
    payload = framing.unpacked(payload)
    if isinstance(payload, bytes):
        events = framing.aws_events(payload)
    elif isinstance(payload := parsed(payload), list):
        events = framing.listed_events(payload)
    else:
        events = framing.text_events(payload) if isinstance(payload, str) else []
    events = [from_ollama(event, "delta") if {"message", "done"} <= event.keys() else event for event in events]
    failure = next(filter(None, map(_failure, events)), None)
    api = next(filter(None, map(_api_of, events)), None)
    if api is None and failure is None:
        return Assembled(payload.decode(errors="replace") if isinstance(payload, bytes) else payload)
    body, complete = _ASSEMBLERS[api](events) if api else ({}, False)
    if failure is None:
        return Assembled(body, None if complete else CUT_OFF)
    said = as_text(dig(failure, "message") or failure)[:2000]
    return Assembled({**body, "error": failure}, f"The stream ended in an error: {said}" if api else said)


def _api_of(event: JsonObject) -> Api | None:
    kind = as_text(event.get("type"))
    if kind.startswith("response."):
        return "openai-responses"
    if kind.startswith(("message_", "content_block_")):
        return "anthropic"
    if "delta" in as_dict(dig(event, "choices", 0)) or event.get("object") == "chat.completion.chunk":
        return "openai-chat"
    if "candidates" in event or "promptFeedback" in event:
        return "gemini"
    return "bedrock" if "messageStart" in event or "contentBlockDelta" in event else None


def _failure(event: JsonObject) -> Json:
    if event.get("type") == "error":
        return event.get("error") or event
    if event.get("type") == "response.failed":
        return dig(event, "response", "error") or "The response failed."
    from_aws = (value or key for key, value in event.items() if str(key).endswith("Exception"))
    return event.get("error") or dig(event, "choices", 0, "error") or next(from_aws, None)
