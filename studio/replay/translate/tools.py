"""Fits tool definitions to the target API, and writes them into the request."""

import re
from dataclasses import replace

from importers import wire
from importers.credentials import MASK
from importers.values import as_dict, as_list, dig, without
from storage.model import Api, Json, JsonObject, StudioError, ToolCall, ToolResult, ToolSpec, digest, to_json
from studio.analysis.lint.provider_rules import definition_problems
from studio.replay.translate.working import Tool, Working

SCHEMA_KEYS = {"openai-chat": "parameters", "openai-responses": "parameters", "anthropic": "input_schema"}
_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_COMBINATORS = ("anyOf", "oneOf", "allOf")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_PYTHON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "none": "null"}
_PYTHON_TYPES |= {"list": "array", "tuple": "array", "set": "array", "dict": "object"}
_MAX_STRICT_TOOLS, _MAX_CHAT_TOOLS = 20, 128


def in_own_shape(spec: ToolSpec, api: Api) -> bool:
    """Whether its recorded JSON is a definition for this API, given that the request was one."""
    raw = as_dict(spec.raw)
    if spec.kind != "function":
        return True
    if api == "openai-chat":
        return raw.get("type") == "function" and "function" in raw
    return "input_schema" in raw if api == "anthropic" else raw.get("type") == "function" and "name" in raw


def fit(work: Working, provider_tools: bool) -> None:
    seen = set()
    for tool in work.tools:
        spec = tool.spec
        assert spec
        if spec.kind == "provider":
            _provider_tool(work, tool, spec, provider_tools)
        elif spec.name in seen and not work.proven:
            tool.spec = None
            work.changes.add(f"Left out a second tool called {spec.name}, as names must differ.")
        elif spec.raw is None or not work.proven:
            tool.spec = _acceptable(work, _as_function(work, spec) if spec.raw is None else spec)
        seen.add(spec.name)
    if work.api == "anthropic" and not work.proven:
        for tool in [tool for tool in work.tools if tool.spec and tool.spec.strict][_MAX_STRICT_TOOLS:]:
            tool.spec = tool.spec and replace(tool.spec, strict=False)
            work.changes.add(f"Turned strict mode off after the first {_MAX_STRICT_TOOLS} tools, Anthropic's limit.")


def _provider_tool(work: Working, tool: Tool, spec: ToolSpec, approved: bool) -> None:
    if spec.raw is None or not approved:
        tool.spec = None
        why = "this API does not have it" if spec.raw is None else "a replay runs none unless you approve"
        work.changes.add(f"Left out {spec.name}, a tool that the provider runs: {why}.")
    elif MASK in to_json(spec.raw):
        raise StudioError(f"The credentials of {spec.name} were masked on import. Replay without provider-run tools.")


def _as_function(work: Working, spec: ToolSpec) -> ToolSpec:
    if spec.kind == "freeform":
        work.changes.add(f"Offered {spec.name}, which takes plain text, as a function with an 'input' argument.")
        return replace(spec, kind="function", parameters=_TEXT_INPUT)
    if spec.kind == "builtin":
        work.changes.add(f"Offered {spec.name} without its description or schema, which only its provider has.")
        return replace(spec, kind="function", parameters={"type": "object", "properties": {}})
    return replace(spec, parameters=standard_schema(spec.parameters)) if work.source == "gemini" else spec


def portable_name(name: str) -> str:
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name) or "unnamed"
    return safe if len(safe) <= 64 else f"{safe[:57]}_{digest(name)[:6]}"


def _acceptable(work: Working, spec: ToolSpec) -> ToolSpec:
    if not definition_problems(spec, work.api):
        return spec
    if definition_problems(ToolSpec(spec.name), work.api):
        name = portable_name(spec.name)
        while any(other.name == name for other in work.offered):
            name = f"{name[:57]}_{digest(name)[:6]}"
        work.changes.add(f"Renamed {spec.name} to {name}, as this API refuses the name.")
        spec = replace(spec, name=name)
    if problems := definition_problems(replace(spec, strict=None), work.api):
        spec = replace(spec, parameters=_with_object_root(standard_schema(spec.parameters)))
        if left := definition_problems(replace(spec, strict=None), work.api):
            names: JsonObject = {name: {} for name in spec.parameters["properties"]}
            spec = replace(spec, parameters={"type": "object", "properties": names})
            work.changes.add(f"Kept only the parameter names of {spec.name}. {left[0]}")
        else:
            work.changes.add(f"Adjusted the schema of {spec.name}. {problems[0]}")
    if spec.strict and (problems := definition_problems(spec, work.api)):
        spec = replace(spec, strict=False)
        work.changes.add(f"Turned strict mode off for {spec.name}. {problems[0]}")
    return spec


