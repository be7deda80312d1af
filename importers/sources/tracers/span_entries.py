"""Spans as entries: what is kept of each, and the traces that they make up."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

from importers.copies import changed
from importers.credentials import masked, masked_metadata, without_keys
from importers.document import Document, Source
from importers.entries import Assembled, Assembler, Block, Entry, Keys, Part
from importers.ordering import apart, in_order, merged
from importers.report import WAITING, FileReport
from importers.sources.tracers import payloads, rekeyed, results, sessions, span_codec, spans, tags, traces
from importers.sources.tracers.memo import Memo
from importers.sources.tracers.spans import Span
from importers.values import as_dict, as_text, dig, parsed, without
from importers.wire import WIRES
from storage.model import Json, JsonObject, digest, to_json

NO_CALLS = "None of its spans is a model call. Instrument the model's client too."
_UNIQUE_ID_CHARS = 16
_REMEMBERED_ATTRIBUTES = 10_000
_REMEMBERED_CHARS = 50_000
_REMEMBERED_TYPES = frozenset((str, int))  # not bool or float, since to Python 1 equals true and 1.0
_STRUCTURE_KEYS = frozenset(
    (*spans.KIND_KEYS, *traces.AGENT_KEYS, *traces.ABOUT_KEYS, *sessions.SESSION_KEYS, "langgraph_node")
)
_PAYLOAD_KEYS = frozenset((*payloads.INPUT_KEYS, *payloads.OUTPUT_KEYS))
_HEADERS = frozenset(name for api in WIRES.values() for name in api.HEADERS)
_NEVER_READ = ("http.", "url.", "db.", "exception.", "code.")
# What the model read or wrote stays exact, even where it holds a key.
_MESSAGES = re.compile(
    r"(llm\.(input|output)_messages|gen_ai\.(prompt|completion|(in|out)put\.messages)|ai\.response)\b"
)
_MESSAGE_FIELDS = ("generations", "message", "args", "tool_calls", "parts", "additional_kwargs", "prompt", "prompts")
_SECRET_WORDS = ("key", "auth", "secret", "passw", "cookie", "credential", "headers", '_token"', "://")

_SpansIn: TypeAlias = Callable[[Json], Iterable[Span]]


def source(format: str, recognises: Callable[[Json], bool], spans_in: _SpansIn, remedy: str = traces.CAPTURE) -> Source:
    assembler = Assembler(format, partial(_assemble, format, remedy), write=span_codec.write, read=span_codec.read)
    return Source(format, recognises, partial(_read, assembler, spans_in), assembler=assembler)


def _read(assembler: Assembler, spans_in: _SpansIn, document: Document) -> Iterator[Part]:
    report, received = document.report, SpanEntries()
    for record in document.records:
        with report.guard(record.place):
            for span in spans_in(record.value):
                received.add(span, record.place)
    if received.by_trace and all(map(_is_whole_without_calls, received.by_trace.values())):
        report.lacks.append((None, NO_CALLS))
    yield from received.parts(assembler)


class SpanEntries:
    """Those of one file or request."""

    def __init__(self) -> None:
        self.by_trace: dict[str, Block] = defaultdict(list)
        self._keys = Keys()
        self._attributes = _Attributes()
        self._tags = _Tags()

    def add(self, span: Span, place: str = "") -> None:
        needed, attributes_digest = _needed_of(span, self._attributes, self._tags)
        key = self._keys.next(to_json(span_codec.without_attributes(needed)) + attributes_digest)
        self.by_trace[span.trace].append(Entry(key, needed, place))

    def parts(self, assembler: Assembler) -> Iterator[Part]:
        """One for each trace."""
        by_trace = self.by_trace
        for trace in sorted(by_trace, key=lambda trace: min(entry.value.start or 0 for entry in by_trace[trace])):
            block = by_trace.pop(trace)
            # Zeros are what an exporter writes when nothing started a trace.
            yield Part(assembler, [block], {trace if trace.strip("0") else rekeyed.lasting_name(block[0].value)})


class _Attribute(NamedTuple):
    value: Json  # without credentials
    digest: str  # of its name and that value
    was_masked: bool


class _Attributes(dict[tuple[str, str | int], _Attribute]):
    """Spans repeat most of each other's texts, and each is searched and hashed only once."""

    def __init__(self) -> None:
        self._values: dict[str | int, str | int] = {}  # a reply comes back under another name

    def __missing__(self, pair: tuple[str, str | int]) -> _Attribute:
        if len(self) > _REMEMBERED_ATTRIBUTES:
            self.clear()
            self._values.clear()
        key, value = pair
        self[pair] = attribute = _attribute(key, self._values.setdefault(value, value))
        return attribute


