"""An experiment's samples, added up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from storage.model import JsonObject
from storage.replays import SampleKey
from studio.replay.budget import Spend
from studio.replay.design import Case, Design
from studio.replay.samples import Arm, Sample
from studio.replay.verdicts import Judgement, Pair, Tally, judge, token_change


def sample_keys(design: Design, positions: Mapping[int, object]) -> Iterator[tuple[int, Arm, int]]:
    """In the order of sending. The arms alternate, so that a provider that drifts treats both alike."""
    for number in range(design.samples):
        for position in positions:
            for arm in design.arms[:: -1 if (number + position) % 2 else 1]:
                yield position, arm, number


@dataclass(frozen=True)
class Results:
    design: Design
    cases: Mapping[int, Case]
    samples: Mapping[SampleKey, Sample]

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
        return token_change(list(self.pairs.values()))

    @property
    def errors(self) -> dict[str, int]:
        return Counter(sample.ending for sample in self.samples.values() if sample.state == "failed")

    def to_json(self) -> JsonObject:
        judgement, spent, wanted = self.judgement, self.spent, self.has_expectation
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
            "cost_usd": None if spent.tokens else spent.usd,
        }
