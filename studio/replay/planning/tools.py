"""Fits tool definitions to the target API, and writes them into the request."""

import re
from collections.abc import Sequence
from dataclasses import replace

from importers import wire
from importers.credentials import MASK
from importers.wire.namespaces import own_name
from storage.model import JsonObject, StudioError, ToolCall, ToolResult, ToolSpec, digest, to_json
from studio.analysis.lint.provider_rules import definition_problems
from studio.providers.base import Provider
from studio.providers.draft import Draft, Tool
from studio.replay.planning.schemas import standard_schema, with_object_root

_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def recorded(draft: Draft, provider: Provider, specs: Sequence[ToolSpec]) -> list[Tool]:
    """Each keeps its recorded JSON only if that is in the body or in a message that is sent, and the API takes it."""
    api = wire.WIRES[draft.api]
    sendable = api.tools({**draft.body, api.HISTORY: draft.sent_whole})
    in_place = {id(spec.raw) for spec in sendable}
    tools = []
    # A log without the list of tools can still hold those that a search loaded.
    for spec in specs or sendable:
        takes_it = spec.kind in ("builtin", "provider") or provider.takes_definition(draft, spec)
        if not (takes_it and id(spec.raw) in in_place):
            if spec.namespace:
                draft.changes.add(f"Offered the tools of {spec.namespace} one by one, outside that group.")
            spec = replace(spec, raw=None, namespace="")
        tools.append(Tool(spec, spec))
    return tools


def fit(draft: Draft, provider_tools: bool) -> None:
    seen = set()
    for tool in draft.tools:
        spec = tool.spec
        assert spec
        if spec.kind == "provider":
            _provider_tool(draft, tool, spec, provider_tools)
        elif spec.name in seen and not draft.proven:
            tool.spec = None
            draft.changes.add(f"Left out a second tool called {spec.name}, as names must differ.")
        elif spec.raw is None or not draft.proven:
            tool.spec = _acceptable(draft, _as_function(draft, spec) if spec.raw is None else spec)
        seen.add(spec.name)
    if (most := wire.WIRES[draft.api].TOOL_RULES.max_strict_tools) and not draft.proven:
        for tool in [tool for tool in draft.tools if tool.spec and tool.spec.strict][most:]:
            tool.spec = tool.spec and replace(tool.spec, strict=False)
            draft.changes.add(f"Turned strict mode off after the first {most} tools, this API's limit.")


def _provider_tool(draft: Draft, tool: Tool, spec: ToolSpec, approved: bool) -> None:
    if spec.raw is None or not approved:
        tool.spec = None
        why = "this API does not have it" if spec.raw is None else "a replay runs none unless you approve"
        draft.changes.add(f"Left out {spec.name}, a tool that the provider runs: {why}.")
    elif MASK in to_json(spec.raw):
        raise StudioError(f"The credentials of {spec.name} were masked on import. Replay without provider-run tools.")


def _as_function(draft: Draft, spec: ToolSpec) -> ToolSpec:
    if spec.kind == "freeform":
        draft.changes.add(f"Offered {spec.name}, which takes plain text, as a function with an 'input' argument.")
        return replace(spec, kind="function", parameters=_TEXT_INPUT)
    if spec.kind == "builtin":
        draft.changes.add(f"Offered {spec.name} without its description or schema, which only its provider has.")
        return replace(spec, kind="function", parameters={"type": "object", "properties": {}})
    if wire.WIRES[draft.source].TOOL_RULES.own_schema_dialect:
        return replace(spec, parameters=standard_schema(spec.parameters))
    return spec


def portable_name(name: str) -> str:
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name) or "unnamed"
    return safe if len(safe) <= 64 else f"{safe[:57]}_{digest(name)[:6]}"


def _acceptable(draft: Draft, spec: ToolSpec) -> ToolSpec:
    if not definition_problems(spec, draft.api):
        return spec
    if definition_problems(ToolSpec(own_name(spec)), draft.api):
        name = portable_name(own_name(spec))
        while any(other.name == name for other in draft.offered):
            name = f"{name[:57]}_{digest(name)[:6]}"
        draft.changes.add(f"Renamed {spec.name} to {name}, as this API refuses the name.")
        spec = replace(spec, name=name)
    if problems := definition_problems(replace(spec, strict=None), draft.api):
        spec = replace(spec, parameters=with_object_root(standard_schema(spec.parameters)))
        if left := definition_problems(replace(spec, strict=None), draft.api):
            names: JsonObject = {name: {} for name in spec.parameters["properties"]}
            spec = replace(spec, parameters={"type": "object", "properties": names})
            draft.changes.add(f"Kept only the parameter names of {spec.name}. {left[0]}")
        else:
            draft.changes.add(f"Adjusted the schema of {spec.name}. {problems[0]}")
    if spec.strict and (problems := definition_problems(spec, draft.api)):
        spec = replace(spec, strict=False)
        draft.changes.add(f"Turned strict mode off for {spec.name}. {problems[0]}")
    return spec


def rename_calls(draft: Draft, merged: dict[str, str]) -> None:
    """Carries new names through the history, and notes them in `Draft.renamed`."""
    names = {t.recorded.name: t.spec.name for t in draft.tools if t.recorded and t.spec} | merged
    namespaces = {spec.name: spec.namespace for spec in draft.offered}
    for turn, place, call in draft.each(ToolCall):
        name, sent_as = names.get(call.name, call.name), call.name if turn.raw is None else own_name(call)
        if call.name not in names and not draft.proven and definition_problems(ToolSpec(sent_as), draft.api):
            name = portable_name(name)
            draft.changes.add(f"Renamed calls to {call.name or 'no tool'} to {name}, as this API refuses the name.")
        if name != call.name:
            turn.parts[place] = replace(call, name=name, namespace=namespaces.get(name, ""))
    for turn, place, result in draft.each(ToolResult):
        if result.name in names:
            turn.parts[place] = replace(result, name=names[result.name])
    draft.renamed = {old: new for old, new in names.items() if old != new}


def check_count(draft: Draft) -> None:
    api, count = wire.WIRES[draft.api], len(draft.offered)
    if (most := api.TOOL_RULES.max_tools) and count > most and not draft.proven:
        raise StudioError(f"{api.TITLE} takes {most} tools, not {count}. Use another API.")


def sent_names(draft: Draft, request: JsonObject) -> dict[str, str]:
    """As `Draft.renamed`. A rename can also leave another tool alone with its name, or make it share one."""
    sent = {(spec.namespace, own_name(spec)): spec.name for spec in wire.WIRES[draft.api].tools(request)}
    final = {spec.name: sent.get((spec.namespace, own_name(spec)), spec.name) for spec in draft.offered}
    names = {tool.recorded.name: tool.spec.name for tool in draft.tools if tool.recorded and tool.spec} | draft.renamed
    return {old: final.get(new, new) for old, new in names.items() if old != final.get(new, new)}
