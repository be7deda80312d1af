"""A sample's journal as a transcript."""

from collections.abc import Sequence
from dataclasses import replace

from importers import wire
from importers.builder import Builder, spans
from importers.values import dig
from storage.model import Api, Json, JsonObject, Media, Origin, Text, ToolCall, ToolResult, Transcript, indexes
from studio.analysis.run import Run
from studio.jobs.calls import messages_in, reply_in
from studio.providers.draft import Turn
from studio.replay.experiments.design import Planned
from studio.replay.experiments.expectations import finds_from
from studio.replay.planning.plan import continued
from studio.replay.playback.samples import Arm

FORMAT = "replay"


def calls_in(api: Api, entry: JsonObject) -> list[ToolCall]:
    return [call for message in messages_in(api, entry) for call in message.calls]


def next_request(api: Api, request: JsonObject, reply: JsonObject, answers: Sequence[JsonObject]) -> JsonObject:
    """`answers` are the journal's entries for each call of the reply, and then for each message that followed."""
    results = [
        ToolResult(call.id, call.name, answer["text"], answer["is_error"] or None)
        for call, answer in zip(calls_in(api, reply), answers, strict=False)
    ]
    said = [
        Turn(answer["role"], [Text(**part) if "text" in part else Media(**part) for part in answer["parts"]])
        for answer in answers[len(results) :]
    ]
    return continued(api, request, reply_in(api, reply).messages, results, said)


def _built(planned: Planned, arm: Arm, journal: Sequence[JsonObject], own_history: bool) -> tuple[Builder, int]:
    """Also returns the index of the first new message."""
    api, request, builder = planned.plan.api, planned.request(arm), Builder()
    track, (settings, sent) = builder.main, wire.split_request(api, request)
    if own_history:
        track.history(api, settings, sent)
    else:
        for raw in sent:
            track.add(api, raw)
    fork, resent = len(builder.messages), dict[int, Json]()
    steps: list[tuple[JsonObject, list[JsonObject]]] = []
    for entry in journal:
        if entry["kind"] == "reply":
            steps.append((entry, []))
        elif entry["kind"] == "answer":
            steps[-1][1].append(entry)
    for entry, answers in steps:
        seen, calls = list(indexes(track.context)), calls_in(api, entry)
        timing = {"started_at": entry["at"], "seconds": entry["seconds"], "model": request["model"]}
        reply = reply_in(api, entry)
        decision = track.decide(
            api, settings, reply, recorded=True, response=entry["response"], resent=resent, **timing
        )
        if len(answers) < (len(calls) or 1):
            break
        request, known = next_request(api, request, entry, answers), len(sent)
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
        origins = [answer["origin"] for answer in answers]
        if len(added) != len(origins):
            names = [call.name for call in calls] + [answer["role"] for answer in answers[len(calls) :]]
            named = [f"{name}: {origin}" for name, origin in zip(names, origins, strict=True)]
            origins = [origins[0] if len(set(origins)) == 1 else "; ".join(named)] * len(added)
        for raw, origin in zip(added, origins, strict=True):
            track.add(api, raw, origin=origin)
    return builder, fork


def branch(planned: Planned, arm: Arm, journal: Sequence[JsonObject], session: str, ending: str) -> Transcript:
    """Only the replay's own calls are its decisions; what came before them is context."""
    builder, _ = _built(planned, arm, journal, own_history=False)
    case = planned.case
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


def has_finding(planned: Planned, arm: Arm, journal: Sequence[JsonObject], rule: str) -> bool:
    """The rules read the history as decisions too, since a loop began before the replay did."""
    builder, fork = _built(planned, arm, journal, own_history=True)
    return finds_from(Run(builder.finish(FORMAT)), fork, rule, planned.settings)
