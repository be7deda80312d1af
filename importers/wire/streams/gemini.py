"""Gemini chunks. Each is a small response of its own, and the last one has the true usage."""

from importers.values import as_count, as_dict, as_list, dig, without
from importers.wire.streams.pieces import Pieces
from storage.model import JsonObject


def _set(value: object) -> JsonObject:
    return {key: item for key, item in as_dict(value).items() if item is not None}


def _continues(part: JsonObject, last: JsonObject) -> bool:
    signed = "thoughtSignature" in last or "thought_signature" in last
    return "text" in part and "text" in last and part.get("thought") == last.get("thought") and not signed


def assemble(events: list[JsonObject]) -> tuple[JsonObject, bool]:
    body: JsonObject = {}
    candidates: dict[int, JsonObject] = {}
    pieces = Pieces()
    for event in events:
        body |= without(_set(event), "done")
        for chunk in map(_set, as_list(event.get("candidates"))):
            index = as_count(chunk.get("index")) or 0
            candidate = candidates.setdefault(index, {"content": {"parts": [], "role": "model"}})
            candidate |= without(chunk, "content")
            parts = candidate["content"]["parts"]
            for part in map(_set, as_list(dig(chunk, "content", "parts"))):
                if parts and _continues(part, parts[-1]):
                    pieces.add(parts[-1], "text", part["text"])
                    parts[-1] |= without(part, "text")
                elif part != {"text": ""}:
                    parts.append(part)
    pieces.write()
    finished = all(c.get("finishReason") or c.get("finish_reason") for c in candidates.values())
    return {**body, "candidates": [candidates[index] for index in sorted(candidates)]}, finished
