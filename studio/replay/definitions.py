"""Edited tools in the form that goes into the user's code."""

from collections.abc import Iterable
from dataclasses import replace

from importers import wire
from importers.wire.namespaces import own_name
from storage.model import Api, JsonObject, ToolSpec
from studio.replay.planning.schemas import standard_schema


def in_dialect_of(api: Api, tools: Iterable[ToolSpec], recorded: Api) -> list[ToolSpec]:
    if recorded == api or not wire.WIRES[recorded].TOOL_RULES.own_schema_dialect:
        return list(tools)
    return [replace(tool, parameters=standard_schema(tool.parameters)) for tool in tools]


def definitions(tools: Iterable[ToolSpec], recorded: Api, api: Api) -> list[JsonObject]:
    """The value of `tools` in a request to `api`. Tools that only a provider can define are left out."""
    functions = [replace(tool, name=own_name(tool)) for tool in tools if tool.kind == "function"]
    request = wire.WIRES[api].with_tools({}, in_dialect_of(api, functions, recorded))
    entries: list[JsonObject] = request.get("toolConfig", request)["tools"]
    return entries
