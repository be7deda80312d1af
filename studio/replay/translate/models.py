"""What a model accepts, as far as its name tells."""

import re

SAMPLING = ("temperature", "top_p", "top_k")


def claude_version(model: str) -> tuple[int, int] | None:
    found = re.search(r"claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d)(?!\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else None


def gpt_version(model: str) -> tuple[int, int] | None:
    found = re.match(r"(?:ft:)?gpt-(\d)(?:\.(\d{1,2}))?(?!\d)", model)
    return (int(found[1]), int(found[2] or 0)) if found else None


def is_openai(model: str) -> bool:
    return bool(re.match(r"(ft:)?(gpt-\d|chatgpt|o\d|codex|computer-use)", model))


def is_reasoner(model: str) -> bool:
    """Whether it is one of OpenAI's reasoning models."""
    return bool(re.match(r"o\d", model)) or ((gpt_version(model) or (0, 0)) >= (5, 0) and "-chat" not in model)


def reasons(model: str, effort: object) -> bool:
    """GPT-5.1 to 5.5 only reason when asked to."""
    by_default = not (5, 1) <= (gpt_version(model) or (0, 0)) <= (5, 5)
    return is_reasoner(model) and (effort != "none" if effort else by_default)


def binds_thinking(model: str) -> bool:
    """Whether a thinking block's signature covers all that came before it. An unknown model is taken to."""
    return (claude_version(model) or (9, 9)) >= (5, 1)
