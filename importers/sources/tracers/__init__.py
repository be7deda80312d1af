"""Exports of tracing tools."""

from importers.document import Source

SOURCES: list[Source] = []
