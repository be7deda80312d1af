"""OpenTelemetry spans: OTLP, Tempo, Jaeger, Zipkin, the console exporter, and flat lists such as Phoenix's."""

import base64
import re
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from importers.sources.tracers import span_entries, tags
from importers.sources.tracers.spans import KIND, Span, flattened
from importers.values import as_count, as_dict, as_list, as_name, as_text, as_time, dig, parsed
from storage.model import Json, JsonObject, StudioError

_DEFAULT_ATTRIBUTE_LIMIT = 128
# Exporters add these after the limit has been applied.
_EXPORTER_TAGS = ("otel.", "span.kind", "internal.", "error")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_NANOSECONDS = re.compile(r"[1-9][0-9]{0,19}")
_INTEGER = re.compile(r"-?\d{1,19}")
_PHOENIX_KINDS = ("LLM", "TOOL", "AGENT", "CHAIN", "EMBEDDING")
# What exporters call each field, for `pick`.
_NAMES = {
    "trace": ("trace_id", "context.trace_id"),
    "id": ("span_id", "context.span_id"),
    "parent": ("parent_span_id", "parent_id"),
    "name": ("name", "operation_name", "span_name"),
    "start": ("start_time_unix_nano", "start_time", "timestamp"),
    "end": ("end_time_unix_nano", "end_time"),
    "attributes": ("attributes", "span_attributes", "tags"),
    "events": ("events", "span_events", "logs", "annotations"),
    "status": ("status_code", "status"),
    "status_message": ("status_message",),
    "dropped_attributes": ("dropped_attributes_count",),
    "dropped_events": ("dropped_events_count",),
    "log_records": ("log_records",),
}
_ENVELOPES = (
    *("resource_spans", "batches", "scope_spans", "instrumentation_library_spans", "spans"),
    *("data", "traces", "trace", "result", "resource_logs", "scope_logs"),
)


def pick(fields: JsonObject, *names: str) -> Json:
    """The first of these snake_case names that is set, under any of its usual spellings."""
    for name in _spellings(names):
        if name in fields and (value := fields[name]) is not None and value != "":
            return value
    return None


@cache
def _spellings(names: tuple[str, ...]) -> tuple[str, ...]:
    camel = {name: re.sub("_(.)", lambda match: match[1].upper(), name) for name in names}
    forms = ((name, c, c.replace("Id", "ID"), c[0].upper() + c[1:]) for name, c in camel.items())
    return tuple(dict.fromkeys(form for spellings in forms for form in spellings))


class _Layout(NamedTuple):
    """What the keys of a record stand for. An export repeats a few sets of them."""

    fields: list[tuple[str, str]]  # each as `_NAMES` has it, and its key. Of several keys, the preferred one is last
    columns: list[tuple[str, str]]  # likewise for attributes that have a column of their own
    envelopes: list[str]
    has_attributes: bool

    def named(self, record: JsonObject) -> JsonObject:
        return {name: value for name, key in self.fields if (value := record[key]) is not None and value != ""}


@lru_cache(maxsize=256)
def _layout(keys: tuple[str, ...]) -> _Layout:
    return _Layout(
        [(name, key) for name, names in _NAMES.items() for key in reversed(_spellings(names)) if key in keys],
        [(sys.intern(key.removeprefix("attributes.")), key) for key in keys if key.startswith("attributes.")],
        [name for name in _ENVELOPES if pick(dict.fromkeys(keys, True), name)],
        any(key.startswith(_NAMES["attributes"]) for key in keys),
    )


def _id(value: Json) -> str:
    """In hexadecimal, as tracing tools show it."""
    if type(value) is str and not value.endswith("="):
        return value.removeprefix("0x")
    if type(value) is int:
        return f"{value:0{32 if value >= 2**64 else 16}x}"
    text = as_name(value) or ""
    return base64.b64decode(text).hex() if _BASE64_ID.fullmatch(text) else text.removeprefix("0x")


