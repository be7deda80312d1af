"""The schema. Whatever holds a transcript's text points at it with a cascading key, so deleting is complete."""

from storage.tables import replays, review, tool_use, transcripts

__all__ = ["replays", "review", "tool_use", "transcripts"]
