"""Compares a request that an agent sends with a recorded one. Clocks and fresh ids are not another path."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple

from importers.values import as_name
from storage.model import Api, Decision, JsonObject, Message, ToolSpec
from studio.analysis.run import Run
from studio.jobs.calls import unsent
from studio.text.diffs import diff

_WORD = re.compile(r"[\w-]+")
_DIGIT = re.compile(r"\d")
_ALIKE = 0.5  # the share of words that two texts must have in common
_QUOTED_CHARS = 60
_RESULT = "a tool's result"


class Step(NamedTuple):
    """A user's message, a tool call or a result."""

    kind: str  # worded for display
    text: str
    message: int
    is_error: bool = False
    nth: int = 0  # among the results of its message
    call: int = 0  # the position of the call that a result answers

    @property
    def is_result(self) -> bool:
        return self.kind == _RESULT


@dataclass(frozen=True, eq=False)
class Request:
    run: Run
    decision: Decision

    @classmethod
    def sent(cls, api: Api, body: JsonObject) -> "Request":
        run = unsent(body, api)
        return cls(run, run.transcript.decisions[0])

    @cached_property
    def history(self) -> list[tuple[int, Message]]:
        return self.run.context(self.decision)

    @property
    def tools(self) -> Mapping[str, ToolSpec]:
        return self.run.setup(self.decision).by_name

    @cached_property
    def prompt(self) -> str:
        return self.run.system_prompt(self.decision) or ""

    @cached_property
    def steps(self) -> list[Step]:
        """Without the model's text and reasoning, which clients send back in many ways.

        Results are in the order of their calls, since tools that run side by side finish in any order.
        """
        steps, positions = list[Step](), dict[str, int]()
        for index, message in self.history:
            if message.role == "user":
                steps.append(Step("a user's message", message.text, index))
            for call in message.calls:
                positions[call.id] = len(steps)
                steps.append(Step(f"a call to {call.name}", call.arguments, index))
            for nth, result in enumerate(message.results):
                position = positions.get(result.call_id, len(steps))
                steps.append(Step(_RESULT, result.text, index, bool(result.is_error), nth, position))
        stretches = groupby(steps, key=lambda step: step.is_result)
        return [step for _, stretch in stretches for step in sorted(stretch, key=lambda step: step.call)]

    @property
    def opening(self) -> str:
        return self.steps[0].text if self.steps else ""

    def is_same_agent(self, other: "Request") -> bool:
        return _words(self.prompt) == _words(other.prompt) or bool(self.tools and self.tools.keys() == {*other.tools})

    def goes_on_from(self, earlier: "Request") -> bool:
        kinds, earlier_kinds = ([step.kind for step in each.steps] for each in (self, earlier))
        return kinds[: len(earlier_kinds)] == earlier_kinds and _likeness(self.opening, earlier.opening) >= _ALIKE

    def says(self, other: "Request") -> bool:
        """Whether they are the same but for clocks and ids."""
        if other_path(self, other) or not self.is_same_agent(other):
            return False
        return all(_words(a.text) == _words(b.text) for a, b in zip(self.steps, other.steps, strict=True))

    def likeness(self, other: "Request") -> tuple[int, float]:
        """For choosing among requests of one structure."""
        texts = [(self.prompt, other.prompt), *((a.text, b.text) for a, b in zip(self.steps, other.steps, strict=True))]
        return sum(a == b for a, b in texts), sum(_likeness(a, b) for a, b in texts if a != b)


def other_path(recorded: Request, sent: Request) -> str | None:
    """How `sent` differs in structure, if it does."""
    flags_errors = recorded.decision.recorded and recorded.decision.api == sent.decision.api
    for old, new in zip_longest(recorded.steps, sent.steps):
        if not (old and new and old.kind == new.kind):
            return f"it has {new.kind if new else 'nothing'} where the recording has {old.kind if old else 'nothing'}"
        if flags_errors and old.is_error != new.is_error:
            return f"the tool of message {old.message} {'failed' if new.is_error else 'worked'} this time"
    if _likeness(recorded.opening, sent.opening) < _ALIKE:
        return f"it asks something else ({_quoted(sent.opening)}); the recorded task is in STUDIO_PROMPT"
    if recorded.tools and recorded.tools.keys().isdisjoint(sent.tools):
        return "it offers none of the recorded tools"
    if not recorded.tools and recorded.prompt and _likeness(recorded.prompt, sent.prompt) < _ALIKE:
        return "it has another system prompt"
    return None


def differences(recorded: Request, sent: Request) -> Iterator[tuple[str, str]]:
    """What differs between two requests of one structure, and how."""
    if recorded.run.system_prompt(recorded.decision) is not None and recorded.prompt != sent.prompt:
        yield "The system prompt", _first_change(recorded.prompt, sent.prompt)
    old_model, new_model = (as_name(each.decision.request.get("model")) for each in (recorded, sent))
    if old_model and old_model != new_model:
        yield "The model", f"{old_model} is now {new_model}"
    for name in {**recorded.tools, **sent.tools} if recorded.tools else ():
        old, new = recorded.tools.get(name), sent.tools.get(name)
        if not (old and new):
            yield f"The tool {name}", "it is new" if new else "it is no longer offered"
        elif old.definition != new.definition:
            yield f"The tool {name}", _first_change(old.definition, new.definition)
    for before, now in zip(recorded.steps, sent.steps, strict=True):
        if before.text != now.text and not before.kind.startswith("a call"):
            change = _first_change(before.text, now.text)
            if _words(before.text) == _words(now.text):  # one entry for all, or they would bury the rest
                yield "Numbers or ids in messages", f"first in message {before.message}, where {change}"
            else:
                yield f"Message {before.message}, {before.kind}", change


def _words(text: str) -> Counter[str]:
    """Without those that hold a digit, as times and ids do."""
    return Counter(word for word in _WORD.findall(text) if not _DIGIT.search(word))


def _likeness(first: str, second: str) -> float:
    if first == second:
        return 1.0
    one, other = _words(first), _words(second)
    return 2 * (one & other).total() / (one.total() + other.total()) if one or other else 1.0


def _first_change(old: str, new: str) -> str:
    pieces = diff(old, new)
    start = next(at for at, (kind, _) in enumerate(pieces) if kind != "same")
    change = dict(reversed(pieces[start : start + 2]))
    more = ", and more" if any(kind != "same" for kind, _ in pieces[start + 2 :]) else ""
    return f"{_quoted(change.get('removed', ''))} is now {_quoted(change.get('added', ''))}{more}"


def _quoted(text: str) -> str:
    return f"“{text[:_QUOTED_CHARS]}{'…' * (len(text) > _QUOTED_CHARS)}”" if text else "nothing"