def _any_value(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    for key, inner in value.items():
        kind = key.replace("_", "").lower()
        if kind == "arrayvalue":
            return [_any_value(item) for item in as_list(dig(inner, "values"))]
        if kind == "kvlistvalue":
            return attributes_of(dig(inner, "values"))
        if kind.endswith("value"):
            return int(inner) if kind == "intvalue" and _INTEGER.fullmatch(as_text(inner)) else inner
    return value or None


def attributes_of(value: Json) -> JsonObject:
    if not isinstance(value := parsed(value), list):
        return as_dict(value)
    attributes = {}
    try:  # as OTLP writes them, in a quarter of the time
        for pair in value:
            held = pair["value"]
            is_text = type(held) is dict and "stringValue" in held and len(held) == 1
            attributes[sys.intern(pair["key"])] = held["stringValue"] if is_text else _any_value(held)
    except (KeyError, TypeError):
        return {as_text(dig(pair, "key")): _any_value(dig(pair, "value")) for pair in value}
    return attributes


def _event(raw: Json) -> JsonObject:
    """A span event, a Jaeger log, a Zipkin annotation or a log record."""
    event = as_dict(raw)
    for name, attributes in as_dict(parsed(event.get("value"))).items():
        return {"event.name": name, **as_dict(attributes)}
    fields = attributes_of(pick(event, "attributes", "fields")) | as_dict(parsed(_any_value(event.get("body"))))
    return {"event.name": pick(event, "name", "event_name") or fields.get("event"), **fields}


def _error(fields: JsonObject, named: JsonObject, attributes: JsonObject, events: list[JsonObject]) -> str | None:
    status = as_dict(fields.get("status"))
    code = (status and pick(status, "code", "status_code")) or named.get("status") or attributes.get("otel.status_code")
    has_error_code = code and (str(code) == "2" or str(code).upper().endswith("ERROR"))
    if not (has_error_code or attributes.get("error") in (True, "true")):
        return None
    raised = next((event["exception.message"] for event in events if event.get("exception.message")), None)
    said = pick(status, "message", "description") or named.get("status_message")
    return as_text(said or attributes.get("otel.status_description") or raised) or "The span ended in an error."


def span_of(fields: JsonObject, resource: JsonObject) -> Span | None:
    """For one that came by OTLP. That tells of dropped attributes, so their number need not suggest it."""
    layout = _layout(tuple(fields))
    about = tags.own_attributes(resource or _resource_of(fields))
    return _span(fields, layout, layout.named(fields), about, counts_dropped=True)


def _span(
    fields: JsonObject, layout: _Layout, named: JsonObject, about: JsonObject, *, counts_dropped: bool = False
) -> Span | None:
    trace = _id(named.get("trace") or dig(fields, "context", "trace_id"))
    span_id = _id(named.get("id") or dig(fields, "context", "span_id") or fields.get("id"))
    if not span_id:
        return None
    parent = named.get("parent") or dig(fields, "references", 0, "spanID")
    parent = parent or dig(fields, "parent", "span_id") or dig(fields, "parentSpanContext", "spanId")

    attributes = attributes_of(named.get("attributes"))
    may_be_cut = not counts_dropped and len(attributes) >= _DEFAULT_ATTRIBUTE_LIMIT
    own = [key for key in attributes if not key.startswith(_EXPORTER_TAGS)] if may_be_cut else ()
    if layout.columns:
        attributes = attributes | {name: fields[key] for name, key in layout.columns}
    attributes = flattened(attributes)
    if "span_kind" in fields and (kind := as_text(fields["span_kind"]).upper()) in _PHOENIX_KINDS:
        attributes = attributes | {KIND: attributes.get(KIND, kind)}
    if "mlflow.spanType" in attributes:  # MLflow encodes every value as JSON
        attributes = {key: parsed(value) for key, value in attributes.items()}
    events = list(map(_event, as_list(parsed(named["events"])))) if named.get("events") else []

    start, end = as_time(named.get("start")), as_time(named.get("end"))
    if start and not end and (microseconds := as_count(fields.get("duration"))):
        end = start + microseconds / 1e6
    return Span(
        trace,
        span_id,
        _id(parent) or None,
        as_text(named.get("name")),
        start,
        end,
        _details(events) | attributes if events else attributes,
        events,
        _error(fields, named, attributes, events),
        len(own) == _DEFAULT_ATTRIBUTE_LIMIT or _tells_of_dropped(named, attributes),
        about,
    )


def _tells_of_dropped(named: JsonObject, attributes: JsonObject) -> bool:
    of_attributes = named.get("dropped_attributes") or attributes.get("otel.dropped_attributes_count")
    of_events = named.get("dropped_events") or attributes.get("otel.dropped_events_count")
    return bool((of_attributes and as_count(of_attributes)) or (of_events and as_count(of_events)))


def _details(events: list[JsonObject]) -> JsonObject:
    """Attributes that some emitters put on an event, because of their size."""
    large = {"gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.completion"}
    return {key: value for event in events if large & event.keys() for key, value in event.items()}


def _resource_of(fields: JsonObject) -> JsonObject:
    return attributes_of(dig(fields, "resource", "attributes"))


def spans_in(value: Json, about: JsonObject | None = None) -> Iterator[Span]:
    """Envelopes differ only in the names of the lists around their spans. `about` is what their resource says."""
    fields = as_dict(value)
    layout = _layout(tuple(fields))
    named = layout.named(fields)
    if "resource" in fields and (resource := _resource_of(fields)):
        about = tags.own_attributes(resource)
    if not _is_span(fields, layout, named):
        for inner in as_list(value) or [pick(fields, name) for name in layout.envelopes]:
            yield from spans_in(inner, about) if inner else ()
    elif span := _span(fields, layout, named, about or {}):
        yield span
        if "child_spans" in fields:
            yield from spans_in(as_list(fields["child_spans"]), about)
    if "log_records" in named:
        yield from map(log_record_of, map(as_dict, as_list(named["log_records"])))


def log_record_of(fields: JsonObject) -> Span:
    """What it adds to its span. Its time orders it among the others, and tells it from one with the same words."""
    events = [_event(fields)]
    trace, span_id = _id(pick(fields, "trace_id")), _id(pick(fields, "span_id"))
    times = (as_text(pick(fields, name)) for name in ("time_unix_nano", "observed_time_unix_nano"))
    logged_at = next((int(time) for time in times if _NANOSECONDS.fullmatch(time)), 0)
    return Span(trace, span_id, attributes=_details(events), events=events, logged_at=logged_at)


def _is_span(fields: JsonObject, layout: _Layout, named: JsonObject) -> bool:
    zipkin = "traceId" in fields and "id" in fields and ("localEndpoint" in fields or "duration" in fields)
    identified = named.get("id") or zipkin or dig(fields, "context", "span_id")
    described = layout.has_attributes or (named.get("start") and named.get("name"))
    logged_call = "messages" in fields or "request" in fields
    return bool(identified and described and not logged_call)


def _checked(value: Json) -> list[Span]:
    found = list(spans_in(value))
    if not found and not pick(as_dict(value), "resource_spans", "resource_metrics", "batches", "spans", "data"):
        raise StudioError("Skipped: it holds no spans. Remove it from the export.")
    return found


SOURCE = span_entries.source("opentelemetry", lambda value: next(spans_in(value), None) is not None, _checked)
