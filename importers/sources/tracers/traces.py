"""Turns spans into transcripts: one for each trace, with a thread for each conversation in it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeAlias

from importers.builder import Builder
from importers.conversations import Conversation, Conversations
from importers.document import Document, Family, FileReport, Source
from importers.sources.apis.rows import row_fields
from importers.sources.tracers import repairs, results, twins
from importers.sources.tracers.calls import Call, model_call
from importers.sources.tracers.spans import Span, ancestors, owner
from importers.values import as_text, dig, parsed, without
from storage.gaps import Gap
from storage.model import Decision, Json, JsonObject, StudioError, Transcript, indexes

REBUILT = "The tracer keeps messages in its own shape, so the provider's exact JSON is not in the log."

_CAPTURE = "Turn on content capture. If that writes log records to another file, join the two files into one."
_NO_CALLS = "None of its spans is a model call. Instrument the model's client too."
_AGENT_KEYS = ("gen_ai.agent.name", "graph.node.id", "agent_name")
_ABOUT_KEYS = ("session.id", "user.id", "gen_ai.conversation.id", "tag.tags", "outcome", "task_id")
_SPANS = "spans of this part"  # in the metadata until the other files have been read
_UNIQUE_ID_CHARS = 16

_SpansIn: TypeAlias = Callable[[Json], Iterable[Span]]


def source(format: str, recognises: Callable[[Json], bool], spans_in: _SpansIn, remedy: str = _CAPTURE) -> Source:
    read = partial(_read, format, spans_in, remedy)
    return Source(format, recognises, read, family=Family(lambda part: part.session or "", _join))


def _read(format: str, spans_in: _SpansIn, remedy: str, document: Document) -> Iterator[Transcript]:
    report = document.report
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for record in document.records:
        with report.guard(record.place):
            for span in spans_in(record.value):
                span.place = record.place
                if (known := traces[span.trace].setdefault(span.id, span)) is not span:
                    _add_to(known, span)
    if traces and not any(span.kind == "model" for by_id in traces.values() for span in by_id.values()):
        raise StudioError(_NO_CALLS)
    counted: set[int] = set()
    for trace in sorted(traces, key=lambda trace: min(span.start or 0 for span in traces[trace].values())):
        by_id = traces.pop(trace)
        with report.guard(f"{next(iter(by_id.values())).place}, trace {trace[:64]}"):
            if transcript := _trace(format, by_id, report, remedy):
                report.tool_results -= _repeated_results(transcript, counted)
                yield replace(transcript, metadata={**transcript.metadata, _SPANS: by_id})


def _join(parts: list[Transcript]) -> list[Transcript]:
    """An exporter starts a new file in the middle of a trace. Files that share a span are copies, not parts."""
    by_id = {name: span for part in parts for name, span in part.metadata[_SPANS].items()}
    disjoint = len(by_id) == sum(len(part.metadata[_SPANS]) for part in parts)
    if len(parts) > 1 and disjoint and len(parts[0].session or "") >= _UNIQUE_ID_CHARS:
        parts = [_trace(parts[0].format, by_id, FileReport(""), _CAPTURE) or parts[0]]
    return [replace(part, metadata=without(part.metadata, _SPANS)) for part in parts]


def _trace(format: str, by_id: Mapping[str, Span], report: FileReport, remedy: str) -> Transcript | None:
    in_order, calls = sorted(by_id.values(), key=lambda span: span.start or 0), []
    for span in in_order:
        with report.guard(f"{span.place}, span {span.id[:64]}"):
            calls += [model_call(span)] if span.kind == "model" else []
    if not calls:
        report.note("Traces without a model call were left out.")
        return None
    calls = twins.distinct(calls, by_id)
    if not any(call.history or call.said for call in calls):
        repairs.calls_from_tool_spans(calls, in_order, by_id)
        if not any(call.said for call in calls):
            raise StudioError(f"Skipped: its model calls have no messages. {remedy}")
        report.note(f"Some traces have tool calls and results, but no messages. {remedy}")
    return _transcript(format, calls, in_order, by_id)


def _add_to(span: Span, update: Span) -> None:
    """A span can be written twice: when it starts and when it ends, or apart from its events."""
    span.attributes |= {key: value for key, value in update.attributes.items() if value not in (None, {})}
    span.events += update.events if update.events != span.events else ()
    span.about_trace = span.about_trace | update.about_trace
    for name in ("parent", "name", "start", "end", "error", "dropped"):
        setattr(span, name, getattr(update, name) or getattr(span, name))


def _repeated_results(transcript: Transcript, counted: set[int]) -> int:
    """A conversation that goes on in a new trace or thread repeats results that the file has already had."""
    repeated, started = 0, {decision.thread: decision.reply[0] for decision in reversed(transcript.decisions)}
    for index, message in enumerate(transcript.messages):
        for result in message.results if message.role == "tool" else ():
            key = hash((result.call_id, result.text))
            repeated += key in counted and index < started.get(message.thread, 0)
            counted.add(key)
    return repeated


def _transcript(format: str, calls: list[Call], in_order: list[Span], by_id: Mapping[str, Span]) -> Transcript:
    repairs.recover_replies(calls)
    recorded_results = results.by_call(calls, (span for span in in_order if span.kind == "tool"))
    repairs.rebuild_histories(calls, recorded_results, by_id)
    for call in calls:
        if (agent := owner(call.span, by_id)) and agent.kind == "agent" and not call.verbatim:
            call.complete_from(agent)
    # Only an emitter that is seen to log tools can be believed when a call has none.
    logs_tools = any(call.has_tools for call in calls)
    uses_tools = any(call.made for call in calls)
    for call in calls:
        if not call.verbatim and not call.has_tools and call.made:
            call.gaps += (Gap.NO_TOOLS,)
        if uses_tools and not (call.verbatim or logs_tools or call.has_system):
            call.gaps += (Gap.NO_SYSTEM,)

    def build(unread: Mapping[Call, list[Json]]) -> Builder:
        builder = Builder()
        conversations = Conversations(builder)
        latest: dict[Conversation, Call] = {}
        for call in calls:
            known = len(builder.threads)
            # A framework may rewrite a reply before it sends it back; the history before it still tells.
            recent = islice(reversed(latest.items()), repairs.NEARBY)
            extended = next((conversation for conversation, before in recent if repairs.echo(before, call)), None)
            conversation = conversations.add(call.exchange(recorded=call.verbatim or logs_tools), extended)
            latest.pop(conversation, None)
            latest[conversation] = call
            if len(builder.threads) > known and (name := _agent_of(call.span, by_id)):
                builder.threads[-1] = replace(builder.threads[-1], name=name)
            for raw in unread.get(call, ()):
                conversation.track.add(call.api, raw, seen=False)
        return builder

    builder = build({})
    if unread := _unread(builder, calls, recorded_results):
        builder = build(unread)
    root = next((span for span in in_order if span.parent not in by_id), in_order[0])
    about: JsonObject = {"name": root.name} if root.name else {}
    for span in [*reversed(in_order), root]:
        about |= span.about_trace | {key: span.attributes[key] for key in _ABOUT_KEYS if key in span.attributes}
    fields = row_fields(about) | {"source_id": root.trace or None, "session": root.trace or None}
    notes = [REBUILT] * (not all(call.verbatim for call in calls))
    return builder.finish(format, notes=notes, metadata=about, ending=root.error, **fields)


def _agent_of(span: Span, by_id: Mapping[str, Span]) -> str:
    node = span.attributes.get("langgraph_node") or dig(parsed(span.attributes.get("metadata")), "langgraph_node")
    for above in (span, *ancestors(span, by_id)):
        if name := above.first(*_AGENT_KEYS) or (above.kind in ("agent", "tool") and not node and above.name):
            return as_text(name)[:100]
    return as_text(node)[:100]


def _unread(
    builder: Builder, calls: list[Call], recorded_results: Mapping[Call, Mapping[int, Json]]
) -> dict[Call, list[Json]]:
    """The results that are on a tool span and in no later request."""
    unread = {}
    following: dict[int, Decision] = {}
    for call, decision in zip(reversed(calls), reversed(builder.decisions), strict=True):
        later = following.get(decision.thread)
        following[decision.thread] = decision
        if call not in recorded_results:
            continue
        first = decision.reply[1]
        added = indexes((max(start, first), stop) for start, stop in (later.context if later else ()))
        read = [result.call_id for index in added for result in builder.messages[index].results]
        made = [c.id for c in call.made]
        if len(read) < len(made):
            unnamed = read.count("")
            found = sorted(recorded_results[call].items())
            unread[call] = [raw for at, raw in found if at >= unnamed and not (made[at] and made[at] in read)]
    return unread
