"""A loopback stand-in for the three provider APIs that refuses what they refuse.

It shares no code with the product, so that a mistake there is not repeated here.

    with StrictServer(lambda request: call("search", query="x"), delay=0.1) as server:
        Endpoint("anthropic", server.url("anthropic"), model="claude-test")

A script is a function of the `Request`, or a list that is served in order and whose last entry repeats.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.provider_contract import offered_tools, problems, signature

PATHS = {"/v1/chat/completions": "openai-chat", "/v1/responses": "openai-responses", "/v1/messages": "anthropic"}


@dataclass
class Reply:
    text: str | None = None
    calls: list = field(default_factory=list)  # (name, arguments); a string of arguments is sent as it is
    call_fields: dict = field(default_factory=dict)  # added to each call, such as its namespace
    thinking: str | None = None
    usage: tuple | None = None  # (input, output)
    delay: float = 0.0


@dataclass
class Fault:
    """With no status, the connection is closed without an answer."""

    status: int | None = 500
    body: object = None  # bytes or JSON
    headers: dict = field(default_factory=dict)
    delay: float = 0.0


def say(text):
    return Reply(text)


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


@dataclass
class Request:
    api: str
    body: dict
    headers: dict  # names in lower case
    number: int  # from 0, in order of arrival
    problems: list

    @property
    def history(self):
        history = self.body.get("messages", self.body.get("input"))
        return history if isinstance(history, list) else [history]

    @property
    def tools(self):
        """Each offered tool's definition, by name."""
        entries = [tool.get("function", tool) for _, tool in offered_tools(self.body)]
        return {entry.get("name"): entry for entry in entries}


class StrictServer:
    def __init__(self, script=None, delay=0.0):
        self.script = script or [say("Done.")]
        self.delay = delay
        self.requests = []
        self.most_at_once = 0
        self._active = 0
        self._ids = count(1)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def url(self, api="openai-chat"):
        return f"http://127.0.0.1:{self._http.server_port}{'' if api == 'anthropic' else '/v1'}"

    @property
    def refused(self):
        return [problem for request in self.requests for problem in request.problems]

    def answer(self, path, headers, content):
        """Always as a `Fault`, which is any HTTP answer."""
        path, _, query = path.partition("?")
        if azure := re.fullmatch(r"/openai/deployments/[^/]+(/chat/completions)", path):
            if not query.startswith("api-version=") or "api-key" not in headers:
                return Fault(404, _error("Azure needs an api-version and an api-key."))
            path = f"/v1{azure[1]}"
        if path not in PATHS:
            return Fault(404, _error("Unknown path."))
        api = PATHS[path]
        try:
            body = json.loads(content, parse_constant=_refuse)
            json.dumps(body, ensure_ascii=False).encode()
            found = problems(api, body, headers)
        except ValueError:
            body, found = {}, ["The body is not valid JSON."]
        with self._lock:
            self.requests.append(request := Request(api, body, headers, len(self.requests), found))
            self._active += 1
            self.most_at_once = max(self.most_at_once, self._active)
        try:
            if not headers.get("authorization") and not headers.get("x-api-key"):
                return Fault(401, _error("No API key was given."))
            if found:
                return Fault(400, _error(" ".join(found)))
            script = self.script
            step = script(request) if callable(script) else script[min(request.number, len(script) - 1)]
            self._closing.wait(self.delay + step.delay)
            if isinstance(step, Fault):
                return step
            if body.get("stream"):
                return Fault(200, streamed(self._body(request, step)), {"content-type": "text/event-stream"})
            return Fault(200, self._body(request, step))
        finally:
            with self._lock:
                self._active -= 1

    def _body(self, request, reply):
        number, model = next(self._ids), request.body["model"]
        sent, made = reply.usage or (len(json.dumps(request.body)) // 4, 12)
        calls = [(f"call_{number}_{n}", name, arguments) for n, (name, arguments) in enumerate(reply.calls)]
        if request.api == "anthropic":
            signed = signature(request.body, len(request.history))
            content = [{"type": "thinking", "thinking": reply.thinking, "signature": signed}] * bool(reply.thinking)
            content += [{"type": "text", "text": reply.text}] * bool(reply.text)
            content += [
                {"type": "tool_use", "id": i, "name": name, "input": given} | reply.call_fields
                for i, name, given in calls
            ]
            head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": content}
            usage = {"input_tokens": sent, "output_tokens": made}
            return head | {"stop_reason": "tool_use" if calls else "end_turn", "usage": usage}
        calls = [(i, {"name": n, "arguments": a if isinstance(a, str) else json.dumps(a)}) for i, n, a in calls]
        if request.api == "openai-chat":
            message = {"role": "assistant", "content": reply.text, "refusal": None, "annotations": []}
            if calls:
                message["tool_calls"] = [
                    {"id": i, "type": "function", "function": function} | reply.call_fields for i, function in calls
                ]
            choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
            usage = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}
            head = {"id": f"chatcmpl-{number}", "object": "chat.completion", "model": model}
            return head | {"choices": [choice], "usage": usage}
        thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "sealed"}
        text = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output = [thought] * bool(reply.thinking)
        output += [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": text}] * bool(reply.text)
        output += [
            {"type": "function_call", "id": f"fc_{i}", "call_id": i, **function} | reply.call_fields
            for i, function in calls
        ]
        usage = {"input_tokens": sent, "output_tokens": made, "total_tokens": sent + made}
        head = {"id": f"resp_{number}", "object": "response", "status": "completed", "model": model}
        return head | {"output": output, "usage": usage}


def streamed(message):
    """An Anthropic message as server-sent events."""
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            start, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            start = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in start]
        events.append({"type": "content_block_start", "index": index, "content_block": block | start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def _refuse(constant):
    raise ValueError(constant)


def _error(message):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.owner.answer(self.path, headers, content)
        if answer.status is None:
            return
        body = _error(f"HTTP {answer.status}") if answer.body is None else answer.body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            self.send_response(answer.status)
            for name, value in {"content-type": "application/json", **answer.headers}.items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:  # the client gave up waiting
            pass

    def log_message(self, *_):
        pass
