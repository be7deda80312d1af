"""Writes tool definitions for Anthropic Messages: in the body, as toolsets, and in the messages that declare them."""

from importers.values import as_dict, as_list, dig
from importers.wire.anthropic_messages import declared_tools
from importers.wire.namespaces import own_name
from storage.model import Json, JsonObject, StudioError, ToolResult
from studio.providers.definitions import Definitions
from studio.providers.draft import Draft

_WAIT_TOOL = {"type": "wait_20261101", "name": "wait"}


def write(draft: Draft) -> None:
    definitions = Definitions(draft)
    for turn in draft.turns:
        if declared_tools(turn.raw):
            blocks = [_declaration(definitions, block) for block in turn.raw["content"]]
            # A block that goes keeps its place until the message is written.
            turn.parts = [part if block else None for part, block in zip(turn.parts, blocks, strict=True)]
            turn.raw = turn.raw | {
                "content": [new or old for new, old in zip(blocks, turn.raw["content"], strict=True)]
            }
    entries = [entry for raw in as_list(draft.body.get("tools")) if (entry := _rewritten(definitions, raw))]
    definitions.put(entries + definitions.new_entries() + _wait_tool_if_missing(draft))


def _declaration(definitions: Definitions, block: JsonObject) -> JsonObject | None:
    if not (recorded := dig(block, "tool", "definition")):
        return block
    entry = _rewritten(definitions, recorded)
    return entry and block | {"tool": block["tool"] | {"definition": entry}}


def _rewritten(definitions: Definitions, entry: Json) -> JsonObject | None:
    members = [(tool.recorded, tool.spec) for tool in definitions.tools_of(entry) if tool.recorded]
    if not members or not members[0][0].namespace:
        return definitions.rewritten(entry)
    # A toolset is one entry, in which a member is removed by switching it off.
    off = {own_name(recorded): {"enabled": False} for recorded, spec in members if spec is None}
    if len(off) == len(members):
        return None
    return as_dict(entry) | ({"configs": as_dict(entry.get("configs")) | off} if off else {})


def _wait_tool_if_missing(draft: Draft) -> list[Json]:
    """A history that holds a result of a call still running must come with it."""
    running = next((t for t, _, result in draft.each(ToolResult) if result.running and t.raw is not None), None)
    if not running or any(spec.name == "wait" for spec in draft.offered):
        return []
    if any(tool.recorded and tool.recorded.name == "wait" for tool in draft.tools):
        raise StudioError(f"The API needs the wait tool, as message {running.index} leaves a call running. Keep it.")
    draft.changes.add("Added the wait tool, which the API needs once a call is left running.", running.index)
    return [_WAIT_TOOL]
