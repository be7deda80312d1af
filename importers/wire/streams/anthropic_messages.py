"""Anthropic Messages events."""

from importers.values import as_count, as_dict, as_list, without
from importers.wire.streams.pieces import Pieces, arguments_from
from storage.model import JsonObject


def assemble(events: list[JsonObject]) -> tuple[JsonObject, bool]:
    body: JsonObject = {"type": "message", "role": "assistant"}
    blocks: dict[int | None, JsonObject] = {}
    pieces, complete = Pieces(), False
    for event in events:
        index, delta = as_count(event.get("index")), as_dict(event.get("delta"))
        match event.get("type"):
            case "message_start":
                body |= as_dict(event.get("message"))
            case "content_block_start":
                blocks[index] = dict(as_dict(event.get("content_block")))
            case "content_block_delta":
                block = blocks.setdefault(index, {"type": "text"})
                for key, value in without(delta, "type").items():
                    if key == "citation":
                        block["citations"] = [*as_list(block.get("citations")), value]
                    elif isinstance(value, str):
                        pieces.add(block, key, value)
            case "message_delta":
                # Its counts are totals, which replace those of `message_start`.
                counts = {key: value for key, value in as_dict(event.get("usage")).items() if value is not None}
                body |= {**delta, **without(event, "type", "delta"), "usage": as_dict(body.get("usage")) | counts}
                complete = complete or bool(delta.get("stop_reason"))
            case "message_stop":
                complete = True
    pieces.write()
    for block in blocks.values():
        if "partial_json" in block:
            block["input"] = arguments_from(block.pop("partial_json")) or block.get("input") or {}
    return {**body, "content": [*as_list(body.get("content")), *blocks.values()]}, complete
