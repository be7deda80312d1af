"""Fills in what a tracer left out of a call, from the calls and the tool spans around it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from importers import neutral
from importers.sources import dialects
from importers.sources.tracers import results
from importers.sources.tracers.calls import Call
from importers.sources.tracers.spans import Span, owner
from importers.values import parsed
from importers.wire.common import Reply
from storage.gaps import Gap
from storage.model import Json, Message, ToolCall, ToolResult

NEARBY = 20


def calls_from_tool_spans(calls: list[Call], in_order: list[Span], by_id: Mapping[str, Span]) -> None:
    """A tool that ran was called by its agent's latest model call."""
    by_span, latest = {call.span: call for call in calls}, {}
    made: dict[Call, list[ToolCall]] = defaultdict(list)
    for span in in_order:
        if span in by_span:
            latest[owner(span, by_id)] = by_span[span]
        elif span.kind == "tool" and (caller := latest.get(owner(span, by_id))) and (found := results.call_of(span)):
            made[caller].append(found)
    for call, tool_calls in made.items():
        call.answer_with(replace(call.reply or Reply([]), messages=[*dialects.from_parts("assistant", tool_calls)]))


def echo(call: Call, later: Call) -> list[Json]:
    """The assistant's turn that follows `call`'s whole history in `later`'s."""
    size = len(call.history)
    if not size or later.api != call.api or later.history[:size] != call.history:
        return []
    end = size
    while end < len(later.history) and call.pool.turn(call.api, later.history[end]).message.role == "assistant":
        end += 1
    return later.history[size:end]


def recover_replies(calls: list[Call]) -> None:
    """A reply that was not logged, or not with its calls, is in the next request of its conversation."""
    for position, call in enumerate(calls):
        if call.span.error is not None or (call.said and call.verbatim and call.response):
            continue
        echoes = (echo(call, later) for later in calls[position + 1 : position + NEARBY])
        echoed = next(filter(None, echoes), [])
        sent_back = [made for message in call.decoded(echoed) for made in message.calls]
        if echoed and not call.said:
            call.answer_with(replace(call.reply or Reply([]), messages=echoed))
        elif call.reply and not call.said:
            call.gaps += (Gap.NO_REPLY_TEXT,)
        elif call.reply and _lost_calls(call, sent_back):
            words = [part for message in call.said for part in message.parts if not isinstance(part, ToolCall)]
            whole = dialects.from_parts("assistant", [*words, *sent_back]) if call.api == neutral.API else echoed
            call.answer_with(replace(call.reply, messages=[*whole]))


def _lost_calls(call: Call, sent_back: list[ToolCall]) -> bool:
    """Whether the log dropped calls, their ids or their arguments. What a framework changed must stay visible."""
    if not sent_back or not all(made.id for made in sent_back):
        return False
    if not call.made:  # unless the framework read them out of the text
        return not any(made.name in message.text for made in sent_back for message in call.said)
    if any(not made.id or made.id.startswith("fc_") for made in call.made):  # a Responses item's id is no call id
        return True
    return [(made.id, parsed(made.arguments)) for made in call.made] == [(made.id, {}) for made in sent_back]


def rebuild_histories(
    calls: list[Call], recorded_results: Mapping[Call, Mapping[int, Json]], by_id: Mapping[str, Span]
) -> None:
    """Some emitters log a conversation's first input, and after it only what is new, only the text, or nothing."""
    latest: dict[Span | None, tuple[Call, list[Json]]] = {}
    for call in calls:
        agent, logged = owner(call.span, by_id), call.history
        before, logged_before = latest.get(agent, (None, []))
        latest[agent] = (call, logged)
        if call.verbatim or call.settings.get("previous_response_id") or call.settings.get("conversation"):
            continue
        messages = call.decoded(logged)
        starts_late = next((message.role for message in messages if message.role != "system"), "tool") == "tool"
        new = [m.raw for m in messages if m.role != "system"] if starts_late else []
        if before and before.reply and before.api == call.api and before.made:
            recorded = recorded_results.get(before, {})
            added = messages[len(logged_before) :]
            only_text = (
                all(message.role == "assistant" and not message.calls for message in added)
                and logged[: len(logged_before)] == logged_before
                and bool(added or recorded or Gap.ONLY_NEW_INPUT in before.gaps)
                and not any(message.calls for message in messages)
            )
            if starts_late or only_text:
                outputs = [raw for _, raw in sorted(recorded.items())]
                call.history = [*before.history, *before.reply.messages, *(new or outputs)]
                call.settings = before.settings | call.settings
                call.gaps += (Gap.ONLY_NEW_INPUT, *[Gap.NO_REQUEST] * (Gap.NO_REQUEST in before.gaps))
                continue
        if starts_late and (new or not logged):
            call.gaps += (Gap.INPUT_STARTS_LATE if new else Gap.NO_REQUEST,)
        elif _has_results_without_calls(messages):
            call.gaps += (Gap.CALLS_LOST,)


def _has_results_without_calls(messages: list[Message]) -> bool:
    has_results = False
    for message in messages:
        for part in message.parts:
            if type(part) is ToolCall:
                return False
            has_results |= type(part) is ToolResult
    return has_results
