"""Logs with one request and its response per record."""

from collections.abc import Iterator

from importers.conversations import Conversations, Exchange
from importers.document import Document, Source
from importers.values import as_count, as_dict, as_text, as_time, dig, parsed, without
from importers.wire.detect import api_of_request, api_of_response, api_of_url, model_of_url
from storage.model import Json, StudioError, Transcript


def _body(side: Json) -> Json:
    return parsed(side["body"] if "body" in as_dict(side) else side)


def _exchange(record: Json) -> Exchange | None:
    request, response = _body(dig(record, "request")), _body(dig(record, "response"))
    if not isinstance(request, dict):
        return None
    url = as_text(record.get("url") or dig(record, "request", "url"))
    api = api_of_url(url) or api_of_response(response) or api_of_request(request)
    if api is None:
        return None
    return Exchange(
        api,
        request,
        response,
        status=as_count(record.get("status") or record.get("status_code") or dig(record, "response", "status_code")),
        error=as_text(dig(record, "error", "message") or record.get("error") or None) or None,
        model=model_of_url(url),
        started_at=as_time(record.get("timestamp") or dig(response, "created") or dig(response, "created_at")),
        # An address can carry a key in its query.
        metadata=without(record, "request", "response", "url", "status", "status_code", "error"),
    )


def _read(document: Document) -> Iterator[Transcript]:
    conversations = Conversations()
    for record in document.records:
        with document.report.guard(record.place):
            if (exchange := _exchange(record.value)) is None:
                raise StudioError("Skipped: it has no `request` to a known model API. Remove it from the log.")
            conversations.add(exchange)
    return conversations.transcripts("request-log")


SOURCE = Source("request-log", recognises=lambda value: _exchange(value) is not None, read=_read)
