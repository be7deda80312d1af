"""One model call is often on two or three spans. This keeps one account of each, and no roll-ups."""

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import pairwise
from math import inf

from importers.sources.tracers.calls import Call
from importers.sources.tracers.spans import Span, ancestors
from importers.values import parsed
from importers.wire import WIRES

_RECENT = 8


def _signature(call: Call) -> str:
    made = [[c.name, parsed(c.arguments) or {}] for c in call.made]
    return json.dumps(made, sort_keys=True) if made else "".join("".join(message.text.split()) for message in call.said)


def _clues(call: Call) -> list[Hashable]:
    """What two accounts of a call share even if one lacks the reply: the last words of the input, or the usage."""
    words = [m.results[-1].text if m.results else m.text for m in call.decoded(call.history[-1:])]
    usage = call.reply and call.reply.usage
    return list(filter(None, [*words, usage and (usage.input or usage.output) and (usage.input, usage.output)]))


def _merged(inner: Call, outer: Call) -> Call:
    """The fuller account, with what only the other has. The inner span is nearer the wire and wins a tie."""

    def worth(call: Call) -> tuple[bool, ...]:
        return bool(call.history), bool(_signature(call)), not call.gaps, call.verbatim

    best, other = (outer, inner) if worth(outer) > worth(inner) else (inner, outer)
    if not best.has_tools and not best.verbatim and (tools := WIRES[other.api].tools(other.settings)):
        best.settings = WIRES[best.api].with_tools(best.settings, tools)
    if best.reply:
        usages = [call.reply.usage for call in (inner, outer) if call.reply and call.reply.usage]
        best.answer_with(replace(best.reply, usage=max(usages, key=lambda usage: bool(usage.input), default=None)))
    best.model = best.model or other.model
    return best


def _overlap(a: Span, b: Span) -> bool:
    """The span of a stream can end long after the one around it."""
    return bool(a.start and a.end and b.start and b.end and a.start < b.end and b.start < a.end)


def distinct(calls: list[Call], by_id: Mapping[str, Span]) -> list[Call]:
    """`calls` are in the order in which they started, and so is the result."""
    by_span = {call.span: call for call in calls}
    inside: dict[Call, list[Call]] = defaultdict(list)
    for call in calls:
        # A call under a tool or an agent is a sub-agent's, whatever encloses that.
        boundary = next((span for span in ancestors(call.span, by_id) if span.kind != "other"), None)
        if boundary in by_span:
            inside[by_span[boundary]].append(call)

    outermost = _without_nested(calls, inside, by_id) if inside else calls
    in_turn = all((a.span.end or inf) <= (b.span.start or 0) for a, b in pairwise(outermost))
    return outermost if in_turn else _without_twins(outermost)


def _without_nested(calls: list[Call], inside: dict[Call, list[Call]], by_id: Mapping[str, Span]) -> list[Call]:
    depth = {call: len(list(ancestors(call.span, by_id))) for call in calls}
    resolved: dict[Call, list[Call]] = {}
    nested: set[Call] = set()
    for call in sorted(calls, key=lambda call: -depth[call]):
        children = [child for child in inside[call] if child in resolved]
        if not (inner := [found for child in children for found in resolved[child]]):
            resolved[call] = [call]
            continue
        made = {c.name for c in call.made}
        made_inside = {c.name for found in inner for c in found.made}
        if made and made.isdisjoint(made_inside) and any(map(_signature, inner)):
            resolved[call] = [call]
            continue
        nested.update(children)
        answered = [found for found in inner if found.span.error is None] or inner
        # Several attempts, of which one was answered, are still one call to the span around them.
        resolved[call] = [_merged(found, call) if answered == [found] else found for found in inner]

    outermost = [found for call in calls if call not in nested for found in resolved[call]]
    return sorted(outermost, key=lambda call: call.span.start or 0)


def _without_twins(calls: list[Call]) -> list[Call]:
    """Twins that are not nested give the same reply, unless one of them could not read it."""
    kept: list[Call] = []
    places: dict[Hashable, list[int]] = defaultdict(list)
    for call in calls:
        reply, clues = _signature(call), _clues(call)
        silent = not reply and call.span.error is None
        alike = [at for key in (reply, *((not silent, clue) for clue in clues)) for at in places[key][-_RECENT:]]
        # Two instrumentors name their spans differently; one that samples in parallel does not.
        twins = (at for at in alike if kept[at].span.name != call.span.name and _overlap(kept[at].span, call.span))
        if (place := next(twins, None)) is not None:
            kept[place] = _merged(call, kept[place])
            continue
        for key in (reply, *((silent, clue) for clue in clues)):
            places[key].append(len(kept))
        kept.append(call)
    return kept
