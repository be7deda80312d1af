"""Finds a model call's messages and tools, wherever a span's vocabulary puts them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, compress, repeat
from operator import not_

from importers import neutral
from importers.sources import dialects, langchain_messages
from importers.sources.tool_definitions import SCHEMA_KEYS
from importers.sources.tracers.memo import Memo
from importers.sources.tracers.spans import INPUT, OUTPUT, SETTINGS, TOOLS, Span, attributes_under, usage_of
from importers.values import as_dict, as_list, as_name, as_text, dig, parsed, without
from importers.wire import WIRES, streams
from importers.wire.common import Reply
from importers.wire.detect import api_of_messages, api_of_response
from storage.model import Api, Json, JsonObject, Text

INPUT_KEYS = (
    *(INPUT, "input.value", "mlflow.spanInputs", "langfuse.observation.input", "traceloop.entity.input"),
    *("request_data", "gen_ai.input.messages", "ai.prompt.messages", "gcp.vertex.agent.llm_request"),
)
OUTPUT_KEYS = (
    *(OUTPUT, "output.value", "mlflow.spanOutputs", "langfuse.observation.output", "traceloop.entity.output"),
    *("response_data", "gen_ai.output.messages", "gcp.vertex.agent.llm_response", "gen_ai.output"),
)
_SETTINGS_KEYS = (SETTINGS, "invocation_params", "llm.invocation_parameters", "langfuse.observation.model.parameters")
_LANGFUSE_SETTINGS_KEYS = (SETTINGS, "langfuse.observation.model.parameters")
# Langfuse's wrapper logs all of these for every call, with these values for those that the call did not set.
_LANGFUSE_DEFAULTS = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
_TOOLS_KEYS = (TOOLS, "gen_ai.tool.definitions", "mlflow.chat.tools", "ai.prompt.tools", "gen_ai.request.tools")
_UNSET: tuple[Json, ...] = (None, "", [], "[]", {}, "{}", float("inf"), "inf", "Infinity")
# What a tracer writes for a stream or a raw response that it could not read.
_OBJECT_REPR = re.compile(r"<[\w.]+ (object |\[\d{3} ).*>")


@dataclass
class Asked:
    history: list[Json] = field(default_factory=list)
    body: JsonObject = field(default_factory=dict)  # the object that held the history, if there was one
    tools: list[Json] = field(default_factory=list)  # definitions that were listed among the messages
    holes: bool = False


@dataclass
class Answered:
    reply: Reply
    api: Api | None = None
    response: Json = None  # the provider's own body, if the span has it


def _values(span: Span, *keys: str) -> Iterator[Json]:
    return map(span.memo.one, repeat(parsed), filter(None, map(span.attributes.get, keys)))


def _is_definition(message: Json) -> bool:
    """Langfuse lists the tools as messages."""
    content = as_dict(dig(message, "content"))
    defines = "function" in content or ("name" in content and any(key in content for key in SCHEMA_KEYS))
    return defines and message.get("role") == "tool" and not message.get("tool_call_id")


def _asked_in(value: Json, memo: Memo) -> Asked | None:
    body = as_dict(dig(value, "kwargs")) if "args" in as_dict(value) else as_dict(value)
    held = next((parsed(body[key]) for key in ("messages", "contents", "input") if body.get(key)), value)
    if isinstance(dig(held, 0), list):  # LangChain logs a batch of one
        held = held[0]
    if isinstance(held, str) and "input" in body and "model" in body:
        return Asked([held], body)
    if isinstance(held, str) and "contents" in body:
        return Asked([{"role": "user", "parts": [{"text": held}]}], body)
    messages = memo.each(_unwrapped, memo.first_copies(as_list(held) or [held]))
    if not any(dialects.is_any_message(message) or dig(message, "parts") for message in messages[:5]):
        return None
    defining = memo.each(_is_definition, messages)
    tools = [message["content"] for message in compress(messages, defining)]
    return Asked(list(compress(messages, map(not_, defining))), {} if held is value else body, tools)


def _unwrapped(message: Json) -> Json:
    return dialects.unwrapped([message])[0]


def _events(span: Span) -> list[JsonObject]:
    events = span.events + [as_dict(event) for event in as_list(parsed(span.attributes.get("events")))]
    events = [event | as_dict(parsed(event.get(dialects.EVENT_CONTENT))) for event in events]
    return [event for event in events if event.get("content") != "<elided>"]  # Google's mark for capture being off


def _from_event(fields: JsonObject, role: str) -> list[Json]:
    if dig(fields, "content", "parts"):  # Gemini's own, with its own role
        return [fields["content"]]
    blocks = as_list(parsed(fields.get("content")))
    if blocks and all(len(as_dict(block)) == 1 for block in blocks):
        raw = {"role": "assistant" if role == "assistant" else "user", "content": blocks}
        if {"text", "toolUse", "toolResult"} & {key for block in blocks for key in block}:
            return [raw] if role != "system" else [*dialects.from_parts(role, WIRES["bedrock"].decode(raw)[1])]
    return [*dialects.from_flattened(fields, role)]


def _flattened_input(span: Span) -> Asked | None:
    entries = span.listed("llm.input_messages") or span.listed("gen_ai.prompt")
    history: list[Json] = [*chain(*span.memo.each(dialects.from_flattened, filter(None, entries), "user"))]
    for event in () if history else _events(span):
        kind, _, ending = as_text(event.get("event.name")).removeprefix("gen_ai.").partition(".")
        history += _from_event(event, kind) if ending == "message" else ()
    return Asked(history, holes=None in entries) if history else None


def asked(span: Span) -> Asked:
    """The richest account: a whole body or list first, then flattened attributes, then a bare prompt."""
    for value in _values(span, *INPUT_KEYS, "gen_ai.prompt"):
        if found := _asked_in(value, span.memo):
            return found
    if found := _flattened_input(span):
        return found
    for value in _values(span, *INPUT_KEYS, "gen_ai.prompt", "llm.prompts.0.prompt.text"):
        prompt = dig(value, "prompts", 0) or dig(value, "prompt") or value
        if isinstance(prompt, str) and not _is_cut_json(prompt):
            return Asked([neutral.message("user", prompt)])
    return Asked()


def _is_cut_json(value: Json) -> bool:
    return isinstance(value, str) and value.replace(" ", "", 3).startswith(('{"', '[{"', '[[{"'))


def is_cut(span: Span) -> bool:
    """Whether a limit on the length of attributes has left JSON that does not parse."""
    return any(map(_is_cut_json, _values(span, *INPUT_KEYS, *_TOOLS_KEYS)))


def system(span: Span) -> str | None:
    """For a system prompt that is kept apart from the messages."""
    for value in _values(span, "gen_ai.system_instructions", "system_prompt"):
        parts = as_list(value)
        return "\n".join(as_text(dig(p, "content") or dig(p, "text") or p) for p in parts) or as_text(value)
    opening = as_dict(dig(span.listed("llm.input_messages"), 0, "message"))
    return as_text(opening.get("content")) if opening.get("role") == "system" else None


def settings(span: Span) -> JsonObject:
    found = attributes_under(span, "gen_ai.request.")
    for value in _values(span, *reversed(_SETTINGS_KEYS)):
        found |= as_dict(value)
    if found.keys() >= _LANGFUSE_DEFAULTS.keys() and any(span.attributes.get(key) for key in _LANGFUSE_SETTINGS_KEYS):
        found = {key: value for key, value in found.items() if value != _LANGFUSE_DEFAULTS.get(key)}
    return {key: value for key, value in found.items() if value not in _UNSET}


def definitions(span: Span) -> list[Json]:
    """The tools that the span's attributes offer."""
    own = as_dict(parsed(span.attributes.get("model_request_parameters")))
    found = (
        next(filter(None, map(as_list, _values(span, *_TOOLS_KEYS))), None)
        or span.memo.each(dig, span.listed("llm.tools"), "tool", "json_schema")
        or span.listed("llm.request.functions")
        or as_list(own.get("function_tools")) + as_list(own.get("output_tools"))
    )
    return span.memo.each(parsed, filter(None, found))


