"""Turns spans into transcripts: one for each trace, with a thread for each conversation in it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, takewhile

from importers import wire
from importers.builder import Builder
from importers.conversations import NO_REQUEST, Conversation, Conversations
from importers.document import Document
from importers.sources.apis.rows import row_fields
from importers.sources.tracers import dialects, results, twins
from importers.sources.tracers.calls import Call, model_call
from importers.sources.tracers.spans import Span
from importers.values import as_dict, as_text, dig, parsed
from importers.wire.common import Reply
from storage.model import NO_SYSTEM, NO_TOOLS, Decision, Json, JsonObject, StudioError, ToolCall, Transcript, indexes

ONLY_NEW = "The log holds only part of this call's input; the rest was rebuilt from the call before it."
STARTS_LATE = "The log holds only the end of this call's input."
NO_REPLY_TEXT = "The log does not hold what the model replied."
REBUILT = "The tracer keeps messages in its own shape, so the provider's exact JSON is not in the log."

_CAPTURE = "Turn on content capture, and trace it again."
_AGENT_KEYS = ("gen_ai.agent.name", "graph.node.id", "agent_name")
_ABOUT_KEYS = ("session.id", "user.id", "gen_ai.conversation.id", "tag.tags", "outcome", "task_id")
_NEARBY = 20


def read(
    document: Document, format: str, spans_in: Callable[[Json], Iterable[Span]], remedy: str = _CAPTURE
) -> Iterator[Transcript]:
    report = document.report
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for record in document.records:
        with report.guard(record.place):
            for span in spans_in(record.value):
                span.place = record.place
                if (known := traces[span.trace].setdefault(span.id, span)) is not span:
                    _add_to(known, span)
    counted: set[int] = set()
    for trace in sorted(traces, key=lambda trace: min(span.start or 0 for span in traces[trace].values())):
        by_id = traces.pop(trace)
        in_order = sorted(by_id.values(), key=lambda span: span.start or 0)
        place, calls = f"{in_order[0].place}, trace {trace[:64]}", []
        for span in in_order:
            with report.guard(f"{span.place}, span {span.id[:64]}"):
                calls += [model_call(span)] if span.kind == "model" else []
        if not calls:
            report.note("Traces without a model call were left out.")
            continue
        with report.guard(place):
            calls = twins.distinct(calls, by_id)
            if not any(call.history or call.said for call in calls):
                _calls_from_tool_spans(calls, in_order, by_id)
                if not any(call.said for call in calls):
                    raise StudioError(f"Skipped: its model calls have no messages. {remedy}")
                report.note(f"Some traces have tool calls and results, but no messages. {remedy}")
            transcript = _transcript(format, calls, in_order, by_id)
            report.tool_results -= _repeated_results(transcript, counted)
            yield transcript


def _calls_from_tool_spans(calls: list[Call], in_order: list[Span], by_id: Mapping[str, Span]) -> None:
    """A tool that ran was called by its agent's latest model call."""
    by_span, latest = {call.span: call for call in calls}, {}
    made: dict[Call, list[ToolCall]] = defaultdict(list)
    for span in in_order:
        if span in by_span:
            latest[_owner(span, by_id)] = by_span[span]
        elif span.kind == "tool" and (caller := latest.get(_owner(span, by_id))) and (found := results.call_of(span)):
            made[caller].append(found)
    for call, tool_calls in made.items():
        call.reply = replace(call.reply or Reply([]), messages=[*dialects.from_parts("assistant", tool_calls)])


