"""The OpenAI Agents SDK's own traces and spans, as their `export()` gives them."""

from collections.abc import Iterator

from importers.sources.tracers import span_entries, spans
from importers.sources.tracers.spans import Span
from importers.values import as_dict, as_list, as_name, as_text, as_time, dig
from storage.model import Json, StudioError

_REMEDY = (
    "The SDK exports no messages for calls to the Responses API. Add `input` and `response` to the "
    "`span_data` that your processor writes, or run the agent under `studio record`."
)


def _items(value: Json) -> list[Json]:
    items = as_list(dig(value, "data")) or [value]
    return [item for item in items if dig(item, "object") in ("trace", "trace.span")]


def _spans(value: Json) -> Iterator[Span]:
    if not (items := _items(value)):
        raise StudioError("Skipped: it is neither a trace nor a span. Remove it from the export.")
    for item in items:
        if item["object"] == "trace":
            about = {"name": item.get("workflow_name"), "group_id": item.get("group_id")}
            about = {key: field for key, field in (about | as_dict(item.get("metadata"))).items() if field is not None}
            yield Span(as_text(item["id"]), as_text(item["id"]), about_trace=about)
            continue
        data, error = as_dict(item.get("span_data")), item.get("error")
        attributes = {
            spans.KIND: data.get("type"),
            spans.INPUT: data.get("input"),
            spans.OUTPUT: data.get("output") or data.get("response"),
            spans.MODEL: data.get("model"),
            spans.SETTINGS: data.get("model_config"),
            spans.TOOLS: data.get("tools"),
            spans.USAGE: data.get("usage"),
            "gen_ai.response.id": data.get("response_id"),
        }
        yield Span(
            as_text(item["trace_id"]),
            as_text(item["id"]),
            as_name(item.get("parent_id")),
            as_text(data.get("name") or data.get("type")),
            as_time(item.get("started_at")),
            as_time(item.get("ended_at")),
            attributes,
            error=as_text(dig(error, "data", "error") or dig(error, "message") or error) or None,
        )


SOURCE = span_entries.source(
    "openai-agents",
    lambda value: any({"span_data", "workflow_name"} & item.keys() for item in _items(value)),
    _spans,
    _REMEDY,
)
