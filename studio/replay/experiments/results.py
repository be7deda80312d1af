"""An experiment as it stands, with its samples added up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from statistics import fmean
from typing import Literal

from storage.model import JsonObject
from storage.replays import SampleKey
from storage.tables.replays import ExperimentRow
from studio.jobs.budget import Spend
from studio.replay.experiments.design import Case, Design
from studio.replay.experiments.verdicts import Judgement, Pair, Tally, judge
from studio.replay.playback.samples import Arm, Sample


@dataclass(frozen=True)
class Experiment:
    row: ExperimentRow
    running: bool
    design: Design
    cases: Mapping[int, Case]
    samples: Mapping[SampleKey, Sample]

    def sample_keys(self) -> Iterator[tuple[int, Arm, int]]:
        """In the order of sending. The arms alternate, so that a provider that drifts treats both alike."""
        for number in range(self.design.samples):
            for position in self.cases:
                for arm in self.design.arms[:: -1 if (number + position) % 2 else 1]:
                    yield position, arm, number

    @property
    def state(self) -> Literal["running", "stopped", "waiting", "done"]:
        if self.running:
            return "running"
        return "stopped" if self.unsent else "waiting" if self.count("waiting") else "done"

    @property
    def why_stopped(self) -> str:
        return self.row.halted or "It was interrupted."

    def questions(self) -> list[list[SampleKey]]:
        """The waiting samples, grouped by the call that they wait on."""
        grouped = defaultdict(list)
        for key, sample in self.samples.items():
            if sample.state == "waiting":
                grouped[key[0], sample.question[2]].append(key)
        return list(grouped.values())

    @property
    def planned(self) -> int:
        return len(self.cases) * len(self.design.arms) * self.design.samples

    def count(self, *states: str) -> int:
        return sum(sample.state in states for sample in self.samples.values())

    @property
    def finished(self) -> int:
        return self.count("done", "failed")

    @property
    def unsent(self) -> int:
        """Samples that can go on without an answer from the user."""
        return self.planned - self.count("done", "failed", "waiting")

    @property
    def spent(self) -> Spend:
        return sum((sample.spent for sample in self.samples.values()), Spend())

    @property
    def spent_at_most(self) -> Spend:
        """What the cap counts: a call that gave no bill may have run to its output limit."""
        return sum((Spend(each.unknown_usd, each.unknown_tokens) for each in self.samples.values()), self.spent)

    @property
    def estimated(self) -> bool:
        return any(sample.estimated for sample in self.samples.values())

    @property
    def bill(self) -> str:
        known, most = f"{'~' * self.estimated}{self.spent}", self.spent_at_most
        return known if most == self.spent else f"at least {known}, at most {most}"

    @property
    def cap(self) -> Spend:
        return Spend(self.row.max_cost, self.row.max_tokens)

    @property
    def dearest_call(self) -> Spend:
        dearest = (Spend(sample.dearest_usd, sample.dearest_tokens) for sample in self.samples.values())
        return reduce(Spend.at_least, dearest, Spend())

    @property
    def has_expectation(self) -> bool:
        return all(case.expect for case in self.cases.values())

    @cached_property
    def tallies(self) -> dict[Arm, Tally]:
        return {arm: Tally(s for key, s in self.samples.items() if key[1] == arm) for arm in self.design.arms}

    @cached_property
    def pairs(self) -> dict[int, Pair]:
        grouped = defaultdict(list)
        for (position, arm, _), sample in self.samples.items():
            grouped[position, arm].append(sample)
        return {
            at: Pair(Tally(grouped[at, "control"]), Tally(grouped[at, "edited"]), case.transcript_id or str(at))
            for at, case in self.cases.items()
        }

    @cached_property
    def judgement(self) -> Judgement | None:
        """None with nothing to compare. Stopping when the figures look good would bias it, so it waits for all."""
        if len(self.design.arms) < 2 or not self.has_expectation:
            return None
        if self.finished < self.planned:
            sentence = f"A verdict needs all {self.planned:,} samples, and {self.finished:,} are finished."
            return Judgement("not enough evidence", None, sentence)
        return judge(list(self.pairs.values()))

    @property
    def token_change(self) -> float | None:
        """Tokens that the edit adds to an average sample, over the decisions that both arms answered."""
        changes = [pair.edited.tokens - pair.control.tokens for pair in self.pairs.values() if pair.is_complete]
        return fmean(changes) if changes else None

    @property
    def errors(self) -> Counter[str]:
        return Counter(sample.ending for sample in self.samples.values() if sample.state == "failed")

    def to_json(self) -> JsonObject:
        judgement, spent, most, wanted = self.judgement, self.spent, self.spent_at_most, self.has_expectation
        arms = {
            arm: {
                "samples": tally.samples,
                "met": tally.met if wanted else None,
                "errors": tally.errors,
                "observations": tally.observations,
                "interval": tally.interval if wanted else None,
                "choices": dict(tally.choices),
                "calls": tally.calls,
                "invalid_calls": tally.invalid_calls,
                "tokens_per_sample": tally.tokens,
            }
            for arm, tally in self.tallies.items()
        }
        return {
            "arms": arms,
            "verdict": judgement and judgement.verdict,
            "p": judgement and judgement.p,
            "token_change": self.token_change,
            "unfinished": self.planned - self.finished,
            "errors": self.errors,
            "cost_usd": None if most.tokens else spent.usd,
            "cost_at_most_usd": None if most.tokens else most.usd,
            "cost_estimated": self.estimated,
            "changes": self.row.changes,
        }
