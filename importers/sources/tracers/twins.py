"""One model call is often on two or three spans. This keeps one account of each, and no roll-ups."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from importers.sources.tracers.calls import Call
from importers.sources.tracers.spans import Span
from importers.values import parsed
from importers.wire import WIRES

_MAX_ANCESTORS = 200
_RECENT = 8


def ancestors(span: Span, by_id: Mapping[str, Span]) -> Iterator[Span]:
    for _ in range(_MAX_ANCESTORS):
        if span.parent is None or span.parent not in by_id or span.parent == span.id:
            return
        span = by_id[span.parent]
        yield span


def _signature(call: Call) -> str:
    said = call.said
    made = [[c.name, parsed(c.arguments) or {}] for message in said for c in message.calls]
    return json.dumps(made or "".join("".join(message.text.split()) for message in said), sort_keys=True)


def _merged(inner: Call, outer: Call) -> Call:
    """The fuller account, with what only the other has. The inner span is nearer the wire and wins a tie."""

    def worth(call: Call) -> tuple[bool, ...]:
        return bool(call.history), bool(call.said), not call.gaps, call.verbatim

    best, other = (outer, inner) if worth(outer) > worth(inner) else (inner, outer)
    if not best.has_tools and not best.verbatim and (tools := WIRES[other.api].tools(other.settings)):
        best.settings = WIRES[best.api].with_tools(best.settings, tools)
    if best.reply:
        usages = [call.reply.usage for call in (inner, outer) if call.reply and call.reply.usage]
        best.reply = replace(best.reply, usage=next(iter(usages), None))
    best.model = best.model or other.model
    return best


def _overlap(a: Span, b: Span) -> bool:
    if not (a.start and a.end and b.start and b.end):
        return False
    return (a.start <= b.start and b.end <= a.end) or (b.start <= a.start and a.end <= b.end)


def distinct(calls: list[Call], by_id: Mapping[str, Span]) -> list[Call]:
    """`calls` are in the order in which they started, and so is the result."""
    by_span = {call.span: call for call in calls}
    inside: dict[Call, list[Call]] = defaultdict(list)
    depth = {}
    for call in calls:
        above = list(ancestors(call.span, by_id))
        depth[call] = len(above)
        # A call under a tool or an agent is a sub-agent's, whatever encloses that.
        boundary = next((span for span in above if span.kind != "other"), None)
        if boundary in by_span:
            inside[by_span[boundary]].append(call)

    resolved: dict[Call, list[Call]] = {}
    nested: set[Call] = set()
    for call in sorted(calls, key=lambda call: -depth[call]):
        children = [child for child in inside[call] if child in resolved]
        inner = [found for child in children for found in resolved[child]]
        made = {c.name for message in call.said for c in message.calls}
        made_inside = {c.name for found in inner for message in found.said for c in message.calls}
        if not inner or (made and made.isdisjoint(made_inside) and any(found.said for found in inner)):
            resolved[call] = [call]
            continue
        nested.update(children)
        answered = [found for found in inner if found.span.error is None] or inner
        # Several attempts, of which one was answered, are still one call to the span around them.
        resolved[call] = [_merged(found, call) if answered == [found] else found for found in inner]

    kept: list[Call] = []
    alike: dict[str, list[int]] = defaultdict(list)
    outermost = [found for call in calls if call not in nested for found in resolved[call]]
    for call in sorted(outermost, key=lambda call: call.span.start or 0):
        places = alike[_signature(call)]
        # Two instrumentors name their spans differently; one that samples in parallel does not.
        twins = (at for at in places[-_RECENT:] if kept[at].span.name != call.span.name)
        if (place := next((at for at in twins if _overlap(kept[at].span, call.span)), None)) is not None:
            kept[place] = _merged(call, kept[place])
        else:
            places.append(len(kept))
            kept.append(call)
    return kept
