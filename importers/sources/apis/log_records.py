"""Finds the request and the response in a record of a home-made log, under their usual spellings."""

import re

from importers.sources import homemade
from importers.sources.apis.http_calls import HttpCall
from importers.sources.apis.rows import is_whole_response
from importers.values import as_count, as_dict, as_text, as_time, dig, parsed, plain_name
from importers.wire.detect import api_of_request, api_of_response, is_message_list
from storage.model import Json, JsonObject

_SUFFIXES = ("", "body", "json", "payload", "data")
REQUEST = (*(stem + suffix for stem in ("request", "req", "rawrequest") for suffix in _SUFFIXES), "llmrequest")
RESPONSE = (
    *(stem + suffix for stem in ("response", "resp", "res", "rawresponse") for suffix in _SUFFIXES),
    *("llmresponse", "responsetext", "responsechunks", "responsestream", "chunks", "events", "sse"),
)
# These mean many things, so they count only where they hold a provider's body. Any other name needs more proof.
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


def spelled(record: Json) -> JsonObject:
    """The record's fields, under names without case or separators."""
    return {plain_name(key): value for key, value in as_dict(record).items() if value is not None and value != ""}


def first(fields: JsonObject, names: tuple[str, ...]) -> Json:
    return next((fields[name] for name in names if name in fields), None)


def _unwrapped(side: Json) -> tuple[Json, JsonObject]:
    """A side's body, and the fields of the envelope around it."""
    side = homemade.body_in(parsed(side))
    if isinstance(dig(side, "messages"), list | str):
        messages = parsed(side["messages"])
        side = {**side, "messages": list(map(homemade.unprinted, messages))} if isinstance(messages, list) else side
    if not isinstance(side, dict) or "role" in side or api_of_response(side) or api_of_request(side):
        return side, {}
    envelope = spelled(side)
    body = first(envelope, _INNER_BODY)
    return (side, envelope) if body is None else (parsed(body), envelope)


def _was_sent(body: JsonObject, fields: JsonObject) -> bool:
    """Under an unusual name it could be the finished conversation, or a judge's call beside it."""
    asks = "model" in body and dig(body, "messages", -1, "role") != "assistant"
    return asks and not any(map(is_message_list, fields.values()))


def call_in(record: Json) -> HttpCall | None:
    fields, read, response_name = spelled(record), set(_READ), "response"
    request, sent = _unwrapped(first(fields, REQUEST))
    response, received = _unwrapped(first(fields, RESPONSE))
    for name in fields if response is None else ():
        body, envelope = _unwrapped(fields[name])
        usual = name in _LOOSE_RESPONSE and (api_of_response(body) or (isinstance(body, list) and envelope))
        if usual or (response is None and is_whole_response(body)):
            response, received, response_name = body, envelope, name
    read.add(response_name)
    for name in fields if request is None and response is not None and "messages" not in fields else ():
        body, envelope = _unwrapped(fields[name])
        if name not in read and api_of_request(as_dict(body)) and (name in _LOOSE_REQUEST or _was_sent(body, fields)):
            request, sent = body, envelope
            read.add(name)
            break
    if request is None:
        return None
    error = first(fields, _ERROR)
    error = None if error in ("None", "null") else error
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
        metadata={
            k: v for k, v in record.items() if plain_name(k) not in read and not _NEVER_KEPT.search(plain_name(k))
        },
    )
