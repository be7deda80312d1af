"""Tables and logs with one message per row, and a column that says which conversation it belongs to."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter

from importers.credentials import MASKED_NOTE, masked_metadata
from importers.document import Document, Record, Source
from importers.entries import Assembled, Assembler, Block, Entry, Keys, Part
from importers.ordering import apart, in_order, merged
from importers.report import FileReport
from importers.sources import homemade
from importers.sources.apis import request_logs
from importers.sources.apis.rows import first_name
from importers.sources.dumps import nested
from importers.sources.lists import numbered
from importers.values import as_dict, as_list, as_time, parsed, without
from importers.wire.detect import is_message
from storage.model import Json, JsonObject, StudioError, Transcript, to_json

_CONVERSATIONS = (
    "conversation",
    "conv",
    "thread",
    "session",
    "chat",
    "dialogue",
    "dialog",
    "run",
    "trace",
    "ticket",
    "episode",
)
_CONVERSATION_KEYS = tuple(name + suffix for suffix in ("_id", "") for name in _CONVERSATIONS)
_WORD_BREAK = re.compile(r" |(?<=[a-z])(?=[A-Z])")
_TIME_KEYS = ("timestamp", "created_at", "time", "ts")
_NEWEST_FIRST = "The rows run from the newest message to the oldest, so they were read backwards."
_MESSAGE_KEYS = (
    *("role", "content", "parts", "name", "reasoning_content", "refusal"),
    *("tool_calls", "function_call", "tool_call_id", "is_error"),
)
_BLOCKS = ("text", "image", "image_url", "thinking", "tool_use", "tool_result")
_ORDER_KEYS = ("turn", "turn_index", "message_index", "position", "seq")


def _fields(value: Json) -> JsonObject:
    row = {_WORD_BREAK.sub("_", str(key)).lower(): item for key, item in as_dict(value).items()}
    if is_message(row.get("message")) and not request_logs.is_response(row):
        row = {**without(row, "message"), **row["message"]}
    row = as_dict(homemade.mended(row))
    return row | {key: row[key].strip() for key in (*_CONVERSATION_KEYS, "role") if isinstance(row.get(key), str)}


def _message(row: JsonObject) -> JsonObject:
    message = {key: row[key] for key in _MESSAGE_KEYS if row.get(key) is not None}
    blocks = as_list(parsed(row.get("content")))
    is_blocks = blocks and all("type" in as_dict(block) for block in blocks) and blocks[0]["type"] in _BLOCKS
    return {**message, "content": blocks} if is_blocks else message


def _order_key(rows: list[JsonObject]) -> str | None:
    return next((key for key in _ORDER_KEYS if all(type(row.get(key)) is int for row in rows)), None)


def _time(row: JsonObject) -> float:
    return next((time for key in _TIME_KEYS if (time := as_time(row.get(key)))), 0)


def _read(document: Document) -> Iterator[Transcript | Part]:
    conversations: dict[str, list[Record]] = defaultdict(list)
    for record in document.records:
        with document.report.guard(record.place):
            row = _fields(record.value)
            if not (name := first_name(row, _CONVERSATION_KEYS)) or not row.get("role"):
                raise StudioError("Skipped: it has no role, or no conversation id. Fill them in.")
            conversations[name].append(Record(row, record.place))
    for name, records in conversations.items():
        rows = [record.value for record in records]
        times = list(map(_time, rows))
        if not _order_key(rows) and not all(times):  # nothing would place these rows among those of another file
            yield from _transcripts(rows, records[0].place, document.report)
            continue
        if not _order_key(rows) and times[0] > times[-1] and all(a >= b for a, b in pairwise(times)):
            document.report.note(_NEWEST_FIRST)
            records.reverse()
        keys, block = Keys(), []
        for row, place, _ in records:
            safe = row | masked_metadata(without(row, *_MESSAGE_KEYS))
            block.append(Entry(keys.next(to_json(safe)), {"row": safe, "masked": safe != row}, place))
        yield Part(_ASSEMBLER, [block], {name})


def _transcripts(rows: list[JsonObject], place: str, report: FileReport) -> Iterator[Transcript]:
    # What the rows agree on describes the conversation.
    given = {key: item for row in rows for key, item in without(row, *_MESSAGE_KEYS).items() if item is not None}
    shared = {key: item for key, item in given.items() if all(row.get(key) in (None, item) for row in rows)}
    with report.guard(place):
        yield nested.transcript(numbered(map(_message, rows), place), shared, Document(iter(()), report))


def _claims(entry: Entry) -> Iterator[tuple[Hashable, Json]]:
    """Exports reuse ids such as 1 and 2. Two conversations differ in their user, their prompt or a numbered turn."""
    row = entry.value["row"]
    if user := first_name(row, ("user_id",)):
        yield "user", user
    if (key := _order_key([row])) and row["role"] != "tool":
        yield (row[key], to_json(row["role"])), _message(row)
    elif row["role"] == "system":
        yield "start", entry.key


def _assemble(blocks: list[Block], report: FileReport) -> Iterator[Assembled]:
    for run in apart(blocks, _claims):
        run = merged(run)
        entries = in_order(run, lambda block: [_place(entry.value["row"]) for entry in (block[0], block[-1])])
        rows = [entry.value["row"] for entry in entries]
        if key := _order_key(rows):
            rows.sort(key=itemgetter(key))
        notes = [MASKED_NOTE] * any(entry.value["masked"] for entry in entries)
        for transcript in _transcripts(rows, entries[0].place, report):
            yield Assembled(replace(transcript, notes=(*transcript.notes, *notes)), run)


def _place(row: JsonObject) -> tuple[int, float, bool]:
    return row[key] if (key := _order_key([row])) else 0, _time(row), row["role"] not in ("system", "user")


def _recognises(value: Json) -> bool:
    row = _fields(value)
    return (
        isinstance(row.get("role"), str)
        and bool({"content", "tool_calls"} & row.keys())
        and first_name(row, _CONVERSATION_KEYS) is not None
    )


_ASSEMBLER = Assembler("message-rows", _assemble)
SOURCE = Source("message-rows", recognises=_recognises, read=_read, assembler=_ASSEMBLER)
