"""The lines of Gemini CLI chats as entries, and the sessions and sub-agents that they make up."""

from collections.abc import Iterator

from importers.document import Document, Record, Source
from importers.entries import Assembled, Assembler, Block, Entry, Keys, Part
from importers.report import FileReport
from importers.sources.agents import gemini_cli, sessions, unnamed_lines
from importers.values import as_dict, as_list, as_name, as_time, dig, without
from storage.model import Json, JsonObject, to_json

_OMITS = "Gemini CLI logs no system prompt or tool definitions, nor the call that compresses a chat."


def _time_of(entry: Entry) -> float | None:
    line = entry.value
    return as_time(dig(line, "$set", "lastUpdated") or line.get("timestamp") or line.get("startTime"))


def _as_lines(record: Record) -> Iterator[Record]:
    """A chat that is saved as one object is read as the lines that would have written it."""
    if "sessionId" not in as_dict(record.value):
        yield record
        return
    yield Record(without(record.value, "messages", "lastUpdated"), record.place)
    for number, message in enumerate(as_list(record.value.get("messages")), 1):
        yield Record(message, f"{record.place}, message {number}")


def _needed_of(line: JsonObject) -> JsonObject:
    """Without what only the interface shows, which can be many times larger than what the model got."""
    if calls := as_list(line.get("toolCalls")):
        return {**line, "toolCalls": [without(call, "resultDisplay", "description") for call in calls]}
    return {**line}


def _read(document: Document) -> Iterator[Part]:
    chats: dict[str | None, tuple[Block, Block, Keys]] = {}
    name = None
    for record in (line for whole in document.records for line in _as_lines(whole)):
        with document.report.guard(record.place):
            line = _needed_of(record.value)
            name = as_name(line.get("sessionId")) or name
            header, body, keys = chats.setdefault(name, ([], [], Keys()))
            entry = Entry(keys.next(to_json(line)), {**line, unnamed_lines.SESSION: name}, record.place)
            (header if "sessionId" in line and not header else body).append(entry)
    for name, (header, body, _) in chats.items():
        part = unnamed_lines.part(_ASSEMBLER, name, header, body, _time_of)
        part.offers |= {name} if name else set()
        part.wants |= set(gemini_cli.subagents([entry.value for entry in body]))
        yield part


def _assemble(blocks: list[Block], report: FileReport) -> Iterator[Assembled]:
    found = unnamed_lines.sessions_in(blocks, lambda entry: "sessionId" in entry.value, _time_of)
    chats = [Assembled(gemini_cli.transcript(one.entries, one.notes, report), one.blocks) for one in found]
    chats = sorted((chat for chat in chats if chat.transcript.messages), key=lambda chat: sessions.started_at(chat[0]))
    started = {name for chat in chats for name in chat.transcript.metadata.get("subagents", ())}
    unclaimed = {chat.transcript.session: chat for chat in chats if chat.transcript.session in started}

    def with_children(chat: Assembled) -> Assembled:
        children = []
        for name, call_id in chat.transcript.metadata.get("subagents", {}).items():
            if name in unclaimed:
                child = with_children(unclaimed.pop(name))
                children.append(sessions.Child(child.transcript, name, "sub-agent", call_id))
                chat.blocks.extend(child.blocks)
        return Assembled(sessions.adopt(chat.transcript, children), chat.blocks)

    yield from [with_children(chat) for chat in chats if chat.transcript.session not in started]
    yield from unclaimed.values()


def _recognises(value: Json) -> bool:
    match value:
        case {"sessionId": _, "projectHash": _} | {"type": "gemini"} | {"$set": {"lastUpdated": _}}:
            return True
        case {"type": "user" | "info" | "error", "id": _, "timestamp": _, "content": _, **rest}:
            return rest.keys() <= {"displayContent"}
    return False


_ASSEMBLER = Assembler("gemini-cli", _assemble, _OMITS)
SOURCE = Source("gemini-cli", recognises=_recognises, read=_read, assembler=_ASSEMBLER)
