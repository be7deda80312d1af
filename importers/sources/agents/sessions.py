"""What the session logs of coding agents have in common: rewinds, and sub-agents in files of their own."""

from collections.abc import Iterable
from dataclasses import replace

from importers.builder import Track, graft
from importers.values import as_dict, parsed
from storage.model import Span, Transcript, indexes

PARENT_MISSING = "This is a sub-agent's log. Import it together with its parent's file to see them as one run."


def rewind(track: Track, keep: Iterable[Span]) -> None:
    """Takes the context back to `keep`. What had followed it becomes a branch."""
    builder, keep = track.builder, list(keep)
    kept = set(indexes(keep))
    first = max(kept, default=-1) + 1
    left = {i for i in range(first, len(builder.messages)) if builder.messages[i].thread == track.thread}
    moves = {index: track.thread for index in kept if builder.messages[index].thread != track.thread}
    if left:
        number = 1 + sum(thread.kind == "branch" for thread in builder.threads)
        branch = track.spawn(f"abandoned branch {number}", "branch").thread
        moves |= dict.fromkeys(left, branch)
        builder.events[:] = [
            replace(event, thread=branch) if event.thread == track.thread and event.before > first else event
            for event in builder.events
        ]
    for index, thread in moves.items():
        builder.messages[index] = replace(builder.messages[index], thread=thread)
    for position, decision in enumerate(builder.decisions):
        # A call without a reply goes with the last message that it was sent.
        index = decision.reply[0] if decision.error is None or not decision.context else decision.context[-1][1] - 1
        if index in moves:
            builder.decisions[position] = replace(decision, thread=moves[index])
    track.event("rewind", "The conversation went back to an earlier point.", keep)


def started_at(transcript: Transcript) -> float:
    return next((decision.started_at for decision in transcript.decisions if decision.started_at), 0.0)


def longest_of_each(parts: Iterable[Transcript]) -> list[Transcript]:
    """One import can hold several copies of a log, saved at different times."""
    by_size = sorted(parts, key=lambda part: len(part.messages))
    return sorted({part.session or id(part): part for part in by_size}.values(), key=started_at)


def adopt(parent: Transcript, child: Transcript, agent_id: str, name: str) -> Transcript:
    """`parent` with `child` as a sub-agent, right after the decision that started it."""
    prompts = {message.text for message in child.messages if message.role == "user" and message.text}
    naming = (r.call_id for message in parent.messages for r in message.results if agent_id and agent_id in r.text)
    call_id = next(naming, None)
    began = started_at(child)
    earlier = [d for d in parent.decisions if not (began and d.started_at and d.started_at > began)]
    calls = [(d, call) for d in parent.decisions for m in parent.messages[slice(*d.reply)] for call in m.calls]
    starters = [(d, call) for d, call in calls if call.id == call_id] or [
        (d, call)
        for d, call in calls
        if not (began and d.started_at and d.started_at > began)
        and any(value in prompts for value in as_dict(parsed(call.arguments)).values() if isinstance(value, str))
    ]
    child = replace(child, notes=tuple(note for note in child.notes if note != PARENT_MISSING))
    if starters:
        decision, call = starters[-1]
        name = subagent_name(parsed(call.arguments)) or name
        thread, after = decision.thread, decision.reply[1]
    else:
        thread, after = 0, earlier[-1].reply[1] if earlier else len(parent.messages)
    following = (i for i in range(after, len(parent.messages)) if parent.messages[i].thread == thread)
    return graft(parent, child, name, next(following, len(parent.messages)), thread)


def subagent_name(arguments: object) -> str:
    """From the arguments of the call that started it."""
    labels = (as_dict(arguments).get(key) for key in ("subagent_type", "description"))
    return ": ".join(label for label in labels if isinstance(label, str) and label)[:120]
