"""Masks credentials that sit inside a body: the one exception to storing a log exactly."""

import re
from collections.abc import Iterator
from functools import lru_cache

from importers.key_shapes import RANDOM, is_key, mask_text
from storage.model import Json, to_json

MASK = "[masked on import]"
MASKED_NOTE = "Credentials inside the log were masked on import."

_SECRET_KEYS = frozenset(
    {"authorization", "authorization_token", "proxy_authorization", "cookie", "set_cookie", "cookies"}
    | {"api_key", "apikey", "x_api_key", "x_goog_api_key", "access_token", "client_secret"}
    | {"api_keys", "azure_ad_token", "credentials", "authentication"}
    | {"headers", "extra_headers", "default_headers", "request_headers", "response_headers"}
)
# A name that only ends like a credential's counts if it holds text.
_SECRET_ENDING = re.compile(
    r"(?i:(api|secret|access|private|subscription)[-_]?key|(api|access|auth|bearer|refresh|session)[-_]?token"
    r"|secret|password)$|_TOKEN$"
)
# What the model read or wrote stays exact, and a schema's property names are not credentials.
_MODEL_TEXT_KEYS = frozenset(
    {"properties", "parameters", "input_schema", "inputSchema", "input_examples", "$defs", "definitions"}
    | {"messages", "contents", "input", "output", "content", "choices", "candidates"}
    | {"system", "instructions", "description"}
)
_UNREAD_KEYS = frozenset({"metadata", "data_sources"})
_PROSE = re.compile(r"(?!(?i:bearer|basic|token) )[A-Za-z,.']+(?: [A-Za-z,.']+)+")
_ADDRESS = re.compile(r"[a-z][\w+]*://\S+")
_KEY_IN_ADDRESS = re.compile(
    r"""([?&][\w-]{0,40}(?:key|token|sig|signature|secret|credential)=)([^&\s"'\\\[]{6,})"""
    r"""|(://[^\s/:@"'\\]{0,100}:)([^\s/@"'\\]{1,500})(?=@(?!sha256:))""",
    re.IGNORECASE,
)
_SECRET_HEADER = re.compile("auth|key|token|cookie|secret", re.IGNORECASE)
# In a request these could be a tokenizer's or a cursor's, and would have to be sent again.
_MAYBE_SECRET = re.compile(r"(?i)(?:^|[-_.])(?:(?<!cache.)(?<!idempotency.)key|token|auth|auth[-_]header)$")
_SECRET_WORDS = ("key", "token", "secret", "passw", "auth", "cookie", "credential", "header", "://")
_RANDOM = re.compile(RANDOM)
_MIN_SECRET_CHARS = 8


def masked(value: Json) -> Json:
    """`value` itself if it holds no credentials, otherwise a copy without them."""
    safe = value
    if isinstance(value, str):
        if "://" in value and _ADDRESS.fullmatch(value) and (hidden := _masked_addresses(value)) != value:
            return hidden
    elif isinstance(value, (dict, list)):
        is_dict = isinstance(value, dict)
        for key, old in value.items() if isinstance(value, dict) else enumerate(value):
            if (new := _masked_field(str(key), old) if is_dict else masked(old)) is not old:
                safe = value.copy() if safe is value else safe
                safe[key] = new
    return safe


def masked_metadata(metadata: Json) -> Json:
    """No model read it, so here a key is also known by its shape, wherever it is."""
    if not metadata:
        return metadata
    # Most metadata has nothing like a key in it, and one look at its text is quicker than the walk.
    text = to_json(metadata)
    if not any(map(text.lower().__contains__, _SECRET_WORDS)) and not mask_text(text, MASK)[1]:
        return metadata
    safe = _by_shape(masked(metadata), "")
    return metadata if safe == metadata else safe


def _by_shape(value: Json, name: str) -> Json:
    if type(value) is dict:  # a header may be {"name": ..., "value": ...}
        named = {"value": str(value["name"])[:100]} if "name" in value else {}
        return {key: _by_shape(item, named.get(key) or str(key)) for key, item in value.items()}
    if type(value) is list:  # or a pair, and an option comes before its value
        names = [item if type(item) is str and _is_secret(item[:100], True) else name for item in value]
        return [_by_shape(item, before) for item, before in zip(value, [name, *names], strict=False)]
    if type(value) is not str or len(value) < _MIN_SECRET_CHARS:
        return value
    doubtful = _MAYBE_SECRET.search(name) and " " not in value and _RANDOM.search(value)
    if doubtful or is_key(name, value) or (_is_secret(name, True) and _is_credential(name, value)):
        return MASK
    return mask_text(value, MASK)[0]


def without_keys(error: str, sent: Json) -> str:
    """A refusal often quotes the key or the address that it refuses. `sent` holds the call's address and settings."""
    for secret in sorted(_secrets(sent), key=lambda secret: (-len(secret), secret)):
        error = error.replace(secret, MASK) if len(secret) >= _MIN_SECRET_CHARS else error
    return _masked_addresses(error)


def _masked_addresses(text: str) -> str:
    return _KEY_IN_ADDRESS.sub(lambda match: (match[1] or match[3]) + MASK, text)


def _secrets(value: Json, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield from (match[2] or match[4] for match in _KEY_IN_ADDRESS.finditer(value))
        if _SECRET_HEADER.search(name) or _is_secret(name, True):
            yield from value.split()[-1:]
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, name)
    elif isinstance(value, dict):
        for key in value.keys() - _MODEL_TEXT_KEYS:
            yield from _secrets(value[key], str(key))


@lru_cache(maxsize=4096)
def _is_secret(key: str, holds_text: bool) -> bool:
    named = key.lower().lstrip("-").replace("-", "_").rpartition(".")[2] in _SECRET_KEYS
    return named or (holds_text and bool(_SECRET_ENDING.search(key)))


def _is_credential(key: str, value: Json) -> bool:
    """For a field that is named like one. "Approved by phone" is no authorization, nor a table's columns headers."""
    if isinstance(value, list) and "headers" in key.lower():
        return not all(isinstance(item, str) and ":" not in item for item in value)
    return not (isinstance(value, str) and key.lower() != "password" and _PROSE.fullmatch(value[:1000]))


def _masked_field(key: str, value: Json) -> Json:
    if not value or key in _MODEL_TEXT_KEYS:
        return value
    if _is_secret(key, isinstance(value, str)) and _is_credential(key, value):
        hidden = dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK
        return value if hidden == value else hidden
    return masked_metadata(value) if key in _UNREAD_KEYS else masked(value)
