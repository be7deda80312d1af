"""VCR cassettes: vcrpy's `interactions`, Ruby's `http_interactions`, and LangChain's two parallel lists."""

import base64
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from itertools import zip_longest

from importers.document import Document, Source
from importers.sources.apis.call_logs import VCR
from importers.sources.apis.http_calls import HttpCall, parts_of
from importers.values import as_count, as_dict, as_list, as_text, dig
from storage.model import Json, JsonObject


def _interactions(cassette: Json) -> list[Json]:
    cassette = as_dict(cassette)
    pairs = zip_longest(as_list(cassette.get("requests")), as_list(cassette.get("responses")))
    listed = cassette.get("interactions") or cassette.get("http_interactions")
    return as_list(listed) or [{"request": request, "response": response} for request, response in pairs]


def _body(side: JsonObject) -> Json:
    body = side.get("parsed_body") or side.get("body") or side.get("content")
    if encoded := dig(body, "base64_string"):
        return base64.b64decode(encoded)
    return as_dict(body).get("string", body)


def _time(date: Json) -> float | None:
    try:
        return parsedate_to_datetime(as_text(dig(date, 0) or date)).timestamp()
    except (ValueError, OverflowError):
        return None


def _call(interaction: JsonObject) -> HttpCall:
    request, response = interaction["request"], as_dict(interaction.get("response"))
    date = interaction.get("recorded_at") or dig(response, "headers", "date") or dig(response, "headers", "Date")
    return HttpCall(
        as_text(request.get("uri") or request.get("url")),
        _body(request) or "",
        _body(response),
        as_count(dig(response, "status", "code") or response.get("status_code") or response.get("code")),
        headers=request.get("headers"),
        started_at=_time(date),
    )


def _calls(document: Document) -> Iterator[tuple[str, HttpCall]]:
    for record in document.records:
        for number, interaction in enumerate(_interactions(record.value), 1):
            with document.report.guard(place := f"interaction {number:,}"):
                yield place, _call(interaction)


SOURCE = Source(
    "vcr",
    recognises=lambda value: not {"uri", "url"}.isdisjoint(as_dict(dig(_interactions(value), 0, "request"))),
    read=lambda document: parts_of(_calls(document), document.report, VCR),
    assembler=VCR,
)
