"""Reads tool definitions from where the user keeps them: a file of JSON, a Python file or an MCP server."""

import asyncio
import inspect
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from importers.sources.tool_definitions import specs_in
from importers.values import as_dict
from storage.model import JsonObject, StudioError, ToolSpec
from studio.intake.supplying import is_code, is_url, read_supplied
from studio.replay.playback import live_tools
from studio.replay.playback.live_tools import LiveTools, Source


def read(place: str, token_env: str | None = None) -> tuple[ToolSpec, ...]:
    """`place` is a file, `file.py:name,name`, or the URL of an MCP server. No tool is called."""
    if is_url(place):
        return _served_by(Source("mcp-url", place, token_env))
    return _in_python(place) if is_code(place) else read_supplied(Path(place)).tools


def started_by(command: str, variables: Iterable[str], token_env: str | None) -> tuple[ToolSpec, ...]:
    """The tools of the MCP server that `command` starts, which is then ended."""
    return _served_by(Source("mcp-command", command, token_env, variables=tuple(variables)))


def _served_by(server: Source) -> tuple[ToolSpec, ...]:
    with LiveTools([server]) as live:
        if not live.tools:
            raise StudioError(f"The MCP server {server.target} lists no tools.")
        return tuple(tool.spec for tool in live.tools.values())


def _in_python(place: str) -> tuple[ToolSpec, ...]:
    """A file that declares its tools sends those, and its functions only carry them out."""
    # What the file prints would spoil a command's JSON.
    with redirect_stdout(sys.stderr), live_tools.loading(place) as (module, names):
        values = [getattr(module, name) for name in names] or list(vars(module).values())
        tools = [tool for value in values for tool in _declared(value, functions=bool(names))]
        if not tools and not names:
            tools = [live_tools.spec_of(*each) for each in live_tools.public_functions(module).items()]
    if not tools:
        raise StudioError(f"{place} defines no tools. Name a file with functions, a list of tools or an MCP server.")
    by_name: dict[str, ToolSpec] = {}
    for tool in tools:
        if by_name.setdefault(tool.name, tool).definition != tool.definition:
            raise StudioError(f"{place} has two definitions of {tool.name}. Name the list to read, as file.py:TOOLS.")
    return tuple(by_name.values())


def _declared(value: Any, functions: bool) -> list[ToolSpec]:
    """The tools that one value stands for. With `functions`, a plain function is one too."""
    if isinstance(value, list | tuple):
        tools = [tool for item in value for tool in _declared(item, functions)]
        if tools and not functions:
            return _declared(value, functions=True)  # a list of tools can mix both
        return tools
    if isinstance(value, dict):
        # A name and a description alone could be any record, such as a product.
        return [tool for tool in specs_in(value) if tool.parameters or as_dict(tool.raw).get("type") == "function"]
    if definitions := _framework_definitions(value):
        return specs_in(definitions)
    return [live_tools.spec_of(value.__name__, value)] if functions and inspect.isroutine(value) else []


def _framework_definitions(value: Any) -> list[JsonObject]:
    """Told by the object's class, so that no framework has to be installed or imported here."""
    classes = {(each.__module__.partition(".")[0], each.__name__) for each in type(value).__mro__}
    if ("mcp", "MCPServer") in classes:
        return [tool.model_dump(by_alias=True, exclude_none=True) for tool in asyncio.run(value.list_tools())]
    if ("anthropic", "BaseFunctionTool") in classes:
        return [value.to_dict()]
    if ("agents", "FunctionTool") in classes:
        schema = {"parameters": value.params_json_schema, "strict": value.strict_json_schema}
        return [{"name": value.name, "description": value.description, **schema}]
    if ("pydantic_ai", "Tool") in classes:
        tool = value.tool_def
        return [{"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}]
    if ("langchain_core", "BaseTool") in classes:
        from langchain_core.utils.function_calling import convert_to_openai_tool

        return [convert_to_openai_tool(value)]
    return []
