"""Bedrock ConverseStream events."""

from importers.values import as_count, as_dict, as_list, as_text, dig, without
from importers.wire.streams.pieces import Pieces, arguments_from
from storage.model import JsonObject


def assemble(events: list[JsonObject]) -> tuple[JsonObject, bool]:
    body: JsonObject = {}
    blocks: dict[int | None, JsonObject] = {}
    pieces = Pieces()
    for event in events:
        # "p" is padding.
        body |= without(as_dict(event.get("messageStop") or event.get("metadata")), "p")
        if change := as_dict(event.get("contentBlockStart") or event.get("contentBlockDelta")):
            block = blocks.setdefault(as_count(change.get("contentBlockIndex")), {})
            block |= {kind: dict(as_dict(fields)) for kind, fields in as_dict(change.get("start")).items()}
            _add(block, as_dict(change.get("delta")), pieces)
    pieces.write()
    for call in filter(None, (block.get("toolUse") for block in blocks.values())):
        call["input"] = arguments_from(as_text(call.get("input")))
    message = {"role": "assistant", "content": [block for block in blocks.values() if block]}
    return {"output": {"message": message}, **body}, "stopReason" in body


def _add(block: JsonObject, delta: JsonObject, pieces: Pieces) -> None:
    for kind, value in delta.items():
        if kind == "text":
            pieces.add(block, kind, value)
        elif kind == "toolUse":
            pieces.add(block.setdefault(kind, {}), "input", dig(value, "input"))
        elif kind == "toolResult":
            block.setdefault(kind, {}).setdefault("content", []).extend(as_list(value))
        elif kind == "reasoningContent" and not dig(value, "redactedContent"):
            for key, piece in as_dict(value).items():
                pieces.add(block.setdefault(kind, {}).setdefault("reasoningText", {}), key, piece)
        else:
            block[kind] = value
