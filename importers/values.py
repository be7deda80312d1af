"""Readers for JSON values of unknown type: logs put null, or anything else, anywhere."""

import json
import re
from datetime import UTC, datetime
from functools import lru_cache

from storage.model import Json, JsonObject, to_json

MAX_DEPTH = 128
_MAX_COUNT = 2**40
_YEAR_5000 = 9.6e10


def as_dict(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def as_text(value: Json) -> str:
    """A string as it is, null as nothing, and anything else as JSON."""
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def as_name(value: Json) -> str | None:
    return str(value) if isinstance(value, str | int) and value != "" else None


def as_count(value: Json) -> int | None:
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < _MAX_COUNT else None


def as_amount(value: Json) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MAX_COUNT else None


def as_time(value: Json) -> float | None:
    """Epoch seconds, from ISO 8601 (UTC without a zone) or an epoch in seconds down to nanoseconds."""
    try:
        if isinstance(value, str) and not value.replace(".", "").isdecimal():
            moment = datetime.fromisoformat(value)
            value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            return value if 0 < value < _YEAR_5000 else None
        epoch = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    for unit in (1.0, 1e3, 1e6, 1e9):
        if 0 < epoch / unit < _YEAR_5000:
            return epoch / unit
    return None


@lru_cache(maxsize=1024)
def plain_name(key: object) -> str:
    """A field's name without case or separators."""
    return re.sub(r"[\W_]", "", str(key)).lower()


def dig(value: Json, *path: str | int) -> Json:
    """`value[a][b]...`, or None where the path ends."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and -len(value) <= key < len(value):
            value = value[key]
        else:
            return None
    return value


def without(value: JsonObject, *keys: str) -> JsonObject:
    return {key: item for key, item in value.items() if key not in keys}


def too_deep(value: Json, text: str | None = None) -> bool:
    """Whether `value` nests past the limit. The JSON `text` that it came from may be too short for that."""
    if text is not None and len(text) <= 2 * MAX_DEPTH:
        return False
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def parsed(value: Json) -> Json:
    """The JSON inside a string, or the value itself if it is anything else."""
    if not isinstance(value, str):
        return value
    try:
        inner = json.loads(value)
    except (ValueError, RecursionError):
        return value
    return value if too_deep(inner, value) else inner
