"""The log formats. The first source that recognises a file reads it, so the loosest come last."""

from importers.document import Source
from importers.entries import Assembler
from importers.sources import agents, apis, bundle, dumps, evaluations, tool_definitions, tracers
from importers.sources.apis.call_logs import RECORDER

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

ASSEMBLERS: dict[str, Assembler] = {
    assembler.name: assembler for assembler in (RECORDER, *(source.assembler for source in SOURCES)) if assembler
}
