"""The studio's own bundle: one whole transcript per line. It holds records only, never a setting."""

from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from importers import wire
from importers.builder import Builder
from importers.credentials import masked, masked_metadata
from importers.document import Document, Source
from importers.values import as_dict, without
from storage import released_gaps
from storage.gaps import Gap
from storage.model import PLAIN, Decision, Json, JsonObject, StudioError, Transcript, Usage, digest, indexes, to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MARK = "replay_studio_bundle"
VERSION = 2


def to_record(transcript: Transcript) -> JsonObject:
    """Requests repeat their tools and prompt, so their values are positions in `bodies`."""
    bodies: list[Json] = []
    by_text: dict[str, int] = {}
    by_address: dict[int, int] = {}

    def position(value: Json) -> int:
        if id(value) not in by_address:
            by_address[id(value)] = by_text.setdefault(to_json(value), len(bodies))
            if by_address[id(value)] == len(bodies):
                bodies.append(value)
        return by_address[id(value)]

    decisions = [
        _by_name(decision)
        | {
            "request": {key: position(value) for key, value in decision.request.items()},
            "gaps": [gap.name for gap in decision.gaps],
            "usage": decision.usage and _usage_record(decision.usage),
            "resent": list(decision.resent.items()),
        }
        for decision in transcript.decisions
    ]
    return _by_name(transcript) | {
        "threads": list(map(_by_name, transcript.threads)),
        "events": list(map(_by_name, transcript.events)),
        "usage": transcript.usage and asdict(transcript.usage),
        "supplied": _by_name(transcript.supplied) | {"tools": list(map(_by_name, transcript.supplied.tools))},
        "origin": None,
        "messages": [{"api": m.api, "thread": m.thread, "origin": m.origin, "raw": m.raw} for m in transcript.messages],
        "decisions": decisions,
        "bodies": bodies,
    }


def _by_name(record: Any) -> JsonObject:
    """Unlike `asdict`, it copies no value, which for tools and metadata took a third of an export."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _usage_record(usage: Usage) -> JsonObject:
    return without(_by_name(usage), "billing") if usage.billing == PLAIN else asdict(usage)


@cache
def _validator() -> "TypeAdapter[Transcript]":
    from pydantic import TypeAdapter

    return TypeAdapter(Transcript)


def from_record(record: JsonObject) -> Transcript:
    """A bundle comes from someone else, so its types and positions are checked and its credentials masked."""
    bodies, clean = record["bodies"], Builder().clean
    decisions = [
        decision
        | {
            "request": clean({key: bodies[at] for key, at in decision["request"].items()}),
            "response": masked(decision["response"]),
            "resent": dict(decision["resent"]),
            "gaps": [Gap[name] for name in decision["gaps"]],
        }
        for decision in record["decisions"]
    ]
    checked = _validator().validate_python(
        record
        | {"messages": (), "decisions": decisions, "metadata": masked_metadata(record["metadata"]), "origin": None}
    )
    messages = tuple(wire.decode(m["api"], m["raw"], int(m["thread"]), str(m["origin"])) for m in record["messages"])
    transcript = replace(checked, messages=messages)
    if not _holds_together(transcript):
        raise StudioError("Skipped: it names steps, messages or threads that it does not hold. Export it again.")
    return replace(transcript, decisions=tuple(_verified(transcript)))


def _verified(transcript: Transcript) -> Iterator[Decision]:
    sent = [message.raw for message in transcript.messages]
    for decision in transcript.decisions:
        for index, raw in decision.resent.items():
            sent[index] = raw
        if decision.request_digest:
            history = [sent[index] for index in indexes(decision.context)][decision.inherited :]
            if decision.request_digest != digest(to_json(wire.join_request(decision.api, decision.request, history))):
                decision = replace(decision, gaps=(*decision.gaps, Gap.CHANGED_IN_BUNDLE), request_digest=None)
        yield decision


def _holds_together(transcript: Transcript) -> bool:
    decisions, events, size, numbering = transcript.decisions, transcript.events, len(transcript.messages), Builder()
    spans = [span for decision in decisions for span in (*decision.context, decision.reply)]
    spans += [span for event in events for span in (*event.dropped, (event.before, event.before))]
    spans += [(index, index + 1) for decision in decisions for index in decision.resent]
    threads = [0, *(m.thread for m in transcript.messages), *(d.thread for d in decisions), *(e.thread for e in events)]
    return (
        all(0 <= start <= stop <= size for start, stop in spans)
        and all(0 <= thread < len(transcript.threads) for thread in threads)
        and all(thread.parent is None or 0 <= thread.parent < at for at, thread in enumerate(transcript.threads))
        and all(decision.step == numbering.next_step(decision.error is not None) for decision in decisions)
    )


def _from_version_1(record: JsonObject) -> JsonObject:
    decisions, notes = [], dict.fromkeys(record["notes"])
    for decision in record["decisions"]:
        names, unnamed = released_gaps.named(decision["gaps"])
        decisions.append(decision | {"gaps": names})
        notes |= dict.fromkeys(unnamed)
    return record | {"decisions": decisions, "notes": list(notes)}


def _read(document: Document) -> Iterator[Transcript]:
    def convert(line: JsonObject) -> Iterator[Transcript]:
        if line[MARK] not in (1, VERSION):
            raise StudioError("Skipped: a newer Replay Studio wrote this bundle. Upgrade, and import it again.")
        transcript = from_record(_from_version_1(line["transcript"]) if line[MARK] == 1 else line["transcript"])
        document.report.carried.append(without(line, MARK, "transcript"))
        yield transcript

    return document.each(convert)


SOURCE = Source("bundle", recognises=lambda value: MARK in as_dict(value), read=_read)
