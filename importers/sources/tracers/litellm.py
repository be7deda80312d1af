"""LiteLLM's standard logging payloads and spend logs. Its trace ids are per call, so histories join them."""

from collections.abc import Iterator
from dataclasses import replace

from importers.calls.exchange import Ids, Pool
from importers.document import Document, Source
from importers.entries import Part
from importers.sources.apis import call_logs
from importers.sources.apis.call_logs import CallLog
from importers.sources.tracers import spans
from importers.sources.tracers.calls import model_call
from importers.sources.tracers.memo import Memo
from importers.sources.tracers.spans import Span
from importers.values import as_dict, as_name, as_text, as_time, dig, parsed
from importers.wire import billing
from storage.model import Json, JsonObject, StudioError

_REPLYING_CALLS = ("completion", "responses", "messages", "generate_content")
_NO_CONTENT = "Skipped: it was logged without its messages. Turn on LiteLLM's message logging, and log it again."
_NOTE = "LiteLLM logs a call as its client made it; what it sent to the provider is not in the log."


def _payload(value: Json) -> JsonObject:
    row = as_dict(dig(value, "standard_logging_object") or value)
    return row if "call_type" in row and ("startTime" in row or "model_parameters" in row) else {}


def _span(row: JsonObject) -> Span:
    sent = as_dict(parsed(row.get("proxy_server_request")))
    messages, settings = parsed(row.get("messages")), as_dict(row.get("model_parameters"))
    attributes = {
        spans.INPUT: messages or None,
        "input.value": as_dict(sent.get("body")) or sent,
        spans.OUTPUT: parsed(row.get("response")),
        spans.MODEL: row.get("model"),
        spans.SETTINGS: {"model": row.get("model"), **settings},
        spans.USAGE: {key: row.get(key) for key in ("prompt_tokens", "completion_tokens")},
    }
    said = row.get("error_str") or dig(parsed(row.get("metadata")), "error_information", "error_message")
    error = as_text(said or "The call failed.") if row.get("status") == "failure" else None
    start, end = as_time(row.get("startTime")), as_time(row.get("endTime"))
    return Span("", "", None, "", start, end, attributes, error=error)


def _read(document: Document) -> Iterator[Part]:
    log = CallLog(_ASSEMBLER, document.report)
    for record in document.records:
        with document.report.guard(record.place):
            if not (row := _payload(record.value)):
                raise StudioError("Skipped: it is not a LiteLLM log entry. Remove it from the log.")
            if not any(kind in as_text(row["call_type"] or "completion").lower() for kind in _REPLYING_CALLS):
                document.report.note("Calls that ask for no reply, such as embeddings, were left out.")
                continue
            call = model_call(_span(row), Memo(), Pool())
            if call.reply:
                usage = billing.with_logged_cost(call.reply.usage, row.get("response_cost") or row.get("spend"))
                is_hit = row.get("cache_hit") in (True, "True")  # spend logs have it as text
                call.answer_with(replace(call.reply, usage=billing.billed(usage, from_cache=is_hit)))
            if not call.history:
                raise StudioError(_NO_CONTENT)
            about = {key: row[key] for key in ("model_group", "end_user", "request_tags", "session_id") if row.get(key)}
            exchange = call.exchange(recorded=call.verbatim or "model_parameters" in row)
            # LiteLLM makes up a session id for each call that was given none, so it can only decide a tie.
            ids = Ids(None, as_name(row.get("end_user")), as_name(row.get("session_id") or row.get("trace_id")))
            log.add(replace(exchange, metadata=about), record.place, exchange.started_at, ids)
    return log.parts()


_ASSEMBLER = call_logs.assembler("litellm", _NOTE)
SOURCE = Source("litellm", recognises=lambda value: bool(_payload(value)), read=_read, assembler=_ASSEMBLER)
