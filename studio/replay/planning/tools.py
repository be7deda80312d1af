"""Fits tool definitions to the target API, and writes them into the request."""

import re
from dataclasses import replace

from importers import wire
from importers.credentials import MASK
from importers.values import as_list, dig, without
from storage.model import Json, JsonObject, StudioError, ToolCall, ToolResult, ToolSpec, digest, to_json
from studio.analysis.lint.provider_rules import definition_problems
from studio.providers.draft import Draft, Tool
from studio.replay.planning.schemas import standard_schema, with_object_root

_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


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
    if definition_problems(ToolSpec(spec.name), draft.api):
        name = portable_name(spec.name)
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
    for turn, place, call in draft.each(ToolCall):
        name = names.get(call.name, call.name)
        if call.name not in names and not draft.proven and definition_problems(ToolSpec(name), draft.api):
            name = portable_name(name)
            draft.changes.add(f"Renamed calls to {call.name or 'no tool'} to {name}, as this API refuses the name.")
        if name != call.name:
            turn.parts[place] = replace(call, name=name)
    for turn, place, result in draft.each(ToolResult):
        if result.name in names:
            turn.parts[place] = replace(result, name=names[result.name])
    draft.renamed = {old: new for old, new in names.items() if old != new}


def write(draft: Draft) -> None:
    api = wire.WIRES[draft.api]
    legacy = draft.exact and bool(draft.body.get("functions"))
    key = "functions" if legacy else "tools"
    by_raw = {id(tool.recorded.raw): tool for tool in draft.tools if tool.recorded and tool.recorded.raw is not None}
    searches = not any(t.recorded and t.recorded.name.startswith("tool_search") and not t.spec for t in draft.tools)

    def entries(recorded: list[Json]) -> list[Json]:
        written = []
        for raw in recorded:
            tool = by_raw.get(id(raw))
            if tool is None and (inner := entries(as_list(dig(raw, "tools")))):  # a namespace
                written.append({**raw, "tools": inner})
            elif tool and tool.recorded and tool.spec:
                entry = _patched(api.TOOL_RULES.schema_key, tool.spec.raw, tool.recorded, tool.spec)
                if dig(entry, "defer_loading") and not searches:
                    entry = without(entry, "defer_loading")
                    draft.changes.add("Offered the deferred tools from the start, as their search tool is left out.")
                written.append(entry)
        return written

    fresh = [t.spec for t in draft.tools if t.spec and not (t.recorded and t.recorded.raw is not None)]
    added = api.with_tools({}, fresh)["tools"]
    written = entries(as_list(draft.body.get(key))) + [entry["function"] if legacy else entry for entry in added]
    if written:
        draft.body[key] = written
    elif draft.tools or (not draft.proven and draft.body.get(key) == []):
        for name in (key, "tool_choice", "parallel_tool_calls", "function_call"):
            draft.body.pop(name, None)
    if (most := api.TOOL_RULES.max_tools) and len(written) > most and not draft.proven:
        raise StudioError(f"{api.TITLE} takes {most} tools, not {len(written)}. Use another API.")


def _patched(schema_key: str, raw: JsonObject, old: ToolSpec, new: ToolSpec) -> JsonObject:
    keys = {"name": "name", "description": "description", "parameters": schema_key, "strict": "strict"}
    # Compared as text, since the order of a schema's keys is something that a model reads.
    changed = {key: getattr(new, f) for f, key in keys.items() if to_json(getattr(new, f)) != to_json(getattr(old, f))}
    if not changed:
        return raw
    if wrapper := next((key for key in ("function", "custom") if isinstance(raw.get(key), dict)), None):
        return {**raw, wrapper: raw[wrapper] | changed}
    return raw | changed
