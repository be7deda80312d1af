"""The system prompt and the tools, which Claude Code logs as attachments from about version 2.1.260 on."""

from collections.abc import Iterable

from importers.sources.agents.claude_lines import blocks
from importers.values import as_dict, as_list, as_text, dig
from storage.model import Json, JsonObject, to_json

_CACHE_MARK = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__"


class Prompts:
    def __init__(self, lines: Iterable[JsonObject]) -> None:
        attachments = [as_dict(line.get("attachment")) for line in lines]
        # A prompt is logged twice, and with its tools only once the first call has been made.
        self._with_tools = {
            to_json(attachment.get("systemPrompt")): attachment
            for attachment in reversed(attachments)
            if attachment.get("type") == "prompt_snapshot" and attachment.get("tools")
        }
        self._deferred = {
            as_text(dig(entry, "name")): entry
            for attachment in attachments
            if attachment.get("type") == "deferred_tools_record"
            for entry in as_list(attachment.get("entries"))
        }

    def request(self, snapshot: JsonObject, earlier: JsonObject) -> JsonObject:
        prompt = snapshot.get("systemPrompt")
        if "tools" not in snapshot:
            snapshot = self._with_tools.get(to_json(prompt), snapshot)
        texts = [as_text(text) for text in (snapshot.get("cliPrefix"), *(as_list(prompt) or [prompt]))]
        request = {
            "system": [{"type": "text", "text": text} for text in texts if text and text != _CACHE_MARK],
            "tools": [dig(tool, "schema") or tool for tool in as_list(snapshot.get("tools"))],
        }
        loaded = (dig(tool, "name") for tool in as_list(earlier.get("tools")))
        return self._with_deferred({key: value for key, value in request.items() if value}, loaded)

    def after_search(self, request: JsonObject, line: JsonObject) -> JsonObject:
        """A deferred tool is offered from the result that refers to it."""
        references = (inner for block in blocks(line) for inner in as_list(dig(block, "content")))
        return self._with_deferred(request, (dig(reference, "tool_name") for reference in references))

    def _with_deferred(self, request: JsonObject, names: Iterable[Json]) -> JsonObject:
        tools = as_list(request.get("tools"))
        found = (self._deferred[name] for name in map(as_text, names) if name in self._deferred)
        new = [tool for tool in found if tool["name"] not in (dig(known, "name") for known in tools)]
        return {**request, "tools": [*tools, *new]} if tools and new else request
