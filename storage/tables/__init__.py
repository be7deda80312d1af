"""The schema. Whatever holds a transcript's text points at it with a cascading key, so deleting is complete."""

from storage.tables import (
    edit_sets,
    entries,
    live,
    marks,
    questions,
    replays,
    results,
    review,
    slices,
    tool_use,
    transcripts,
)

__all__ = [
    "edit_sets",
    "entries",
    "live",
    "marks",
    "questions",
    "replays",
    "results",
    "review",
    "slices",
    "tool_use",
    "transcripts",
]
