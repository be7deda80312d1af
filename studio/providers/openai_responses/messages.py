"""Writes input items for OpenAI Responses."""

from collections.abc import Iterator
from itertools import groupby

from importers.values import as_dict, as_list, dig, without
from storage.model import Json, JsonObject, Media, Part, Text, ToolCall, ToolResult
from studio.providers.blocks import address, content_of, is_image, patched_content, result_content, with_text
from studio.providers.draft import Draft, Turn

_INPUT_BLOCKS = ("input_text", "input_image", "input_file", "input_audio")


def native(raw: Json, exact: bool) -> Json:
    """The item as this API takes it, or None if it has to be written afresh."""
    if isinstance(raw, str):
        return raw
    item = as_dict(raw)
    match item.get("type") or "message":
        case "message":
            role, content = item.get("role"), item.get("content")
            allowed = ("output_text", "refusal") if role == "assistant" else _INPUT_BLOCKS
            valid = role in ("system", "developer", "user", "assistant") and (
                isinstance(content, str)
                or (as_list(content) and all(dig(b, "type") in allowed for b in as_list(content)))
            )
        case "function_call":
            valid = isinstance(item.get("arguments"), str)
        case "function_call_output" | "custom_tool_call_output":
            output = item.get("output")
            valid = isinstance(output, str) or (
                as_list(output) and all(dig(b, "type") in _INPUT_BLOCKS for b in as_list(output))
            )
        case _:
            valid = True
    # An SDK's dump of an output item has a null for every field that was not set, and the API refuses some.
    return None if not valid else item if exact else {key: value for key, value in item.items() if value is not None}


def write(draft: Draft) -> list[Json]:
    items: list[Json] = []
    call_types: dict[str, str] = {}
    for turn in draft.turns:
        if turn.raw is None:
            items += _written(turn, call_types)
        else:
            items.append(turn.raw if turn.untouched else _patched(turn))
            call_types.update({call.id: turn.raw["type"] for _, call in turn.each(ToolCall)})
    return items


def _block(part: Text | Media) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if is_image(part):
        return {"type": "input_image", "image_url": address(part), "detail": "auto"}
    return {"type": "input_file", "filename": "document.pdf", "file_data": address(part)}


def _written(turn: Turn, call_types: dict[str, str]) -> Iterator[JsonObject]:
    for kind, group in groupby(turn.kept, lambda part: Text if isinstance(part, Media) else type(part)):
        parts = list(group)
        if kind is Text and turn.role == "assistant":
            # Some local servers refuse an assistant message in the short form.
            texts = [{"type": "output_text", "text": p.text, "annotations": []} for p in parts if isinstance(p, Text)]
            yield {"type": "message", "role": "assistant", "content": texts}
        elif kind is Text:
            yield {"role": "user" if turn.role == "tool" else turn.role, "content": content_of(parts, _block)}
        for part in parts:
            if isinstance(part, ToolCall):
                yield {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
            elif isinstance(part, ToolResult):
                yield {
                    "type": f"{call_types.get(part.call_id, 'function_call')}_output",
                    "call_id": part.call_id,
                    "output": content_of([Text(part.text), *part.attachments], _block),
                }


def _patched(turn: Turn) -> Json:
    raw = turn.raw
    match turn.recorded[0], turn.parts[0]:
        case _, Text(text) if isinstance(raw, str):
            return text
        case ToolCall() as old, ToolCall() as call:
            return raw | {"call_id": call.id} | ({"name": call.name} if call.name != old.name else {})
        case ToolResult() as old, ToolResult() as new:
            output = result_content(raw.get("output"), old, new, "input_text")
            return raw | {"call_id": new.call_id, "output": output} | ({"name": new.name} if old.name else {})
    return raw | {"content": patched_content(raw["content"], turn.pairs(), _patched_block)}


def _patched_block(block: Json, old: Part, new: Part) -> Json:
    # Annotations point at places in the old text.
    return with_text(without(block, "logprobs") | _no_annotations(block), new.text) if isinstance(new, Text) else block


def _no_annotations(block: JsonObject) -> JsonObject:
    return {"annotations": []} if block.get("annotations") else {}
