"""Exports of tracing tools."""

from importers.document import Source
from importers.sources.tracers import langfuse, langsmith, litellm, mlflow, openai_agents, otel

SOURCES: list[Source] = [
    mlflow.SOURCE,
    langfuse.SOURCE,
    langsmith.SOURCE,
    openai_agents.SOURCE,
    litellm.SOURCE,
    otel.SOURCE,
]
