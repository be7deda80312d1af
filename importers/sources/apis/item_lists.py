"""Lists of Responses items: a conversation as the API exports it, and NeMo Gym's rollouts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from importers import wire
from importers.builder import Builder
from importers.document import Source
from importers.sources.apis.rows import row_fields
from importers.values import as_dict, as_list, as_name, as_time, dig, without
from importers.wire import openai_responses
from importers.wire.detect import is_message_list
from storage.gaps import Gap
from storage.model import Api, Json, JsonObject, Transcript, to_json

_API: Api = "openai-responses"
_CHARS_PER_TOKEN = 4.5


def _newest_first(items: list[Json]) -> bool:
    """The API lists items newest first unless it is told otherwise."""
    for call_id in filter(None, (dig(item, "call_id") for item in items)):
        pair = [wire.decode(_API, item).role for item in items if dig(item, "call_id") == call_id]
        if len(pair) > 1:
            return pair[0] == "tool"
    first, last = (wire.decode(_API, item).role for item in (items[0], items[-1]))
    return first in ("assistant", "tool") and last in ("user", "system")


def _conversation(export: JsonObject) -> Iterator[Transcript]:
    items, builder = export["data"], Builder()
    if _newest_first(items):
        items = items[::-1]
        builder.notes["The export lists the newest item first, so it was read backwards."] = None
    gaps: tuple[Gap, ...] = (Gap.ONE_PAGE,) if export.get("has_more") else ()
    if not any(dig(item, "role") in ("system", "developer") for item in items):
        gaps += (Gap.NO_SYSTEM,)
    for _, created in groupby(items, lambda item: dig(item, "created_by")):
        builder.main.history(_API, {"input": []}, created, gaps=gaps)
    yield builder.finish(_API)


def _rollout(row: JsonObject) -> Iterator[Transcript]:
    body = {key: value for key, value in row["responses_create_params"].items() if value is not None}
    request, prompt = wire.split_request(_API, body)
    response, builder = as_dict(row.get("response")), Builder()
    fields = {"model": as_name(response.get("model") or request.get("model"))}
    for raw in prompt:
        builder.main.add(_API, raw)
    builder.main.history(_API, request, as_list(response.get("output")), **fields)
    if not builder.decisions:
        builder.main.decide(_API, request, None, **fields)

    # The one usage is the last call's or, in later versions, the sum. Only its size tells which.
    usage, last = openai_responses.usage(response.get("usage")), builder.decisions[-1]
    sent = [len(to_json(request))]
    for message in builder.messages:
        sent.append(sent[-1] + len(to_json(message.raw)))
    sizes = [sent[decision.reply[0]] / _CHARS_PER_TOKEN for decision in builder.decisions]
    is_sum = len(sizes) > 1 and usage is not None and (usage.input or 0) ** 2 > sizes[-1] * sum(sizes)
    started_at = as_time(response.get("created_at"))
    builder.decisions[-1] = replace(last, usage=None if is_sum else usage, started_at=started_at)
    yield builder.finish(
        "nemo-gym",
        usage=usage if is_sum else None,
        metadata=without(row, "responses_create_params", "response"),
        **row_fields(row),
    )


SOURCES = [
    Source(
        "nemo-gym",
        recognises=lambda value: isinstance(dig(value, "responses_create_params"), dict),
        read=lambda document: document.each(_rollout),
        omits="A rollout has one usage figure: that of its last call, or the sum of all.",
    ),
    Source(
        "openai-responses",
        recognises=lambda value: dig(value, "object") == "list" and is_message_list(value.get("data")),
        read=lambda document: document.each(_conversation),
        omits="A conversation export has no instructions, tool definitions, model name or usage.",
    ),
]
