"""Finds text among what a decision had been given, in time that does not grow with the run."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from string import punctuation
from typing import Literal
from urllib.parse import unquote

from storage.model import Decision, Media, Text, ToolResult, Unknown, to_json
from studio.analysis.evidence.quantities import as_dictated
from studio.analysis.evidence.steps import Step, sees
from studio.analysis.run import Run

_OPENING, _RECENT = 4, 60  # passages that are searched directly; the rest are found through an index
_PATTERN_CHARS, _LOOSE_CHARS, _HUGE_CHARS = 20_000, 100_000, 1_000_000
_CANDIDATES = 40

_PIECE = re.compile(r"[^\W_]+")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_PUNCTUATION = str.maketrans("", "", f"{punctuation} ")  # far quicker to drop than by a pattern
_ENGLISH = re.compile(r"\b(?:the|and|to|of|my|is|it|for|you|please|with|this|that|on|from|at|our|what|i|yes|him|her)\b")
_NOT_ENGLISH = re.compile(
    r"(?![\x00-\x7f])[^\W\d_]|\b(?:el|la|los|las|del|por|para|que|una?|mi|de|les?|des|du|et|je|pour|mon|der|das|und|ich"
    r"|bitte|mein\w*|ein\w*|il|di|che|het|een|ik|van|och|og|jag|jeg|nie|na|yang|saya|untuk)\b"
)
_CUT_SHORT = re.compile(r"(?:\d\d|(?:[a-z]\d[a-z\d]*|\d[a-z]{2,})[a-z\d])$")  # with the next character
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")
_EXAMPLE = re.compile(
    r"(?:\be\.?g|example|instance|such as|like|\bas in|written as|pattern|\bsample|\bform(?:at|atted)?)\b[^.\n]{0,40}$"
)


def squashed(lowered: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", lowered.translate(_PUNCTUATION))


def position_in(lowered: str, needle: str) -> int:
    """Where the needle stands, other than as part of a longer number or id. A commit hash may be cut short."""
    at = lowered.find(needle) if needle else -1
    for _ in range(50):
        if at < 0:
            break
        end = at + len(needle)
        before = at > 0 and lowered[at - 1 : at + 1].isdigit()
        after = lowered[end : end + 1].isalnum() and _CUT_SHORT.search(needle[-12:] + lowered[end])
        if not before and (not after or re.fullmatch(r"(?=.*[a-f])[\da-f]{7,40}", needle)):
            return at
        at = lowered.find(needle, at + 1)
    return -1


def _lowered(text: str) -> str:
    """With JSON's escapes undone."""
    if "\\" not in text:
        return text.lower()
    spaced = text.lower().replace("\\n", "\\n ").replace("\\t", "\\t ")
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)).lower(), spaced)


_lowered_prompt = lru_cache(maxsize=16)(_lowered)  # the runs of one agent share it


def is_example(lowered: str, at: int) -> bool:
    return bool(_EXAMPLE.search(lowered[max(0, at - 60) : at].replace("e.g.", "example")))


class Passage:
    def __init__(self, message: int, speaker: Literal["system", "user", "tool"], text: str, rejected: str = "") -> None:
        """`rejected` is the arguments of the failed call that this answers, which an error may echo."""
        self.message, self.speaker, self.text, self.rejected = message, speaker, text, rejected
        self.lowered = (_lowered_prompt if speaker == "system" else _lowered)(text)
        self.opening = self.lowered[:_PATTERN_CHARS]  # as much as is searched with patterns

    @cached_property
    def pieces(self) -> set[str]:
        return set(_PIECE.findall(" ".join(set(self.lowered.split()))))

    @cached_property
    def is_foreign(self) -> bool:
        """Whether it is a user's, and not English, so that its dates and numbers cannot be matched by spelling."""
        text = self.lowered[:2000] if self.speaker == "user" else ""
        return not _ENGLISH.search(text) and bool(_NOT_ENGLISH.search(text))

    def position(self, needle: str) -> int:
        """A huge passage is read through only for a needle whose every piece it has."""
        if len(self.lowered) > _HUGE_CHARS and not self.pieces.issuperset(_PIECE.findall(needle)):
            return -1
        return position_in(self.lowered, needle)

    @cached_property
    def loose(self) -> str:
        """Letters and digits alone, as dictated."""
        text = unquote(self.lowered[:_LOOSE_CHARS])
        return squashed(f"{text} {as_dictated(text)}" if self.speaker == "user" else text)

    def holds(self, needle: str) -> bool:
        at = self.position(needle)
        if at < 0 or (self.rejected and needle in self.rejected):
            return False
        return self.speaker != "system" or not is_example(self.lowered, at) or self.lowered.count(needle) > 1


