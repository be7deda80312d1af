"""Repairs a tool's schema into JSON Schema that every API takes."""

import re

from importers.values import as_dict, as_list, dig, without
from storage.model import Json, JsonObject

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_PYTHON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "none": "null"}
_PYTHON_TYPES |= {"list": "array", "tuple": "array", "set": "array", "dict": "object"}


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


def with_object_root(schema: Json) -> JsonObject:
    root = as_dict(schema)
    if root and all(isinstance(item, dict) and "type" in item for item in root.values()):  # properties on their own
        root = {"properties": standard_schema({"properties": root})["properties"]}
    branches = [branch for key in _COMBINATORS for branch in as_list(root.get(key))]
    properties = {name: item for part in (*branches, root) for name, item in as_dict(dig(part, "properties")).items()}
    return without(root, *_COMBINATORS, "enum", "not") | {"type": "object", "properties": properties}
