"""Responses events. The last one repeats the whole reply, so deltas matter only in a stream that was cut off."""

from importers.values import as_count, as_dict, as_text
from importers.wire.streams.pieces import Pieces
from storage.model import JsonObject

_ENDINGS = ("response.completed", "response.incomplete", "response.done")


def assemble(events: list[JsonObject]) -> tuple[JsonObject, bool]:
    body: JsonObject = {}
    items: dict[int | None, JsonObject] = {}
    pieces, complete = Pieces(), False
    for event in events:
        kind, index = as_text(event.get("type")), as_count(event.get("output_index"))
        body = as_dict(event.get("response")) or body
        complete = complete or kind in _ENDINGS
        if kind in ("response.output_item.added", "response.output_item.done"):
            item = dict(as_dict(event.get("item")))
            items[len(items) if index is None and kind.endswith("done") else index] = item
        elif kind == "response.output_text.delta" and index in items:
            items[index]["content"] = items[index].get("content") or [{"type": "output_text", "text": ""}]
            pieces.add(items[index]["content"][-1], "text", event.get("delta"))
        elif kind == "response.function_call_arguments.delta" and index in items:
            pieces.add(items[index], "arguments", event.get("delta"))
    if body.get("output"):
        return body, complete
    # Some servers leave the output out of the last event.
    pieces.write()
    return {**body, "output": [item for index, item in items.items() if index is not None]}, complete
