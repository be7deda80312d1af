"""A sample's journal as a transcript."""

from collections.abc import Sequence
from dataclasses import replace

from importers import wire
from importers.builder import Builder, spans
from importers.values import dig
from storage.model import Api, Json, JsonObject, Origin, ToolCall, ToolResult, Transcript, indexes
from studio.jobs.calls import ModelReply
from studio.providers.draft import Turn
from studio.replay.planning.plan import continued
from studio.replay.playback.cases import Planned
from studio.replay.playback.entries import Entry, RecordedTurn, Result
from studio.replay.playback.samples import Arm

FORMAT = "replay"


def _calls_in(api: Api, reply: ModelReply) -> list[ToolCall]:
    return [call for message in reply.messages(api) for call in message.calls]


def next_request(
    api: Api, request: JsonObject, reply: ModelReply, results: Sequence[Result], turns: Sequence[RecordedTurn]
) -> JsonObject:
    answers = [
        ToolResult(call.id, call.name, result.text, result.is_error or None)
        for call, result in zip(_calls_in(api, reply), results, strict=True)
    ]
    said = [Turn(turn.role, list(turn.parts)) for turn in turns]
    return continued(api, request, reply.decoded(api).messages, answers, said)


def _by_reply(entries: Sequence[Entry]) -> list[tuple[ModelReply, list[Result], list[RecordedTurn]]]:
    steps: list[tuple[ModelReply, list[Result], list[RecordedTurn]]] = []
    for entry in entries:
        if isinstance(entry, ModelReply):
            steps.append((entry, [], []))
        elif isinstance(entry, Result):
            steps[-1][1].append(entry)
        elif isinstance(entry, RecordedTurn):
            steps[-1][2].append(entry)
    return steps


def _built(planned: Planned, arm: Arm, entries: Sequence[Entry]) -> Builder:
    api, request, builder = planned.plan.api, planned.request(arm), Builder()
    track, (settings, sent) = builder.main, wire.split_request(api, request)
    for raw in sent:
        track.add(api, raw)
    resent: dict[int, Json] = {}
    for reply, results, turns in _by_reply(entries):
        seen, calls = list(indexes(track.context)), _calls_in(api, reply)
        timing = {"started_at": reply.at, "seconds": reply.seconds, "model": request["model"]}
        decision = track.decide(
            api, settings, reply.decoded(api), recorded=True, response=reply.response, resent=resent, **timing
        )
        if len(results) < len(calls) or not (results or turns):
            break
        request, known = next_request(api, request, reply, results, turns), len(sent)
        (settings, sent), resent = wire.split_request(api, request), {}
        added = sent[known:]
        # A reply goes back without the fields and items that the API does not take as input.
        for index in range(*decision.reply):
            raw = builder.messages[index].raw
            if added and all(dig(added[0], key) == dig(raw, key) for key in ("type", "role")):
                seen.append(index)
                if (echo := added.pop(0)) != raw:
                    resent[index] = echo
        track.context = spans(seen)
        origins = [result.origin for result in results] + [turn.origin for turn in turns]
        if len(added) != len(origins):
            names = [call.name for call in calls] + [turn.role for turn in turns]
            named = [f"{name}: {origin}" for name, origin in zip(names, origins, strict=True)]
            origins = [origins[0] if len(set(origins)) == 1 else "; ".join(named)] * len(added)
        for raw, origin in zip(added, origins, strict=True):
            track.add(api, raw, origin=origin)
    return builder


def branch(planned: Planned, arm: Arm, entries: Sequence[Entry], session: str, ending: str) -> Transcript:
    """Only the replay's own calls are its decisions; what came before them is context."""
    builder, case = _built(planned, arm, entries), planned.case
    renamed = {new: planned.recorded_names(arm, new)[0] for new in planned.names(arm).values()}
    if ending:
        builder.main.event("notice", ending)
    transcript = builder.finish(
        FORMAT,
        source_id=f"{arm} {session}",
        session=session,
        title=f"{'Edited' if arm == 'edited' else 'Control'} replay: {planned.run.title}",
        notes=list(map(str, planned.plan.changes)),
        metadata={"arm": arm, "replay_of": case.name} | ({"recorded_names": renamed} if renamed else {}),
    )
    return replace(transcript, origin=Origin(case.transcript_id, case.step) if case.transcript_id else None)
