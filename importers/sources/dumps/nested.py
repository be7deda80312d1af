"""Message lists under a team's own keys or columns. The fields around a list become its metadata."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from importers.builder import Builder
from importers.document import Document, Record, Source
from importers.sources.apis import message_lists
from importers.sources.apis.rows import row_fields
from importers.sources.dumps import langchain, pydantic_ai, sharegpt, vercel_ai
from importers.sources.lists import numbered
from importers.values import as_dict, as_list, dig, parsed, without
from importers.wire.detect import is_message
from storage.model import Json, JsonObject, StudioError, Transcript

_MAX_DEPTH = 6
_REQUEST_FIELDS = ("model", *message_lists.SYSTEM_KEYS, "tools", "functions", "response")
_SNAPSHOTS = "Where a record held a conversation once for each step, only its last state was imported."
_Found = tuple[list[Json], JsonObject]
_Convert = Callable[[list[Record], JsonObject, Document], Transcript]


def _provider_messages(messages: list[Record], row: JsonObject, document: Document) -> Transcript:
    request = {key: row[key] for key in _REQUEST_FIELDS if row.get(key)}
    record = Record({**request, "messages": [message.value for message in messages]}, messages[0].place)
    [transcript] = message_lists.SOURCE.read(Document(iter([record]), document.report))
    return transcript


_KINDS: dict[Callable[[Json], bool], _Convert] = {
    langchain.is_surely_message: langchain.transcript,
    pydantic_ai.is_message: pydantic_ai.transcript,
    sharegpt.is_turn: sharegpt.transcript,
    vercel_ai.is_message: vercel_ai.transcript,
    is_message: _provider_messages,
}


def _converter(value: Json) -> _Convert | None:
    return next((convert for fits, convert in _KINDS.items() if any(map(fits, as_list(value)[:5]))), None)


def _opened(value: Json) -> Json:
    return parsed(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value


def _lists(value: Json, depth: int = _MAX_DEPTH) -> list[_Found]:
    """Each message list in `value`, with the fields around it. Nearer fields win."""
    value = _opened(value)
    if _converter(value):
        return [(value, {})]
    if not depth or not isinstance(value, dict | list):
        return []
    if isinstance(value, list):
        return [found for item in value for found in _lists(item, depth - 1)]
    inside = {key: found for key, item in value.items() if (found := _lists(item, depth - 1))}
    around = without(value, *inside)
    lists: list[_Found] = []
    for key, found in inside.items():
        for messages, fields in found:
            outer = {f"outer_{name}" if name in fields else name: item for name, item in around.items()}
            if lists and len(found) == 1 and _continues(lists[-1][0], messages):
                lists[-1] = (lists[-1][0] + messages, {**fields, **without(lists[-1][1], "key")})
            else:
                lists.append((messages, {**outer, **({"key": key} if len(inside) > 1 else {}), **fields}))
    return lists


def _continues(earlier: list[Json], later: list[Json]) -> bool:
    """A prompt and its completion are often kept in two fields."""
    return dig(earlier, -1, "role") in ("user", "tool") and dig(later, 0, "role") == "assistant"


def _is_earlier(found: _Found, following: _Found) -> bool:
    """Whether `following` is the same conversation at a later step."""
    (messages, fields), (later, later_fields) = found, following
    same_id = row_fields(fields).get("source_id") == row_fields(later_fields).get("source_id")
    return same_id and len(messages) < len(later) and later[: len(messages)] == messages


def _read(document: Document) -> Iterator[Transcript]:
    report = document.report
    for record in document.records:
        with report.guard(record.place):
            if not (lists := _lists(record.value)):
                raise StudioError("Skipped: it holds no list of messages. Remove it, or export it again.")
            final = [found for found, following in pairwise([*lists, ([], {})]) if not _is_earlier(found, following)]
            if len(final) < len(lists):
                report.note(_SNAPSHOTS)
            for messages, fields in final:
                with report.guard(record.place):
                    convert = _converter(messages) or _provider_messages
                    row = {str(key).strip().lower().replace(" ", "_"): item for key, item in fields.items()}
                    transcript = convert(numbered(messages, record.place), row, document)
                    report.format = SOURCE.name
                    about = Builder().finish(
                        SOURCE.name, metadata=without(fields, "tools", "functions"), notes=transcript.notes
                    )
                    named = row_fields({**as_dict(row.get("metadata")), **row})
                    yield replace(transcript, metadata=about.metadata, notes=about.notes, **named)


SOURCE = Source("nested-messages", recognises=lambda value: bool(_lists(value)), read=_read)