def _attribute(key: str, value: Json, *, exact: bool = False) -> _Attribute:
    safe = value if exact else _masked(key, value)
    return _Attribute(safe, digest(f"{key}\0{safe}" if type(safe) is str else to_json([key, safe])), safe is not value)


class _Tags:
    """Masks what spans say about their trace. Those that follow each other mostly say the same."""

    def __init__(self) -> None:
        self._clean: JsonObject = {}

    def masked(self, given: JsonObject) -> JsonObject:
        if given == self._clean:
            return given
        if (safe := masked_metadata(given)) is given:
            self._clean = given
        return as_dict(safe)


def _is_whole_without_calls(block: Block) -> bool:
    """An exporter writes the root last, so a root that stands alone is more likely the end of a longer trace."""
    found: list[Span] = [entry.value for entry in block]
    ids = {span.id for span in found}
    is_whole = all(span.name and (span.parent is None or span.parent in ids) for span in found)
    return is_whole and all(span.kind != "model" for span in found) and (len(found) > 1 or found[0].kind == "tool")


def _needed_of(span: Span, known: _Attributes, known_tags: _Tags) -> tuple[Span, str]:
    """The span without credentials or the inputs and outputs of steps around the calls, and a digest of the rest."""
    kind, attributes = span.kind, span.attributes
    events = span.events and [event for event in span.events if event.get("event.name") != "exception"]
    # A span that does not say what it is may be an update to a model call.
    if kind == "other" and span.name and (spans.INPUT not in attributes or span.first(*spans.KIND_KEYS)):
        kept = {key: value for key, value in attributes.items() if key in _STRUCTURE_KEYS}
        events = events and [event for event in events if as_text(event.get("event.name")).startswith("gen_ai.")]
    else:
        kept = dict(attributes)
        for key in _unused(span.single_names, kind):
            del kept[key]
    if "metadata" in attributes and (node := dig(parsed(attributes["metadata"]), "langgraph_node")):
        kept = {"langgraph_node": node, **kept}

    given = own | span.about_trace if (own := tags.of(span)) else span.about_trace
    about = known_tags.masked(given)
    exact, digests, was_masked = results.RECORDED_KEYS if kind == "tool" else (), [], about is not given
    for key, value in kept.items():
        if type(value) in _REMEMBERED_TYPES and key not in exact:
            kept[key], own_digest, is_masked = known[key, value]
        else:
            kept[key], own_digest, is_masked = _attribute(key, value, exact=key in exact)
        digests.append(own_digest)
        was_masked |= is_masked
    error = span.error and without_keys(span.error, [parsed(value) for value in attributes.values()] + [attributes])
    needed = changed(span, attributes=kept, events=events, error=error, about_trace=about, was_masked=was_masked)
    return needed, "".join(digests)


@lru_cache(maxsize=1024)
def _unused(names: tuple[str, ...], kind: spans.Kind) -> list[str]:
    unused = {"metadata", *(_PAYLOAD_KEYS if kind == "agent" else ())}
    return [name for name in names if name in unused or name.startswith(_NEVER_READ)]


def _masked(key: str, value: Json) -> Json:
    if value is None or isinstance(value, int | float) or _MESSAGES.match(key):
        return value
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return _masked_payload(value) if key in _PAYLOAD_KEYS else _masked_settings({key: value})[key]
    if key in _PAYLOAD_KEYS and value.startswith("["):  # messages, with no settings around them
        return value
    is_repeated = key not in _PAYLOAD_KEYS and len(value) < _REMEMBERED_CHARS
    return (_masked_json_again if is_repeated else _masked_json)(key, value) or value


def _masked_json(key: str, text: str) -> str | None:
    """None if it holds no credentials."""
    if not any(map(text.lower().__contains__, _SECRET_WORDS)) or isinstance(inner := parsed(text), str):
        return None
    return None if (safe := _masked(key, inner)) is inner else to_json(safe)


_masked_json_again = lru_cache(maxsize=256)(_masked_json)  # every request repeats the tools and settings


def _masked_payload(payload: Json) -> Json:
    """A call's arguments or its response: the settings around the messages are masked."""
    if not isinstance(payload, dict) or "lc" in payload or "role" in payload:
        return payload
    settings = without(payload, *_MESSAGE_FIELDS)
    return payload if (safe := _masked_settings(settings)) is settings else payload | safe


def _masked_settings(settings: JsonObject) -> Json:
    return _with_headers(settings, masked(settings))