def _owner(span: Span, by_id: Mapping[str, Span]) -> Span | None:
    return next((above for above in twins.ancestors(span, by_id) if above.kind in ("agent", "tool")), None)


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
    recorded_results = results.by_call(calls, (span for span in in_order if span.kind == "tool"))
    _recover_replies(calls)
    _rebuild_histories(calls, recorded_results, by_id)
    for call in calls:
        owner = _owner(call.span, by_id)
        if owner and owner.kind == "agent" and not call.verbatim:
            call.complete_from(owner)
    # Only an emitter that is seen to log tools can be believed when a call has none.
    logs_tools = any(call.has_tools for call in calls)
    uses_tools = any(message.calls for call in calls for message in call.said)
    for call in calls:
        if not call.verbatim and not call.has_tools and any(message.calls for message in call.said):
            call.gaps += (NO_TOOLS,)
        if uses_tools and not (call.verbatim or logs_tools or call.has_system):
            call.gaps += (NO_SYSTEM,)

    def build(unread: Mapping[Call, list[Json]]) -> Builder:
        builder = Builder()
        conversations = Conversations(builder)
        latest: dict[Conversation, Call] = {}
        for call in calls:
            known = len(builder.threads)
            # A framework may rewrite a reply before it sends it back; the history before it still tells.
            recent = islice(reversed(latest.items()), _NEARBY)
            extended = next((conversation for conversation, before in recent if _echo(before, call)), None)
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
    node = span.attributes.get("langgraph_node") or dig(
        as_dict(parsed(span.attributes.get("metadata"))), "langgraph_node"
    )
    for above in (span, *twins.ancestors(span, by_id)):
        if name := above.first(*_AGENT_KEYS) or (above.kind in ("agent", "tool") and not node and above.name):
            return as_text(name)[:100]
    return as_text(node)[:100]


def _recover_replies(calls: list[Call]) -> None:
    """A reply that was not logged, or not with its call ids, is in the next request of its conversation."""
    for position, call in enumerate(calls):
        said = call.said
        item_ids = not call.verbatim and any(made.id.startswith("fc_") for message in said for made in message.calls)
        if (said and not item_ids) or call.span.error is not None:
            continue
        echoes = (_echo(call, later) for later in calls[position + 1 : position + _NEARBY])
        if echoed := next(filter(None, echoes), None):
            call.reply = replace(call.reply or Reply([]), messages=echoed)
        elif call.reply and not said:
            call.gaps += (NO_REPLY_TEXT,)


def _echo(call: Call, later: Call) -> list[Json]:
    """The assistant's turn that follows `call`'s whole history in `later`'s."""
    size = len(call.history)
    if not size or later.api != call.api or later.history[:size] != call.history:
        return []
    return list(takewhile(lambda raw: wire.decode(call.api, raw).role == "assistant", later.history[size:]))


def _rebuild_histories(
    calls: list[Call], recorded_results: Mapping[Call, Mapping[int, Json]], by_id: Mapping[str, Span]
) -> None:
    """Some emitters log a conversation's first input, and after it only what is new, or nothing."""
    latest: dict[Span | None, Call] = {}
    for call in calls:
        owner = _owner(call.span, by_id)
        new = [raw for raw in call.history if wire.decode(call.api, raw).role != "system"]
        on_server = call.settings.get("previous_response_id") or call.settings.get("conversation")
        if not (call.verbatim or on_server) and (not new or wire.decode(call.api, new[0]).role == "tool"):
            before = latest.get(owner)
            if before and before.reply and before.api == call.api and any(m.calls for m in before.said):
                new = new or [raw for _, raw in sorted(recorded_results.get(before, {}).items())]
                call.history = [*before.history, *before.reply.messages, *new]
                call.settings = before.settings | call.settings
                call.gaps += (ONLY_NEW, *[NO_REQUEST] * (NO_REQUEST in before.gaps))
            elif new or not call.history:
                call.gaps += (STARTS_LATE if new else NO_REQUEST,)
        latest[owner] = call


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
        made = [c.id for message in call.said for c in message.calls]
        if len(read) < len(made):
            unnamed = read.count("")
            found = sorted(recorded_results[call].items())
            unread[call] = [raw for at, raw in found if at >= unnamed and not (made[at] and made[at] in read)]
    return unread
