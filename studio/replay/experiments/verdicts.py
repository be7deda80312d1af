"""From samples to a verdict, for one decision and for many."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean
from typing import Literal

from studio.analysis import statistics
from studio.analysis.statistics import Interval, Verdict
from studio.replay.playback.samples import NO_TOOL, Sample
from studio.text import figures


class Tally:
    """One arm. A sample that failed at the provider is counted in `errors` and nowhere else."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        samples = list(samples)
        self.done = done = [sample for sample in samples if sample.state == "done"]
        self.errors = sum(sample.state == "failed" for sample in samples)
        self.samples, self.met = len(done), sum(bool(sample.met) for sample in done)
        distinct = {sample.repeat_key or n: bool(sample.met) for n, sample in enumerate(done)}
        self.observations, self.observations_met = len(distinct), sum(distinct.values())
        self.met_unanswered = sum(bool(sample.met) and sample.unanswered for sample in done)
        self.choices = Counter(sample.choice or NO_TOOL for sample in done)
        self.calls, self.invalid_calls = sum(s.calls for s in done), sum(s.invalid_calls for s in done)

    @property
    def rate(self) -> Fraction:
        return Fraction(self.met, self.samples or 1)

    @property
    def interval(self) -> Interval:
        return statistics.wilson(self.observations_met, self.observations)

    @property
    def invalid_rate(self) -> float:
        return self.invalid_calls / (self.calls or 1)

    @property
    def tokens(self) -> float:
        """Input and output of an average sample."""
        return fmean([sample.input_tokens + sample.output_tokens for sample in self.done] or [0])


@dataclass(frozen=True)
class Pair:
    """The two arms of one decision."""

    control: Tally
    edited: Tally
    cluster: str = ""  # decisions of one transcript are not independent

    @property
    def is_complete(self) -> bool:
        return bool(self.control.samples and self.edited.samples)

    @property
    def _counts(self) -> tuple[int, int, int, int]:
        control, edited = self.control, self.edited
        return control.observations_met, control.observations, edited.observations_met, edited.observations

    @property
    def p(self) -> float:
        return statistics.fisher(*self._counts)

    @property
    def difference(self) -> Interval:
        return statistics.newcombe(*self._counts)

    @property
    def change(self) -> Fraction:
        return self.edited.rate - self.control.rate

    @property
    def shift(self) -> Literal["fixed", "broken", "unchanged", "no answer"]:
        """A decision is right in an arm if most of its samples there are."""
        before, after = self.control.rate * 2 > 1, self.edited.rate * 2 > 1
        if not self.is_complete:
            return "no answer"
        return "unchanged" if before == after else "fixed" if after else "broken"


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    p: float | None
    sentence: str


def judge(pairs: Sequence[Pair]) -> Judgement:
    complete = [pair for pair in pairs if pair.is_complete]
    if not complete:
        return Judgement("not enough evidence", None, "An arm has no answers to compare.")
    judgement = _one(pairs[0]) if len(pairs) == 1 else _many(complete)
    if blind := sum(pair.control.met_unanswered + pair.edited.met_unanswered for pair in complete):
        caveat = f" In {blind} that passed, the last call has no recorded result, which could have shown a finding."
        return replace(judgement, sentence=judgement.sentence + caveat)
    return judgement


def _one(pair: Pair) -> Judgement:
    control, edited, (low, high) = pair.control, pair.edited, pair.difference
    sentence = (
        f"Met {edited.met} of {edited.samples} times with the edit and {control.met} of "
        f"{control.samples} without (95% interval of the change: {low * 100:+.0f} to {high * 100:+.0f} points; "
        f"Fisher's exact test, {_p(pair.p)})."
    )
    if control.observations + edited.observations < control.samples + edited.samples:
        sentence += " At temperature 0, equal answers count as one; raise it, or test more decisions."
    return Judgement(statistics.verdict(pair.p, float(pair.change)), pair.p, sentence)


def _many(pairs: Sequence[Pair]) -> Judgement:
    changes: dict[str, Fraction] = defaultdict(Fraction)
    for pair in pairs:
        changes[pair.cluster] += pair.change
    p, shifts = statistics.sign_flip(list(changes.values())), Counter(pair.shift for pair in pairs)
    sentence = (
        f"Of {figures.count(len(pairs), 'decision')}, the edit fixed {shifts['fixed']}, broke {shifts['broken']} "
        f"and left {shifts['unchanged']} unchanged (paired sign-flip test, {_p(p)})."
    )
    return Judgement(statistics.verdict(p, float(sum(changes.values()))), p, sentence)


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
