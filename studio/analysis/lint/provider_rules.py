"""What each provider's API refuses in a tool definition."""

import re
from collections import Counter
from collections.abc import Iterator

from importers.values import as_dict, as_list, dig
from importers.wire import WIRES
from importers.wire.common import ToolRules
from importers.wire.detect import api_of_tool
from importers.wire.namespaces import own_name
from storage.model import Api, Json, JsonObject, ToolSpec
from studio.analysis.evidence.schemas import schema_problems
from studio.analysis.lint.subject import Hit, Subject
from studio.analysis.lint.wording import clipped, listed

_ANY_API = ToolRules("parameters")  # what all of them demand
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")


def provider_mismatch(subject: Subject) -> Iterator[Hit]:
    apis = {api for tool in subject.tools if (api := subject.api or api_of_tool(tool.spec.raw))}
    for tool in subject.tools:
        # A definition whose own shape names no API is for that of the others.
        api = next(iter(apis)) if len(apis) == 1 else api_of_tool(tool.spec.raw)
        for problem in _shape_problems(tool.spec, api):
            yield tool.hit("error", f"{clipped(tool.name)}: {problem}")
        for problem in definition_problems(tool.spec, api):
            # With no API in sight, something may yet translate the definition.
            yield tool.hit("error" if api else "note", f"{clipped(tool.name)}: {problem}")
        if undefined := [
            n for n in as_list(tool.schema.get("required")) if isinstance(n, str) and n not in tool.inputs
        ]:
            message = (
                f"{clipped(tool.name)} requires {listed(undefined)}, which its properties lack. Define or drop it."
            )
            yield tool.hit("warning" if tool.inputs else "note", message)
    for name, times in Counter(tool.name for tool in subject.tools).items():
        if times > 1:
            yield Hit("error", (name,), f"{times} tools are called {clipped(name)}. Give each its own name.")
    if len(apis) > 1:
        mixed = listed(sorted(WIRES[api].TITLE for api in apis))
        yield Hit("error", (), f"The list mixes the shapes of several APIs ({mixed}). Write them all for one.")
    elif apis:
        yield from _too_many(subject, *apis)


def _too_many(subject: Subject, api: Api) -> Iterator[Hit]:
    who, rules = WIRES[api].TITLE, WIRES[api].TOOL_RULES
    if rules.max_tools and len(subject.offered) > rules.max_tools:
        yield Hit("warning", (), f"{who} is reported to refuse more than {rules.max_tools} tools. Offer fewer.")
    if rules.max_strict_tools and sum(bool(tool.spec.strict) for tool in subject.tools) > rules.max_strict_tools:
        yield Hit("error", (), f"{who} takes at most {rules.max_strict_tools} strict tools. Turn strict off for some.")


def _shape_problems(spec: ToolSpec, api: Api | None) -> Iterator[str]:
    raw = as_dict(spec.raw)
    if api is None or not raw or spec.kind != "function":
        return
    who, rules = WIRES[api].TITLE, WIRES[api].TOOL_RULES
    if rules.layout == "grouped":
        return
    fields, wanted = as_dict(raw.get("function")) or raw, rules.schema_key
    wrong = [key for key in _SCHEMA_KEYS if key != wanted and key in fields]
    if "function" in raw and rules.layout == "flat":
        yield f"{who} takes name, description and {wanted} at the top level, not inside “function”."
    elif wrong and wanted not in fields:
        yield f"{who} takes the schema as {wanted}, not {wrong[0]}. Rename the key."
    elif rules.layout == "inside function" and "function" not in raw and "type" in raw:
        yield f"{who} takes name, description and {wanted} inside “function”. Wrap them."
    elif rules.needs_schema and wanted not in fields:
        yield f'{who} requires {wanted}. For no arguments, use {{"type": "object"}}.'


