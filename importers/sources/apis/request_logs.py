"""Logs of requests and responses: both in one record, or each on a line of its own."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal, NamedTuple

from importers.conversations import Conversation, Conversations, Exchange
from importers.document import Document, FileReport, Record, Source
from importers.sources.apis.http_calls import HttpCall, OtherRequests
from importers.sources.apis.log_records import BODY, REQUEST, RESPONSE, call_in, first, spelled
from importers.sources.apis.rows import (
    bare_reply,
    exchange_in,
    reply_key,
    request_in,
    scope_of,
    with_later_row,
    with_prompt_beside,
)
from importers.sources.lists import NOT_THIS_FORMAT
from importers.values import as_dict, as_list, as_name, as_text, as_time, dig, without
from importers.wire.detect import api_of_request, api_of_response, is_message, is_message_list
from storage.gaps import Gap
from storage.model import Json, JsonObject, StudioError, Transcript, to_json

FORMAT = "request-log"
_KIND = ("type", "event", "direction", "kind", "phase")
_CALL_ID = ("requestid", "callid", "correlationid", "reqid", "id")
_REPEATED = "Some calls were logged twice, with the same response id. Each counts once."


def is_call(value: Json) -> bool:
    """Whether a record holds a provider's request body and something in answer."""
    call = call_in(value)
    return call is not None and call.response is not None and api_of_request(as_dict(call.request)) is not None


def _half(value: Json) -> tuple[Literal["request", "response"], JsonObject] | None:
    """A record that may hold one side of a call, spelled as part of a whole record."""
    fields = spelled(value)
    has_request, has_response = first(fields, REQUEST) is not None, first(fields, RESPONSE) is not None
    if has_request or has_response:
        if has_request:
            whole = has_response or bool({"error", "status", "statuscode"} & fields.keys()) or is_call(value)
        else:
            whole = bool(api_of_request(value) or call_in(value))
        return None if whole else ("request" if has_request else "response", value)
    if is_response(value):
        return "response", {"response": value}
    kind = as_text(first(fields, _KIND)).lower()
    side: Literal["request", "response"]
    for side, words in (("response", ("response", "error")), ("request", ("request",))):
        if kind.endswith(words):
            body = next((key for key in value if first(spelled({key: True}), BODY)), None)
            labels = {key: item for key, item in value.items() if first(spelled({key: True}), _KIND + _CALL_ID)}
            if body is None:
                return side, {side: without(value, *labels)} if side == "request" else value
            return side, {**without(value, body, *labels), side: value[body]}
    is_body = api_of_request(value) and not call_in(value) and not reply_key(value)
    return ("request", {"request": value}) if is_body else None


def _whole_records(records: Iterable[Record]) -> Iterator[tuple[Record, tuple[Gap, ...]]]:
    """Pairs the lines that hold one side each, by their id or else by position."""
    waiting: dict[str | None, list[Record]] = {}
    for record in records:
        if not isinstance(record.value, dict) or (half := _half(record.value)) is None:
            yield record, ()
            continue
        side, fields = half
        is_body = fields.get(side) is record.value
        call_id = None if is_body else as_name(first(spelled(record.value), _CALL_ID))
        if side == "request":
            waiting.setdefault(call_id, []).append(Record(fields, record.place))
        elif requests := waiting.get(call_id) or waiting.get(None):
            gaps = (Gap.PAIRED_BY_POSITION,) if len(requests) > 1 else ()
            request = requests.pop()
            yield Record({**fields, **request.value}, request.place), gaps
        else:
            yield Record(fields, record.place), ()
    yield from ((record, ()) for requests in waiting.values() for record in requests)


def _call(record: Json) -> HttpCall | None:
    reply_alone = first(spelled(record), RESPONSE)
    return call_in(record) or (HttpCall("", None, reply_alone) if api_of_response(reply_alone) else None)


def _beside_messages(row: JsonObject) -> Exchange | None:
    found = request_in(row) if "messages" in row and not call_in(row) else None
    return exchange_in(*found, row) if found else None


