"""One synthetic conversation in each provider's shape, whole and streamed, and a loopback upstream."""

import json
import struct
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

SYSTEM, QUESTION, RESULT, ANSWER = "A synthetic shop agent.", "Where is A100?", "shipped", "It has shipped."
ARGUMENTS = {"order_id": "A100"}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOL = {"name": "get_order", "description": "Finds an order."}
_CALL = {"name": "get_order", "arguments": json.dumps(ARGUMENTS)}

URLS = {
    "openai-chat": "https://api.example.com/v1/chat/completions",
    "openai-responses": "https://api.example.com/v1/responses",
    "anthropic": "https://api.example.com/v1/messages",
    "gemini": "https://api.example.com/v1beta/models/gemini-2.5-flash:generateContent",
    "bedrock": "https://api.example.com/model/us.amazon.nova-lite-v1%3A0/converse",
}
APIS = list(URLS)
MESSAGES = {
    "openai-chat": [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": _CALL}]},
        {"role": "tool", "tool_call_id": "c1", "content": RESULT},
        {"role": "assistant", "content": ANSWER},
    ],
    "openai-responses": [
        {"role": "user", "content": QUESTION},
        {"type": "function_call", "call_id": "c1", **_CALL},
        {"type": "function_call_output", "call_id": "c1", "output": RESULT},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
    ],
    "anthropic": [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "get_order", "input": ARGUMENTS}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}]},
        {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": QUESTION}]},
        {"role": "model", "parts": [{"functionCall": {"name": "get_order", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "get_order", "response": {"output": RESULT}}}]},
        {"role": "model", "parts": [{"text": ANSWER}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": QUESTION}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "get_order", "input": ARGUMENTS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": RESULT}]}}]},
        {"role": "assistant", "content": [{"text": ANSWER}]},
    ],
}


def request(api, length):
    """The body that holds the first `length` messages."""
    history = MESSAGES[api][:length]
    return {
        "openai-chat": {
            "model": "gpt-4o",
            "messages": [{"role": "system", "content": SYSTEM}, *history],
            "tools": [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}],
        },
        "openai-responses": {
            "model": "gpt-4o",
            "instructions": SYSTEM,
            "input": history,
            "tools": [{"type": "function", **TOOL, "parameters": SCHEMA}],
        },
        "anthropic": {
            "model": "claude-sonnet-4-6",
            "max_tokens": 100,
            "system": SYSTEM,
            "messages": history,
            "tools": [{**TOOL, "input_schema": SCHEMA}],
        },
        "gemini": {
            "systemInstruction": {"parts": [{"text": SYSTEM}]},
            "contents": history,
            "tools": [{"functionDeclarations": [{**TOOL, "parameters": SCHEMA}]}],
        },
        "bedrock": {
            "system": [{"text": SYSTEM}],
            "messages": history,
            "toolConfig": {"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}]},
        },
    }[api]


def response(api, index):
    """The reply that is message `index`. Its input is 100 tokens, 40 of them cached, and its output is 9."""
    message = MESSAGES[api][index]
    return {
        "openai-chat": {
            "id": f"r{index}",
            "object": "chat.completion",
            "model": "gpt-4o",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 40}},
        },
        "openai-responses": {
            "id": f"r{index}",
            "object": "response",
            "model": "gpt-4o",
            "status": "completed",
            "output": [message],
            "usage": {"input_tokens": 100, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 40}},
        },
        "anthropic": {
            "id": f"r{index}",
            "type": "message",
            "model": "claude-sonnet-4-6",
            **message,
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 9},
        },
        "gemini": {
            "candidates": [{"content": message, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 9},
        },
        "bedrock": {
            "output": {"message": message},
            "stopReason": "end_turn",
            "usage": {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 9},
        },
    }[api]


def pairs(api):
    return [{"url": URLS[api], "status": 200, "request": request(api, n), "response": response(api, n)} for n in (1, 3)]


