"""Masks credentials that sit inside a body: the one exception to storing a log exactly."""

from functools import lru_cache

from storage.model import Json

MASK = "[masked on import]"
MASKED_NOTE = "Credentials inside the log were masked on import."

_SECRET_KEYS = frozenset(
    {"authorization", "authorization_token", "proxy_authorization", "cookie", "set_cookie", "cookies"}
    | {"api_key", "apikey", "x_api_key", "x_goog_api_key", "access_token", "client_secret"}
    | {"aws_secret_access_key", "aws_session_token", "openai_api_key", "anthropic_api_key"}
    | {"headers", "extra_headers", "default_headers", "request_headers", "response_headers"}
)
# What the model read or wrote stays exact, and a schema's property names are not credentials.
_MODEL_TEXT_KEYS = frozenset(
    {"properties", "parameters", "input_schema", "inputSchema", "input_examples"}
    | {"messages", "contents", "input", "output", "content", "choices", "candidates"}
)


def masked(value: Json) -> Json:
    """`value` itself if it holds no credentials, otherwise a copy without them."""
    if isinstance(value, list):
        items = [masked(item) for item in value]
        return items if any(new is not old for new, old in zip(items, value, strict=True)) else value
    if isinstance(value, dict):
        changed = {key: new for key, old in value.items() if (new := _masked_field(key, old)) is not old}
        return {**value, **changed} if changed else value
    return value


@lru_cache(maxsize=4096)
def _is_secret(key: str) -> bool:
    return key.lower().replace("-", "_").rpartition(".")[2] in _SECRET_KEYS


def _masked_field(key: str, value: Json) -> Json:
    if not value or key in _MODEL_TEXT_KEYS:
        return value
    if _is_secret(str(key)):
        hidden = dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK
        return value if hidden == value else hidden
    return masked(value) if isinstance(value, (dict, list)) else value
