"""The Vercel AI SDK: stored UI messages, and the stream of chunks that they are built from."""

from collections.abc import Iterator
from itertools import groupby

from importers import neutral
from importers.builder import Builder
from importers.document import Document, Record, Source
from importers.sources.apis.rows import row_fields
from importers.sources.lists import ItemList
from importers.values import as_dict, as_list, as_text, dig
from storage.model import Json, JsonObject, StudioError, Transcript


def _block(part: JsonObject) -> Json:
    if part["type"] == "file":
        return neutral.media(part.get("mediaType"), url=part.get("url"))
    return neutral.text(part.get("text")) if part["type"] == "text" else part


def _step(parts: list[JsonObject]) -> Iterator[JsonObject]:
    """One reply, then the results of its calls."""
    blocks, calls, thoughts, results = [], [], [], []
    for part in parts:
        use = as_dict(part.get("toolInvocation")) or part  # version 4 wraps it
        if "toolCallId" in use and not use.get("providerExecuted"):
            name = use.get("toolName") or part["type"].removeprefix("tool-")
            calls.append(neutral.call(use["toolCallId"], name, use.get("input", use.get("args", use.get("rawInput")))))
            if use.get("state") in ("output-available", "output-error", "result"):
                output = use.get("errorText") or use.get("output", use.get("result"))
                results.append(neutral.result(use["toolCallId"], output, name, use["state"] == "output-error"))
        elif part["type"] == "reasoning":
            thoughts.append(as_text(part.get("text") or part.get("reasoning")))
        elif not part["type"].startswith("data-"):  # those are for the page alone
            blocks.append(_block(part))
    if blocks or calls or thoughts:
        yield neutral.assistant(blocks, calls, "\n".join(thoughts))
    yield from results


def transcript(messages: list[Record], row: JsonObject, document: Document) -> Transcript:
    builder = Builder()
    for record in messages:
        with document.report.guard(record.place):
            role, parts = record.value["role"], record.value["parts"]
            if role != "assistant":
                builder.main.add(neutral.API, neutral.message(role, list(map(_block, parts))))
                continue
            for is_marker, step in groupby(parts, lambda part: part["type"] == "step-start"):
                builder.main.history(neutral.API, {}, () if is_marker else _step(list(step)))
    return builder.finish("vercel-ai", metadata=row, **row_fields(row))


def is_message(value: Json) -> bool:
    """Gemini's parts have no `type`, and OpenTelemetry's have their text under `content`."""
    parts = [as_dict(part) for part in as_list(dig(value, "parts"))]
    ours = any(part.get("type") == "step-start" or {"type", "text"} <= part.keys() for part in parts)
    return ours and dig(value, "role") in ("system", "user", "assistant")


def _explain_stream(document: Document) -> Iterator[Transcript]:
    raise StudioError(
        "This is a Vercel AI SDK UI message stream. It has no prompt, tools or usage, and its steps are not the "
        "model's replies, so no decision can be rebuilt from it. Save the `messages` given to `onFinish` instead, "
        "or turn on the SDK's telemetry and export the OpenTelemetry trace."
    )


SOURCE = ItemList(is_message, "messages").source(
    "vercel-ai",
    transcript,
    omits="Vercel AI SDK UI messages have no system prompt, tool definitions, model name or token usage.",
)
STREAM = Source(
    "vercel-ai-stream",
    recognises=lambda value: dig(value, "type") in ("start-step", "text-delta", "tool-input-start"),
    read=_explain_stream,
)