class _Logged(NamedTuple):
    place: str
    exchange: Exchange
    time: float | None  # the log's own: a provider's clock does not order a log


def _calls(document: Document, conversations: Conversations) -> Iterator[_Logged]:
    others, seen = OtherRequests(), set[Hashable]()
    for record, gaps in _whole_records(document.records):
        with document.report.guard(record.place):
            row = as_dict(record.value)
            if exchange := _beside_messages(row):
                yield _Logged(record.place, conversations.compact(exchange), as_time(row.get("timestamp")))
            elif (call := _call(row)) is None:
                raise StudioError("Skipped: it holds no request. Remove it, or put the body under `request`.")
            elif exchange := call.exchange(scope=scope_of(call.metadata), gaps=gaps):
                if call.status is None and not exchange.error:
                    exchange = replace(exchange, reply=bare_reply(exchange.api, exchange.response, row))
                model = exchange.model or as_name(call.metadata.get("modelId"))
                exchange = conversations.compact(replace(exchange, model=model))
                if (key := _identity(exchange)) and key in seen:
                    document.report.note(_REPEATED)
                    continue
                seen.add(key)
                yield _Logged(record.place, exchange, call.started_at)
            elif is_message_list(call.request):
                raise StudioError(NOT_THIS_FORMAT)
            elif call.url or isinstance(call.request, dict):
                call.refuse_if_damaged()
                others.add(call.url)
            else:
                raise StudioError("Skipped: its request is cut off or not valid JSON. Log the whole body.")
    others.note(document.report)


def _identity(compacted: Exchange) -> Hashable:
    """Equal for a call that was logged twice. None without a response id, since a model can repeat itself."""
    if not (dig(compacted.response, "id") or dig(compacted.response, "responseId")):
        return None
    # Equal values of a compacted request are one object.
    sent = [id(item) for value in compacted.request.values() for item in as_list(value) or [value] if item]
    return hash((to_json([compacted.response, compacted.metadata, compacted.started_at]), *sent))


def _oldest_first(calls: list[_Logged], report: FileReport) -> list[_Logged]:
    """A database export often starts with the newest call, and an asynchronous logger keeps no order."""
    times = [call.exchange.started_at or 0 for call in calls]
    if len(times) > 1 and all(times) and times[0] > times[-1] and all(a >= b for a, b in pairwise(times)):
        report.note("The log runs from the newest call to the oldest, so it was read backwards.")
        calls.reverse()
    if all(call.time for call in calls) and any((a.time or 0) > (b.time or 0) for a, b in pairwise(calls)):
        report.note("The calls are not in the order of their timestamps, so they were sorted.")
        return sorted(calls, key=lambda call: call.time or 0)
    return calls


def read(document: Document) -> Iterator[Transcript]:
    conversations, report = Conversations(), document.report
    report.format = FORMAT
    calls = list(_calls(document, conversations))
    fields: dict[Conversation, JsonObject] = {}
    owners: dict[int, Conversation] = {}
    for call in _oldest_first(calls, report):
        with report.guard(call.place):
            conversation = owners[id(call)] = conversations.add(call.exchange)
            fields[conversation] = with_later_row(fields.get(conversation, {}), call.exchange.metadata)
    for conversation in dict.fromkeys(owners[id(call)] for call in calls if id(call) in owners):
        yield with_prompt_beside(conversation.finish(FORMAT, **fields[conversation]), conversation.metadata)


def is_response(value: Json) -> bool:
    return api_of_response(value) is not None and api_of_request(without(value, "input")) is None


def _recognises(value: Json) -> bool:
    if not isinstance(value, dict) or is_message(value):
        return False
    side, record = _half(value) or (None, value)
    if record.get("request") is value:  # a bare body is read as a message list
        return False
    if record.get("response") is value:
        return bool({"usage", "usageMetadata", "object", "model", "stopReason"} & as_dict(value).keys())
    call = call_in(record) if side != "response" else None
    return call is not None and call.exchange() is not None


SOURCE = Source(FORMAT, _recognises, read)
