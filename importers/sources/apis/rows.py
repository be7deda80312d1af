"""The fields that teams put beside their messages or requests."""

from collections.abc import Iterable

from importers.outcomes import outcome_of
from importers.values import as_name
from importers.wire.common import Reply
from importers.wire.detect import is_message
from storage.model import Api, Json, JsonObject

_ID_KEYS = ("conversation_id", "thread_id", "session_id", "id", "run_id", "trace_id")
_OUTCOME_KEYS = ("outcome", "reward", "success", "passed", "resolved")


def first_name(row: JsonObject, keys: Iterable[str]) -> str | None:
    return next(filter(None, ((as_name(row.get(key)) or "").strip() for key in keys)), None)


def row_fields(row: JsonObject) -> JsonObject:
    """Those fields of `Transcript` that the row gives."""
    fields = {
        "source_id": first_name(row, ("id", *_ID_KEYS) if "messages" in row else _ID_KEYS),
        "task": first_name(row, ("task_id", "task")),
        "outcome": next(filter(None, (outcome_of(row.get(key)) for key in _OUTCOME_KEYS)), None),
    }
    return {name: value for name, value in fields.items() if value}


def with_later_row(fields: JsonObject, row: JsonObject) -> JsonObject:
    """A conversation is named by its first row, and judged by its last."""
    later = row_fields(row)
    return {**later, **fields, **({"outcome": later["outcome"]} if "outcome" in later else {})}


def scope_of(row: JsonObject) -> str | None:
    """Not a session or trace id: some gateways make up a new one for each call."""
    return first_name(row, ("conversation_id", "thread_id"))


def bare_reply(api: Api, response: Json) -> Reply | None:
    """For a log that keeps only the reply's message, or only its text."""
    whole = is_message(response) and {"stop_reason", "usage"} & response.keys()  # Anthropic's body is a message too
    if is_message(response) and response.get("role") in ("assistant", "model") and not whole:
        return Reply([response])
    if not isinstance(response, str) or not response.strip():
        return None
    if api == "gemini":
        return Reply([{"role": "model", "parts": [{"text": response}]}])
    return Reply([{"role": "assistant", "content": [{"text": response}] if api == "bedrock" else response}])
