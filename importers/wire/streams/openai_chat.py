"""Chat Completions chunks."""

from importers.values import as_count, as_dict, as_list, as_text, without
from importers.wire.streams.framing import DONE
from importers.wire.streams.pieces import Pieces
from storage.model import Json, JsonObject

_STREAMED_TEXT = ("content", "refusal", "reasoning", "reasoning_content", "thinking")


class _Choice:
    def __init__(self, pieces: Pieces) -> None:
        self.message: JsonObject = {"role": "assistant", "content": None}
        self.finish_reason: Json = None
        self._pieces = pieces
        self._blocks: list[Json] = []
        self._calls: dict[int | None, JsonObject] = {}

    def add(self, delta: JsonObject) -> None:
        for key, value in delta.items():
            if key == "content" and (isinstance(value, list) or (value and self._blocks)):
                self._blocks += value if isinstance(value, list) else [{"type": "text", "text": value}]
            elif not value:
                continue
            elif key in _STREAMED_TEXT:
                self._pieces.add(self.message, key, value)
            elif key == "tool_calls":
                for call in as_list(value):
                    self._add_call(as_dict(call))
            elif key == "function_call":
                self._add_function(self.message.setdefault(key, {}), as_dict(value), "arguments")
            elif isinstance(value, list):
                self.message.setdefault(key, []).extend(value)
            else:
                self.message[key] = value

    def _add_call(self, delta: JsonObject) -> None:
        index, call_id = as_count(delta.get("index")), delta.get("id")
        kind, text_key = ("custom", "input") if delta.get("custom") else ("function", "arguments")
        call, function = self._calls.get(index), as_dict(delta.get(kind))
        # Some servers give every call the same index, or none.
        is_another = call and function.get("name") and (call["id"] not in ("", call_id) if call_id else index is None)
        if call is None or is_another:
            call = self._calls[index] = {"id": "", "type": kind}
            self.message.setdefault("tool_calls", []).append(call)
        call["id"] = call["id"] or call_id or ""
        call.update({key: value for key, value in without(delta, "index", "id", kind).items() if value})
        self._add_function(call.setdefault(kind, {}), function, text_key)

    def _add_function(self, function: JsonObject, delta: JsonObject, text_key: str) -> None:
        known, name = function.get("name", ""), as_text(delta.get("name"))
        function["name"] = name if name.startswith(known) else known + name  # some servers repeat the name
        self._pieces.add(function, text_key, delta.get(text_key))

    def written(self, index: int) -> JsonObject:
        if self._blocks:
            opening = [{"type": "text", "text": self.message["content"]}] if self.message["content"] else []
            self.message["content"] = opening + _merged(self._blocks)
        return {"index": index, "message": self.message, "finish_reason": self.finish_reason}


def _merged(blocks: list[Json]) -> list[Json]:
    """Mistral streams content as blocks, each with a few words of the text or the thinking."""
    merged: list[JsonObject] = []
    pieces = Pieces()
    for block in map(as_dict, blocks):
        kind = block.get("type")
        if kind not in ("text", "thinking") or not merged or merged[-1].get("type") != kind:
            merged.append({**block, "thinking": []} if kind == "thinking" else dict(block))
        elif kind == "text":
            pieces.add(merged[-1], "text", block.get("text"))
        if kind == "thinking":
            thought = block.get("thinking")
            merged[-1]["thinking"] += thought if isinstance(thought, list) else [{"type": "text", "text": thought}]
    pieces.write()
    return [{**b, "thinking": _merged(b["thinking"])} if b.get("type") == "thinking" else b for b in merged]


def assemble(events: list[JsonObject]) -> tuple[JsonObject, bool]:
    body: JsonObject = {}
    choices: dict[int, _Choice] = {}
    pieces, complete = Pieces(), False
    for event in events:
        if event is DONE:
            complete = True
            continue
        body.update({key: value for key, value in without(event, "choices", "obfuscation").items() if value})
        for chunk in map(as_dict, as_list(event.get("choices"))):
            choice = choices.setdefault(as_count(chunk.get("index")) or 0, _Choice(pieces))
            choice.add(as_dict(chunk.get("delta")))
            choice.finish_reason = chunk.get("finish_reason") or choice.finish_reason
    pieces.write()
    finished = bool(choices) and all(choice.finish_reason for choice in choices.values())
    closing_usage = bool(choices and events[-1].get("usage") and not events[-1].get("choices"))
    body |= {"object": "chat.completion", "choices": [choices[index].written(index) for index in sorted(choices)]}
    return body, complete or finished or closing_usage
