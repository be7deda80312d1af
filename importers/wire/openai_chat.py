"""OpenAI Chat Completions, and the servers that copy it.

Sources with no provider format are written in this shape too, with two additions: `reasoning_content` on
an assistant message and `is_error` on a tool message.
"""

from collections.abc import Iterable
from dataclasses import replace

from importers.values import as_count, as_dict, as_list, as_name, as_text, dig
from importers.wire import billing
from importers.wire.common import (
    OPENAI_TOOL_RULES,
    Decoded,
    Reply,
    function_fields,
    function_spec,
    joined_text,
    known_role,
    media_at,
    tool_result,
    unknown,
)
from storage.model import Json, JsonObject, Media, Part, Reasoning, Text, ToolCall, ToolResult, ToolSpec, Usage

TITLE = "OpenAI Chat Completions"
HISTORY = "messages"
REQUEST_KEYS = frozenset(
    {"model", "messages", "tools", "tool_choice", "functions", "function_call", "parallel_tool_calls"}
    | {"temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "seed", "n", "logit_bias"}
    | {"presence_penalty", "frequency_penalty", "response_format", "reasoning_effort", "verbosity"}
    | {"stream", "stream_options", "store", "user", "service_tier", "web_search_options"}
)
TOOL_RULES = replace(OPENAI_TOOL_RULES, layout="inside function", name_chars=64, max_tools=128)
HEADERS: tuple[str, ...] = ("anthropic-beta",)  # gateways pass it on to Claude
CLIENT_OPTIONS: dict[str, str | None] = {}

_CACHE_READS = ("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens")  # of servers that copy the API


def decode(raw: Json) -> Decoded:
    if not isinstance(raw, dict):
        return "user", (unknown(raw),)
    role = known_role(raw.get("role")) or ("assistant" if raw.get("tool_calls") else "user")
    if role == "tool":
        return role, (_result(raw),)
    parts = content_parts(raw.get("content"))
    if role == "assistant":
        if reasoning := raw.get("reasoning_content") or raw.get("reasoning") or raw.get("thinking"):
            parts.insert(0, Reasoning(as_text(reasoning)))
        if refusal := raw.get("refusal"):
            parts.append(Text(as_text(refusal)))
        if calls := raw.get("tool_calls"):
            parts += [_call(as_dict(call)) for call in as_list(calls)]
        if legacy := raw.get("function_call"):
            parts.append(_call({"function": legacy}))
    return role, tuple(parts)


def _result(raw: JsonObject) -> ToolResult:
    content = raw.get("content")
    has_blocks = isinstance(content, list) and not any(map(_is_data, content))
    name = raw.get("name") or raw.get("tool_name")
    said = content_parts(content) if has_blocks else as_text(content)
    return tool_result(raw.get("tool_call_id"), name, said, raw.get("is_error"))


def _is_data(item: Json) -> bool:
    """A tool's own record, such as a search hit, as opposed to a block of content."""
    return isinstance(item, dict) and "type" not in item and "text" in item and len(item) > 1


def content_parts(content: Json) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)] if content else []
    if isinstance(content, list):
        return [_block(block) for block in content]
    return [Text(text)] if (text := as_text(content)) else []


