"""The Agent Trajectory Interchange Format, which Harbor and Terminal-Bench write."""

from collections import defaultdict
from dataclasses import replace
from functools import partial, reduce
from pathlib import PurePath
from typing import NamedTuple

from importers import neutral
from importers.builder import Builder, Track
from importers.document import Family, Source
from importers.outcomes import outcome_of
from importers.sources.grafting import Graft, followed_by, with_subagents
from importers.values import as_count, as_dict, as_list, as_name, as_text, as_time, dig, without
from importers.wire.common import Reply
from storage.gaps import Gap
from storage.model import Json, JsonObject, Transcript, Usage, digest, to_json

_CONTINUED = "This run goes on in another file. The two are joined when their folder is imported."
_PART = "continuation_index"
_SUBAGENTS = "Some of its sub-agents are in other files, which join it when their folder is imported."
_LINKS = "links of this part"  # in the metadata until the other files have been read


def _block(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return neutral.text(text)
        case {"type": "image" | "audio" as kind, "source": dict(source)}:
            return neutral.media(kind, url=source.get("path"))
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


class _Links(NamedTuple):
    """What ties a file to the other files of its run."""

    run: str
    names: set[str]  # by which a parent may refer to it
    agent: str
    subagents: list[tuple[list[str], int]]  # the names of each one in another file, and its place


def _names(reference: JsonObject) -> list[str]:
    """The surest first: siblings may share a session id."""
    path = PurePath(as_text(reference.get("trajectory_path"))).name
    return [name for name in map(as_name, (path, reference.get("trajectory_id"), reference.get("session_id"))) if name]


def _references(step: Json) -> list[JsonObject]:
    results = as_list(dig(step, "observation", "results"))
    return [as_dict(reference) for result in results for reference in as_list(dig(result, "subagent_trajectory_ref"))]


def _add_step(track: Track, step: JsonObject, request: JsonObject, fields: JsonObject) -> int:
    """Returns the place of the sub-agents that it started."""
    change = dig(step, "extra", "context_management")
    if step["source"] == "agent":
        _add_agent_step(track, step, request, fields)
    elif change:
        track.event("compaction", as_text(step.get("message")), () if dig(change, "boundary") == "replace" else None)
    else:
        track.add(neutral.API, neutral.message(step["source"], _content(step.get("message"))))
    place = len(track.builder.messages)
    for result in as_list(dig(step, "observation", "results")):
        output = _content(result.get("content"))
        if step["source"] == "agent":
            track.add(neutral.API, neutral.result(result.get("source_call_id"), output))
        elif output:
            track.add(neutral.API, neutral.message("user", output), origin="summary" if change else "harness")
    return place


def _trajectory(trajectory: JsonObject) -> tuple[Transcript, list[tuple[list[str], int]]]:
    """With its embedded sub-agents, and the names and places of those that are in other files."""
    builder, agent, steps = Builder(), as_dict(trajectory.get("agent")), trajectory["steps"]
    request = {"tools": tools} if (tools := as_list(agent.get("tool_definitions"))) else {}
    fields = {
        "model": as_name(agent.get("model_name")),
        "gaps": (Gap.NO_SYSTEM,) * (dig(steps, 0, "source") != "system"),
    }
    embedded = {dig(child, "trajectory_id"): child for child in as_list(trajectory.get("subagent_trajectories"))}
    places, elsewhere = {}, []
    for step in steps:
        place = _add_step(builder.main, step, request, fields)
        for reference in _references(step):
            if reference.get("trajectory_id") in embedded:
                places[reference.get("trajectory_id")] = place
            else:
                elsewhere.append((_names(reference), place))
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
        notes=[_CONTINUED] * bool(trajectory.get("continued_trajectory_ref")) + [_SUBAGENTS] * bool(elsewhere),
    )
    grafts = [
        Graft(_trajectory(child)[0], as_text(dig(child, "agent", "name")), places.get(name, len(builder.messages)))
        for name, child in embedded.items()
    ]
    moved = [(names, at + sum(len(g.child.messages) for g in grafts if g.before <= at)) for names, at in elsewhere]
    return with_subagents(transcript, grafts), moved


def _part(path: PurePath, trajectory: JsonObject) -> list[Transcript]:
    transcript, subagents = _trajectory(trajectory)
    session = as_text(_parent(trajectory) or trajectory.get("session_id")).partition("-cont-")[0]
    names = {*_names({**trajectory, "trajectory_path": path.name})}
    links = _Links(f"{path.parent}/{session}", names, as_text(dig(trajectory, "agent", "name")), subagents)
    return [replace(transcript, metadata={**transcript.metadata, _LINKS: links})]


def _with_subagent_files(parts: list[Transcript]) -> list[Transcript]:
    links: dict[Transcript, _Links] = {part: part.metadata[_LINKS] for part in parts}
    named: dict[str, list[Transcript]] = defaultdict(list)
    for part in parts:
        for name in links[part].names:
            named[name].append(part)
    found: dict[Transcript, list[tuple[Transcript, int]]] = defaultdict(list)
    adopted: set[Transcript] = set()
    for part in parts:
        for names, place in links[part].subagents:
            child = next((named[name][0] for name in names if len(named[name]) == 1), part)
            if child is not part and child not in adopted and not links[child].subagents:
                found[part].append((child, place))
                adopted.add(child)

    def whole(part: Transcript) -> Transcript:
        complete = len(found[part]) == len(links[part].subagents)
        notes = tuple(note for note in part.notes if not (complete and note == _SUBAGENTS))
        grafts = [Graft(child, links[child].agent, place) for child, place in found[part]]
        return with_subagents(replace(part, notes=notes, metadata=without(part.metadata, _LINKS)), grafts)

    return [whole(part) for part in parts if part not in adopted]


def _join(parts: list[Transcript]) -> list[Transcript]:
    parts = _with_subagent_files(parts)
    numbered = {as_count(part.metadata.get(_PART)) or 0: part for part in parts}
    if sorted(numbered) != list(range(len(parts))):  # a part is missing, or runs share an id
        return parts
    run = reduce(followed_by, map(numbered.__getitem__, range(len(parts))))
    unfinished = _CONTINUED in numbered[len(parts) - 1].notes
    return [replace(run, notes=tuple(note for note in run.notes if unfinished or note != _CONTINUED))]


def _recognises(value: Json) -> bool:
    return as_text(dig(value, "schema_version")).startswith("ATIF")


def _parent(trajectory: JsonObject) -> Json:
    return dig(trajectory, "agent", "extra", "parent_session_id") or dig(trajectory, "extra", "parent_session_id")


def _is_part(value: Json) -> bool:
    if not _recognises(value):
        return False
    in_files = any(ref.get("trajectory_path") for step in as_list(value.get("steps")) for ref in _references(step))
    continued = value.get("continued_trajectory_ref") or dig(value, "agent", "extra", _PART)
    return bool(in_files or continued or _parent(value))


SOURCE = Source(
    "atif",
    recognises=_recognises,
    read=lambda document: document.each(lambda trajectory: [_trajectory(trajectory)[0]]),
    omits="ATIF has no field for the reward: Harbor keeps it in the trial's result.json.",
)
# Only files that name another wait for the rest of their folder.
IN_PARTS = replace(
    SOURCE,
    recognises=_is_part,
    read=lambda document: document.each(partial(_part, PurePath(document.report.path))),
    family=Family(lambda part: part.metadata[_LINKS].run, _join),
)
