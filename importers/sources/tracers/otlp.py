"""The body of an OTLP request, in protobuf or JSON, as spans."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2

from importers.sources.tracers import otel
from importers.sources.tracers.spans import Span
from importers.values import MAX_DEPTH, as_text, dig, too_deep
from storage.model import Json, JsonObject, StudioError, to_json

Signal: TypeAlias = Literal["traces", "logs"]

NOT_OTLP = "They are not laid out as OTLP says."
NOT_GENAI = "Of logs, only GenAI events are kept."
MAX_RECORDS = 100_000
_MAX_RESOURCE_CHARS = 100_000_000
# An empty object takes two bytes in a body and a hundred in memory.
_MAX_SMALL_OBJECTS = 4_000_000
_SHORT_LENGTHS = bytes(range(9))
_JSON_LISTS = {"traces": ("resourceSpans", "scopeSpans", "spans"), "logs": ("resourceLogs", "scopeLogs", "logRecords")}
_RESPONSES: dict[Signal, tuple[Callable[..., Message], str]] = {
    "traces": (ExportTraceServiceResponse, "rejected_spans"),
    "logs": (ExportLogsServiceResponse, "rejected_log_records"),
}
_TRACE_ID, _SPAN_ID = re.compile(r"(?!0{32})[0-9a-f]{32}"), re.compile(r"(?!0{16})[0-9a-f]{16}")
_SMALLER_BATCHES = "Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."


class TooLarge(StudioError):
    def __init__(self, limit: str) -> None:
        super().__init__(f"A request may hold {limit}. {_SMALLER_BATCHES}")


class Record(NamedTuple):
    """A span or a log record, before it is read."""

    resource: JsonObject  # its attributes
    fields: Json


class _Resource(NamedTuple):
    attributes: JsonObject
    scopes: list[Sequence[Json]]  # the spans or log records of each

    @property
    def size(self) -> int:
        return sum(map(len, self.scopes))


def records(body: bytes, signal: Signal, *, is_json: bool) -> Iterator[Record]:
    resources = _in_json(body, signal) if is_json else _in_protobuf(body, signal)
    _check_size(sum(resource.size for resource in resources), MAX_RECORDS, "spans or log records")
    repeated = sum(resource.size * len(to_json(resource.attributes)) for resource in resources if resource.size)
    _check_size(repeated, _MAX_RESOURCE_CHARS, "characters of resource attributes, counted for each span")
    for resource in resources:
        for item in chain(*resource.scopes):
            fields = item if is_json else _span_fields(item) if signal == "traces" else _log_fields(item)
            yield Record(resource.attributes, fields)


def span_of(record: Record, signal: Signal) -> Span:
    """Raises the reason why it is of no use."""
    if signal == "traces":
        span = otel.span_of(record.fields, record.resource) or Span("", "")
    else:
        span = otel.log_record_of(record.fields)
    if signal == "logs" and not as_text(span.events[0].get("event.name")).startswith("gen_ai."):
        raise StudioError(NOT_GENAI)
    span.trace, span.id = span.trace.lower(), span.id.lower()
    span.parent = span.parent.lower() if span.parent and span.parent.strip("0") else None
    if not (_TRACE_ID.fullmatch(span.trace) and _SPAN_ID.fullmatch(span.id)):
        raise StudioError("They have no valid trace id or span id. Set up a tracer provider.")
    return span


def response(signal: Signal, rejected: int, remarks: str, *, is_json: bool) -> bytes:
    """A success. With remarks it is a partial one, or a warning if nothing was rejected."""
    kind, counted = _RESPONSES[signal]
    message = kind(partial_success={counted: rejected, "error_message": remarks} if remarks else None)
    return MessageToJson(message, indent=None).encode() if is_json else message.SerializeToString()


def _check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"{limit:,} {what}")


def _in_json(body: bytes, signal: Signal) -> list[_Resource]:
    _check_size(body.count(b"{") + body.count(b"["), _MAX_SMALL_OBJECTS, "objects")
    try:
        request = json.loads(body or b"{}")
        if too_deep(request):
            raise RecursionError
    except RecursionError:
        raise StudioError(f"The body nests more than {MAX_DEPTH} levels deep.") from None
    except ValueError as error:
        raise StudioError(f"The body is not JSON ({error}).") from None
    resources, scopes, items = _JSON_LISTS[signal]
    other: Signal = "logs" if signal == "traces" else "traces"
    if not _listed(request, resources) and _listed(request, _JSON_LISTS[other][0]):
        raise StudioError(f"The body holds {other}. Send them to /v1/{other}.")
    return [
        _Resource(
            otel.attributes_of(dig(resource, "resource", "attributes")),
            [_listed(scope, items) for scope in _listed(resource, scopes)],
        )
        for resource in _listed(request, resources)
    ]


def _listed(fields: Json, name: str) -> list[Json]:
    """Also under its name in protobuf, which some senders use."""
    if isinstance(fields, dict) and isinstance(
        items := otel.pick(fields, re.sub("([A-Z])", r"_\1", name).lower()) or [], list
    ):
        return items
    raise StudioError(f"The body is not OTLP: it should have an object with the list {name}.")


def _in_protobuf(body: bytes, signal: Signal) -> list[_Resource]:
    if len(body) > _MAX_SMALL_OBJECTS:
        _check_size(len(body) - len(body.translate(None, _SHORT_LENGTHS)), _MAX_SMALL_OBJECTS, "objects")
    try:
        if signal == "traces":
            traces = ExportTraceServiceRequest.FromString(body).resource_spans
            return [_Resource(_attributes(r.resource.attributes), [s.spans for s in r.scope_spans]) for r in traces]
        logs = ExportLogsServiceRequest.FromString(body).resource_logs
        return [_Resource(_attributes(r.resource.attributes), [s.log_records for s in r.scope_logs]) for r in logs]
    except DecodeError:
        raise StudioError(f"The body is not OTLP {signal} in protobuf, or it nests too deeply.") from None


# Protobuf's own conversion to a dict takes thirty times as long as these.
def _span_fields(span: trace_pb2.Span) -> JsonObject:
    return {
        "trace_id": span.trace_id.hex(),
        "span_id": span.span_id.hex(),
        "parent_span_id": span.parent_span_id.hex(),
        "name": span.name,
        "start_time_unix_nano": span.start_time_unix_nano,
        "end_time_unix_nano": span.end_time_unix_nano,
        "attributes": _attributes(span.attributes),
        "events": [{"name": event.name, "attributes": _attributes(event.attributes)} for event in span.events],
        "status": {"code": span.status.code, "message": span.status.message},
        "dropped_attributes_count": span.dropped_attributes_count,
        "dropped_events_count": span.dropped_events_count,
    }


def _log_fields(record: LogRecord) -> JsonObject:
    return {
        "trace_id": record.trace_id.hex(),
        "span_id": record.span_id.hex(),
        "time_unix_nano": record.time_unix_nano,
        "observed_time_unix_nano": record.observed_time_unix_nano,
        "event_name": record.event_name,
        "attributes": _attributes(record.attributes),
        "body": {"value": _value(record.body)},
    }


def _attributes(pairs: Iterable[KeyValue]) -> JsonObject:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Json:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return list(map(_value, value.array_value.values))
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case kind:
            return getattr(value, kind)
