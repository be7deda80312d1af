"""The version of a system prompt."""

from storage.model import digest


def prompt_version(prompt: str) -> str:
    return digest(prompt)[:8]