def _answered_in(value: Json) -> Answered | None:
    if isinstance(value, list) and any(key in as_dict(dig(value, 0)) for key in ("choices", "candidates")):
        value = streams.assemble(value)[0]
    if dig(value, "content", "parts"):  # Google's agent kit keeps one candidate
        value = {"candidates": [without(value, "usage_metadata")], "usage_metadata": value.get("usage_metadata")}
    api = api_of_response(value)
    if api == "anthropic" and (value.get("tool_calls") or api_of_messages([value]) == "openai-responses"):
        api = None  # one message of another API, which only looks like a whole response
    if api and (reply := WIRES[api].reply(value)):
        if not reply.usage or reply.usage.input is None:
            reply = replace(reply, usage=usage_of(value.get("usage_metadata") or value.get("usage")))
        return Answered(reply, api, value)
    generation = dig(value, "generations", 0, 0) or dig(value, "generations", 0)
    message = dig(generation, "message") or dig(value, "message") or dig(value, "output") or value
    if reply := langchain_messages.to_reply(message):
        return Answered(reply, neutral.API)
    if isinstance(dig(generation, "text"), str):
        return Answered(Reply([neutral.assistant(generation["text"])]), neutral.API)
    if "stop_reason" in as_dict(message) and dialects.is_any_message(message):
        said = {key: message[key] for key in ("role", "content", "tool_calls") if key in message}
        about = (as_name(message.get(key)) for key in ("model", "id", "stop_reason"))
        return Answered(Reply([said], usage_of(message.get("usage_metadata") or message.get("usage")), *about))
    items = dialects.unwrapped(as_list(dig(message, "messages")) or as_list(message) or [message])
    if all(map(dialects.is_any_message, items)):
        # Several messages that each came to a stop are alternative choices, not one reply.
        choices = all(item.get("finish_reason") == items[0].get("finish_reason") == "stop" for item in items)
        items = items[:1] if choices else items
        return Answered(Reply(items, stop_reason=as_name(items[-1].get("finish_reason"))))
    if all("toolName" in as_dict(item) or "tool.name" in as_dict(item) for item in items):
        return Answered(Reply([*dialects.from_parts("assistant", map(dialects.call_part, items))]))
    return None


