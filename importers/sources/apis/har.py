"""HTTP archives, as browsers, proxies and Polly.js write them."""

import base64
from collections.abc import Iterator

from importers.document import Document, Source
from importers.sources.apis.call_logs import HAR
from importers.sources.apis.http_calls import HttpCall, parts_of
from importers.values import as_count, as_dict, as_list, as_text, as_time, dig, parsed
from storage.model import Json, JsonObject

_NOT_SAVED = "The archive was saved without this response's body. Save it again with content."


def _body(content: JsonObject) -> Json:
    text = content.get("text")
    if not text:
        return None
    is_base64 = content.get("encoding") == "base64"
    # Polly.js writes a compressed body as a JSON list of chunks, in base64 or hex.
    chunks = parsed(text) if text.startswith('["') else None
    if isinstance(chunks, list) and (is_base64 or content.get("_isBinary") or text.startswith(('["H4sI', '["1f'))):
        return b"".join(map(base64.b64decode if is_base64 or text.startswith('["H4sI') else bytes.fromhex, chunks))
    return base64.b64decode(text) if is_base64 else text


def _call(entry: JsonObject) -> HttpCall:
    request, response = entry["request"], as_dict(entry.get("response"))
    body, status = _body(as_dict(response.get("content"))), as_count(response.get("status"))
    milliseconds = as_count(entry.get("time"))
    return HttpCall(
        as_text(request.get("url")),
        _body(as_dict(request.get("postData"))) or "",
        body,
        status,
        error=as_text(response.get("_error") or None) or (_NOT_SAVED if body is None and status == 200 else None),
        headers={as_text(dig(header, "name")): dig(header, "value") for header in as_list(request.get("headers"))},
        started_at=as_time(entry.get("startedDateTime")),
        seconds=milliseconds / 1000 if milliseconds else None,
    )


def _calls(document: Document) -> Iterator[tuple[str, HttpCall]]:
    for record in document.records:
        entries = list(enumerate(as_list(dig(record.value, "log", "entries")), 1))
        # The format promises no order.
        if all(times := [as_time(dig(entry, "startedDateTime")) for _, entry in entries]):
            entries.sort(key=lambda numbered: times[numbered[0] - 1] or 0)
        for number, entry in entries:
            with document.report.guard(place := f"entry {number:,}"):
                yield place, _call(entry)


SOURCE = Source(
    "har",
    recognises=lambda value: isinstance(dig(value, "log", "entries"), list),
    read=lambda document: parts_of(_calls(document), document.report, HAR),
    assembler=HAR,
)
