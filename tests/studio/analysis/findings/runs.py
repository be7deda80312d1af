"""Short synthetic conversations for the rules."""

import json
from itertools import count

from importers import reading
from importers.files import from_bytes
from studio.analysis.findings.running import analyse
from studio.analysis.run import Run
from studio.analysis.settings import AnalysisSettings

_ids = count()


def system(text):
    return [{"role": "system", "content": text}]


def user(text):
    return [{"role": "user", "content": text}]


def say(text):
    return [{"role": "assistant", "content": text}]


def call(tool_name, result="ok", /, **arguments):
    return raw_call(tool_name, json.dumps(arguments), result)


def raw_call(name, arguments, result):
    call_id = f"call_{next(_ids)}"
    made = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    content = result if isinstance(result, str) else json.dumps(result)
    return [
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": call_id, "content": content},
    ]


def each(calls):
    return [message for messages in calls for message in messages]


def together(*calls):
    reply = {"role": "assistant", "content": None, "tool_calls": [made[0]["tool_calls"][0] for made in calls]}
    return [reply, *(made[1] for made in calls)]


def tool(tool_name, description="", /, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": tool_name, "description": description, "parameters": parameters}}


def log_of(messages, tools=(), **fields):
    """Every tool that is called is offered, unless `tools` is None."""
    if tools is None:
        return {"messages": messages, **fields}
    called = [made["function"]["name"] for message in messages for made in message.get("tool_calls", ())]
    offered = {name: tool(name) for name in called} | {spec["function"]["name"]: spec for spec in tools}
    return {"messages": messages, "tools": list(offered.values()), **fields}


def run_from(log):
    [found] = reading.read([from_bytes("log.json", json.dumps(log).encode())], [])
    return Run(found.transcript)


def run_of(messages, tools=(), **fields):
    return run_from(log_of(messages, tools, **fields))


def analysed(run, **settings):
    analysis = analyse(run, AnalysisSettings(**settings))
    assert not [why for why in analysis.unchecked.values() if why.startswith("The rule failed")]
    return analysis


def found(rule, run, tools=(), **settings):
    run = run if isinstance(run, Run) else run_of(run, tools)
    return [finding for finding in analysed(run, **settings).findings if finding.rule == rule]
