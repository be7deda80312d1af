"""Writes the calls of one conversation into a transcript. A message that is sent again is stored once."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from operator import attrgetter

from importers.builder import Builder, Track, extended, first_of, spans
from importers.calls.exchange import Call, Pool, Turn, shared_opening
from importers.calls.fingerprints import held_on_server, left_on_server
from importers.calls.joining import join
from importers.copies import changed
from importers.credentials import MASKED_NOTE
from importers.values import as_name, dig
from importers.wire.common import with_cache
from storage.gaps import Gap
from storage.model import Decision, Event, Json, Message, Span

CACHE_ADDED = "The log reports more cached tokens than input tokens, so they were counted on top of the input."
SEVERAL_CHOICES = (
    "A response has several choices. The first is shown, and the raw response has the others. "
    "If the agent went on from another, the rest is a conversation of its own."
)
TIED = (
    "Other conversations began word for word as this one did, and no id tells them apart. "
    "The times and usage of its opening calls may be theirs."
)


class Conversation:
    """One thread of a transcript. Its calls are added oldest first."""

    def __init__(self, track: Track, pool: Pool) -> None:
        self.track = track
        self._pool = pool
        self._latest: Decision | None = None
        self._history: list[Turn] = []  # of the latest call, unless the server held some of it
        self._as_sent: dict[int, Turn] = {}
        self._on_server: dict[str, tuple[list[Span], tuple[Gap, ...]]] = {}

    def add(self, call: Call) -> None:
        exchange, reply, track = call.exchange, call.reply, self.track
        request, notes = self._pool.shared(exchange.request), track.builder.notes
        model = exchange.model or as_name(request.get("model") or request.get("modelId"))
        if exchange.turns_are_decisions and self._latest is None:
            raws = [turn.message.raw for turn in call.history]
            track.history(exchange.api, request, raws, model=model, gaps=exchange.gaps)

        held, held_gaps = self._held(call)
        resent = self._align(call.history, held, exact=exchange.recorded and not exchange.gaps)
        if reply and reply.usage and (usage := with_cache(reply.usage)).input != reply.usage.input:
            reply = replace(reply, usage=usage)
            notes[CACHE_ADDED] = None
        if reply and (dig(exchange.response, "choices", 1) or dig(exchange.response, "candidates", 1)):
            notes[SEVERAL_CHOICES] = None
        if call.was_masked:
            notes[MASKED_NOTE] = None
        track.builder.take_as_clean(request, exchange.response)
        self._latest = track.decide_decoded(
            exchange.api,
            request,
            reply,
            [self._in_thread(turn) for turn in call.said],
            recorded=exchange.recorded,
            gaps=exchange.gaps + held_gaps + _stored_elsewhere(call),
            model=model,
            response=exchange.response,
            error=exchange.error,
            started_at=exchange.started_at,
            seconds=exchange.seconds,
            inherited=sum(stop - start for start, stop in held),
            resent=resent,
            headers=exchange.headers,
            request_digest=call.request_digest,
        )
        self._as_sent.update(zip(range(*self._latest.reply), call.said, strict=True))
        for name in left_on_server(call):
            self._on_server[name] = (list(track.context), held_gaps)

    def _in_thread(self, turn: Turn) -> Message:
        return changed(turn.message, thread=self.track.thread) if self.track.thread else turn.message

    def _held(self, call: Call) -> tuple[list[Span], tuple[Gap, ...]]:
        """The messages that the provider's server held, and what is missing of them."""
        if (name := held_on_server(call)) is None:
            return [], ()
        by_response = call.exchange.request.get("previous_response_id")
        return self._on_server.get(name, ([], (Gap.HISTORY_ON_SERVER if by_response else Gap.CONVERSATION_ON_SERVER,)))

    def _last_sent(self, message_indexes: Iterable[int]) -> list[Turn]:
        sent, messages = self._as_sent, self.track.builder.messages
        return [sent.get(at) or self._pool.turn(messages[at].api, messages[at].raw) for at in message_indexes]

    def _align(self, history: list[Turn], held: list[Span], *, exact: bool) -> dict[int, Json]:
        """Sets the track's context to `held` and `history`, adding the new messages. Returns those rewritten."""
        track, builder, latest = self.track, self.track.builder, self._latest
        unchanged = 0 if held else shared_opening(self._history, history)
        opening = held or first_of(track.context, unchanged)
        self._history, history = [] if held else history, history[unchanged:]
        if not held:
            earlier = _indexes_from(track.context, unchanged)
        else:  # only a call that failed leaves messages that the server does not hold
            earlier = _indexes_from(latest.context, latest.inherited) if latest and latest.error else []
        before = self._last_sent(earlier)
        places = _places(before, history)
        kept = set(places)
        left = [index for place, index in enumerate(earlier) if place not in kept]
        if exact and not held and any(builder.messages[index].role in ("user", "tool") for index in left):
            text = "The next request leaves out or rewrites earlier messages."
            builder.events.append(Event("compaction", text, len(builder.messages), track.thread, tuple(spans(left))))

        context, resent = [], {}
        for place, turn in zip(places, history, strict=True):
            if place is None:
                index = track.append(self._in_thread(turn), seen=False)
            else:
                index = earlier[place]
                if not _is_same(before[place], turn):
                    resent[index] = turn.message.raw
            self._as_sent[index] = turn
            context.append(index)
        track.context = extended(opening, context)
        return resent


