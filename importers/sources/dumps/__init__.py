"""Message dumps of agent frameworks and data sets."""

from importers.document import Source

SOURCES: list[Source] = []
