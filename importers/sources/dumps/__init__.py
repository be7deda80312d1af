"""Message dumps of agent frameworks and data sets."""

from importers.document import Source
from importers.sources.dumps import langchain, message_rows, nested, pydantic_ai, sharegpt, vercel_ai

SOURCES: list[Source] = [
    langchain.SOURCE,
    pydantic_ai.SOURCE,
    sharegpt.SOURCE,
    vercel_ai.SOURCE,
    vercel_ai.STREAM,
    message_rows.SOURCE,
]

# Tried only when no format with a name fits.
FALLBACKS: list[Source] = [nested.SOURCE]
