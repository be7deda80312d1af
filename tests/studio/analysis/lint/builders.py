"""Small synthetic tools and transcripts."""

import json

from importers.sources.tool_definitions import specs_in
from studio.analysis.lint.running import lint


def text(description="", **more):
    return {"type": "string", "description": description, **more}


def schema(properties, optional=()):
    return {"type": "object", "properties": properties, "required": [p for p in properties if p not in optional]}


def tool(name, description, optional=(), /, **properties):
    function = {"name": name, "description": description, "parameters": schema(properties, optional)}
    return {"type": "function", "function": function}


def linted(definitions, rule=None, **options):
    return [finding for finding in lint(specs_in(definitions), **options) if rule in (None, finding.rule)]


def run(tools, *steps, system="You help with parcels.", ask="Where is my parcel?", **fields):
    """Each step is a name, its arguments and its result, or else something that the user says."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": ask}]
    for number, step in enumerate(steps):
        if isinstance(step, str):
            messages += [{"role": "assistant", "content": "Anything else?"}, {"role": "user", "content": step}]
            continue
        name, arguments, result = step
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        content = result if isinstance(result, str) else json.dumps(result)
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": content})
    return {
        "messages": [*messages, {"role": "assistant", "content": "Done."}],
        **({"tools": tools} if tools else {}),
        **fields,
    }


def lines(runs):
    return "\n".join(map(json.dumps, runs))
