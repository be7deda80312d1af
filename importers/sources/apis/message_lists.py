"""Message lists of any provider: bare, one message per line, or inside a request body or a row."""

from collections.abc import Iterator
from itertools import chain, groupby, islice

from importers import wire
from importers.builder import Builder
from importers.conversations import Conversation, Conversations, Exchange
from importers.document import Document, Record, Source
from importers.sources import dialects
from importers.sources.apis import request_logs
from importers.sources.apis.rows import bare_reply, row_fields, scope_of, with_later_row
from importers.values import as_dict, as_name, as_time, dig, parsed, without
from importers.wire.common import known_role
from importers.wire.detect import api_of_messages, api_of_request, api_of_response, is_message, is_message_list
from importers.wire.streams import assemble
from storage.model import Api, Json, JsonObject, StudioError, Transcript, to_json

SYSTEM_KEYS = ("system", "system_prompt")
_ODD_ROLE = "The role {} is not known, so its messages are shown as the user's."
_RECORDS_TO_FIND_RESPONSES = 10


def _standard(messages: list[Json]) -> list[Json]:
    """A provider's messages as they are. Those of a framework or a data set, in the neutral shape."""
    if not any(map(dialects.holds_own_calls, messages)):
        return messages
    return [standard for raw in messages for standard in dialects.in_neutral_shape(raw)]


def _request_in(row: Json) -> tuple[Api, JsonObject] | None:
    if is_message_list(row):
        messages = _standard(row)
        listed = api_of_messages(messages)
        return listed, {wire.WIRES[listed].HISTORY: messages}
    row = as_dict(row)
    if is_message_list(row.get("messages")):
        row = {**row, "messages": _standard(row["messages"])}
    if (api := api_of_request(row)) is None:
        return None
    # Plain text reads the same in several APIs; a response says which it was.
    answered_by = api_of_response(row.get("response"))
    if answered_by in ("openai-chat", "anthropic") and api in ("openai-chat", "anthropic"):
        api = answered_by
    keys = wire.WIRES[api].REQUEST_KEYS
    request = {key: value for key, value in row.items() if key in keys and value is not None}
    if is_message_list(row.get("messages")):  # whatever its API calls the history
        request[wire.WIRES[api].HISTORY] = row["messages"]
    if "tools" in request:
        request["tools"] = parsed(request["tools"])
    return api, request


def _metadata(row: JsonObject, request: JsonObject) -> JsonObject:
    """Some settings are as likely to be a team's own columns, so they can be filtered on too."""
    return without(row, *request.keys() - {"user", "seed", "temperature"}, "messages")


def _transcript(api: Api, body: JsonObject, row: JsonObject) -> Transcript:
    request, history = wire.split_request(api, body)
    model = as_name(request.get("model") or request.get("modelId"))
    builder = Builder()
    builder.main.history(api, request, history, model=model)
    if not builder.decisions or (model and builder.messages[-1].role != "assistant"):
        builder.main.decide(api, request, None, model=model)
    roles = (dig(message.raw, "role") for message in builder.messages if message.role == "user")
    odd = [_ODD_ROLE.format(to_json(role)[:40]) for role in roles if role and not known_role(role)]
    has_prompt = wire.WIRES[api].system(request) or any(message.role == "system" for message in builder.messages[:1])
    system = None if has_prompt else next(filter(None, (as_name(row.get(key)) for key in SYSTEM_KEYS)), None)
    return builder.finish(api, notes=odd[:5], system=system, metadata=_metadata(row, body), **row_fields(row))


def _answered(api: Api, request: JsonObject, row: JsonObject) -> Exchange | None:
    """For a row that holds the reply to its messages as well."""
    metadata = without(_metadata(row, request), "response", "choices")
    response, error = assemble(row.get("response") or without(row, *request.keys() - {"model", "service_tier"}))
    _, history = wire.split_request(api, request)
    asks = bool(history) and wire.decode(api, history[-1]).role != "assistant"
    reply = bare_reply(api, response) if asks else None
    if api_of_response(response) != api and not reply and not error:
        return None
    return Exchange(
        api,
        request,
        response,
        reply,
        error=error,
        started_at=as_time(row.get("timestamp") or dig(response, "created")),
        recorded=False,
        turns_are_decisions=True,
        metadata=metadata,
        scope=scope_of(row),
    )


def _rows(records: Iterator[Record]) -> Iterator[Record]:
    """Messages that stand alone, one to a line or in a top-level list, make up one row."""
    for (bare, _), group in groupby(records, lambda record: (is_message(record.value), record.array)):
        if bare:
            messages = list(group)
            yield Record([record.value for record in messages], messages[0].place)
        else:
            yield from group


def _read(document: Document) -> Iterator[Transcript]:
    head = list(islice(document.records, _RECORDS_TO_FIND_RESPONSES))
    records = chain(head, document.records)
    if not is_message(head[0].value) and any(request_logs.is_response(record.value) for record in head[1:]):
        yield from request_logs.read(Document(records, document.report))
        return
    answered = Conversations()
    # A conversation is complete only at the end of the file; what follows one waits with it, to keep the order.
    waiting: dict[Conversation | Transcript, JsonObject] = {}
    for record in _rows(records):
        with document.report.guard(record.place):
            if (found := _request_in(record.value)) is None:
                raise StudioError("Skipped: it holds no messages. Remove it, or put them under `messages`.")
            (api, request), row = found, as_dict(record.value)
            document.report.format = api
            if ("response" in row or api_of_response(row)) and (exchange := _answered(api, request, row)):
                conversation = answered.add(exchange)
                waiting[conversation] = with_later_row(waiting.get(conversation, {}), row)
            elif waiting:
                waiting[_transcript(api, request, row)] = {}
            else:
                yield _transcript(api, request, row)
    for held, fields in waiting.items():
        if isinstance(held, Transcript):
            yield held
        else:
            yield held.finish(held.track.builder.decisions[0].api, **fields)


SOURCE = Source(
    "message-list",
    recognises=lambda value: is_message(value) or _request_in(value) is not None,
    read=_read,
)
