"""Reduces a run to what the measures across transcripts need."""

from collections import Counter

from storage.model import Analysis
from storage.tool_use import ToolProfile
from studio.analysis.run import Run


def tool_profile(run: Run, analysis: Analysis) -> ToolProfile:
    return ToolProfile(Counter(action.call.name for action in run.actions if action.decision))
