"""What each model accepts, as far as its name tells."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from studio.providers import local_model
from studio.providers.vendors import ANTHROPIC, GEMINI, OPENAI, Vendor

SAMPLING = ("temperature", "top_p", "top_k")
EFFORTS = ("low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Profile:
    """The defaults are those of an unknown model, whose request is left as it is wherever that is safe."""

    vendor: Vendor | None = None
    max_output: int | None = None  # tokens
    effort_per_turn: bool = True  # a message can change the effort

    # On OpenAI's APIs
    reasoning: Literal["never", "on request", "by default"] | None = None
    reasons_with_chat_tools: bool = True
    tool_search: bool = True  # and with it tools that are declared in the history
    freeform_tools: bool = True

    # On Anthropic's
    sampling: bool = True
    thinking: tuple[str, ...] = ("enabled", "adaptive", "disabled")
    efforts: tuple[str, ...] = EFFORTS
    forced_tool_choice: bool = True
    prefill: bool = True  # a final assistant message is the start of the reply
    system_messages: bool = True  # within the conversation
    max_unstreamed: int = 21_333  # a longer reply could take over ten minutes, so the SDK asks for a stream
    binds_thinking: bool = True  # a thinking block's signature covers all that came before it

    # On Google's
    signs_calls: bool = False  # a call must come back with its thought signature

    @property
    def is_reasoner(self) -> bool:
        return self.reasoning in ("on request", "by default")

    def reasons(self, effort: object) -> bool:
        return self.is_reasoner and (effort != "none" if effort else self.reasoning == "by default")


_GPT_3 = Profile(OPENAI, 4096, reasoning="never", tool_search=False, freeform_tools=False, effort_per_turn=False)
_O_SERIES = replace(_GPT_3, max_output=100_000, reasoning="by default")
_GPT_5 = replace(_O_SERIES, max_output=128_000, freeform_tools=True)
_GPT_5_4 = replace(_GPT_5, reasoning="on request", reasons_with_chat_tools=False, tool_search=True)

_CLAUDE_3 = Profile(
    ANTHROPIC,
    4096,
    thinking=("disabled",),
    efforts=(),
    system_messages=False,
    effort_per_turn=False,
    binds_thinking=False,
)
_CLAUDE_3_7 = replace(_CLAUDE_3, max_output=64_000, thinking=("enabled", "disabled"))
_CLAUDE_4_6 = replace(
    _CLAUDE_3,
    max_output=128_000,
    thinking=("enabled", "adaptive", "disabled"),
    efforts=("low", "medium", "high", "max"),
    prefill=False,
)
_CLAUDE_4_7 = replace(_CLAUDE_4_6, sampling=False, thinking=("adaptive", "disabled"), efforts=EFFORTS)
_CLAUDE_4_8 = replace(_CLAUDE_4_7, system_messages=True)
_HAIKU_5_1 = replace(_CLAUDE_4_8, effort_per_turn=True, binds_thinking=True)


class _Row(NamedTuple):
    name: str  # a pattern
    since: tuple[int, int]  # the first version
    profile: Profile


# The first row that matches decides, so each family runs from its newest version down.
_PROFILES = (
    _Row(r"claude-.*haiku", (5, 1), _HAIKU_5_1),
    _Row(r"claude-", (5, 1), replace(_HAIKU_5_1, thinking=("adaptive",), forced_tool_choice=False)),
    _Row(r"claude-", (4, 8), _CLAUDE_4_8),
    _Row(r"claude-", (4, 7), _CLAUDE_4_7),
    _Row(r"claude-", (4, 6), _CLAUDE_4_6),
    _Row(r"claude-.*opus", (4, 5), replace(_CLAUDE_3_7, efforts=("low", "medium", "high"))),
    _Row(r"claude-.*opus", (4, 0), replace(_CLAUDE_3_7, max_output=32_000, max_unstreamed=8192)),
    _Row(r"claude-", (3, 7), _CLAUDE_3_7),
    _Row(r"claude-", (3, 5), replace(_CLAUDE_3, max_output=8192)),
    _Row(r"claude-", (1, 0), _CLAUDE_3),
    _Row(r"claude-", (0, 0), Profile(ANTHROPIC)),
    _Row(r"^gpt-.*-chat", (5, 0), Profile(OPENAI)),
    _Row(r"^gpt-", (6, 0), replace(_GPT_5_4, reasoning="by default", effort_per_turn=True)),
    _Row(r"^gpt-", (5, 6), replace(_GPT_5_4, reasoning="by default")),
    _Row(r"^gpt-", (5, 4), _GPT_5_4),
    _Row(r"^gpt-", (5, 1), replace(_GPT_5, reasoning="on request")),
    _Row(r"^gpt-", (5, 0), _GPT_5),
    _Row(r"^gpt-", (4, 1), replace(_GPT_3, max_output=32_768)),
    _Row(r"^gpt-4(-turbo|-\d{4}-|o-2024-05)", (4, 0), _GPT_3),
    _Row(r"^gpt-4o", (4, 0), replace(_GPT_3, max_output=16_384)),
    _Row(r"^gpt-", (4, 0), replace(_GPT_3, max_output=8192)),
    _Row(r"^gpt-", (3, 0), _GPT_3),
    _Row(r"^o\d", (0, 0), _O_SERIES),
    _Row(r"^(gpt-\d|chatgpt|codex|computer-use)", (0, 0), Profile(OPENAI)),
    _Row(r"gemini-", (3, 0), Profile(GEMINI, signs_calls=True)),
    _Row(r"gemini-", (0, 0), Profile(GEMINI)),
    _Row(f"^{local_model.MODEL}$", (0, 0), Profile(max_output=local_model.REPLY_TOKENS)),
)
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d)(?!\d))?|(?:gpt|gemini)-(\d)(?:\.(\d{1,2}))?(?!\d)")


@lru_cache(maxsize=256)
def profile(model: str | None) -> Profile:
    name = (model or "")[:200].removeprefix("ft:")
    found = _VERSION.search(name)
    version = (int(found[1] or found[3]), int(found[2] or found[4] or 0)) if found else (0, 0)
    return next((row.profile for row in _PROFILES if version >= row.since and re.search(row.name, name)), Profile())


def longest_reply(model: str) -> int:
    """The most tokens that it writes, also behind a gateway's prefix. An unknown model is taken to write the most."""
    return profile(model.rpartition("/")[2]).max_output or 128_000
