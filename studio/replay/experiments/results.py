"""An experiment as it stands, with its samples added up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Literal, TypeAlias

from storage.model import JsonObject
from storage.replays import SampleKey
from storage.tables.replays import ExperimentRow
from studio.analysis.statistics import Interval
from studio.jobs.budget import Bill, Spend
from studio.jobs.records import Codec
from studio.library.library import batched
from studio.providers import local_model
from studio.replay.experiments import stopping
from studio.replay.experiments.design import CHANGES, Design
from studio.replay.experiments.verdicts import ArmResults, Judgement, Pair, Verdict, judge, without_false_credit
from studio.replay.playback.cases import Case
from studio.replay.playback.samples import Arm, Sample
from studio.text import figures

State: TypeAlias = Literal["running", "stopped", "waiting", "done"]

_CASES_AT_A_TIME = 32  # so that a request is sent again while the provider still has it in its prompt cache


@dataclass(frozen=True)
class Headline:
    """What a list shows of an experiment. The figures that are not by arm are those of the last one."""

    state: State
    verdict: Verdict | None
    arms: dict[Arm, tuple[int, int]]  # how many met the outcome, of how many answers
    scored: bool
    interval: Interval
    invalid_rate: float
    errors: int
    spent: str
    finding: str = ""  # of a bisect


HEADLINE = Codec(Headline)


@dataclass(frozen=True)
class Experiment:
    row: ExperimentRow
    running: bool
    design: Design
    cases: Mapping[int, Case]
    samples: Mapping[SampleKey, Sample]

    @classmethod
    def of(
        cls,
        row: ExperimentRow,
        running: bool,
        design: Design,
        cases: Mapping[int, Case],
        stored: Mapping[SampleKey, Sample],
    ) -> "Experiment":
        """Each sample was scored alone, and the edited ones are now held against their control."""
        by_arm: dict[tuple[int, str], dict[SampleKey, Sample]] = defaultdict(dict)
        for key in sorted(stored):
            by_arm[key[:2]][key] = stored[key]
        samples = dict(stored)
        for position in cases:
            control, edited = by_arm[position, "control"], by_arm[position, "edited"]
            samples.update(zip(edited, without_false_credit(control.values(), edited.values()), strict=True))
        return cls(row, running, design, cases, samples)

    def sample_keys(self) -> Iterator[tuple[int, Arm, int]]:
        """In the order of sending. The arms alternate, so that a provider that drifts treats both alike."""
        for positions in batched(self.cases, _CASES_AT_A_TIME):
            for number, position in product(range(self.per_arm), positions):
                for arm in self.design.arms[:: -1 if (number + position) % 2 else 1]:
                    yield position, arm, number

    @cached_property
    def per_arm(self) -> int:
        """How many samples each arm of a case is to get, as far as is known by now."""
        if not self.design.stops_early:
            return self.design.samples
        begun = max((number + 1 for _, _, number in self.samples), default=0)
        look, *later = (look for look in stopping.LOOKS if look >= begun)
        goes_on = later and self.finished == 2 * look and not stopping.is_settled(*self._compared)
        return later[0] if goes_on else look

    @property
    def _compared(self) -> list[Pair]:
        return list(self.pairs.values())

    @property
    def state(self) -> State:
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
            if sample.question:
                grouped[key[0], sample.question.key].append(key)
        return list(grouped.values())

    @property
    def planned(self) -> int:
        return len(self.cases) * len(self.design.arms) * self.per_arm

    @property
    def most_samples(self) -> int:
        """More than `planned` while a sequential test may go on, or if it has stopped early."""
        return 2 * self.design.samples if self.design.stops_early else self.planned

    @property
    def stopped_early(self) -> bool:
        return self.finished == self.planned < self.most_samples

    @property
    def progress(self) -> str:
        return f"{self.finished:,} of {'up to ' * self.design.stops_early}{figures.count(self.most_samples, 'sample')}"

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
    def interrupted(self) -> int:
        """Samples whose call was in flight when the studio stopped. Resuming counts them as errors."""
        return 0 if self.running else sum(sample.bill.in_flight is not None for sample in self.samples.values())

    @cached_property
    def bill(self) -> Bill:
        return sum((s.bill if self.running else s.bill.interrupted() for s in self.samples.values()), Bill())

    @property
    def changes(self) -> list[str]:
        return [change.among(len(self.cases)) for change in CHANGES.load(self.row.changes)]

    @property
    def deletion_note(self) -> str:
        if not self.row.deleted_cases:
            return ""
        return (
            f"It lost {figures.count(self.row.deleted_cases, 'decision')} when transcripts were deleted. The figures "
            "are for the rest, and changes that were made to only some decisions are no longer listed."
        )

    @property
    def cap(self) -> Spend:
        return Spend(self.row.max_cost, self.row.max_tokens)

    @property
    def has_expectation(self) -> bool:
        return all(case.expect for case in self.cases.values())

    @cached_property
    def arms(self) -> dict[Arm, ArmResults]:
        return {arm: ArmResults(s for key, s in self.samples.items() if key[1] == arm) for arm in self.design.arms}

    @cached_property
    def pairs(self) -> dict[int, Pair]:
        grouped = defaultdict(list)
        for (position, arm, _), sample in self.samples.items():
            grouped[position, arm].append(sample)
        return {
            at: Pair(
                ArmResults(grouped[at, "control"]), ArmResults(grouped[at, "edited"]), case.transcript_id or str(at)
            )
            for at, case in self.cases.items()
        }

    @cached_property
    def judgement(self) -> Judgement | None:
        """None with nothing to compare. Stopping where the test does not allow for it would bias it, so it waits."""
        if len(self.design.arms) < 2 or not self.has_expectation:
            return None
        if self.finished < self.planned:
            needed = "at least" if self.design.stops_early else "all"
            sentence = f"A verdict needs {needed} {self.planned:,} samples, and it has {self.finished:,}."
            return Judgement("not enough evidence", None, sentence)
        return self._with_caveats(judge(self._compared, sequential=self.design.stops_early))

    @property
    def by_local_model(self) -> bool:
        return self.design.endpoint.is_local_model

    def _with_caveats(self, judgement: Judgement) -> Judgement:
        sentences = [judgement.sentence]
        if self.stopped_early and judgement.verdict == "not enough evidence":
            is_answered = all(pair.is_complete for pair in self._compared)
            cause = "more were unlikely to give a verdict" if is_answered else "none in that arm could be scored"
            sentences.append(f"It stopped after {self.progress}, since {cause}.")
        if self.by_local_model:
            sentences.append(local_model.CAVEAT)
        return replace(judgement, sentence=" ".join(sentences))

    @property
    def token_change(self) -> float | None:
        """Tokens that the edit adds to an average sample, over the decisions that both arms answered."""
        changes = [pair.edited.tokens - pair.control.tokens for pair in self.pairs.values() if pair.is_complete]
        return fmean(changes) if changes else None

    @property
    def errors(self) -> Counter[str]:
        return Counter(sample.ending for sample in self.samples.values() if sample.state == "failed")

    @property
    def headline(self) -> Headline:
        last, judgement, shadow = self.arms[self.design.arms[-1]], self.judgement, self.design.kind == "shadow"
        return Headline(
            self.state,
            judgement.verdict if judgement and self.state == "done" else None,
            {arm: (each.valid if shadow else each.met, each.samples) for arm, each in self.arms.items()},
            self.has_expectation,
            last.interval,
            last.invalid_rate,
            self.count("failed"),
            str(self.bill),
        )

    def _verdict_json(self) -> JsonObject:
        judgement = self.judgement
        return {
            "verdict": judgement and judgement.verdict,
            "p": judgement and judgement.p,
            "evidence": judgement and judgement.evidence,
            "explanation": judgement and judgement.sentence,
            "stopped_early": self.stopped_early,
        }

    def _job_json(self) -> JsonObject:
        spent, most = self.bill.known, self.bill.at_most
        return {
            "unfinished": self.planned - self.finished,
            "cost_usd": None if most.tokens else spent.usd,
            "cost_at_most_usd": None if most.tokens else most.usd,
            "cost_estimated": self.bill.estimated,
            "changes": self.changes,
        }

    def to_json(self) -> JsonObject:
        wanted = self.has_expectation
        arms = {
            arm: {
                "samples": results.samples,
                "met": results.met if wanted else None,
                "unproven": results.unproven if wanted else None,
                "errors": results.errors,
                "observations": results.observations,
                "interval": results.interval if wanted else None,
                "choices": dict(results.choices),
                "calls": results.calls,
                "invalid_calls": results.invalid_calls,
                "tokens_per_sample": results.tokens,
            }
            for arm, results in self.arms.items()
        }
        return {
            "arms": arms,
            **self._verdict_json(),
            "token_change": self.token_change,
            "errors": self.errors,
            **self._job_json(),
            "deleted_decisions": self.row.deleted_cases,
        }
