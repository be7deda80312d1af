"""Session logs of coding agents."""

from importers.document import Source
from importers.sources.agents import claude_files, claude_stream, codex_exec, codex_files, gemini_files

SOURCES: list[Source] = [
    claude_files.SOURCE,
    claude_stream.SOURCE,
    codex_files.SOURCE,
    codex_exec.SOURCE,
    gemini_files.SOURCE,
]
