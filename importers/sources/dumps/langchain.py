"""Lists of LangChain and LangGraph messages."""

from importers import neutral
from importers.builder import Builder
from importers.document import Document, Record
from importers.sources.apis.rows import row_fields
from importers.sources.langchain_messages import is_message, to_chat, to_reply
from importers.sources.lists import ItemList
from importers.values import as_dict
from storage.model import Json, JsonObject, StudioError, Transcript


def transcript(messages: list[Record], row: JsonObject, document: Document) -> Transcript:
    builder = Builder()
    for message in messages:
        with document.report.guard(message.place):
            if reply := to_reply(message.value):
                builder.main.decide(neutral.API, {}, reply)
            elif chat := to_chat(message.value):
                builder.main.add(neutral.API, chat)
            elif "role" in as_dict(message.value):  # a graph's input is often written this way
                builder.main.history(neutral.API, {}, [message.value])
            else:
                raise StudioError("Skipped: it is not a LangChain message. Write messages with `dumpd`.")
    return builder.finish("langchain", metadata=row, **row_fields(row))


def is_surely_message(value: Json) -> bool:
    """Other logs also have lines with a `type` of `system` or `tool`."""
    return is_message(value) and ("lc" in value or value["type"] in ("human", "ai", "HumanMessage", "AIMessage"))


SOURCE = ItemList(is_surely_message, "messages").source(
    "langchain", transcript, omits="A LangChain message list has no tool definitions, and often no system prompt."
)
