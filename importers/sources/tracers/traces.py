"""Turns the spans of a trace into a transcript, with a thread for each conversation in it."""

from collections.abc import Mapping
from itertools import islice

from importers.builder import Builder, Track
from importers.calls.conversations import as_threads
from importers.calls.exchange import Pool
from importers.credentials import MASK, MASKED_NOTE
from importers.report import FileReport
from importers.sources.apis.rows import row_fields
from importers.sources.tracers import repairs, results, twins
from importers.sources.tracers.calls import Call, model_call
from importers.sources.tracers.memo import Memo
from importers.sources.tracers.sessions import session_of
from importers.sources.tracers.spans import Span, ancestors, owner
from importers.values import as_text
from storage.gaps import Gap
from storage.model import Decision, Json, JsonObject, Transcript, indexes, to_json

REBUILT = "The tracer keeps messages in its own shape, so the provider's exact JSON is not in the log."

CAPTURE = "Turn on content capture. If that writes log records to another file, import that too."
AGENT_KEYS = ("gen_ai.agent.name", "graph.node.id", "agent_name")
ABOUT_KEYS = ("session.id", "user.id", "gen_ai.conversation.id", "tag.tags", "outcome", "task_id")


def transcript(
    format: str, by_id: Mapping[str, Span], report: FileReport, remedy: str, place: str
) -> Transcript | None:
    # Spans that start together are ordered by what they say, since their place depends on how the log was cut.
    in_order = sorted(by_id.values(), key=lambda span: (span.start, span.id) if span.start else (0, ""))
    calls, memo, pool = [], Memo(), Pool()
    for span in in_order:
        if span.kind == "model":
            with report.guard(f"{span.place}, span {span.id[:64]}"):
                calls.append(model_call(span, memo, pool))
    if not calls:
        return None
    calls = twins.distinct(calls, by_id)
    if not any(call.history or call.said for call in calls):
        repairs.calls_from_tool_spans(calls, in_order, by_id)
        if not any(call.said for call in calls):
            report.lacks.append((place, f"Skipped: its model calls have no messages. {remedy}"))
            return None
        report.note(f"Some traces have tool calls and results, but no messages. {remedy}")
    made = _transcript(format, calls, in_order, by_id)
    report.tool_results -= _repeated_results(made, report.counted_results)
    return made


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

    pool = calls[0].pool
    exchanges = [pool.call(call.exchange(recorded=call.verbatim or logs_tools)) for call in calls]

    def build(unread: Mapping[Call, list[Json]]) -> Builder:
        builder = Builder()
        latest: dict[Track, int] = {}  # the position of each thread's latest call, the most recent last

        def extended(position: int) -> int | None:
            """A framework may rewrite a reply before it sends it back; the history before it still tells."""
            recent = islice(reversed(latest.values()), repairs.NEARBY)
            echoed = next((before for before in recent if repairs.echo(calls[before], calls[position])), None)
            return earlier_turn(position) if echoed is None else echoed

        def earlier_turn(position: int) -> int | None:
            """A session's next trace goes on in its agent's thread, even if it is not sent the history."""
            span = calls[position].span
            if not position or span.trace == calls[position - 1].span.trace:
                return None
            earlier = (before for before in latest.values() if calls[before].span.trace != span.trace)
            alike = [before for before in earlier if _agent_of(calls[before].span, by_id) == _agent_of(span, by_id)]
            return alike[-1] if alike else None

        tracks = as_threads(builder, exchanges, pool, lambda position: _agent_of(calls[position].span, by_id), extended)
        for position, (call, track) in enumerate(zip(calls, tracks, strict=True)):
            latest.pop(track, None)
            latest[track] = position
            for raw in unread.get(call, ()):
                track.add(call.api, raw, seen=False)
        return builder

    builder = build({})
    if unread := _unread(builder, calls, recorded_results):
        builder = build(unread)
    root, last_root = (_root(call.span.trace, in_order, by_id) for call in (calls[0], calls[-1]))
    about: JsonObject = {"name": root.name} if root.name else {}
    for span in [*reversed(in_order), root, last_root]:
        about |= span.about_trace
        for key in ABOUT_KEYS:
            if key in span.attributes:
                about[key] = span.attributes[key]
    fields = row_fields(about) | {"source_id": root.trace or None, "session": root.trace or None}
    if len(turns := list(dict.fromkeys(call.span.trace for call in calls))) > 1:
        about["traces"] = turns
        fields["source_id"] = next(filter(None, map(session_of, [root, *in_order])), root.trace)
    notes = [REBUILT] * (not all(call.verbatim for call in calls))
    if any(span.was_masked for span in in_order):
        shown = [about, *([call.request, call.response, call.error] for call in builder.decisions)]
        notes += [MASKED_NOTE] * (MASK in to_json(shown))
    return builder.finish(format, notes=notes, metadata=about, ending=last_root.error, **fields)


def _root(trace: str, in_order: list[Span], by_id: Mapping[str, Span]) -> Span:
    own = [span for span in in_order if span.trace == trace]
    return next((span for span in own if span.parent not in by_id), own[0])


def _agent_of(span: Span, by_id: Mapping[str, Span]) -> str:
    node = span.attributes.get("langgraph_node")
    for above in (span, *ancestors(span, by_id)):
        if name := above.first(*AGENT_KEYS) or (above.kind in ("agent", "tool") and not node and above.name):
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
