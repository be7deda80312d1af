"""Tables and logs with one message per row, and a column that says which conversation it belongs to."""

from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter

from importers.document import Document, Record, Source
from importers.sources.apis.rows import first_name
from importers.sources.dumps import nested
from importers.values import as_dict, as_list, parsed, without
from storage.model import Json, JsonObject, StudioError, Transcript

_CONVERSATION_KEYS = ("conversation_id", "thread_id", "session_id", "chat_id", "run_id", "trace_id")
_MESSAGE_KEYS = (
    *("role", "content", "parts", "name", "reasoning_content", "refusal"),
    *("tool_calls", "function_call", "tool_call_id", "is_error"),
)
_BLOCKS = ("text", "image", "image_url", "thinking", "tool_use", "tool_result")
_ORDER_KEYS = ("turn", "turn_index", "message_index", "position", "seq")


def _fields(value: Json) -> JsonObject:
    row = {str(key).lower().replace(" ", "_"): item for key, item in as_dict(value).items()}
    return row | {key: row[key].strip() for key in (*_CONVERSATION_KEYS, "role") if isinstance(row.get(key), str)}


def _message(row: JsonObject) -> JsonObject:
    message = {key: row[key] for key in _MESSAGE_KEYS if row.get(key) is not None}
    blocks = as_list(parsed(row.get("content")))
    is_blocks = blocks and all("type" in as_dict(block) for block in blocks) and blocks[0]["type"] in _BLOCKS
    return {**message, "content": blocks} if is_blocks else message


def _read(document: Document) -> Iterator[Transcript]:
    conversations: dict[str, list[Record]] = defaultdict(list)
    for record in document.records:
        with document.report.guard(record.place):
            row = _fields(record.value)
            if not (name := first_name(row, _CONVERSATION_KEYS)) or not row.get("role"):
                raise StudioError("Skipped: it has no role, or no conversation id. Fill them in.")
            conversations[name].append(Record(row, record.place))

    def joined(records: list[Record]) -> Record:
        rows = [record.value for record in records]
        for key in _ORDER_KEYS:
            if all(type(row.get(key)) is int for row in rows):
                rows.sort(key=itemgetter(key))
                break
        # What the rows agree on describes the conversation.
        given = {key: item for row in rows for key, item in without(row, *_MESSAGE_KEYS).items() if item is not None}
        shared = {key: item for key, item in given.items() if all(row.get(key) in (None, item) for row in rows)}
        return Record({**shared, "messages": list(map(_message, rows))}, records[0].place)

    yield from nested.SOURCE.read(Document(map(joined, conversations.values()), document.report))
    document.report.format = SOURCE.name


def _recognises(value: Json) -> bool:
    row = _fields(value)
    return (
        isinstance(row.get("role"), str)
        and bool({"content", "tool_calls"} & row.keys())
        and first_name(row, _CONVERSATION_KEYS) is not None
    )


SOURCE = Source("message-rows", recognises=_recognises, read=_read)
