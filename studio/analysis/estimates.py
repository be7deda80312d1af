"""Estimates what a provider counts as input: its tokenizer, and the framing around messages and tools."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from storage.model import Api, Message, Reasoning, Text, ToolCall, ToolResult, ToolSpec
from studio.analysis.tokens import count


@dataclass(frozen=True, slots=True)
class Estimator:
    scale: float = 1.0  # the model's tokens for each o200k token
    per_message: int = 4
    per_call: int = 8
    tools_preamble: int = 7

    def text(self, text: str) -> int:
        return round(count(text) * self.scale)

    def message(self, message: Message) -> int:
        tokens = self.per_message
        for part in message.parts:
            if isinstance(part, Text | ToolResult) or (isinstance(part, Reasoning) and not part.sealed):
                tokens += self.text(part.text)
            elif isinstance(part, ToolCall):
                tokens += self.per_call + self.text(part.name) + self.text(part.arguments)
        return tokens

    def tool(self, tool: ToolSpec) -> int:
        return self.text(tool.definition)

    def tools(self, tools: Iterable[ToolSpec]) -> int:
        sizes = [self.tool(tool) for tool in tools]
        return sum(sizes) + self.tools_preamble if sizes else 0


@lru_cache(maxsize=256)
def estimator(api: Api, model: str | None) -> Estimator:
    if api == "anthropic" or "claude" in (model or ""):
        newer = re.search(r"-(4[-.][7-9]|[5-9])\b(?!-(sonnet|haiku))", (model or "").removeprefix("claude-3"))
        return Estimator(1.4 if newer else 1.1, per_call=50, tools_preamble=496)
    return Estimator()
