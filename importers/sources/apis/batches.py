"""OpenAI and Anthropic batch files. Requests and replies are in two files, joined on `custom_id`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from importers.builder import Builder
from importers.calls.codec import read_calls, write_calls
from importers.calls.conversations import Conversation
from importers.calls.exchange import Call, Exchange, Pool
from importers.document import Document, Source
from importers.entries import Assembled, Assembler, Block, Entry, Keys, Part
from importers.report import FileReport
from importers.sources.apis import halves
from importers.sources.apis.http_calls import HttpCall, OtherRequests
from importers.values import as_count, as_dict, as_name, as_text, dig, parsed
from importers.wire.detect import api_of_response
from storage.gaps import Gap
from storage.model import Api, Json, JsonObject, Transcript, to_json

AMBIGUOUS = "Several batches use this custom_id, so nothing was joined on it. Import each batch's two files together."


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
    for record in document.records:
        with document.report.guard(record.place):
            custom_id = as_name(record.value["custom_id"])
            if exchange := _exchange(record.value, api):
                call = pool.call(replace(exchange, metadata={"custom_id": custom_id}))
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
    """Batches reuse their ids. A pair is stored as one block, so that a later batch cannot put it in doubt."""
    pairs = {(block[0].key, block[1].key): block for block in blocks if len(block) == 2}
    single = sorted({block[0].key: block[0] for block in blocks if len(block) == 1}.values())
    if len(single) == 2:
        request, reply = sorted(single, key=lambda entry: halves.is_unasked(entry.value))
        if _may_answer(reply.value, request.value):
            pairs[request.key, reply.key] = [request, reply]
    for request, reply in pairs.values():
        yield Assembled(_transcript(format, halves.answered(request.value, reply.value)), [[request, reply]])
    single = [entry for entry in single if not any(entry.key in keys for keys in pairs)]
    notes = [AMBIGUOUS] if len(single) > 2 and len({halves.is_unasked(entry.value) for entry in single}) == 2 else []
    for entry in single:
        yield Assembled(_transcript(format, entry.value, *notes), [[entry]])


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
