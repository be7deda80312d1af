"""Tool results as their own spans record them, for those that no later request holds."""

from collections import defaultdict
from collections.abc import Iterable

from importers import neutral
from importers.containers.cells import structure
from importers.sources import dialects, langchain_messages
from importers.sources.tracers.calls import Call
from importers.sources.tracers.payloads import INPUT_KEYS, OUTPUT_KEYS
from importers.sources.tracers.spans import CALL_ID, Span
from importers.values import as_dict, as_list, as_text, dig, parsed
from storage.model import Api, Json, ToolCall

_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_ID_KEYS = (CALL_ID, "gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool_call_id", "tool.id")
_ARGUMENT_KEYS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args"),
    *("tool_arguments", *INPUT_KEYS),
)
_RESULT_KEYS = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "ai.toolCall.result", "tool_response")
RECORDED_KEYS = frozenset((*_ARGUMENT_KEYS, *_RESULT_KEYS, *OUTPUT_KEYS))
_RECENT = 100


def _output(span: Span) -> Json:
    output = span.first(*_RESULT_KEYS, *OUTPUT_KEYS)
    for event in span.events if output is None else ():
        if event.get("event.name") == "gen_ai.choice":
            blocks = as_list(parsed(event.get("message")))
            return "\n".join(as_text(dig(block, "text") or block) for block in blocks) or event.get("message")
    inner = parsed(output)
    if isinstance(inner, str):
        return inner
    if as_dict(inner).keys() == {"output"}:
        output = inner = inner["output"]
    return chat["content"] if (chat := langchain_messages.to_chat(inner)) else output


def _as_result(api: Api, call: ToolCall, output: Json, failed: bool) -> Json:
    text = as_text(output)
    if api == "openai-responses":
        return {"type": "function_call_output", "call_id": call.id, "output": text}
    if api == "anthropic":
        block = {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}
        return {"role": "user", "content": [block]}
    if api == "bedrock":
        block = {"toolUseId": call.id, "content": [{"text": text}], "status": "error" if failed else "success"}
        return {"role": "user", "content": [{"toolResult": block}]}
    if api == "gemini":
        response = {"error": text} if failed else as_dict(parsed(output)) or {"result": output}
        return {
            "role": "user",
            "parts": [{"functionResponse": {"id": call.id, "name": call.name, "response": response}}],
        }
    return neutral.result(call.id, output, call.name, failed or None)


def _name(span: Span) -> str:
    return as_text(span.first(*_NAME_KEYS)) or span.name


def call_of(span: Span) -> ToolCall | None:
    """The call that a tool span answers, if it holds its arguments."""
    arguments = span.first(*_ARGUMENT_KEYS)
    fields = {"id": span.first(*_ID_KEYS) or span.id, "name": _name(span), "arguments": arguments}
    return None if arguments is None else dialects.call_part(fields)


def by_call(calls: list[Call], tool_spans: Iterable[Span]) -> dict[Call, dict[int, Json]]:
    """For each model call, the result of its nth tool call. Spans often lack the id, so name and time decide."""
    found: dict[Call, dict[int, Json]] = defaultdict(dict)
    waiting: dict[str, list[tuple[Call, int, ToolCall]]] = defaultdict(list)
    upcoming = calls[::-1]
    for span in tool_spans:
        while upcoming and (upcoming[-1].span.start or 0) <= (span.start or float("inf")):
            call = upcoming.pop()
            for position, made in enumerate(call.made):
                waiting[made.name].append((call, position, made))
        output = _output(span)
        candidates = waiting[_name(span)]
        if not candidates or (output is None and span.error is None):
            continue
        call, position, made = candidates.pop(_likeliest(candidates, span) if len(candidates) > 1 else 0)
        found[call][position] = _as_result(call.api, made, span.error if output is None else output, bool(span.error))
    return found


def _likeliest(candidates: list[tuple[Call, int, ToolCall]], span: Span) -> int:
    call_id, written = span.first(*_ID_KEYS), span.first(*_ARGUMENT_KEYS)
    written = dig(written, "input") if as_dict(written).keys() == {"input"} else written
    arguments = structure(written) if isinstance(written, str) else written
    ranked = [
        (made.id == call_id, parsed(made.arguments) == arguments, call.span.start or 0, -position, -back)
        for back, (call, position, made) in enumerate(reversed(candidates[-_RECENT:]), 1)
    ]
    return max(ranked)[-1]