def answered(span: Span) -> Answered | None:
    text, calls = span.attributes.get("ai.response.text"), as_list(parsed(span.attributes.get("ai.response.toolCalls")))
    if text or calls:
        parts = [Text(as_text(text))] * bool(text)
        return Answered(Reply([*dialects.from_parts("assistant", [*parts, *map(dialects.call_part, calls)])]))
    if found := next(filter(None, map(_answered_in, _values(span, *OUTPUT_KEYS, "gen_ai.completion"))), None):
        return found
    entries = list(filter(None, span.listed("llm.output_messages") or span.listed("gen_ai.completion")))
    # A reply that names its role is read as the next request's copy of it will be, and so only once.
    role = "user" if all(dig(entry, "message", "role") == "assistant" for entry in entries) else "assistant"
    if messages := [*chain(*span.memo.each(dialects.from_flattened, entries, role))]:
        return Answered(Reply([*messages], stop_reason=as_name(dig(entries, -1, "finish_reason"))))
    for event in _events(span):
        if event.get("event.name") == "gen_ai.choice":
            message = parsed(event.get("message"))
            fields = message if isinstance(message, dict) else {"content": event.get("message", event.get("content"))}
            return Answered(Reply(_from_event(fields, "assistant"), stop_reason=as_name(event.get("finish_reason"))))
    said = span.first(*OUTPUT_KEYS, "gen_ai.completion", "ai.response.object")
    if said in _UNSET or span.error is not None or _is_cut_json(parsed(said)) or _OBJECT_REPR.fullmatch(as_text(said)):
        return None
    return Answered(Reply([neutral.assistant(as_text(said))]))
