"""Requests and replies that were read without each other, because a log was cut or read between the two."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from importers.calls.exchange import Call, Pool
from importers.calls.fingerprints import Match, keys_of
from importers.entries import Entry
from storage.gaps import Gap

_MOST_TO_TRY = 50


def is_unanswered(call: Call) -> bool:
    return call.reply is None and call.exchange.error is None


def is_unasked(call: Call) -> bool:
    return Gap.NO_REQUEST in call.exchange.gaps


def answered(request: Call, reply: Call, *gaps: Gap) -> Call:
    asked, answer = request.exchange, reply.exchange
    exchange = replace(
        asked,
        response=answer.response,
        status=asked.status or answer.status,
        error=answer.error,
        started_at=asked.started_at or answer.started_at,
        seconds=asked.seconds or answer.seconds,
        metadata=answer.metadata | asked.metadata,
        gaps=asked.gaps + gaps,
    )
    return Pool().kept(exchange, request.history, request.request_digest, request.was_masked or reply.was_masked)


def whole_calls(entries: list[Entry]) -> dict[Call, list[Entry]]:
    """Each call, with the entries that tell of it. A half goes with its whole call, or else with its other half."""
    calls = _exported_again(entries)
    requests, replies = list(filter(is_unanswered, calls)), list(filter(is_unasked, calls))
    if not requests and not replies:
        return calls
    wholes = [call for call in calls if not is_unanswered(call) and not is_unasked(call)]
    by_request = {(_asked(call), time): call for call in wholes for time in (call.exchange.started_at, None)}
    by_reply = {_said(call): call for call in wholes if call.reply and call.reply.id}

    halves: dict[str, tuple[list[Call], list[Call]]] = defaultdict(lambda: ([], []))
    for half in dict.fromkeys(requests + replies):
        whole = by_reply.get(_said(half)) if half.reply else by_request.get((_asked(half), half.exchange.started_at))
        if whole:
            calls[whole] += calls.pop(half)
        elif half.exchange.half is not None:
            halves[half.exchange.half][is_unasked(half)].append(half)

    paired: dict[Call, Call] = {}
    for call_id, (unanswered, unasked) in halves.items():
        for request, reply, whole in _pairs(call_id, unanswered, unasked, list(calls)):
            calls[request] += calls.pop(reply)
            paired[request] = whole
    return {paired.get(call, call): own for call, own in calls.items()}


def _exported_again(entries: list[Entry]) -> dict[Call, list[Entry]]:
    """A call that differs from another only by the log's fields that it lacks is that call."""
    calls: dict[Call, list[Entry]] = {entry.value: [entry] for entry in entries}
    alike: dict[Hashable, list[Call]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: -len(call.exchange.metadata)):
        if call.reply and call.reply.id:
            fuller = alike[call.request_digest, call.exchange.started_at, call.exchange.owner, _said(call)]
            if same := next((other for other in fuller[:_MOST_TO_TRY] if _has_more_fields(other, call)), None):
                calls[same] += calls.pop(call)
            else:
                fuller.append(call)
    return calls


def _has_more_fields(call: Call, than: Call) -> bool:
    return call.exchange.metadata.items() > than.exchange.metadata.items()


def _asked(call: Call) -> tuple[object, ...]:
    return call.request_digest, call.exchange.session, call.exchange.half or None, call.attempt


def _said(call: Call) -> tuple[object, ...]:
    return call.reply and call.reply.id, *(turn.text for turn in call.said)


def _pairs(call_id: str, requests: list[Call], replies: list[Call], calls: list[Call]) -> list[tuple[Call, Call, Call]]:
    """A pair is proved by its id, or by a later request that holds both."""
    if call_id and len(requests) == len(replies) == 1:
        return [(requests[0], replies[0], answered(requests[0], replies[0]))]
    pairs = []
    repeated = {key for call in calls for key in keys_of(call).sure if key.match is Match.HISTORY}
    for reply in replies[:_MOST_TO_TRY]:
        for request in requests[:_MOST_TO_TRY]:
            if not repeated.isdisjoint(keys_of(whole := answered(request, reply)).offered):
                pairs.append((request, reply, whole))
                requests.remove(request)
                replies.remove(reply)
                break
    if len(requests) == len(replies) == 1 and requests[0].exchange.api == replies[0].exchange.api:
        pairs.append((requests[0], replies[0], answered(requests[0], replies[0], Gap.PAIRED_BY_POSITION)))
    return pairs
