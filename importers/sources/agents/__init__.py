"""Session logs of coding agents."""

from importers.document import Source

SOURCES: list[Source] = []
