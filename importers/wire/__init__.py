"""One pure module per provider API: the only places that know what a provider's JSON means."""

from importers.wire import anthropic_messages, bedrock, gemini, openai_chat, openai_responses
from importers.wire.common import Wire
from storage.model import Api, Json, JsonObject, Message

WIRES: dict[Api, Wire] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic_messages,
    "gemini": gemini,
    "bedrock": bedrock,
}


def decode(api: Api, raw: Json, thread: int = 0, origin: str = "") -> Message:
    role, parts = WIRES[api].decode(raw)
    return Message(api, raw, role, parts, thread, origin)


def split_request(api: Api, request: JsonObject) -> tuple[JsonObject, list[Json]]:
    """The request with an empty history, and the history. One that was not in a list leaves an empty string."""
    key = WIRES[api].HISTORY
    history = request.get(key)
    if not history:
        return request, []
    if not isinstance(history, list):
        return {**request, key: ""}, [history]
    if api == "openai-responses" and any(isinstance(raw, str) for raw in history):
        return request, []  # the API refuses this, and `join_request` would mend it
    return {**request, key: []}, history


def join_request(api: Api, request: JsonObject, history: list[Json]) -> JsonObject:
    """The inverse of `split_request`. A prompt that was a bare string stays one while it stands alone."""
    if not history:
        return request
    key = WIRES[api].HISTORY
    if len(history) == 1 and request.get(key) == "":
        return {**request, key: history[0]}
    if api == "openai-responses":
        history = [{"role": "user", "content": raw} if isinstance(raw, str) else raw for raw in history]
    return {**request, key: history}
