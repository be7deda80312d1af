"""What the timeline asks for only when it is looked at: where arguments came from, and the suspects."""

from storage.model import JsonObject
from studio.library import Library, Opened


def provenance(opened: Opened, step: str) -> list[JsonObject]:
    return []


def suspects(library: Library, opened: Opened) -> list[JsonObject]:
    return []
