"""Writes a draft's tools back where the recording had them, changing only what has changed."""

from collections import defaultdict

from importers import wire
from importers.values import as_dict, as_list, dig, without
from importers.wire.namespaces import own_name
from storage.model import Json, JsonObject, ToolSpec, to_json
from studio.providers.draft import Draft, Tool


class Definitions:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._api = draft, wire.WIRES[draft.api]
        self._by_entry: dict[int, list[Tool]] = defaultdict(list)
        self._by_name: dict[tuple[str, str], Tool] = {}
        self._new: list[ToolSpec] = []
        for tool in draft.tools:
            if tool.recorded and tool.recorded.raw is not None:
                self._by_entry[id(tool.recorded.raw)].append(tool)
                self._by_name.setdefault((tool.recorded.namespace, own_name(tool.recorded)), tool)
            elif tool.spec:
                self._new.append(tool.spec)
        searches = [tool for tool in draft.tools if tool.recorded and tool.recorded.name.startswith("tool_search")]
        self._search_is_gone = any(tool.spec is None or tool.spec.raw is None for tool in searches)

    def new_entries(self) -> list[Json]:
        """For the tools that have no recorded entry in this API's form."""
        entries: list[Json] = self._api.with_tools({}, self._new)["tools"]
        return entries

    def tools_of(self, entry: Json, namespace: str = "") -> list[Tool]:
        """Those that a recorded entry defines. One that is declared twice is known by its name."""
        if tools := self._by_entry.get(id(entry)):
            return tools
        name = dig(entry, "name")
        return [tool] if isinstance(name, str) and (tool := self._by_name.get((namespace, name))) else []

    def rewritten(self, entry: Json, namespace: str = "") -> JsonObject | None:
        """The entry of one tool, or None if that tool has gone or is among the new entries."""
        tool = next(iter(self.tools_of(entry, namespace)), None)
        if not (tool and tool.recorded and tool.spec):
            return None
        # An edit can take a field out of the definition.
        return self._patched(tool.spec.raw if entry is tool.recorded.raw else entry, tool.recorded, tool.spec)

    def _not_deferred(self, entry: Json) -> Json:
        if members := as_list(dig(entry, "tools")):
            return entry | {"tools": list(map(self._not_deferred, members))}
        if not dig(entry, "defer_loading"):
            return entry
        self._draft.changes.add("Offered the deferred tools from the start, as their search tool is left out.")
        return without(entry, "defer_loading")

    def _patched(self, entry: JsonObject, old: ToolSpec, new: ToolSpec) -> JsonObject:
        before = self._fields(old)
        # Compared as text, since the order of a schema's keys is something that a model reads.
        changed = {key: value for key, value in self._fields(new).items() if to_json(value) != to_json(before[key])}
        if not changed:
            return entry
        if wrapper := next((key for key in ("function", "custom") if as_dict(entry.get(key))), None):
            return {**entry, wrapper: entry[wrapper] | changed}
        return entry | changed

    def _fields(self, spec: ToolSpec) -> JsonObject:
        schema_key = self._api.TOOL_RULES.schema_key
        return {
            "name": own_name(spec),
            "description": spec.description,
            schema_key: spec.parameters,
            "strict": spec.strict,
        }

    def put(self, entries: list[Json], key: str = "tools") -> None:
        """Into the body. With no tools at all, the settings that are about them go too."""
        draft = self._draft
        if entries:
            draft.body[key] = list(map(self._not_deferred, entries)) if self._search_is_gone else entries
        elif draft.offered:  # its messages declare them all
            if draft.body.get(key):
                del draft.body[key]
        elif draft.tools or (not draft.proven and draft.body.get(key) == []):
            for name in (key, "tool_choice", "parallel_tool_calls", "function_call"):
                draft.body.pop(name, None)
