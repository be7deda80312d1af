"""Writes synthetic spans."""

import json

from importers.files import from_bytes
from studio.intake.ingest import import_files

ASK = {"role": "user", "content": "Where is order 7?"}
ANSWER = {"role": "assistant", "content": "It ships on Monday."}
TOOLS = json.dumps([{"name": "get_order", "parameters": {"type": "object"}}])


def calling(*orders):
    functions = [{"name": "get_order", "arguments": json.dumps({"order": order})} for order in orders]
    calls = [{"id": f"call_{order:020}", "function": f} for order, f in zip(orders, functions, strict=True)]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(order, text="Monday"):
    return {"role": "tool", "tool_call_id": f"call_{order:020}", "content": text}


def span(id, start, attributes, parent=None, *, end=None, name="span", trace="t1", **more):
    times = {"start_time": 1_790_000_000 + start, "end_time": 1_790_000_000 + (end or start + 1)}
    ids = {"trace_id": trace, "span_id": id, "parent_span_id": parent}
    return {**ids, "name": name, **times, "attributes": attributes, **more}


def chat(history, reply, tokens=100, tools=TOOLS):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4.1",
        "gen_ai.input.messages": history and json.dumps(history),
        "gen_ai.output.messages": reply and json.dumps([reply]),
        "gen_ai.tool.definitions": tools,
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.output_tokens": 10,
    }


def tool(order, output, name="get_order"):
    arguments = {"gen_ai.tool.call.arguments": str({"order": order}), "gen_ai.tool.call.result": output}
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **arguments}


def report_of(library, spans):
    [report] = import_files(library, [from_bytes("trace.json", json.dumps(spans).encode())])
    return report
