"""Provider traffic and message lists."""

from importers.document import Source
from importers.sources.apis import batches, har, item_lists, message_lists, request_logs, vcr

SOURCES: list[Source] = [
    vcr.SOURCE,
    har.SOURCE,
    *batches.SOURCES,
    *item_lists.SOURCES,
    request_logs.SOURCE,
    message_lists.SOURCE,
]