def _with_headers(before: Json, after: Json) -> Json:
    """Those that change a request's meaning are read from the span later."""
    if before is after or not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    return {key: old if str(key).lower() in _HEADERS else _with_headers(old, after[key]) for key, old in before.items()}


def _claims(entry: Entry) -> Iterator[tuple[Hashable, Json]]:
    span: Span = entry.value
    if span.start:
        yield (span.id, "start"), round(span.start, 2)
    # Ids such as "1" are used again. Such a trace has one root, or calls at the top that all open alike.
    if len(span.trace) < _UNIQUE_ID_CHARS and span.parent is None and span.start and span.kind in ("model", "agent"):
        history = payloads.asked(span).history if span.kind == "model" else []
        yield span.kind, next((raw for raw in history if dig(raw, "role") == "user"), span.id)
    if span.kind == "model" and span.end and (output := span.first(*payloads.OUTPUT_KEYS)):
        yield (span.id, "output"), parsed(output)
    if span.kind == "model" and span.start and span.end and (history := payloads.asked(span).history):
        yield (span.id, "input"), history


def _assemble(format: str, remedy: str, blocks: list[Block], report: FileReport) -> Iterator[Assembled]:
    """The blocks are those of one trace, or of traces that were received as one session."""
    by_trace: dict[str, list[Block]] = defaultdict(list)
    for block in blocks:
        by_trace[block[0].value.trace].append(block)
    # Stored spans share a memo already, and keep what is read from them for when their run has grown.
    first, last = blocks[0][0].value, blocks[-1][-1].value
    memo = first.memo if first.memo is last.memo else Memo()
    found = [
        _trace(merged(run), namesakes, memo)
        for _, own in sorted(by_trace.items())
        for namesakes, run in enumerate(_runs(own))
    ]
    for conversation in sessions.conversations(found):
        by_id = sessions.spans_of(conversation)
        if all(span.kind != "model" for span in by_id.values()):
            report.note(WAITING)
            continue
        first = next(iter(by_id.values()))
        place = f"{first.place}, trace {first.trace[:64]}"
        with report.guard(place):
            if transcript := traces.transcript(format, by_id, report, remedy, place):
                yield Assembled(transcript, [block for trace in conversation for block in trace.blocks])


def _runs(blocks: list[Block]) -> list[list[Block]]:
    """Claims are slow to read, and only those of a span that is described twice, or of a short id, can conflict."""
    if len(blocks) == 1:
        return [blocks]
    accounts = Counter({entry.key: entry.value.id for block in blocks for entry in block if entry.value.start}.values())
    is_short = len(blocks[0][0].value.trace) < _UNIQUE_ID_CHARS
    return apart(blocks, lambda entry: _claims(entry) if is_short or accounts[entry.value.id] > 1 else ())


def _trace(blocks: list[Block], namesakes: int, memo: Memo) -> sessions.Trace:
    def rank(block: Block) -> tuple[float, int, int, str]:
        return block[0].value.start or 0, block[0].value.logged_at, block[-1].value.logged_at, block[0].value.id

    by_id: dict[str, Span] = {}
    of_merged = Memo()  # they are read anew each time, which would fill a memo that lasts
    repeated = rekeyed.repeated_records(blocks)
    entries = [entry for entry in in_order(blocks, rank) if entry.key not in repeated]
    # What a span says when it ends counts over what it said when it started.
    for entry in sorted(entries, key=lambda entry: (entry.value.end is not None, entry.value.logged_at)):
        span = entry.value if entry.value.memo is memo else changed(entry.value, memo=memo)
        span.place = entry.place
        by_id[span.id] = _updated(by_id[span.id], span, of_merged) if span.id in by_id else span
    return sessions.Trace(blocks, {entry.value.id: by_id[entry.value.id] for entry in entries}, namesakes)


def _updated(span: Span, update: Span, memo: Memo) -> Span:
    """A span can be written twice: when it starts and when it ends, or apart from its events."""
    either = ("parent", "name", "start", "end", "error", "dropped", "was_masked")
    # A span's own events come after those of its log records.
    known = span.events[-len(update.events) :] if update.start else span.events
    is_repeated = not update.logged_at and update.events == known
    return replace(
        span,
        attributes=span.attributes
        | {key: value for key, value in update.attributes.items() if value not in (None, {})},
        events=span.events + ([] if is_repeated else update.events),
        about_trace=span.about_trace | update.about_trace,
        memo=memo,
        **{name: getattr(update, name) or getattr(span, name) for name in either},
    )