class Sources:
    def __init__(self, run: Run, steps: Sequence[Step]) -> None:
        self.run = run
        answers = [(step.action.answer, step.action.call) for step in steps if step.failed]
        rejected = {id(answer.result): call.arguments.lower() for answer, call in answers if answer}
        self.given: list[Passage] = []
        self.unreadable: list[int] = []  # messages with a picture, a file or a sealed summary
        for index, message in enumerate(run.messages):
            for part in message.parts:
                if type(part) is ToolResult:
                    self.given.append(Passage(index, "tool", part.text, rejected.get(id(part), "")))
                    if part.attachments:
                        self.unreadable.append(index)
                elif type(part) is Text and message.role != "assistant":
                    self.given.append(Passage(index, message.role, part.text))
                elif type(part) is Text and message.origin:  # put in the model's mouth by the harness
                    self.given.append(Passage(index, "tool", part.text))
                elif type(part) is Unknown:
                    self.given.append(Passage(index, "tool", raw := to_json(part.raw)))
                    if "encrypted" in raw:
                        self.unreadable.append(index)
                elif type(part) is Media:
                    self.unreadable.append(index)
        self._places = [passage.message for passage in self.given]
        self._last_found: dict[str, int] = {}
        self._near: tuple[Decision, list[Passage]] | None = None

    def near(self, decision: Decision) -> list[Passage]:
        """The latest passages that the decision saw, newest first, and then those that open its context."""
        if not self._near or self._near[0] is not decision:
            found: list[Passage] = []
            for start, stop in reversed(decision.context):
                low, high = bisect_left(self._places, start), bisect_left(self._places, stop)
                found += self.given[max(low, high - _RECENT) : high][::-1]
                if len(found) >= _RECENT:
                    first = bisect_left(self._places, decision.context[0][0])
                    opening = self.given[first : first + _OPENING]
                    found += [p for p in opening if p not in found and sees(decision, p.message)]
                    break
            self._near = (decision, found)
        return self._near[1]

    @cached_property
    def _index(self) -> dict[str, list[Passage]]:
        index: dict[str, list[Passage]] = {}
        for passage in self.given:
            for piece in passage.pieces:
                index.setdefault(piece, []).append(passage)
        return index

    def earlier(self, decision: Decision, needle: str) -> Iterator[Passage]:
        """Passages anywhere before the decision that hold the needle, whether or not it saw them."""
        if len(self.given) <= _RECENT:
            candidates = self.given
        else:
            candidates = min([self._index.get(piece, []) for piece in _PIECE.findall(needle)], key=len, default=[])
        end = bisect_left(candidates, decision.reply[0], key=lambda passage: passage.message)
        chosen = candidates[: min(end, _CANDIDATES)] + candidates[max(_CANDIDATES, end - _CANDIDATES) : end]
        return (passage for passage in reversed(chosen) if passage.holds(needle))

    def holding(self, decision: Decision, needle: str) -> Iterator[Passage]:
        """Passages that the decision saw and that hold the needle, the nearest first."""
        near = self.near(decision)
        for passage in near:
            if (len(passage.lowered) > _HUGE_CHARS or needle in passage.lowered) and passage.holds(needle):
                yield passage
        if len(near) >= _RECENT:
            yield from (p for p in self.earlier(decision, needle) if p not in near and sees(decision, p.message))

    def has(self, decision: Decision, needle: str) -> bool:
        """Whether `holding` finds anything. Calls reuse their values, so the last place is tried first."""
        if needle in self._last_found and sees(decision, self._last_found[needle]):
            return True
        if passage := next(self.holding(decision, needle), None):
            self._last_found[needle] = passage.message
        return passage is not None

    def own_words(self, decision: Decision, needle: str) -> list[int]:
        """Recent messages in which the model itself wrote the needle."""
        start = decision.reply[0]
        return [
            index
            for index in range(max(0, start - 2 * _RECENT), start)
            if (message := self.run.messages[index]).role == "assistant"
            for text in [getattr(part, "arguments", "") or getattr(part, "text", "") for part in message.parts]
            if needle in text[:_LOOSE_CHARS].lower() and sees(decision, index)
        ]

    def saw_unreadable(self, decision: Decision) -> bool:
        end = bisect_left(self.unreadable, decision.reply[0])
        return any(sees(decision, index) for index in self.unreadable[max(0, end - _RECENT) : end])
