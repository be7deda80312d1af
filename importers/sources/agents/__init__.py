"""Session logs of coding agents."""

from importers.document import Source
from importers.sources.agents import claude_code, claude_stream, codex, codex_exec, gemini_cli

SOURCES: list[Source] = [claude_code.SOURCE, claude_stream.SOURCE, codex.SOURCE, codex_exec.SOURCE, gemini_cli.SOURCE]
