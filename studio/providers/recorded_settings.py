"""Reads the settings of a request to any API, so that a provider can take those that it has too."""

from dataclasses import dataclass
from typing import Literal

from importers.values import as_dict, as_list, as_text, dig
from storage.model import Json, JsonObject
from studio.providers.changes import Changes

OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_GROUPS = ("generationconfig", "inferenceconfig", "toolconfig", "additionalmodelrequestfields", "outputconfig", "text")
_NOT_SETTINGS = frozenset(
    {"model", "modelid", "messages", "input", "contents", "system", "instructions", "systeminstruction", "tools"}
    | {"functions", "stream", "streamoptions", "store", "include", "previousresponseid", "conversation"}
)


@dataclass(frozen=True)
class ToolChoice:
    mode: Literal["auto", "none", "required", "tool"]
    tool: str = ""


def read_choice(raw: Json) -> ToolChoice | None:
    """From any API's form of it."""
    if not raw:
        return None
    allowed = as_list(dig(raw, "allowedFunctionNames") or dig(raw, "allowed_function_names"))
    name = dig(raw, "name") or next(filter(None, [dig(raw, key, "name") for key in ("function", "custom", "tool")]), "")
    word = raw if isinstance(raw, str) else dig(raw, "mode") or dig(raw, "allowed_tools", "mode") or dig(raw, "type")
    mode = as_text(word or next(iter(as_dict(raw)), "")).lower()
    if name or (mode == "any" and len(allowed) == 1):
        return ToolChoice("tool", as_text(name or allowed[0]))
    if mode in ("any", "required"):
        return ToolChoice("required")
    if mode in ("auto", "none") or dig(raw, "mode"):
        return ToolChoice("none" if mode == "none" else "auto")
    return ToolChoice("tool", mode)  # any other word names a tool of the provider's


class RecordedSettings:
    """Each setting is taken once. Those that no one takes are the ones that the translation loses."""

    def __init__(self, request: JsonObject, changes: Changes) -> None:
        self._changes = changes
        self._left: dict[str, tuple[str, Json]] = {}
        for key, value in request.items():
            group = as_dict(value) if _plain(key) in _GROUPS else {key: value}
            self._left |= {_plain(name): (name, item) for name, item in group.items() if item not in (None, [], {})}

    def take(self, *names: str) -> Json:
        """The first that is set of several names for one setting, however the API spells them."""
        values = [self._left.pop(_plain(name), (None, None))[1] for name in names]
        return next((value for value in values if value is not None), None)

    def output_limit(self) -> Json:
        return self.take(*OUTPUT_LIMITS)

    def sampling(self) -> JsonObject:
        return {"temperature": self.take("temperature"), "top_p": self.take("top_p")}

    def stop_sequences(self) -> list[Json] | None:
        stop = self.take("stop", "stop_sequences")
        return as_list(stop) or [stop] if stop else None

    def reasoning_effort(self) -> Json:
        return self.take("reasoning_effort") or dig(self.take("reasoning"), "effort")

    def tool_choice(self) -> tuple[ToolChoice | None, bool]:
        """And whether the model may make only one call at a time."""
        raw = self.take("tool_choice", "function_call", "function_calling_config")
        if dig(raw, "type") == "allowed_tools" or as_list(dig(raw, "allowedFunctionNames"))[1:]:
            self._changes.add("Left out the list of allowed tools, so the model may call any that is offered.")
        serial = self.take("parallel_tool_calls") is False or bool(dig(raw, "disable_parallel_tool_use"))
        return read_choice(raw), serial

    def output_schema(self) -> JsonObject | None:
        """The name, schema and strictness of the format that the reply has to follow."""
        wanted = self._format()
        fields = as_dict(dig(wanted, "json_schema") or wanted)
        if dig(wanted, "type") != "json_schema" or not fields.get("schema"):
            return None
        self.take("response_format", "format")
        return {
            "name": fields.get("name") or "output",
            "schema": fields["schema"],
            "strict": bool(fields.get("strict")),
        }

    def _format(self) -> Json:
        return next((self._left[key][1] for key in ("responseformat", "format") if key in self._left), None)

    def list_the_rest(self) -> None:
        if (wanted := self.take("response_format", "format")) and dig(wanted, "type") != "text":
            self._changes.add("Left out the format that the reply had to follow.")
        if lost := [name for key, (name, _) in self._left.items() if key not in _NOT_SETTINGS]:
            self._changes.add(f"Left out settings that do not carry over to this API: {', '.join(lost)}.")


def _plain(key: str) -> str:
    return key.replace("_", "").lower()