def _block(block: Json) -> Part:
    match block:
        case str(text) | {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return Text(text)
        case {"text": str(text)} if block.get("type") in ("input_text", "output_text", None):
            return Text(text)
        case {"type": "image_url", "image_url": image}:
            return media_at(dig(image, "url") or image, "image")
        case {"type": "input_audio", "input_audio": dict(audio)}:
            return Media(f"audio/{as_text(audio.get('format'))}", data=as_text(audio.get("data")))
        case {"type": "file", "file": dict(file)}:
            return media_at(file.get("file_data") or file.get("file_id"), "file")
        case {"type": "thinking", "thinking": thinking}:
            return Reasoning(joined_text(content_parts(thinking)))
    return unknown(block)


def _call(call: JsonObject) -> ToolCall:
    call_id = as_text(call.get("id"))
    if custom := as_dict(call.get("custom")):
        return ToolCall(call_id, as_text(custom.get("name")), as_text(custom.get("input")), freeform=True)
    function = as_dict(call.get("function")) or call
    signature = as_text(dig(call, "extra_content", "google", "thought_signature")) if "extra_content" in call else ""
    return ToolCall(call_id, as_text(function.get("name")), as_text(function.get("arguments")), signature=signature)


def from_ollama(body: JsonObject, key: str) -> JsonObject:
    """Its own API differs in the envelope alone. `key` is `message`, or `delta` for a chunk."""
    ending = body.get("done_reason") or ("stop" if body.get("done") else None)
    counts = {"prompt_tokens": body.get("prompt_eval_count"), "completion_tokens": body.get("eval_count")}
    choice = {key: body.get("message"), "finish_reason": ending}
    return {"model": body.get("model"), "choices": [choice], "usage": counts if "eval_count" in body else None}


def reply(response: JsonObject) -> Reply | None:
    if "done" in response and "choices" not in response:
        response = from_ollama(response, "message")
    choice = as_dict(dig(response, "choices", 0))
    if not isinstance(choice.get("message"), dict):
        return None
    counts = usage(response.get("usage") or dig(response, "x_groq", "usage"))
    return Reply(
        [{"role": "assistant", **choice["message"]} if "role" not in choice["message"] else choice["message"]],
        billing.billed(counts, tier=billing.tier(response.get("service_tier"))),
        as_name(response.get("model")),
        as_name(response.get("id")),
        as_name(choice.get("finish_reason")),
    )


def usage(raw: Json) -> Usage | None:
    if not as_dict(raw):
        return None
    details = as_dict(raw.get("prompt_tokens_details"))
    prompt, output = as_count(raw.get("prompt_tokens")), as_count(raw.get("completion_tokens"))
    reasoning = as_count(dig(raw, "completion_tokens_details", "reasoning_tokens")) or 0
    read = details.get("cached_tokens") or next(filter(None, map(raw.get, _CACHE_READS)), None)
    written = details.get("cache_write_tokens") or raw.get("cache_creation_input_tokens")
    if prompt and output is not None:
        spare = (as_count(raw.get("total_tokens")) or 0) - prompt - output
        # xAI counts reasoning apart from the output, and Gemini has it in the total alone.
        if spare > 0 and (spare == reasoning or not (reasoning or written or spare == read)):
            output, reasoning = output + spare, spare
    durations = details.get("cache_creation_token_details") or raw.get("cache_creation")
    written_1h = as_count(dig(durations, "ephemeral_1h_input_tokens")) or 0
    media = {
        "input_audio": details.get("audio_tokens"),
        "output_audio": dig(raw, "completion_tokens_details", "audio_tokens"),
        "output_image": dig(raw, "completion_tokens_details", "image_tokens"),
    }
    return billing.billed(
        Usage(prompt, output, as_count(read) or 0, as_count(written) or 0, written_1h, reasoning),
        charged_usd=billing.charged(raw),
        media_tokens=billing.counted(media),
        tool_uses=billing.counted({"web search": dig(raw, "server_tool_use", "web_search_requests")}),
    )


def system(request: JsonObject) -> str | None:
    return None


def tools(request: JsonObject) -> list[ToolSpec]:
    return [_spec(raw) for raw in as_list(request.get("tools") or request.get("functions"))]


def _spec(raw: Json) -> ToolSpec:
    entry = as_dict(raw)
    if custom := as_dict(entry.get("custom")):
        return ToolSpec(as_text(custom.get("name")), as_text(custom.get("description")), kind="freeform", raw=raw)
    function = as_dict(entry.get("function")) or entry
    if "name" not in function:
        return ToolSpec(as_text(entry.get("type")), kind="provider", raw=raw)
    return function_spec(function, function.get("parameters"), raw)


def declared_tools(raw: Json) -> list[Json]:
    return []


def with_system(request: JsonObject, text: str) -> JsonObject:
    return {**request, HISTORY: [{"role": "system", "content": text}, *as_list(request.get(HISTORY))]}


def with_tools(request: JsonObject, specs: Iterable[ToolSpec]) -> JsonObject:
    entries = [{"type": "function", "function": function_fields(spec, "parameters")} for spec in specs]
    return {**request, "tools": entries}
