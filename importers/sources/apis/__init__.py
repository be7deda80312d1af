"""Provider traffic and message lists."""

from importers.document import Source
from importers.sources.apis import message_lists, request_logs

SOURCES: list[Source] = [request_logs.SOURCE, message_lists.SOURCE]