def definition_problems(spec: ToolSpec, api: Api | None) -> list[str]:
    """Why the API would refuse the tool's name or schema, however the definition is wrapped."""
    if spec.kind not in ("function", "freeform"):
        return []
    who, rules = (WIRES[api].TITLE, WIRES[api].TOOL_RULES) if api else ("A model's API", _ANY_API)
    problems = []
    if not re.fullmatch(f"[a-zA-Z0-9{rules.name_punctuation}]{{1,{rules.name_chars}}}", own_name(spec)):
        *marks, last = list(rules.name_punctuation)
        problems.append(
            f"{who} takes a name of 1 to {rules.name_chars} characters: letters, digits, {' '.join(marks)} and {last}."
        )
    if spec.parameters is None or spec.parameters == {}:
        return problems
    nodes = list(_nodes(spec.parameters))
    kinds = (node.get("type") for _, node, _ in nodes)
    if unknown := [f"“{kind}”" for kind in kinds if isinstance(kind, str) and kind.lower() not in _TYPES]:
        return [*problems, f"JSON Schema has no type {listed(unknown)}. Use one of {', '.join(_TYPES)}."]
    if invalid := schema_problems(spec.parameters):
        problems.append(f"The schema is not valid JSON Schema. {invalid[0]}")
    if not isinstance(root := spec.parameters, dict) or rules.own_schema_dialect:
        return problems
    if root.get("type", "object" if rules.implies_object_root and not spec.strict else None) != "object":
        problems.append(f'{who} needs "type": "object" at the root of the schema.')
    if banned := [key for key in rules.banned_at_root if key in root]:
        problems.append(f"{who} refuses {listed(banned)} at the root of the schema. Move it into a property.")
    bare = [path for path, node, _ in nodes if _is(node, "array") and not node.keys() & {"items", "prefixItems"}]
    if rules.arrays_need_items and bare:
        problems.append(f"{who} refuses an array without items: {listed(bare)}.")
    if spec.strict and rules.strict_mode:
        problems += _strict_problems(nodes, who, rules)
    return problems


def _strict_problems(nodes: list[tuple[str, JsonObject, int]], who: str, rules: ToolRules) -> Iterator[str]:
    objects = [(path, node) for path, node, _ in nodes if _is(node, "object")]
    if unclosed := [path or "the root" for path, node in objects if node.get("additionalProperties") is not False]:
        yield f'A strict schema needs "additionalProperties": false on every object: {listed(unclosed)}.'
    names = [(path, node, name) for path, node in objects for name in as_dict(node.get("properties"))]
    optional = [f"{path}.{name}".lstrip(".") for path, node, name in names if name not in as_list(node.get("required"))]
    if rules.strict_mode == "all required":
        if optional:
            yield f"A strict schema must require every property: {listed(optional)}. Allow null for an optional one."
        limits = {
            "properties": (len(names), 5000),
            "levels of nesting": (max(depth for *_, depth in nodes), 10),
            "enum values": (sum(len(as_list(node.get("enum"))) for _, node, _ in nodes), 1000),
        }
    else:
        if refused := [key for _, node, _ in nodes for key in ("oneOf", "not", *_BOUNDS) if key in node]:
            yield f"In strict mode, {who} refuses {listed(refused)}. Say it in the description."
        references = [(path, node["$ref"]) for path, node, _ in nodes if isinstance(node.get("$ref"), str)]
        if any(
            target == "#" or f"{path}.".startswith(f"{target[2:].replace('/', '.')}.") for path, target in references
        ):
            yield f"In strict mode, {who} refuses a schema that refers to itself."
        unions = sum("anyOf" in node or len(as_list(node.get("type"))) > 1 for _, node, _ in nodes)
        limits = {"optional parameters": (len(optional), 24), "parameters with a union type": (unions, 16)}
    for what, (found, limit) in limits.items():
        if found > limit:
            yield f"A strict schema may have {limit:,} {what}, and this has {found:,}."


def _is(node: JsonObject, kind: str) -> bool:
    return node.get("type") == kind or kind in as_list(node.get("type"))


def _nodes(root: JsonObject) -> Iterator[tuple[str, JsonObject, int]]:
    """Every schema inside the schema, with its path and how many objects it is inside."""
    waiting: list[tuple[str, Json, int]] = [("", root, 0)]
    for path, node, depth in waiting:
        if isinstance(node, dict):
            yield path.lstrip("."), node, depth
            waiting += [(f"{path}.{name}", item, depth + 1) for name, item in as_dict(node.get("properties")).items()]
            waiting.append((f"{path}[]", dig(node, "items"), depth))
            for key in ("$defs", "definitions"):
                waiting += [(f"{path}.{key}.{name}", item, 1) for name, item in as_dict(node.get(key)).items()]
            for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
                waiting += [(path, item, depth) for item in as_list(node.get(key))]
