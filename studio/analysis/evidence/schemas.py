"""Checks tool schemas, and arguments against them. Schemas come from logs, so none is trusted."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from urllib.parse import unquote

import jsonschema_rs

from importers.values import as_dict, as_list, dig
from storage.model import Json, to_json

_MAX_NODES, _MAX_DEPTH, _MAX_RECURSION = 20_000, 40, 4
_MAX_PROBLEMS, _MAX_CHARS = 20, 240
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=20_000, size_limit=2**22)

_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_NESTED = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *("additionalProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_DROPPED = {"$schema", "$id", "$ref", "$defs", "definitions", "$anchor", "$dynamicRef", "$recursiveRef", "nullable"}
_COUNTS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
_TYPES = {"string", "number", "integer", "boolean", "array", "object", "null"}
_UNDECIDED = {"BacktrackLimitExceeded", "RegexEngineFailure"}


@dataclass
class _Flattener:
    """Writes a schema out as a finite tree in one dialect, so no reference is left to fetch or to cycle."""

    root: Json
    problems: dict[str, None] = field(default_factory=dict)
    nodes: int = 0
    loosened: bool = False  # some part now accepts anything

    def flat(self, schema: Json, depth: int = 0, following: tuple[str, ...] = ()) -> Json:
        if isinstance(schema, list):
            return [self.flat(item, depth + 1, following) for item in schema]
        if not isinstance(schema, dict):
            return schema
        self.nodes += 1
        if self.nodes > _MAX_NODES or depth > _MAX_DEPTH:
            self.loosened = True
            return {}
        flat: dict[str, Json] = {}
        for key, value in schema.items():
            if key in _BY_NAME and isinstance(value, dict):
                flat[key] = {name: self.flat(item, depth + 1, following) for name, item in value.items()}
            elif key in _NESTED:
                flat[key] = self.flat(value, depth + 1, following)
            elif key not in _DROPPED and (value is not None or key == "const"):
                flat[key] = value
        _modernise(flat)
        if isinstance(reference := schema.get("$ref"), str):
            flat["allOf"] = [self._follow(reference, depth, following), *as_list(flat.get("allOf"))]
        return {"if": {"type": "null"}, "else": flat} if schema.get("nullable") is True else flat

    def _follow(self, reference: str, depth: int, following: tuple[str, ...]) -> Json:
        target = resolve(self.root, reference)
        if target is None:
            self.problems[f"$ref {reference[:80]!r} is not inside the schema, so a model cannot read it."] = None
        if target is None or following.count(reference) >= _MAX_RECURSION:
            self.loosened = True
            return {}
        return self.flat(target, depth + 1, (*following, reference))


def _modernise(schema: dict[str, Json]) -> None:
    """Gemini's spellings and those of older drafts."""
    if isinstance(kind := schema.get("type"), str) and kind.isupper():
        if kind.lower() in _TYPES:
            schema["type"] = kind.lower()
        elif kind == "TYPE_UNSPECIFIED":
            del schema["type"]
        for key in _COUNTS & schema.keys():
            if isinstance(schema[key], str) and schema[key].isdecimal() and len(schema[key]) < 19:
                schema[key] = int(schema[key])
        if kind in ("INTEGER", "NUMBER") and isinstance(schema.get("enum"), list):
            del schema["enum"]  # Gemini lists numbers as strings
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", True)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def resolve(root: Json, reference: str) -> Json:
    """What a `$ref` points at inside `root`, or None."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    for step in unquote(reference).split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        root = dig(root, int(name) if isinstance(root, list) and name.isdecimal() and len(name) < 9 else name)
    return root if isinstance(root, dict | bool) else None


def _encodable(value: Json) -> Json:
    """The validator takes no lone surrogates."""
    return json.loads(to_json(value).encode("utf-8", "replace"))


def _worded(error: jsonschema_rs.ValidationError) -> str:
    path = "".join([f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path])
    message = error.message
    if len(message) > _MAX_CHARS:
        message = f"{message[: _MAX_CHARS // 3]}…{message[-2 * _MAX_CHARS // 3 :]}"
    return f"{path.removeprefix('.')[:_MAX_CHARS]}: {message}" if path else message


Checker = Callable[[Json], list[str]]


@lru_cache(maxsize=1024)
def _compiled(text: str) -> tuple[Checker | None, tuple[str, ...]]:
    schema = json.loads(text.encode("utf-8", "replace"))
    if not isinstance(schema, dict):
        return None, ("The schema must be a JSON object.",)
    flattener = _Flattener(schema)
    try:
        validator = jsonschema_rs.Draft202012Validator(
            flattener.flat(schema), validate_formats=False, pattern_options=_PATTERNS, offline=True
        )
    except ValueError as error:
        worded = _worded(error) if isinstance(error, jsonschema_rs.ValidationError) else str(error)[:_MAX_CHARS]
        return None, (worded, *flattener.problems)
    # A part that accepts anything can make these fail wrongly.
    doubtful = _UNDECIDED | ({"Not", "OneOfMultipleValid", "Contains"} if flattener.loosened else set())

    def check(arguments: Json) -> list[str]:
        try:
            if validator.is_valid(arguments):
                return []
        except ValueError:
            pass
        try:
            errors = list(islice(validator.iter_errors(_encodable(arguments)), _MAX_PROBLEMS))
        except ValueError as error:
            return [f"The arguments are not plain JSON: {str(error)[:_MAX_CHARS]}"]
        certain = [error for error in errors if type(error.kind).__name__.rpartition("_")[2] not in doubtful]
        return list(dict.fromkeys(map(_worded, certain)))

    return check, tuple(flattener.problems)


def checker(schema: Json) -> Checker | None:
    """A function from arguments to their problems, or None for a schema that is missing or broken."""
    return _compiled(to_json(schema))[0] if as_dict(schema) else None


def argument_problems(schema: Json, arguments: Json) -> list[str]:
    """How parsed arguments break the schema. A schema that is missing or broken finds nothing."""
    check = checker(schema)
    return check(arguments) if check else []


def schema_problems(schema: Json) -> list[str]:
    """Why the schema is not valid JSON Schema. No schema at all is valid: the tool takes no arguments."""
    return [] if schema is None else list(_compiled(to_json(schema))[1])
