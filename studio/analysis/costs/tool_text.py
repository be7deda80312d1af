"""Tool definitions as the providers put them before the model, as far as reported token counts reveal it."""

import json
from functools import lru_cache
from typing import Literal, TypeAlias

from importers.values import as_dict, as_list, as_text, dig
from storage.model import Json, JsonObject, to_json

Style: TypeAlias = Literal["typescript", "json", "compact"]

_MAX_REFERENCES = 50


@lru_cache(maxsize=4096)
def tool_text(definition: str, style: Style) -> str:
    """`definition` is that of a `ToolSpec`."""
    if style == "compact":
        return definition
    tool = json.loads(definition)
    if style == "json":
        return json.dumps(tool, ensure_ascii=False)
    schema = as_dict(tool["parameters"])
    arguments = f"_: {_about(schema)}{_type(schema, schema, set())}" if schema.get("properties") else ""
    return f"{_comment(tool['description'])}type {tool['name']} = ({arguments}) => any;\n\n"


def _about(schema: JsonObject) -> str:
    return _comment(schema.get("title")) + _comment(schema.get("description"))


def _comment(text: Json) -> str:
    return "".join([f"// {line}\n" for line in as_text(text).splitlines()])


def _type(schema: JsonObject, root: JsonObject, expanded: set[str]) -> str:
    if isinstance(reference := schema.get("$ref"), str):
        # Each once, and not all of them, since references can loop, multiply or form a long chain.
        if reference in expanded or len(expanded) >= _MAX_REFERENCES:
            return "any"
        expanded.add(reference)
        return _type(as_dict(dig(root, *reference.split("/")[1:])), root, expanded)
    if choices := as_list(schema.get("enum")):
        return " | ".join(map(to_json, choices))
    if options := as_list(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
        return " | ".join([_type(as_dict(option), root, expanded) for option in options])
    kind = schema.get("type")
    if properties := as_dict(schema.get("properties")):
        required = as_list(schema.get("required"))
        fields = [_field(name, as_dict(p), name in required, root, expanded) for name, p in properties.items()]
        return f"{{\n{''.join(fields)}}}"
    if kind == "array":
        return f"{_type(as_dict(schema.get('items')), root, expanded)}[]"
    return " | ".join(["number" if k == "integer" else as_text(k or "any") for k in as_list(kind) or [kind]])


def _field(name: str, schema: JsonObject, required: bool, root: JsonObject, expanded: set[str]) -> str:
    default = f" // default: {as_text(schema['default'])}" if schema.get("default") is not None else ""
    return f"{_about(schema)}{name}{'' if required else '?'}: {_type(schema, root, expanded)},{default}\n"
