"""A request while it is being edited and fitted to an API."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from storage.model import Api, Json, JsonObject, Message, Part, Role, ToolSpec

_P = TypeVar("_P", bound=Part)
_NAMED_MESSAGES = 8


@dataclass(eq=False)
class Turn:
    """A message. While it has `raw`, each part keeps its recorded place, and None marks one that has gone."""

    role: Role
    parts: list[Part | None]
    index: int | None = None  # in the transcript
    raw: Json = None  # its JSON, if the target API takes it in that form
    recorded: tuple[Part, ...] = ()

    @classmethod
    def of(cls, message: Message, index: int | None = None) -> "Turn":
        return cls(message.role, list(message.parts), index, message.raw, message.parts)

    @property
    def kept(self) -> list[Part]:
        return [part for part in self.parts if part is not None]

    @property
    def untouched(self) -> bool:
        return self.raw is not None and tuple(self.parts) == self.recorded

    def each(self, kind: type[_P]) -> Iterator[tuple[int, _P]]:
        return iter([(place, part) for place, part in enumerate(self.parts) if isinstance(part, kind)])

    def pairs(self) -> Iterator[tuple[Part, Part | None]]:
        return zip(self.recorded, self.parts, strict=True)


class Changes:
    """What differs from the recording, each said once, with the messages that it touches."""

    def __init__(self) -> None:
        self._messages: dict[str, set[int]] = {}

    def add(self, sentence: str, turn: Turn | None = None) -> None:
        touched = self._messages.setdefault(sentence, set())
        if turn and turn.index is not None:
            touched.add(turn.index)

    def sentences(self) -> list[str]:
        return [sentence.removesuffix(".") + _where(sorted(at)) + "." for sentence, at in self._messages.items()]


def _where(indexes: list[int]) -> str:
    more = f" and {len(indexes) - _NAMED_MESSAGES:,} more" if indexes[_NAMED_MESSAGES:] else ""
    listed = ", ".join(map(str, indexes[:_NAMED_MESSAGES]))
    return f" (message{'s' if indexes[1:] else ''} {listed}{more})" if indexes else ""


@dataclass(eq=False)
class Tool:
    recorded: ToolSpec | None  # None for one that an edit adds
    spec: ToolSpec | None  # None once it has gone


@dataclass(eq=False)
class Working:
    api: Api  # the target
    source: Api
    body: JsonObject  # in the target's terms; the history is in `turns`
    system: str | None  # the prompt outside the history
    tools: list[Tool]
    turns: list[Turn]
    changes: Changes
    exact: bool  # the log held this very request for this API, so fields unknown here were meant to be sent
    models: tuple[str, ...] = ()  # of both arms, which are fitted alike
    proven: bool = False  # the provider accepted these settings for these models
    unset: set[str] = field(default_factory=set)  # settings that the other arm must go without too

    @property
    def offered(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.tools if tool.spec]

    def each(self, kind: type[_P]) -> Iterator[tuple[Turn, int, _P]]:
        return ((turn, place, part) for turn in self.turns for place, part in turn.each(kind))

    def any_model(self, test: Callable[[str], object]) -> bool:
        return any(map(test, self.models))

    def drop(self, key: str, reason: str, *, both_arms: bool = True) -> None:
        if self.body.get(key) is not None:
            del self.body[key]
            if both_arms:
                self.unset.add(key)
            self.changes.add(f"Left out '{key}': {reason}")

    def force(self, key: str, value: Json, sentence: str) -> None:
        if key not in self.body or self.body[key] != value:
            self.body[key] = value
            self.changes.add(sentence)


def spread(old: Sequence[str], text: str) -> list[str | None]:
    """`text` in place of the blocks `old`, which were shown joined by newlines. Unchanged blocks stay apart."""
    head: list[str | None] = []
    tail: list[str | None] = []
    start, stop = 0, len(old)
    while stop - start > 1 and text.startswith(old[start] + "\n"):
        head.append(old[start])
        text, start = text[len(old[start]) + 1 :], start + 1
    while stop - start > 1 and text.endswith("\n" + old[stop - 1]):
        tail.insert(0, old[stop - 1])
        text, stop = text[: -len(old[stop - 1]) - 1], stop - 1
    return [*head, *[None] * (stop - start - 1), text, *tail]
