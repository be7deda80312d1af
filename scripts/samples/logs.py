"""Writes a script as the requests and responses that each provider's API would have carried."""

import json
import string
from datetime import timedelta

from scripts.samples.interface import SYSTEM
from studio.analysis.costs.tokens import count


def _id(rng, prefix):
    return prefix + "".join(rng.choices(string.ascii_letters + string.digits, k=24))


class Chat:
    name, url, model = "openai-chat", "https://api.openai.com/v1/chat/completions", "gpt-5.4-mini"
    call_prefix, limit_key = "call_", "max_completion_tokens"
    scale, tools_framing, call_framing = 1.0, -146, 13

    def request(self, model, tools, history):
        return {
            "model": model,
            "messages": [{"role": "system", "content": SYSTEM}, *history],
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "reasoning_effort": "none",
            "temperature": 0.7,
        }

    def reply(self, rng, turn, ids):
        message = {"role": "assistant", "content": turn.text or None}
        calls = [
            {"id": id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
            for id, call in zip(ids, turn.calls, strict=True)
        ]
        return [message | ({"tool_calls": calls} if calls else {})]

    def results(self, calls):
        return [{"role": "tool", "tool_call_id": id, "content": call.text} for id, call in calls]

    def response(self, rng, model, now, turn, reply, read, written):
        reason = "length" if turn.cut else "tool_calls" if turn.calls else "stop"
        return {
            "id": _id(rng, "chatcmpl-"),
            "object": "chat.completion",
            "created": int(now.timestamp()),
            "model": model,
            "choices": [{"index": 0, "message": reply[0], "finish_reason": reason}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }


class Responses:
    name, url, model = "openai-responses", "https://api.openai.com/v1/responses", "gpt-5.4"
    call_prefix, limit_key = "call_", "max_output_tokens"
    scale, tools_framing, call_framing = 1.0, -228, 13

    def request(self, model, tools, history):
        tools = [{"type": "function", **tool, "strict": False} for tool in tools]
        return {"model": model, "instructions": SYSTEM, "input": history, "tools": tools, "store": False}

    def reply(self, rng, turn, ids):
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        status = "incomplete" if turn.cut else "completed"
        said = {"type": "message", "id": _id(rng, "msg_"), "role": "assistant", "status": status, "content": content}
        return [said] * bool(turn.text) + [
            {"type": "function_call", "call_id": id, "name": call.name, "arguments": json.dumps(call.arguments)}
            for id, call in zip(ids, turn.calls, strict=True)
        ]

    def results(self, calls):
        return [{"type": "function_call_output", "call_id": id, "output": call.text} for id, call in calls]

    def response(self, rng, model, now, turn, reply, read, written):
        return {
            "id": _id(rng, "resp_"),
            "object": "response",
            "created_at": int(now.timestamp()),
            "status": "incomplete" if turn.cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if turn.cut else None,
            "model": model,
            "output": reply,
            "usage": {"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
        }


class Anthropic:
    name, url, model = "anthropic", "https://api.anthropic.com/v1/messages", "claude-sonnet-4-6"
    call_prefix, limit_key = "toolu_", "max_tokens"
    scale, tools_framing, call_framing = 1.1, 699, 50

    def request(self, model, tools, history):
        tools = [{"name": t["name"], "description": t["description"], "input_schema": t["parameters"]} for t in tools]
        return {"model": model, "max_tokens": 1024, "system": SYSTEM, "tools": tools, "messages": history}

    def reply(self, rng, turn, ids):
        calls = [
            {"type": "tool_use", "id": id, "name": call.name, "input": call.arguments}
            for id, call in zip(ids, turn.calls, strict=True)
        ]
        return [{"role": "assistant", "content": [{"type": "text", "text": turn.text}] * bool(turn.text) + calls}]

    def results(self, calls):
        blocks = [
            {"type": "tool_result", "tool_use_id": id, "content": call.text, "is_error": call.failed}
            for id, call in calls
        ]
        return [{"role": "user", "content": blocks}] * bool(blocks)

    def response(self, rng, model, now, turn, reply, read, written):
        return {
            "id": _id(rng, "msg_"),
            "type": "message",
            "model": model,
            **reply[0],
            "stop_reason": "max_tokens" if turn.cut else "tool_use" if turn.calls else "end_turn",
            "usage": {"input_tokens": read, "output_tokens": written},
        }


def records(script, api, model, tools, now, labels):
    """One record for each model call. Usage is counted from the text, plus the provider's usual framing."""
    rng, history = script.rng, []

    def tokens(*texts):
        return round(api.scale * sum(map(count, texts)))

    def record(seconds, status, request, response):
        timing = {"timestamp": now.isoformat(timespec="seconds"), "duration_ms": round(seconds * 1000)}
        return {**labels, **timing, "url": api.url, "status": status, "request": request, "response": response}

    read = tokens(SYSTEM, *(json.dumps(tool, separators=(",", ":")) for tool in tools)) + api.tools_framing
    for turn in script.turns:
        if turn.role == "user":
            now += timedelta(seconds=rng.uniform(6, 45))
            history.append({"role": "user", "content": turn.text})
            read += 4 + tokens(turn.text)
            continue
        written = 4 + tokens(turn.text)
        written += sum(api.call_framing + tokens(call.name, json.dumps(call.arguments)) for call in turn.calls)
        request = api.request(model, tools, list(history)) | ({api.limit_key: written} if turn.cut else {})
        if turn.overloaded:
            yield record(0.3, 503, request, {"error": {"type": "server_error", "message": "The server is overloaded."}})
            now += timedelta(seconds=2)
        ids = [_id(rng, api.call_prefix) for _ in turn.calls]
        reply = api.reply(rng, turn, ids)
        seconds = rng.uniform(0.4, 1.1) + written / 70 + read / 30_000
        yield record(seconds, 200, request, api.response(rng, model, now, turn, reply, read, written))
        history += reply + api.results(zip(ids, turn.calls, strict=True))
        read += written + sum(4 + tokens(call.text) for call in turn.calls)
        now += timedelta(seconds=seconds + rng.uniform(0.2, 1.5) + 30 * any("timed out" in c.text for c in turn.calls))