def events(api, index):
    """`response(api, index)` as it is streamed."""
    whole, is_call = response(api, index), index == 1
    text = _CALL["arguments"] if is_call else ANSWER
    pieces = [text[:7], text[7:]]
    if api == "openai-chat":
        opening = [{"index": 0, "id": "c1", "type": "function", "function": {"name": "get_order"}}]
        deltas = [{"role": "assistant", "tool_calls": opening if is_call else None}]
        deltas += [
            {"tool_calls": [{"index": 0, "function": {"arguments": p}}]} if is_call else {"content": p} for p in pieces
        ]
        choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": "stop"}]
        head = {"id": whole["id"], "object": "chat.completion.chunk", "model": "gpt-4o"}
        chunks = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
        return [*chunks, {**head, "choices": [], "usage": whole["usage"]}]
    if api == "openai-responses":
        item = {**whole["output"][0], **({"arguments": ""} if is_call else {"content": []})}
        kind = f"response.{'function_call_arguments' if is_call else 'output_text'}.delta"
        return [
            {"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            *({"type": kind, "output_index": 0, "delta": piece} for piece in pieces),
            {"type": "response.completed", "response": whole},
        ]
    if api == "anthropic":
        start = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
        block = {**whole["content"][0], **({"input": {}} if is_call else {"text": ""})}
        kind, key = ("input_json_delta", "partial_json") if is_call else ("text_delta", "text")
        return [
            {"type": "message_start", "message": start},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: piece}} for piece in pieces),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
            {"type": "message_stop"},
        ]
    if api == "gemini":
        parts = MESSAGES[api][1]["parts"] if is_call else [{"text": piece} for piece in pieces]
        early = {"usageMetadata": {"promptTokenCount": 55}}
        last = {"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}]}
        return [*({"candidates": [{"content": {"parts": [part]}}], **early} for part in parts), whole | last]
    start = {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "c1", "name": "get_order"}}}
    deltas = [{"toolUse": {"input": piece}} if is_call else {"text": piece} for piece in pieces]
    return [
        {"messageStart": {"role": "assistant"}},
        *[{"contentBlockStart": start}] * is_call,
        *({"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}} for delta in deltas),
        {"messageStop": {"stopReason": "end_turn"}},
        {"metadata": {"usage": whole["usage"]}},
    ]


def sse(events):
    named = ((f"event: {event['type']}\n" if "type" in event else "", json.dumps(event)) for event in events)
    return "".join(f"{name}data: {data}\n\n" for name, data in named)


def aws_frames(events):
    stream = b""
    for event in events:
        [(kind, body)] = event.items()
        header = b"\x0b:event-type\x07" + struct.pack(">H", len(kind)) + kind.encode()
        payload = json.dumps(body).encode()
        prelude = struct.pack(">II", 16 + len(header) + len(payload), len(header))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + header + payload
        stream += frame + struct.pack(">I", zlib.crc32(frame))
    return stream


def stream(api, events):
    return aws_frames(events) if api == "bedrock" else sse(events).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=self.body))
        self.server.answer(self)

    do_GET = do_POST

    def start(self, status=200, **headers):
        self.send_response(status)
        for name, value in {"transfer_encoding": "chunked", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def chunk(self, content):
        """An empty chunk ends the response."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def whole(self, content, status=200, **headers):
        self.start(status, **headers)
        self.chunk(content)
        self.chunk(b"")

    def log_message(self, *_):
        pass


def as_provider(handler):
    """Calls the tool, or answers once the request holds its result."""
    api = next(api for api, url in URLS.items() if url.endswith(handler.path.partition("?")[0]))
    index = 3 if RESULT.encode() in handler.body else 1
    if json.loads(handler.body).get("stream"):
        done = b"data: [DONE]\n\n" if api == "openai-chat" else b""
        handler.whole(stream(api, events(api, index)) + done, content_type="text/event-stream")
    else:
        handler.whole(json.dumps(response(api, index)).encode(), content_type="application/json")


@contextmanager
def upstream(answer=as_provider):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.seen, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
