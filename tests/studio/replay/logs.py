"""Small synthetic logs, and shortcuts for planning a replay of one."""

import json

from importers import reading
from importers.files import from_bytes
from studio.analysis.run import Run
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.planning.plan import plan
from tests.provider_contract import problems

APIS = ("openai-chat", "openai-responses", "anthropic")
MODELS = {"openai-chat": "gpt-4.1", "openai-responses": "gpt-5.6", "anthropic": "claude-opus-5-5"}
NOWHERE = "http://127.0.0.1:9/v1"  # planning sends nothing
SCHEMA = {"required": ["query"], "type": "object", "properties": {"query": {"type": "string"}}}
SYSTEM = "You answer billing questions."
QUESTION = "Where is invoice INV-4471?"
RESULT = '{"invoices":[{"id":"INV-4471","name":"Ada Park","total":12}],"count":1}'


def run_of(content):
    [found] = reading.read([from_bytes("log.json", json.dumps(content).encode())], [])
    return Run(found.transcript)


def planned(content, edits=None, api=None, model=None, **options):
    """The plan for the last call, both arms of which the provider must accept."""
    run = content if isinstance(content, Run) else run_of(content)
    endpoint = Endpoint(api, NOWHERE, model=model or (api and MODELS[api]))
    result = plan(run, run.transcript.decisions[-1], Edits.from_json(edits or {}), endpoint, **options)
    for request in filter(None, (result.control, result.edited)):
        assert problems(result.api, request, result.headers) == []
    return result


def said(result):
    return " ".join(map(str, result.changes))


def differences(old, new, path=()):
    """The paths at which values or key order differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = [(*path, key) for key in old.keys() ^ new.keys()]
        if [key for key in old if key in new] != [key for key in new if key in old]:
            found.append((*path, "(order)"))
        return found + [place for key in old if key in new for place in differences(old[key], new[key], (*path, key))]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            place for at, pair in enumerate(zip(old, new, strict=True)) for place in differences(*pair, (*path, at))
        ]
    return [] if old == new else [path]


def chat_call(call_id, name="lookup", arguments='{"query": "INV-4471"}'):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chat_tools(*names, schema=SCHEMA):
    return [
        {"function": {"parameters": schema, "description": "Finds things.", "name": n}, "type": "function"}
        for n in names
    ]


def exchange(api, **fields):
    """One recorded call, made after `lookup` has answered. Its keys are in no usual order."""
    if api == "openai-chat":
        history = [
            {"content": SYSTEM, "role": "system"},
            {"content": QUESTION, "role": "user"},
            {"tool_calls": [chat_call("call_1")], "role": "assistant", "content": None},
            {"content": RESULT, "role": "tool", "tool_call_id": "call_1", "name": "lookup"},
        ]
        request = {"tools": chat_tools("lookup", "search"), "messages": history, "seed": 7, "store": False}
        response = {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": "Paid."}}]}
    elif api == "openai-responses":
        history = [
            {"content": QUESTION, "role": "user"},
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
            {"name": "lookup", "type": "function_call", "id": "fc_1", "call_id": "call_1", "arguments": "{}"},
            {"output": RESULT, "type": "function_call_output", "call_id": "call_1"},
        ]
        tools = [{**tool["function"], "type": "function"} for tool in chat_tools("lookup", "search")]
        request = {"tools": tools, "input": history, "instructions": SYSTEM, "store": False}
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Paid."}]}
        response = {"object": "response", "output": [said]}
    else:
        result = {"content": [{"type": "text", "text": RESULT}], "type": "tool_result", "tool_use_id": "call_1"}
        history = [
            {"content": QUESTION, "role": "user"},
            {"role": "assistant", "content": [{"input": {}, "type": "tool_use", "id": "call_1", "name": "lookup"}]},
            {"role": "user", "content": [result]},
        ]
        tools = [{"input_schema": SCHEMA, "description": "Finds things.", "name": n} for n in ("lookup", "search")]
        request = {"tools": tools, "messages": history, "system": SYSTEM, "max_tokens": 300}
        response = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Paid."}]}
    return {"request": request | {"model": MODELS[api]} | fields, "response": response}


def conversation(*messages, tools=("lookup",), **fields):
    """A message list in the Chat Completions shape, ending in a reply."""
    history = [{"role": "user", "content": QUESTION}, *messages, {"role": "assistant", "content": "Paid."}]
    return {"model": "gpt-4.1", "messages": history, "tools": chat_tools(*tools), **fields}


def calling(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def answering(call_id, content=RESULT, **fields):
    return {"role": "tool", "tool_call_id": call_id, "content": content, **fields}
