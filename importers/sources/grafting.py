"""Joins transcripts: one after another, or inside another as its sub-agents."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from importers.builder import Builder
from storage.model import Decision, Event, Span, Thread, Transcript


class Graft(NamedTuple):
    child: Transcript
    name: str
    before: int  # the parent's message that it goes ahead of
    parent_thread: int = 0


def renumbered(decisions: Iterable[Decision]) -> tuple[Decision, ...]:
    numbering = Builder()
    return tuple(replace(d, step=numbering.next_step(d.error is not None)) for d in decisions)


def _moved(
    transcript: Transcript, place: Callable[[int], int], cuts: list[int], thread: Callable[[int], int]
) -> tuple[list[Decision], list[Event]]:
    """`place` gives a message's new index. Other messages are inserted at `cuts`, which splits spans."""

    def pieces(context: Iterable[Span]) -> Iterator[Span]:
        for start, stop in context:
            inner = cuts[bisect_right(cuts, start) : bisect_right(cuts, stop - 1)]
            yield from ((place(a), place(a) + b - a) for a, b in pairwise([start, *inner, stop]))

    decisions = [
        replace(
            d,
            context=tuple(pieces(d.context)),
            reply=(place(d.reply[0]), place(d.reply[0]) + d.reply[1] - d.reply[0]),
            thread=thread(d.thread),
            resent={place(index): raw for index, raw in d.resent.items()},
        )
        for d in transcript.decisions
    ]
    events = [
        replace(e, before=place(e.before), thread=thread(e.thread), dropped=tuple(pieces(e.dropped)))
        for e in transcript.events
    ]
    return decisions, events


def followed_by(first: Transcript, second: Transcript) -> Transcript:
    """One run that was logged in two parts. What is said of the whole run comes from the second."""

    def thread(number: int) -> int:
        return number and number + len(first.threads) - 1

    decisions, events = _moved(second, len(first.messages).__add__, [], thread)
    return replace(
        second,
        source_id=first.source_id,
        session=first.session,
        messages=(*first.messages, *(replace(m, thread=thread(m.thread)) for m in second.messages)),
        decisions=renumbered([*first.decisions, *decisions]),
        threads=(*first.threads, *(replace(t, parent=thread(t.parent or 0)) for t in second.threads[1:])),
        events=(*first.events, *events),
        notes=tuple(dict.fromkeys(first.notes + second.notes)),
    )


def with_subagents(parent: Transcript, grafts: Iterable[Graft]) -> Transcript:
    """In one pass, however many there are."""
    grafts = sorted(grafts, key=lambda graft: graft.before)
    points = [graft.before for graft in grafts]
    inserted = [0, *accumulate(len(graft.child.messages) for graft in grafts)]
    own_decisions, own_events = _moved(
        parent, lambda i: i + inserted[bisect_right(points, i)], sorted(set(points)), int
    )
    messages, threads, notes = list(parent.messages), list(parent.threads), list(parent.notes)
    decisions: list[Decision] = []
    events: list[Event] = []
    for (child, name, before, parent_thread), earlier in zip(grafts, inserted, strict=False):
        start, first_thread = before + earlier, len(threads)
        messages[start:start] = [replace(message, thread=message.thread + first_thread) for message in child.messages]
        threads.append(Thread(name, "subagent", parent_thread))
        threads += [replace(thread, parent=(thread.parent or 0) + first_thread) for thread in child.threads[1:]]
        moved = _moved(child, start.__add__, [], first_thread.__add__)
        decisions += moved[0]
        events += moved[1]
        notes += child.notes
    return replace(
        parent,
        messages=tuple(messages),
        decisions=renumbered(sorted(decisions + own_decisions, key=lambda decision: decision.reply[0])),
        threads=tuple(threads),
        events=tuple(sorted(events + own_events, key=lambda event: event.before)),
        notes=tuple(dict.fromkeys(notes)),
    )