def as_threads(
    builder: Builder,
    calls: Sequence[Call],
    pool: Pool,
    name_of: Callable[[int], str | None],
    known_predecessor: Callable[[int], int | None] = lambda position: None,
) -> Iterator[Track]:
    """Adds calls that are in order to one transcript, a thread for each conversation. Yields each call's thread.

    Calls are named by their position. `known_predecessor` is asked about one whose history does not tell.
    """
    in_line = all(starmap(_goes_straight_on, pairwise(calls)))
    predecessors = {at: at - 1 for at in range(1, len(calls))} if in_line else join(calls).predecessors
    conversations: list[Conversation] = []  # of each call so far
    threads = 0
    for position, call in enumerate(calls):
        earlier = predecessors[position] if position in predecessors else known_predecessor(position)
        if earlier is not None:
            conversation = conversations[earlier]
        else:
            threads += 1
            name = name_of(position) or f"conversation {threads}"
            conversation = Conversation(builder.main.spawn(name, "subagent") if conversations else builder.main, pool)
        conversation.add(call)
        conversations.append(conversation)
        yield conversation.track


def _goes_straight_on(earlier: Call, later: Call) -> bool:
    """Whether `later` is the request, the reply and an answer to it. Where all calls do so, none needs looking for."""
    known = earlier.history + earlier.said
    answer = later.history[len(known) :]
    return (
        later.history[: len(known)] == known
        and {turn.message.role for turn in earlier.said} == {"assistant"}
        and bool(answer)
        and all(turn.message.role != "assistant" and turn.exact for turn in answer)
        and earlier.exchange.owner == later.exchange.owner == ""
        and held_on_server(later) is None
    )


def _indexes_from(context: Iterable[Span], skipped: int) -> list[int]:
    found: list[int] = []
    for start, stop in context:
        found += range(start + max(0, skipped), stop)
        skipped -= stop - start
    return found


def _is_same(first: Turn, second: Turn) -> bool:
    return first is second or (first.text == second.text and first.message.api == second.message.api)


def _places(before: Sequence[Turn], now: Sequence[Turn]) -> list[int | None]:
    """Where each turn of `now` is in `before`, keeping their order. None for a new one."""
    cursor, shortest = 0, min(len(before), len(now))
    while cursor < shortest and _is_same(before[cursor], now[cursor]):
        cursor += 1
    places: list[int | None] = list(range(cursor))
    if cursor == len(before):
        return places + [None] * (len(now) - cursor)
    by_key: dict[Hashable, deque[int]] = defaultdict(deque)
    for place, turn in enumerate(before[cursor:], cursor):
        by_key[turn.identity, turn.call_ids].append(place)
        by_key[turn.identity].append(place)
    for turn in now[cursor:]:
        places.append(None)
        # In a loop the same call recurs, and only its id says which one this is.
        for candidates in (by_key.get((turn.identity, turn.call_ids)), by_key.get(turn.identity)):
            while candidates and candidates[0] < cursor:
                candidates.popleft()
            if candidates:
                places[-1], cursor = candidates[0], candidates[0] + 1
                break
    return places


def _stored_elsewhere(call: Call) -> tuple[Gap, ...]:
    request = call.exchange.request
    named = request.get("cachedContent") or request.get("cached_content") or dig(request, "prompt", "id")
    referred = call.exchange.api == "openai-responses" and any(map(attrgetter("is_reference"), call.history))
    return (Gap.PROMPT_ON_SERVER,) if named or referred else ()
