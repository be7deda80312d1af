"""Finds the request and the response in a record of a home-made log, under their usual spellings."""

import re
from functools import lru_cache

from importers.sources.apis.http_calls import HttpCall
from importers.values import as_count, as_dict, as_text, as_time, dig, parsed
from importers.wire.detect import api_of_request, api_of_response
from storage.model import Json, JsonObject

_SUFFIXES = ("", "body", "json", "payload", "data")
REQUEST = (*(stem + suffix for stem in ("request", "req", "rawrequest") for suffix in _SUFFIXES), "llmrequest")
RESPONSE = (
    *(stem + suffix for stem in ("response", "resp", "res", "rawresponse") for suffix in _SUFFIXES),
    *("llmresponse", "responsetext", "responsechunks", "responsestream", "chunks", "events", "sse"),
)
# These mean many things, so they count only where they hold a provider's body.
_LOOSE_REQUEST = ("input", "body", "payload", "params", "kwargs")
_LOOSE_RESPONSE = ("output", "completion", "result", "reply")
BODY = ("body", "parsedbody", "bodyraw", "rawbody", "json", "payload", "data", "inputbodyjson", "outputbodyjson")
_INNER_BODY = (*BODY, "content", "text", "chunks", "events", "sseevents")
_URL = ("url", "uri", "endpoint", "path", "requesturl")
_STATUS = ("status", "statuscode", "httpstatus", "responsestatus", "responsecode")
_ERROR = ("error", "exception", "errormessage", "errorcode")
_TIME = ("timestamp", "startedat", "starttime", "createdat", "time", "ts")
_DURATION = {"durationms": 1e3, "latencyms": 1e3, "elapsedms": 1e3, "seconds": 1, "latencysec": 1, "durations": 1}
_NEVER_KEPT = re.compile("header|cookie|^query|url$|^apibase$")
_READ = frozenset((*REQUEST, *RESPONSE, *_URL, *_ERROR, *_STATUS, "method"))


@lru_cache(maxsize=1024)
def _plain(key: object) -> str:
    return re.sub(r"[\W_]", "", str(key)).lower()


def spelled(record: Json) -> JsonObject:
    """The record's fields, under names without case or separators."""
    return {_plain(key): value for key, value in as_dict(record).items() if value is not None and value != ""}


def first(fields: JsonObject, names: tuple[str, ...]) -> Json:
    return next((fields[name] for name in names if name in fields), None)


def _unwrapped(side: Json) -> tuple[Json, JsonObject]:
    """A side's body, and the fields of the envelope around it."""
    side = parsed(side)
    if not isinstance(side, dict) or "role" in side or api_of_response(side) or api_of_request(side):
        return side, {}
    envelope = spelled(side)
    body = first(envelope, _INNER_BODY)
    return (side, envelope) if body is None else (parsed(body), envelope)


def call_in(record: Json) -> HttpCall | None:
    fields, read = spelled(record), set(_READ)
    request, sent = _unwrapped(first(fields, REQUEST))
    response, received = _unwrapped(first(fields, RESPONSE))
    for name in _LOOSE_RESPONSE if response is None else ():
        body, envelope = _unwrapped(fields.get(name))
        if api_of_response(body) or (isinstance(body, list) and envelope):
            response, received = body, envelope
            read.add(name)
    for name in _LOOSE_REQUEST if request is None and response is not None and "messages" not in fields else ():
        body, envelope = _unwrapped(fields.get(name))
        if isinstance(body, dict) and api_of_request(body):
            request, sent = body, envelope
            read.add(name)
    if request is None:
        return None
    error = first(fields, _ERROR)
    url = as_text(first(fields, _URL) or first(sent, _URL))
    durations = (
        float(fields[name]) / unit for name, unit in _DURATION.items() if as_count(fields.get(name)) is not None
    )
    return HttpCall(
        url,
        request,
        response,
        as_count(first(fields, _STATUS)) or as_count(first(received, _STATUS)),
        as_text(dig(error, "message") or error or None) or None,
        headers=first(fields, ("requestheaders", "headers")) or sent.get("headers"),
        started_at=as_time(first(fields, _TIME) or first(sent, _TIME)),
        seconds=next(durations, None),
        metadata={k: v for k, v in record.items() if _plain(k) not in read and not _NEVER_KEPT.search(_plain(k))},
    )
