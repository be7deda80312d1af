"""Calls that always come together, calls that could have been parallel, and the pipeline test."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from importers.values import as_text
from studio.analysis.evidence.effects import NO_OVERRIDES, call_effect, tool_effect
from studio.analysis.lint.observed import Occurrences, fruitless, tokens, values_by_field
from studio.analysis.run import Action, Run

PIPELINE_SHARE, PIPELINE_RUNS = 0.8, 10
_TOGETHER, _ENOUGH_TRANSCRIPTS = 0.9, 5


def path(run: Run) -> list[str]:
    """The main thread's calls. Repeats, thinking and the order within a parallel batch make no difference."""
    calls = [
        (action.decision.reply, action.call.name)
        for action in run.actions
        if action.decision and not action.thread and tool_effect(action.call.name) != "none"
    ]
    return [name for name, _ in groupby([name for _, name in sorted(calls)])]


def is_pipeline(on_commonest_path: int, runs: int) -> bool | None:
    """None with too few runs to say."""
    return on_commonest_path >= PIPELINE_SHARE * runs if runs >= PIPELINE_RUNS else None


class Pair(NamedTuple):
    first: str
    second: str
    seen: Occurrences
    follows: float  # the share of the first tool's turns that the second comes straight after
    precedes: float  # the share of the second tool's turns that the first comes straight before

    @property
    def is_merge_candidate(self) -> bool:
        return min(self.follows, self.precedes) >= _TOGETHER


@dataclass
class Sequences:
    turns: Counter[str] = field(default_factory=Counter)
    adjacent: dict[tuple[str, str], Occurrences] = field(default_factory=lambda: defaultdict(Occurrences))
    # Each count is a decision that sending the calls together would have saved.
    serial: dict[tuple[str, str], Occurrences] = field(default_factory=lambda: defaultdict(Occurrences))

    def add(self, name: str, run: Run, writes: Mapping[str, bool] = NO_OVERRIDES) -> None:
        steps = path(run)
        self.turns.update(steps)
        for pair in pairwise(steps):
            self.adjacent[pair].add(name)
        for pair in _needlessly_serial(run, writes):
            self.serial[pair].add(name)

    def pairs(self) -> list[Pair]:
        """Those seen in several transcripts, the most tightly bound first."""
        pairs = [
            Pair(first, second, seen, seen.count / self.turns[first], seen.count / self.turns[second])
            for (first, second), seen in self.adjacent.items()
            if len(seen.transcripts) >= _ENOUGH_TRANSCRIPTS
        ]
        return sorted(pairs, key=lambda pair: -min(pair.follows, pair.precedes))


def _needlessly_serial(run: Run, writes: Mapping[str, bool]) -> Iterator[tuple[str, str]]:
    """Reads in consecutive decisions, where the first succeeded and the second took nothing from its result."""
    batches = {d: list(actions) for d, actions in groupby(run.actions, lambda action: action.decision) if d}
    known: set[str] = set()
    read, joined = 0, None
    for earlier, later in pairwise(decision for decision in run.decisions if not decision.thread):
        first, second = batches.get(earlier, []), batches.get(later, [])
        spoken = any(message.role == "user" for message in run.messages[earlier.reply[1] : later.reply[0]])
        if spoken or not (first and second) or not all(_reads(run, action, writes) for action in first + second):
            continue
        if not all(action.answer and not fruitless(action.answer.result) for action in first):
            continue
        # To join a batch, a call must not depend on any call in it.
        if earlier is not joined:
            for message in run.messages[read : earlier.reply[1]]:
                texts = [message.text, *(r.text for r in message.results), *(call.arguments for call in message.calls)]
                known |= tokens(" ".join(texts))
            read = earlier.reply[1]
        needed = tokens(" ".join(as_text(value) for action in second for _, value in values_by_field(action.arguments)))
        repeated = {action.call.arguments + action.call.name for action in first}
        if needed <= known and repeated.isdisjoint(action.call.arguments + action.call.name for action in second):
            joined = later
            yield first[-1].call.name, second[0].call.name


def _reads(run: Run, action: Action, writes: Mapping[str, bool]) -> bool:
    spec = run.setup(action.decision).by_name.get(action.call.name) if action.decision else None
    return call_effect(action.call.name, action.arguments, spec, writes) == "read"
