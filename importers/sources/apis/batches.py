"""OpenAI and Anthropic batch files. Requests and replies are in two files, joined on `custom_id`."""

from collections.abc import Iterator
from dataclasses import replace

from importers import wire
from importers.conversations import Conversations, Exchange
from importers.document import Document, Family, Source
from importers.sources.apis.http_calls import HttpCall, OtherRequests
from importers.values import as_count, as_dict, as_name, as_text, dig, parsed
from importers.wire.detect import api_of_response
from storage.gaps import Gap
from storage.model import Api, Json, JsonObject, Transcript, digest, indexes, to_json

AMBIGUOUS = "Several batches use this custom_id, so nothing was joined on it. Import each batch's two files together."


def _transcript(format: str, exchange: Exchange, custom_id: str | None) -> Transcript:
    conversations = Conversations()
    conversations.add(replace(exchange, metadata={"custom_id": custom_id}))
    return next(conversations.transcripts(format, source_id=custom_id))


def _exchange(row: JsonObject, api: Api) -> Exchange | None:
    if request := row.get("body") or row.get("params"):
        return HttpCall(as_text(row.get("url")) or ("/messages" if "params" in row else ""), request, None).exchange()
    body = parsed(dig(row, "response", "body") or dig(row, "result", "message") or dig(row, "result", "error"))
    status = as_count(dig(row, "response", "status_code"))
    error = dig(row, "error", "message") or row.get("error")
    if api_of_response(body):
        return HttpCall("", None, body, status).exchange()
    if status == 200:
        return None
    error = as_text(error or (None if body else dig(row, "result", "type") or "The request failed.")) or None
    return Exchange(api, {}, body, status=status, error=error, recorded=False, gaps=(Gap.NO_REQUEST,))


def _read(document: Document, format: str, api: Api) -> Iterator[Transcript]:
    others = OtherRequests()
    for record in document.records:
        with document.report.guard(record.place):
            custom_id = as_name(record.value["custom_id"])
            if exchange := _exchange(record.value, api):
                yield _transcript(format, exchange, custom_id)
            else:
                others.add(as_text(record.value.get("url")))
    others.note(document.report)


def _join(parts: list[Transcript]) -> list[Transcript]:
    requests = [part for part in parts if part.decisions[0].recorded]
    replies = [part for part in parts if not part.decisions[0].recorded]
    if not requests or not replies:
        return parts
    if len(parts) > 2:
        # A session of its own, or one request could be taken for an earlier state of another.
        calls = (to_json([p.source_id, p.decisions[0].request_digest, p.decisions[0].response]) for p in parts)
        return [
            replace(p, notes=(*p.notes, AMBIGUOUS), session=digest(call)) for p, call in zip(parts, calls, strict=True)
        ]
    asked, answered = requests[0].decisions[0], replies[0].decisions[0]
    if answered.error is None and answered.api != asked.api:
        return parts
    history = [requests[0].messages[index].raw for index in indexes(asked.context)]
    request = wire.join_request(asked.api, asked.request, history)
    exchange = Exchange(asked.api, request, answered.response, error=answered.error, started_at=answered.started_at)
    return [_transcript(parts[0].format, exchange, parts[0].source_id)]


def _source(format: str, api: Api, *keys: str) -> Source:
    def recognises(value: Json) -> bool:
        row = as_dict(value)
        is_log = "messages" in row or "request" in row
        return "custom_id" in row and not is_log and any(isinstance(row.get(key), dict) for key in keys)

    family = Family(lambda transcript: transcript.source_id or "", _join)
    return Source(format, recognises, lambda document: _read(document, format, api), family=family)


SOURCES = [
    _source("openai-batch", "openai-chat", "body", "response", "error"),
    _source("anthropic-batch", "anthropic", "params", "result"),
]
