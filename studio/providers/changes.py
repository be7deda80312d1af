"""How a request that is sent differs from the recording, apart from the user's edits."""

from collections.abc import Iterator
from dataclasses import dataclass

_NAMED_MESSAGES = 8


@dataclass(frozen=True)
class Change:
    """`str` words it for display. Code asks its fields."""

    text: str
    setting: str | None = None  # the field of the request that it is about
    messages: tuple[int, ...] = ()  # the indexes of those that it touches

    def __str__(self) -> str:
        if not self.messages:
            return self.text.removesuffix(".") + "."
        listed, unnamed = ", ".join(map(str, self.messages[:_NAMED_MESSAGES])), self.messages[_NAMED_MESSAGES:]
        more = f" and {len(unnamed):,} more" if unnamed else ""
        return f"{self.text.removesuffix('.')} (message{'s' if self.messages[1:] else ''} {listed}{more})."


class Changes:
    """Collects each change once, with all the messages that it touches."""

    def __init__(self) -> None:
        self._messages: dict[tuple[str, str | None], set[int]] = {}

    def add(self, text: str, message: int | None = None, *, setting: str | None = None) -> None:
        touched = self._messages.setdefault((text, setting), set())
        if message is not None:
            touched.add(message)

    def __iter__(self) -> Iterator[Change]:
        return (Change(text, setting, tuple(sorted(at))) for (text, setting), at in self._messages.items())
