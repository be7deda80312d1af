"""A synthetic agent that starts in milliseconds: it books a date on any of the three APIs, and passes if it is ISO.

Its first argument is the API, and the others are quirks.
"""

import http.client
import json
import os
import sys
import time

api, *quirks = sys.argv[1:]
TOOLS = {"look_up": "Finds the customer.", "book": "Books a date."}
SCHEMA = {"type": "object", "properties": {"value": {"type": "string"}}}
PROMPT = f"You book visits. The time is {time.time_ns()}."


def post(path, body, may_fail=False):
    connection = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    headers = {"authorization": "Bearer dummy-key-12345", "anthropic-version": "2023-06-01"}
    connection.request("POST", path, json.dumps(body), headers)
    answer = json.load(connection.getresponse())
    return sys.exit(f"The API refused: {answer['error']}") if answer.get("error") and not may_fail else answer


def chat(history, _):
    tools = [
        {"type": "function", "function": {"name": name, "description": text, "parameters": SCHEMA}}
        for name, text in TOOLS.items()
    ]
    messages = [{"role": "system", "content": PROMPT}, *history]
    body = {"model": "gpt-4o", "messages": messages, "tools": tools}
    if "overflows" in quirks and len(history) == 3:
        too_long = body | {"messages": [*messages, {"role": "user", "content": "All my notes."}]}
        assert post("/v1/chat/completions", too_long, may_fail=True)["error"]["code"] == "context_length_exceeded"
    if "retries" in quirks:
        post("/v1/chat/completions", body, may_fail=True)
    answer = post("/v1/chat/completions", body)
    history.append(message := answer["choices"][0]["message"])
    for call in message.get("tool_calls", []):
        result = run(call["function"]["name"], json.loads(call["function"]["arguments"]))
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return message.get("tool_calls")


def responses(history, held):
    """It leaves its history on the server."""
    tools = [
        {"type": "function", "name": name, "description": text, "parameters": SCHEMA, "strict": False}
        for name, text in TOOLS.items()
    ]
    answer = post("/v1/responses", {"model": "gpt-4o", "instructions": PROMPT, "input": history, "tools": tools} | held)
    held["previous_response_id"] = answer["id"]
    history[:] = [
        {"type": "function_call_output", "call_id": c["call_id"], "output": run(c["name"], json.loads(c["arguments"]))}
        for c in answer["output"]
        if c["type"] == "function_call"
    ]
    return history


def anthropic(history, _):
    tools = [{"name": name, "description": text, "input_schema": SCHEMA} for name, text in TOOLS.items()]
    body = {"model": "claude-sonnet-4-5", "max_tokens": 500, "system": PROMPT, "messages": history, "tools": tools}
    content = post("/v1/messages", body)["content"]
    results = [
        {"type": "tool_result", "tool_use_id": block["id"], "content": run(block["name"], block["input"])}
        for block in content
        if block["type"] == "tool_use"
    ]
    history += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    return results


def run(name, arguments):
    if "delegates" in quirks:
        post("/v1/chat/completions", {"model": "gpt-4o", "messages": [{"role": "user", "content": "Help."}]}, True)
    if name == "book" and ("embeds" in quirks or "may embed" in quirks):
        post("/v1/embeddings", {"model": "small", "input": "A booking."}, may_fail="may embed" in quirks)
    print(f"ran {name} {arguments['value']}", flush=True)
    if "guards" in quirks:
        post("/v1/chat/completions", {"model": "gpt-4o", "messages": [{"role": "user", "content": f"Is {name} safe?"}]})
    if name == "book":
        booked.append(arguments["value"])
    if name == "book" and "hangs" in quirks:
        time.sleep(600)
    return f"Done as request {time.time_ns()}." if name in TOOLS else f"There is no tool {name}."


booked, held = [], {}
history = [{"role": "user", "content": os.environ.get("STUDIO_PROMPT", "Book Ada for the third of May.")}]
while {"openai-chat": chat, "openai-responses": responses, "anthropic": anthropic}[api](history, held):
    if "quits" in quirks:
        sys.exit(0)
    if "interjects" in quirks:
        history.append({"role": "user", "content": "Hurry."})
print("my key is dummy-key-12345" if "leaks" in quirks else f"booked {booked}")
sys.exit(booked != ["2027-05-03"])
