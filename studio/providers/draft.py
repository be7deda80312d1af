"""A request while it is being edited and fitted to an API."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from importers.values import without
from storage.model import Api, Json, JsonObject, Message, Part, Reasoning, Role, ToolSpec
from studio.providers.changes import Changes
from studio.providers.models import Profile
from studio.providers.vendors import Vendor

_P = TypeVar("_P", bound=Part)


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


@dataclass(eq=False)
class Tool:
    recorded: ToolSpec | None  # None for one that an edit adds
    spec: ToolSpec | None  # None once it has gone


@dataclass(eq=False)
class Draft:
    api: Api  # the target
    source: Api
    body: JsonObject  # in the target's terms; the history is in `turns`
    system: str | None  # the prompt outside the history
    changes: Changes
    exact: bool  # the log held this very request for this API, so fields unknown here were meant to be sent
    models: tuple[Profile, ...]  # of both arms, which are fitted alike
    same_model: bool  # both arms go to the recorded model
    proven: bool  # the provider accepted these settings for these models
    edited_settings: frozenset[str] = frozenset()  # those that the user gave a value, in either arm
    tools: list[Tool] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    unset: set[str] = field(default_factory=set)  # settings that the other arm must go without too
    renamed: dict[str, str] = field(default_factory=dict)  # the name that a tool is sent under, by recorded name

    @property
    def offered(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.tools if tool.spec]

    def each(self, kind: type[_P]) -> Iterator[tuple[Turn, int, _P]]:
        return ((turn, place, part) for turn in self.turns for place, part in turn.each(kind))

    @property
    def sent_whole(self) -> list[Json]:
        """The messages that are sent in their recorded form."""
        return [turn.raw for turn in self.turns if turn.raw is not None]

    def is_for(self, vendor: Vendor) -> bool:
        return any(model.vendor == vendor for model in self.models)

    def drop(self, key: str, reason: str, *, both_arms: bool = True) -> None:
        if self.body.get(key) is not None:
            del self.body[key]
            if both_arms:
                self.unset.add(key)
            self.changes.add(f"Left out '{key}': {reason}", setting=key)

    def force(self, key: str, value: Json, text: str) -> None:
        if key not in self.body or self.body[key] != value:
            self.body[key] = value
            self.changes.add(text, setting=key)

    def force_within(self, key: str, name: str, value: Json, text: str) -> None:
        """One field of a setting. None removes it, and the setting too if it has no other."""
        if fields := without(self.body[key], name) if value is None else self.body[key] | {name: value}:
            self.body[key] = fields
        else:
            del self.body[key]
        self.changes.add(text, setting=key)

    def drop_reasoning(self, why: Callable[[int, Reasoning], str | None]) -> bool:
        """Drops each part for which `why`, given its turn's position, has a reason. Returns whether there was one."""
        dropped = False
        for position, turn in enumerate(self.turns):
            for place, part in turn.each(Reasoning) if turn.raw is not None else ():
                if reason := why(position, part):
                    turn.parts[place], dropped = None, True
                    self.changes.add(f"Left out the recorded reasoning: {reason}", turn.index)
        return dropped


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
