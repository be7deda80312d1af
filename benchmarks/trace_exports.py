"""Times the import of trace exports in the shapes that exporters write, optionally beside another release."""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

from benchmarks import workloads
from benchmarks.intake import time_import
from tests import otlp
from tests.studio.intake import logs

BATCH = 512  # spans in a line, as the SDK's batch processor sends them
RESOURCE = {"service.name": "support-agent", "telemetry.sdk.language": "python", "telemetry.sdk.version": "1.38.0"}
WINDOW = 8  # messages that each call of a long trace is sent


def short_runs():
    return (otlp.lookups(number, 1 + number % 4) for number in count(1))


def full_runs(base):
    return (run["traj"] for run in workloads.copies(base, sys.maxsize))


def with_bodies(trace, messages, tools=()):
    """The request and the response, whole."""
    for at, call in enumerate(logs.pairs(messages, f"run{trace}"), 2):
        request = call["request"] | ({"tools": tools} if tools else {})
        bodies = {"input.value": json.dumps(request), "output.value": json.dumps(call["response"])}
        yield otlp.span(trace, at, {"openinference.span.kind": "LLM", **bodies}, name="ChatCompletion")
    yield otlp.span(trace, 1, {"openinference.span.kind": "AGENT"}, name="agent", seconds=len(messages))


def _in_parts(message):
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "text", "content": message["content"]}] if message.get("content") else []
    parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()]
    return {"role": message["role"], "parts": parts}


def genai(trace, messages, window=sys.maxsize):
    """By OpenTelemetry's GenAI conventions."""
    written = list(map(_in_parts, messages))
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            fields = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "openai",
                "gen_ai.request.model": "gpt-4o",
                "gen_ai.response.id": f"chatcmpl-{trace}-{at}",
                "gen_ai.response.finish_reasons": ["stop"],
                "gen_ai.usage.input_tokens": 100 + at,
                "gen_ai.usage.output_tokens": 10,
                "gen_ai.input.messages": json.dumps([written[0], *written[max(1, at - window) : at]]),
                "gen_ai.output.messages": json.dumps([written[at] | {"finish_reason": "stop"}]),
            }
            yield otlp.span(trace, at + 2, fields, name="chat gpt-4o")
        elif message["role"] == "tool":
            called = messages[at - 1]["tool_calls"][0]["function"]
            fields = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": called["name"],
                "gen_ai.tool.call.id": message["tool_call_id"],
                "gen_ai.tool.call.arguments": called["arguments"],
                "gen_ai.tool.call.result": message["content"],
            }
            yield otlp.span(trace, at + 2, fields, name=f"execute_tool {called['name']}")
    root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    yield otlp.span(trace, 1, root, name="invoke_agent support", seconds=len(messages) + 2)


def among_other_spans(trace, messages):
    """Four spans in five are a service's own: requests, queries and a framework's steps."""
    own = otlp.run_spans(trace, messages)
    for number in range(4 * len(own)):
        name, fields = [
            ("POST", {"http.request.method": "POST", "url.full": f"https://orders.example/{trace}/{number}"}),
            ("SELECT", {"db.system": "postgresql", "db.statement": "SELECT * FROM orders WHERE id = $1"}),
            ("route", {"openinference.span.kind": "CHAIN", "input.value": json.dumps(messages[:2])}),
        ][number % 3]
        yield otlp.span(trace, 1000 + number, fields | {"server.port": 443, "thread.id": number}, name=name)
    yield from own


def spans(write, runs):
    return chain.from_iterable(write(trace, messages) for trace, messages in enumerate(runs, 1))


def as_lines(found):
    """As the collector's file exporter writes them."""
    return (otlp.request(batch, RESOURCE) for batch in iter(lambda: list(islice(found, BATCH)), []))


def as_one_document(found):
    return [otlp.request(list(found), RESOURCE)]


def as_phoenix_rows(found):
    """As Phoenix's dataframe of spans is saved: a column for each attribute, and messages as lists."""
    for span in found:
        row = {"name": span["name"], "parent_id": span["parentSpanId"] or None, "status_code": "OK", "events": []}
        row |= {f"{end}_time": logs.iso(int(span[f"{end}TimeUnixNano"]) / 1e9 - logs.START) for end in ("start", "end")}
        row |= {"context.span_id": span["spanId"], "context.trace_id": span["traceId"]}
        for pair in span["attributes"]:
            [(kind, value)] = pair["value"].items()
            if "_messages." in pair["key"]:
                _, side, index, field = pair["key"].split(".", 3)
                listed = row.setdefault(f"attributes.llm.{side}", [])
                listed += [{}] * (int(index) == len(listed))
                listed[-1][field] = value
            else:
                row[f"attributes.{pair['key']}"] = int(value) if kind == "intValue" else value
        yield row | {"span_kind": row["attributes.openinference.span.kind"]}


def exports(base, tools, size):
    """By name, the records of each file."""

    def some(write, runs):
        return islice(spans(write, runs), size)

    long_runs = (otlp.lookups(number, 1000) for number in count(1))
    return {
        "short": as_lines(some(otlp.run_spans, short_runs())),
        "genai": as_one_document(some(genai, short_runs())),
        "phoenix": as_phoenix_rows(some(otlp.run_spans, short_runs())),
        "service": as_lines(some(among_other_spans, short_runs())),
        "long": as_lines(some(partial(genai, window=WINDOW), long_runs)),
        "flattened": as_lines(some(partial(otlp.run_spans, tools=tools), full_runs(base))),
        "genai-full": as_lines(some(genai, full_runs(base))),
        "bodies": as_lines(some(partial(with_bodies, tools=tools), full_runs(base))),
    }


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.trace_exports", description=__doc__)
    parser.add_argument("shapes", nargs="*", help="the names of the files to time, if not all")
    parser.add_argument("--file", type=Path, help="a tau-bench file to copy runs from")
    parser.add_argument("--tools", type=Path, help="the tools that its calls offer")
    parser.add_argument("--beside", metavar="PYTHON", help="the interpreter of another release's environment")
    parser.add_argument("--spans", type=int, default=50_000)
    parser.add_argument("--repeat", type=int, default=1)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    base = json.loads(options.file.read_bytes()) if options.file else list(workloads.synthetic_runs())
    pythons = {"this": sys.executable} | ({"the other": options.beside} if options.beside else {})
    files = exports(base, json.loads(options.tools.read_bytes()) if options.tools else [], options.spans)
    for shape in options.shapes or files:
        with tempfile.TemporaryDirectory() as folder:
            time_import(shape, workloads.write(Path(folder, "spans.json"), files[shape]), pythons, options.repeat)


if __name__ == "__main__":
    main()