def standard_schema(schema: Json) -> Json:
    """JSON Schema from Gemini's dialect of it, or from one with Python's types, with `items` on every array."""
    if not isinstance(schema, dict):
        return [standard_schema(item) for item in schema] if isinstance(schema, list) else schema
    result: JsonObject = {}
    for written, value in schema.items():
        key = re.sub(r"(?<=[a-z])_([a-z])", lambda match: match[1].upper(), written)
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            result[key] = {name: standard_schema(item) for name, item in value.items()}
        elif key in ("items", "prefixItems", "additionalProperties", *_COMBINATORS) and value is not None:
            result[key] = standard_schema(value)
        elif key in _COUNTS and isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value):
            result[key] = int(value)
        elif key not in ("nullable", "propertyOrdering") and (value is not None or key == "const"):
            result[key] = _type_name(value) if key == "type" and isinstance(value, str) else value
    kind = result.get("type")
    if kind == "array" or "array" in as_list(kind):
        result.setdefault("items", {})
    if kind == "":
        del result["type"]
    elif schema.get("nullable") is True and isinstance(kind, str):
        result["type"] = [kind, "null"]
    return result


def _type_name(written: str) -> str:
    """Empty for a type that JSON Schema has no name for."""
    word = re.split(r"\W", written.lower())[0]
    return word if word in _PYTHON_TYPES.values() else _PYTHON_TYPES.get(word, "")


def _with_object_root(schema: Json) -> JsonObject:
    root = as_dict(schema)
    if root and all(isinstance(item, dict) and "type" in item for item in root.values()):  # properties on their own
        root = {"properties": standard_schema({"properties": root})["properties"]}
    branches = [branch for key in _COMBINATORS for branch in as_list(root.get(key))]
    properties = {name: item for part in (*branches, root) for name, item in as_dict(dig(part, "properties")).items()}
    return without(root, *_COMBINATORS, "enum", "not") | {"type": "object", "properties": properties}


def rename_calls(work: Working, merged: dict[str, str]) -> dict[str, str]:
    """Carries new names through the history. Returns them by recorded name."""
    names = {t.recorded.name: t.spec.name for t in work.tools if t.recorded and t.spec} | merged
    for turn, place, call in work.each(ToolCall):
        name = names.get(call.name, call.name)
        if call.name not in names and not work.proven and definition_problems(ToolSpec(name), work.api):
            name = portable_name(name)
            work.changes.add(f"Renamed calls to {call.name or 'no tool'} to {name}, as this API refuses the name.")
        if name != call.name:
            turn.parts[place] = replace(call, name=name)
    for turn, place, result in work.each(ToolResult):
        if result.name in names:
            turn.parts[place] = replace(result, name=names[result.name])
    return {old: new for old, new in names.items() if old != new}


def with_references(content: Json, names: dict[str, str]) -> Json:
    """The results of Anthropic's tool search name tools too."""
    if isinstance(content, list):
        return [with_references(block, names) for block in content]
    if dig(content, "type") == "tool_reference":
        return {key: names.get(v, v) if key.endswith("name") else v for key, v in content.items()}
    nested = [key for key in ("content", "tool_references", "tool") if key in as_dict(content)]
    return content | {key: with_references(content[key], names) for key in nested} if nested else content


def write(work: Working) -> None:
    legacy = work.exact and bool(work.body.get("functions"))
    key = "functions" if legacy else "tools"
    by_raw = {id(tool.recorded.raw): tool for tool in work.tools if tool.recorded and tool.recorded.raw is not None}
    searches = not any(t.recorded and t.recorded.name.startswith("tool_search") and not t.spec for t in work.tools)

    def entries(recorded: list[Json]) -> list[Json]:
        written = []
        for raw in recorded:
            tool = by_raw.get(id(raw))
            if tool is None and (inner := entries(as_list(dig(raw, "tools")))):  # a namespace
                written.append({**raw, "tools": inner})
            elif tool and tool.recorded and tool.spec:
                entry = _patched(work.api, tool.spec.raw, tool.recorded, tool.spec)
                if dig(entry, "defer_loading") and not searches:
                    entry = without(entry, "defer_loading")
                    work.changes.add("Offered the deferred tools from the start, as their search tool is left out.")
                written.append(entry)
        return written

    fresh = [t.spec for t in work.tools if t.spec and not (t.recorded and t.recorded.raw is not None)]
    added = wire.WIRES[work.api].with_tools({}, fresh)["tools"]
    written = entries(as_list(work.body.get(key))) + [entry["function"] if legacy else entry for entry in added]
    if written:
        work.body[key] = written
    elif work.tools or (not work.proven and work.body.get(key) == []):
        for name in (key, "tool_choice", "parallel_tool_calls", "function_call"):
            work.body.pop(name, None)
    if work.api == "openai-chat" and len(written) > _MAX_CHAT_TOOLS and not work.proven:
        raise StudioError(f"Chat Completions takes {_MAX_CHAT_TOOLS} tools, not {len(written)}. Use another API.")


def _patched(api: Api, raw: JsonObject, old: ToolSpec, new: ToolSpec) -> JsonObject:
    keys = {"name": "name", "description": "description", "parameters": SCHEMA_KEYS[api], "strict": "strict"}
    # Compared as text, since the order of a schema's keys is something that a model reads.
    changed = {key: getattr(new, f) for f, key in keys.items() if to_json(getattr(new, f)) != to_json(getattr(old, f))}
    if not changed:
        return raw
    if wrapper := next((key for key in ("function", "custom") if isinstance(raw.get(key), dict)), None):
        return {**raw, wrapper: raw[wrapper] | changed}
    return raw | changed
