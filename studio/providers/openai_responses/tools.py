"""Writes tool definitions for OpenAI Responses: in the body, in namespaces, and in the items that declare them."""

from importers.values import as_list, as_text, dig
from importers.wire.openai_responses import TOOL_SEARCH, declared_tools
from storage.model import Json, StudioError
from studio.providers.definitions import Definitions
from studio.providers.draft import Draft


def write(draft: Draft) -> None:
    definitions = Definitions(draft)
    new, listed = definitions.new_entries(), as_list(draft.body.get("tools"))
    for turn in draft.turns:
        if recorded := declared_tools(turn.raw):
            entries, is_list = _rewritten(definitions, recorded), turn.raw["type"] == "additional_tools"
            if is_list and not listed:  # a new tool goes where the client keeps its tools
                entries, new = entries + new, []
            turn.raw = turn.raw | {"tools": entries}
            if is_list and not entries:
                turn.parts = [None]
    definitions.put(_rewritten(definitions, listed) + new)


def _rewritten(definitions: Definitions, recorded: list[Json], namespace: str = "") -> list[Json]:
    entries = []
    for entry in recorded:
        if dig(entry, "type") == "namespace":
            if members := _rewritten(definitions, as_list(entry.get("tools")), as_text(entry.get("name"))):
                entries.append(entry | {"tools": members})
        elif written := definitions.rewritten(entry, namespace):
            if written.get("type") == TOOL_SEARCH and (written.keys() - entry.keys()) & {"name", "strict"}:
                raise StudioError(f"{TOOL_SEARCH} has no name or strict mode to set. Edit its description or schema.")
            entries.append(written)
    return entries
