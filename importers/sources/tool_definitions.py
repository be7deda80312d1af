"""Files that hold tool definitions and no transcript, in any provider's shape or MCP's."""

from collections.abc import Iterable
from dataclasses import replace

from importers.document import Document, Source
from importers.values import as_dict, as_list, as_text, dig, parsed
from importers.wire import WIRES
from importers.wire.common import function_spec
from importers.wire.namespaces import named_apart
from storage.model import Json, ToolSpec, Transcript

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema", "schema")
_LISTS = ("result", "toolConfig", "tools", "functions", "functionDeclarations", "function_declarations")


def specs_in(value: Json) -> list[ToolSpec]:
    """The tools in one definition, a list of them, a request body or an MCP `tools/list` reply."""
    if isinstance(value, list):
        return named_apart([spec for item in value for spec in specs_in(item)])
    entry = as_dict(value)
    if entry.get("type") == "namespace":
        return [replace(spec, namespace=as_text(entry.get("name"))) for spec in specs_in(entry.get("tools"))]
    for key in _LISTS:
        if specs := specs_in(entry.get(key)) if key in entry else None:
            return specs
    if "toolSpec" in entry:
        return WIRES["bedrock"].tools({"toolConfig": {"tools": [entry]}})
    fields = as_dict(entry.get("function")) or entry
    schema = next((parsed(fields[key]) for key in SCHEMA_KEYS if fields.get(key) is not None), None)
    bare = fields.keys() <= {"name", "description", "title", "annotations"} and "description" in fields
    if isinstance(fields.get("name"), str) and (isinstance(schema, dict) or bare or dig(entry, "type") == "function"):
        return [function_spec(fields, schema, value)]
    return []


def _read(document: Document) -> Iterable[Transcript]:
    for record in document.records:
        specs = specs_in(record.value)
        document.report.tools += specs
        if not specs and not as_list(record.value):
            document.report.note(f"The entry at {record.place} is not a function tool and was left out.")
    return ()


SOURCE = Source("tool-definitions", recognises=lambda value: bool(specs_in(value)), read=_read)
