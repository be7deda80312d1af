"""Gemini CLI chats: one object, or JSON Lines in which later lines rewrite earlier ones."""

from collections.abc import Iterator
from itertools import takewhile

from importers import wire
from importers.builder import Builder, spans
from importers.document import Document, Record, Source
from importers.sources.agents import sessions
from importers.values import as_count, as_dict, as_list, as_name, as_text, as_time, dig, without
from importers.wire.common import Reply
from storage.model import NO_SYSTEM, NO_TOOLS, Json, JsonObject, Message, Reasoning, Transcript, Usage, indexes

_CONTEXT = ("<session_context>", "This is the Gemini CLI.")


def _parts(content: Json) -> list[Json]:
    items = content if isinstance(content, list) else [content]
    return [{"text": item} if isinstance(item, str) else item for item in items if item]


def _content(entry: JsonObject) -> JsonObject:
    parts = _parts(entry.get("content"))
    if entry["type"] == "user":
        return {"role": "user", "parts": parts}
    thoughts = [
        {
            "text": "\n".join(as_text(thought[key]) for key in ("subject", "description") if thought.get(key)),
            "thought": True,
        }
        for thought in as_list(entry.get("thoughts"))
    ]
    calls = [
        {"functionCall": {key: call[key] for key in ("id", "name", "args") if key in call}}
        for call in as_list(entry.get("toolCalls"))
    ]
    has_calls = any(dig(part, "functionCall") for part in parts)
    return {"role": "model", "parts": [*thoughts, *parts, *([] if has_calls else calls)]}


def _usage(tokens: Json) -> Usage | None:
    if not (counts := {key: as_count(value) or 0 for key, value in as_dict(tokens).items()}):
        return None
    thoughts = counts.get("thoughts", 0)
    return Usage(counts.get("input"), counts.get("output", 0) + thoughts, counts.get("cached", 0), reasoning=thoughts)


def _likeness(message: Message) -> str:
    return repr([message.role, *(part for part in message.parts if not isinstance(part, Reasoning))])


class _Chat:
    def __init__(self, entries: list[JsonObject]) -> None:
        self.builder = Builder()
        self.track = self.builder.main
        # A message is written again when its calls finish.
        self.final = {as_name(entry.get("id")): entry for entry in entries}
        self.answered = {
            as_name(dig(part, "functionResponse", "id"))
            for entry in entries
            if entry.get("type") == "user"
            for part in _parts(entry.get("content"))
        } - {None}
        self.places: dict[str | None, list[int]] = {}
        self.resent: dict[int, Json] = {}

    def add(self, entry: JsonObject) -> None:
        if name := as_name(entry.get("id")):
            if name in self.places:
                return
            entry = self.final.get(name, entry)
        track, start = self.track, len(self.builder.messages)
        text = "\n".join(as_text(dig(part, "text")) for part in _parts(entry.get("content")))
        fields = {"gaps": (NO_SYSTEM, NO_TOOLS), "started_at": as_time(entry.get("timestamp"))}
        if entry["type"] == "user":
            track.add("gemini", _content(entry), origin="Gemini CLI" if text.startswith(_CONTEXT) else "")
        elif entry["type"] == "gemini":
            reply = Reply([_content(entry)], _usage(entry.get("tokens")), as_name(entry.get("model")), name)
            track.decide("gemini", {}, reply, resent=self.resent, **fields)
            self.resent = {}
            calls = [call for call in as_list(entry.get("toolCalls")) if as_name(call.get("id")) not in self.answered]
            if results := [part for call in calls for part in _parts(call.get("result"))]:
                track.add("gemini", {"role": "user", "parts": results})
        elif entry["type"] == "error" and "API Error" in text:
            track.decide("gemini", {}, None, error=text, **fields)
        elif text:
            track.event("interrupt" if text.startswith("Request cancelled") else "notice", text[:2000])
        self.places[name] = list(range(start, len(self.builder.messages)))

    def rewind(self, name: str) -> None:
        if places := self.places.get(name):
            sessions.rewind(self.track, spans(takewhile(lambda i: i != places[0], indexes(self.track.context))))

    def replace_history(self, entries: list[JsonObject]) -> None:
        """After a compression the history has new ids, and replies that no model wrote."""
        track, messages = self.track, self.builder.messages
        if not messages:
            for entry in entries:
                self.add(entry)
            return
        alike: dict[str, list[int]] = {}
        for index in indexes(track.context):
            alike.setdefault(_likeness(messages[index]), []).append(index)
        history: list[tuple[str | None, list[int] | Message]] = []
        for entry in reversed([entry for entry in entries if entry["type"] in ("user", "gemini")]):
            name, message = as_name(entry.get("id")), wire.decode("gemini", _content(entry), origin="Gemini CLI")
            if (places := self.places.get(name)) and message.role == "tool":
                # Old results are shortened in place.
                self.resent.update({i: message.raw for i in places[:1] if messages[i].parts != message.parts})
            same = alike.get(_likeness(message))
            history.append((name, places or ([same.pop()] if same else message)))
        kept = [index for _, found in reversed(history) if isinstance(found, list) for index in found]
        if set(indexes(track.context)) - set(kept):
            if any(isinstance(found, Message) for _, found in history):
                track.event("compaction", "The conversation was replaced by a summary.", spans(kept))
            else:
                track.event("notice", "Gemini CLI rewrote the history without some messages.", spans(kept))
        elif any(isinstance(found, Message) for _, found in history):
            track.event("compaction", "A summary was added to the conversation.")
        context = []
        for name, found in reversed(history):
            self.places[name] = found if isinstance(found, list) else [track.append(found)]
            context += self.places[name]
        track.context = spans(context)


def _transcript(records: list[Record], document: Document) -> Iterator[Transcript]:
    header: JsonObject = {}
    lines = [as_dict(record.value) for record in records]
    chat = _Chat([as_dict(e) for line in lines for e in as_list(line.get("messages")) or [line] if dig(e, "type")])
    for record in records:
        with document.report.guard(record.place):
            match record.value:
                case {"$rewindTo": name}:
                    chat.rewind(as_text(name))
                case {"$set": dict(changes)}:
                    header |= without(changes, "messages")
                    if "messages" in changes:
                        chat.replace_history(changes["messages"])
                case {"sessionId": _}:
                    header |= without(record.value, "messages")
                    for number, entry in enumerate(as_list(record.value.get("messages")), 1):
                        with document.report.guard(f"{record.place}, message {number}"):
                            chat.add(entry)
                case entry:
                    chat.add(entry)
    if chat.builder.messages:
        name = as_name(header.get("sessionId"))
        metadata = {key: header[key] for key in ("projectHash", "kind") if key in header}
        title = as_name(header.get("summary"))
        yield chat.builder.finish("gemini-cli", source_id=name, session=name, title=title, metadata=metadata)


def _read(document: Document) -> Iterator[Transcript]:
    chats: dict[str | None, list[Record]] = {}
    name = None
    for record in document.records:
        name = as_name(dig(record.value, "sessionId")) or name
        chats.setdefault(name, []).append(record)
    for records in chats.values():
        yield from _transcript(records, document)


SOURCE = Source(
    "gemini-cli",
    recognises=lambda value: {"sessionId", "projectHash"} <= as_dict(value).keys() or dig(value, "type") == "gemini",
    read=_read,
    omits="Gemini CLI logs no system prompt or tool definitions, nor the call that compresses a chat.",
)
