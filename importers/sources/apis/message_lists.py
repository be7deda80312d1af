"""Message lists of any provider: bare, one message per line, or inside a request body or a row."""

from collections.abc import Iterator
from itertools import groupby

from importers import wire
from importers.builder import Builder
from importers.conversations import Conversations, Exchange
from importers.document import Document, Record, Source
from importers.outcomes import outcome_of
from importers.values import as_dict, as_name, parsed
from importers.wire.detect import (
    api_of_messages,
    api_of_request,
    api_of_response,
    is_message,
    is_message_list,
)
from storage.model import Api, Json, JsonObject, StudioError, Transcript

_ID_KEYS = ("id", "conversation_id", "session_id", "run_id", "trace_id", "thread_id")
_OUTCOME_KEYS = ("outcome", "reward", "success", "passed", "resolved")


def _request_in(row: Json) -> tuple[Api, JsonObject] | None:
    if is_message_list(row):
        api = api_of_messages(row)
        return api, {wire.WIRES[api].HISTORY: row}
    row = as_dict(row)
    if (found := api_of_request(row)) is None:
        return None
    api, keys = found, wire.WIRES[found].REQUEST_KEYS
    request = {key: value for key, value in row.items() if key in keys and value is not None}
    if "messages" in row:  # whatever its API calls the history
        request[wire.WIRES[api].HISTORY] = row["messages"]
    if "tools" in request:
        request["tools"] = parsed(request["tools"])
    return api, request


def _row_fields(row: JsonObject, request: JsonObject) -> JsonObject:
    return {
        "source_id": next(filter(None, (as_name(row.get(key)) for key in _ID_KEYS)), None),
        "task": as_name(row.get("task_id") or row.get("task")),
        "outcome": next(filter(None, (outcome_of(row.get(key)) for key in _OUTCOME_KEYS)), None),
        "metadata": {k: v for k, v in row.items() if k not in request and k not in ("messages", "response", "choices")},
    }


def _transcript(api: Api, body: JsonObject, row: JsonObject) -> Transcript:
    request, history = wire.split_request(api, body)
    model = as_name(request.get("model") or request.get("modelId"))
    builder = Builder()
    builder.main.history(api, request, history, model=model)
    if not builder.decisions or (model and builder.messages[-1].role != "assistant"):
        builder.main.decide(api, request, None, model=model)
    return builder.finish(api, **_row_fields(row, body))


def _read(document: Document) -> Iterator[Transcript]:
    answered = Conversations()

    def list_of(record: Record) -> tuple[bool, int | None]:
        return is_message(record.value), record.array

    for (bare, _), records in groupby(document.records, list_of):
        if bare:
            messages = list(records)
            records = iter([Record([record.value for record in messages], messages[0].place)])
        for record in records:
            with document.report.guard(record.place):
                if (found := _request_in(record.value)) is None:
                    raise StudioError("Skipped: it holds no messages. Remove it, or put them under `messages`.")
                (api, request), row = found, as_dict(record.value)
                document.report.format = api
                response = row.get("response") or row
                if api_of_response(response) == api:
                    metadata = _row_fields(row, request)["metadata"]
                    answered.add(
                        Exchange(
                            api,
                            request,
                            response,
                            recorded=False,
                            turns_are_decisions=True,
                            metadata=metadata,
                        )
                    )
                else:
                    yield _transcript(api, request, row)
    yield from answered.transcripts(document.report.format or "")


SOURCE = Source(
    "message-list",
    recognises=lambda value: is_message(value) or _request_in(value) is not None,
    read=_read,
)
