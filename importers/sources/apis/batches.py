"""OpenAI and Anthropic batch files. Requests and replies are in two files, joined on `custom_id`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from importers.builder import Builder
from importers.calls.codec import read_calls, write_calls
from importers.calls.conversations import Conversation
from importers.calls.exchange import Call, Exchange, Pool
from importers.document import Document, Source
from importers.entries import Assembled, Assembler, Block, Entry, Keys, Part, keys_of
from importers.report import FileReport
from importers.sources.apis import halves
from importers.sources.apis.http_calls import HttpCall, OtherRequests
from importers.values import as_count, as_dict, as_name, as_text, dig, parsed
from importers.wire.detect import api_of_response
from storage.gaps import Gap
from storage.model import Api, Json, JsonObject, Transcript, digest, to_json

AMBIGUOUS = "Several batches may use this custom_id, so nothing was joined on it. Import a batch's files together."
IMPORTED_APART = "Its request and reply were imported apart. Only their custom_id says that they belong together."


def _exchange(row: JsonObject, api: Api) -> Exchange | None:
    if request := row.get("body") or row.get("params"):
        return HttpCall(as_text(row.get("url")) or ("/messages" if "params" in row else ""), request, None).exchange()
    body = parsed(dig(row, "response", "body") or dig(row, "result", "message") or dig(row, "result", "error"))
    status = as_count(dig(row, "response", "status_code"))
    error = dig(row, "error", "message") or row.get("error")
    if api_of_response(body):
        return HttpCall("", None, body, status).exchange()
    if status == 200:
        return None
    error = as_text(error or (None if body else dig(row, "result", "type") or "The request failed.")) or None
    return Exchange(api, {}, body, status=status, error=error, recorded=False, gaps=(Gap.NO_REQUEST,))


def _read(assembler: Assembler, api: Api, document: Document) -> Iterator[Part]:
    others, keys, pool = OtherRequests(), Keys(), Pool()
    came_from = f"{document.import_id} {digest(str(PurePath(document.location).parent))[:16]}"
    for record in document.records:
        with document.report.guard(record.place):
            custom_id = as_name(record.value["custom_id"])
            if exchange := _exchange(record.value, api):
                call = pool.call(replace(exchange, metadata={"custom_id": custom_id}, half=came_from))
                key = keys.next(to_json([custom_id, call.request_digest, call.exchange.response, call.exchange.error]))
                yield Part(assembler, [[Entry(key, call, record.place)]], {custom_id or ""})
            else:
                others.add(as_text(record.value.get("url")))
    others.note(document.report)


def _transcript(format: str, call: Call, *notes: str) -> Transcript:
    builder, metadata = Builder(), call.exchange.metadata
    Conversation(builder.main, Pool()).add(call)
    return builder.finish(format, source_id=metadata["custom_id"], metadata=metadata, notes=notes)


def _assemble(format: str, blocks: list[Block], report: FileReport) -> Iterator[Assembled]:
    entries = [entry for block in blocks for entry in block]
    pairs = _imported_together(entries)
    # A pair is stored as one block, so that a later batch with the same ids cannot put it in doubt.
    pairs += [block for block in blocks if len(block) == 2 and keys_of([block]).isdisjoint(keys_of(pairs))]
    pairs += _only_pairs(_unpaired(entries, pairs), _folder)
    for request, reply in pairs:
        notes = [] if _import(request) == _import(reply) else [IMPORTED_APART]
        yield Assembled(_transcript(format, halves.answered(request.value, reply.value), *notes), [[request, reply]])

    single = _unpaired(entries, pairs)
    notes = [AMBIGUOUS] if len({halves.is_unasked(entry.value) for entry in single}) == 2 else []
    for entry in single:
        yield Assembled(_transcript(format, entry.value, *notes), [[entry]])


def _import(entry: Entry) -> str:
    return str(entry.value.exchange.half).split()[0]


def _folder(entry: Entry) -> str:
    return str(entry.value.exchange.half).split()[1]


def _imported_together(entries: list[Entry]) -> list[Block]:
    """One import can hold several batches that use the same ids, each in its folder."""
    pairs = _only_pairs(entries, lambda entry: _import(entry) + _folder(entry))
    paired = {entry.value for pair in pairs for entry in pair}
    pairs += _only_pairs([entry for entry in entries if entry.value not in paired], _import)
    return list({reply.key: [request, reply] for request, reply in pairs}.values())


def _unpaired(entries: list[Entry], pairs: list[Block]) -> list[Entry]:
    paired = keys_of(pairs)
    return sorted({entry.key: entry for entry in entries if entry.key not in paired}.values())


def _only_pairs(entries: list[Entry], in_common: Callable[[Entry], str]) -> list[Block]:
    """Each request and reply that have something in common which no third entry has."""
    together: dict[str, dict[bytes, Entry]] = defaultdict(dict)
    for entry in entries:
        together[in_common(entry)][entry.key] = entry
    twos = [list(found.values()) for found in together.values() if len(found) == 2]
    return [
        [request, reply]
        for two in twos
        for request, reply in (two, two[::-1])
        if _may_answer(reply.value, request.value)
    ]


def _may_answer(reply: Call, request: Call) -> bool:
    same_api = reply.reply is None or reply.exchange.api == request.exchange.api
    return same_api and halves.is_unasked(reply) and not halves.is_unasked(request)


def _source(format: str, api: Api, *keys: str) -> Source:
    def recognises(value: Json) -> bool:
        row = as_dict(value)
        is_log = "messages" in row or "request" in row
        return "custom_id" in row and not is_log and any(isinstance(row.get(key), dict) for key in keys)

    assembler = Assembler(format, partial(_assemble, format), write=write_calls, read=read_calls)
    return Source(format, recognises, partial(_read, assembler, api), assembler=assembler)


SOURCES = [
    _source("openai-batch", "openai-chat", "body", "response", "error"),
    _source("anthropic-batch", "anthropic", "params", "result"),
]
