"""The Agent Trajectory Interchange Format, which Harbor and Terminal-Bench write."""

from dataclasses import replace
from functools import reduce

from importers import neutral
from importers.builder import Builder, Track
from importers.document import Family, Source
from importers.outcomes import outcome_of
from importers.sources.grafting import Graft, followed_by, with_subagents
from importers.values import as_count, as_dict, as_list, as_name, as_text, as_time, dig
from importers.wire.common import Reply
from storage.model import NO_SYSTEM, Json, JsonObject, Transcript, Usage, digest, to_json

_CONTINUED = "This run goes on in another file. Import their folder to see them as one."
_PART = "continuation_index"
_SUBAGENTS = "Its sub-agents are in other files, which are imported as transcripts of their own."


def _block(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return neutral.text(text)
        case {"type": "image", "source": dict(source)}:
            return neutral.media("image", url=source.get("path"))
    return part


def _content(value: Json) -> Json:
    return list(map(_block, value)) if isinstance(value, list) else value


def _usage(metrics: Json, prefix: str = "") -> Usage | None:
    prompt, completion, cached = (
        as_count(dig(metrics, f"{prefix}{kind}_tokens")) for kind in ("prompt", "completion", "cached")
    )
    if prompt is None and completion is None:
        return None
    written = as_count(dig(metrics, "extra", f"{prefix}cache_creation_input_tokens")) or 0
    return Usage(prompt, completion, cached or 0, written)


def _add_agent_step(track: Track, step: JsonObject, request: JsonObject, fields: JsonObject) -> None:
    calls = [
        neutral.call(call.get("tool_call_id"), call["function_name"], call.get("arguments"))
        for call in as_list(step.get("tool_calls"))
    ]
    message = neutral.assistant(_content(step.get("message")), calls, step.get("reasoning_content"))
    if step.get("is_copied_context") or step.get("llm_call_count") == 0:
        track.add(neutral.API, message, origin="copied context" if step.get("is_copied_context") else "harness")
    else:
        reply = Reply([message], _usage(step.get("metrics")), as_name(step.get("model_name")))
        track.decide(neutral.API, request, reply, started_at=as_time(step.get("timestamp")), **fields)


def _trajectory(trajectory: JsonObject) -> Transcript:
    builder, agent, steps = Builder(), as_dict(trajectory.get("agent")), trajectory["steps"]
    track = builder.main
    request = {"tools": tools} if (tools := as_list(agent.get("tool_definitions"))) else {}
    fields = {"model": as_name(agent.get("model_name")), "gaps": (NO_SYSTEM,) * (dig(steps, 0, "source") != "system")}
    embedded = {dig(child, "trajectory_id"): child for child in as_list(trajectory.get("subagent_trajectories"))}
    places = {}
    for step in steps:
        results, change = as_list(dig(step, "observation", "results")), dig(step, "extra", "context_management")
        if step["source"] == "agent":
            _add_agent_step(track, step, request, fields)
        elif change:
            keep = () if dig(change, "boundary") == "replace" else None
            track.event("compaction", as_text(step.get("message")), keep)
        else:
            track.add(neutral.API, neutral.message(step["source"], _content(step.get("message"))))
        for result in results:
            for reference in as_list(result.get("subagent_trajectory_ref")):
                places[reference.get("trajectory_id")] = len(builder.messages)
                if reference.get("trajectory_id") not in embedded:
                    builder.notes[_SUBAGENTS] = None
            output = _content(result.get("content"))
            if step["source"] == "agent":
                track.add(neutral.API, neutral.result(result.get("source_call_id"), output))
            elif output:
                track.add(neutral.API, neutral.message("user", output), origin="summary" if change else "harness")
    extra, totals = as_dict(trajectory.get("extra")), as_dict(trajectory.get("final_metrics"))
    if part := as_count(dig(agent, "extra", _PART)):
        extra = {**extra, _PART: part}
    transcript = builder.finish(
        "atif",
        source_id=as_name(trajectory.get("trajectory_id") or trajectory.get("session_id")),
        session=digest(to_json(steps)) if _is_part(trajectory) else None,  # session ids are not always unique
        outcome=outcome_of(extra.get("reward", dig(totals, "extra", "reward"))),
        # The totals of a continued run cover its earlier files too, so the steps' own figures come first.
        usage=None if any(decision.usage for decision in builder.decisions) else _usage(totals, "total_"),
        metadata={"agent": agent.get("name"), "agent_version": agent.get("version"), **extra, "final_metrics": totals},
        notes=[_CONTINUED] * bool(trajectory.get("continued_trajectory_ref")),
    )
    grafts = [
        Graft(_trajectory(child), as_text(dig(child, "agent", "name")), places.get(name, len(builder.messages)))
        for name, child in embedded.items()
    ]
    return with_subagents(transcript, grafts)


def _join(parts: list[Transcript]) -> list[Transcript]:
    numbered = {as_count(part.metadata.get(_PART)) or 0: part for part in parts}
    if sorted(numbered) != list(range(len(parts))):  # a part is missing, or runs share an id
        return parts
    run = reduce(followed_by, map(numbered.__getitem__, range(len(parts))))
    unfinished = _CONTINUED in numbered[len(parts) - 1].notes
    return [replace(run, notes=tuple(note for note in run.notes if unfinished or note != _CONTINUED))]


def _recognises(value: Json) -> bool:
    return as_text(dig(value, "schema_version")).startswith("ATIF")


def _is_part(value: Json) -> bool:
    return _recognises(value) and bool(value.get("continued_trajectory_ref") or dig(value, "agent", "extra", _PART))


SOURCE = Source(
    "atif",
    recognises=_recognises,
    read=lambda document: document.each(lambda trajectory: [_trajectory(trajectory)]),
    omits="ATIF has no field for the reward: Harbor keeps it in the trial's result.json.",
)
# Only the files of a continued run wait for each other.
CONTINUED = replace(
    SOURCE, recognises=_is_part, family=Family(lambda part: as_text(part.source_id).partition("-cont-")[0], _join)
)
