"""The log formats. The first source that recognises a file reads it, so the loosest come last."""

from importers.document import Source
from importers.sources import agents, apis, bundle, dumps, evaluations, tool_definitions, tracers

SOURCES: list[Source] = [
    bundle.SOURCE,
    *agents.SOURCES,
    *tracers.SOURCES,
    *evaluations.SOURCES,
    *dumps.SOURCES,
    *apis.SOURCES,
    *dumps.FALLBACKS,
    tool_definitions.SOURCE,
]
