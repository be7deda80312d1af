"""How a run ended."""

from importers.builder import Track
from importers.values import as_name
from storage.model import Json

_NORMAL = ("submitted", "user_stop", "agent_stop", "success", "finished")


def end(track: Track, reason: Json) -> str | None:
    """Returns the transcript's `ending`, and marks the timeline if a limit or an error stopped the run."""
    ending = as_name(reason)
    if ending and ending.lower() not in _NORMAL:
        ending = ending[:500]
        track.event("stop", f"The run was stopped: {ending}")
    return ending
