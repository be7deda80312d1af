"""Calls as JSON, with each message and each setting written once."""

from collections.abc import Sequence

from importers.builder import spans
from importers.calls.exchange import Call, Exchange, Pool, Turn
from importers.wire.common import Reply
from storage.gaps import Gap
from storage.model import Json, JsonObject, Usage, indexes

_PLAIN_FIELDS = (
    *("api", "response", "status", "error", "model", "started_at", "seconds", "recorded", "turns_are_decisions"),
    *("metadata", "headers", "format", "session", "user", "trace", "half"),
)
_USAGE_FIELDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning")


def calls_to_json(calls: Sequence[Call]) -> JsonObject:
    messages: list[Json] = []
    settings: list[Json] = []
    message_at: dict[tuple[str, str], int] = {}
    setting_at: dict[int, int] = {}

    def message(turn: Turn) -> int:
        if (position := message_at.setdefault((turn.message.api, turn.text), len(messages))) == len(messages):
            messages.append((turn.message.api, turn.message.raw))
        return position

    def setting(value: Json) -> int:
        if (position := setting_at.setdefault(id(value), len(settings))) == len(settings):
            settings.append(value)
        return position

    pool, records = Pool(), []
    for call in calls:
        exchange = call.exchange
        record = {name: value for name in _PLAIN_FIELDS if (value := getattr(exchange, name)) is not None}
        record |= {
            "request": {key: setting(value) for key, value in pool.shared(exchange.request).items()},
            "history": spans(map(message, call.history)),
            "reply": exchange.reply and _reply_to_json(exchange.reply),
            "gaps": [gap.name for gap in exchange.gaps],
            "request_digest": call.request_digest,
            "was_masked": call.was_masked,
            "attempt": call.attempt,
        }
        records.append(record)
    return {"messages": messages, "settings": settings, "calls": records}


def calls_from_json(stored: JsonObject) -> list[Call]:
    pool, calls = Pool(), []
    turns = [pool.turn(api, raw) for api, raw in stored["messages"]]
    for record in stored["calls"]:
        exchange = Exchange(
            request={key: stored["settings"][at] for key, at in record["request"].items()},
            reply=record["reply"] and _reply_from_json(record["reply"]),
            gaps=tuple(Gap[name] for name in record["gaps"]),
            **{name: record[name] for name in _PLAIN_FIELDS if name in record},
        )
        history = [turns[at] for at in indexes(record["history"])]
        call = pool.kept(exchange, history, record["request_digest"], record["was_masked"])
        call.attempt = record["attempt"]
        calls.append(call)
    return calls


def _reply_to_json(reply: Reply) -> Json:
    usage = reply.usage and {name: getattr(reply.usage, name) for name in _USAGE_FIELDS}
    return reply.messages, usage, reply.model, reply.id, reply.stop_reason


def _reply_from_json(stored: Json) -> Reply:
    messages, usage, model, response_id, stop_reason = stored
    return Reply(messages, usage and Usage(**usage), model, response_id, stop_reason)
