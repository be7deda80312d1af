"""Finds the decision that lost a run, from the pass rate of reruns that start at different decisions.

A rerun from decision k plays back the recorded answers before k. So if the answer of decision d lost the run, reruns
pass from d and earlier, and fail from d + 1 on. The last start, one past the last decision, plays back every answer.

Each d is a hypothesis, and so are a rate that is the same from every start, and one that sinks evenly. The next samples
start where they tell most about which holds. All follows from the counts so far, so a stopped search can go on.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import exp, log
from typing import Literal, NamedTuple

from studio.analysis import statistics

BATCH = 4
_RATES = (0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98)
_DROPS = [(high, low) for high in _RATES for low in _RATES if high - low > 0.25]
_SURE = 0.95  # the probability at which a decision is named
_SURE_OF_NONE = 0.985  # higher, since a few early samples can make a collapse look like a slope
_MAX_P = 0.005  # of the drop between two neighbouring starts. Well below 0.05, since it is looked at again and again
_FIRST_STARTS = 5
_HOPELESS = 0.15  # a lower rate from every start is a failure of the agent, and not bad luck


def most_samples(batch: int) -> int:
    """After which a search gives up, unless the user says."""
    return max(200, 20 * batch)


class Point(NamedTuple):
    samples: int = 0  # with an outcome
    met: int = 0


@dataclass(frozen=True)
class Conclusion:
    kind: Literal["found", "unlucky", "fails from the start", "gradual", "unclear"]
    sentence: str
    decision: int | None = None
    p: float | None = None


class _Hypothesis(NamedTuple):
    probability: float
    before: float  # the expected pass rate from its decision and earlier
    after: float


class Search:
    def __init__(self, decisions: int, points: Mapping[int, Point]) -> None:
        self._starts = range(1, decisions + 2)
        self._points = {start: points.get(start, Point()) for start in self._starts}
        self._total = Point(*map(sum, zip(*self._points.values(), strict=True)))
        self._flat, self._sinking, *self._drops = self._weighed()
        self._likeliest = 1 + max(range(decisions), key=lambda at: self._drops[at].probability)

    def _weighed(self) -> list[_Hypothesis]:
        """The flat rate, the sinking one, and a drop after each decision. The three kinds begin equally likely."""
        total, decisions = self._total, len(self._starts) - 1
        fits = [[(_log_likelihood(total, rate) - log(len(_RATES)), rate, rate) for rate in _RATES]]
        fits.append([(self._fit_of_sinking(high, low) - log(len(_DROPS)), high, low) for high, low in _DROPS])
        before, prior = Point(), -log(len(_DROPS) * decisions)
        for start in self._starts[:-1]:
            before = Point(before.samples + self._points[start].samples, before.met + self._points[start].met)
            after = Point(total.samples - before.samples, total.met - before.met)
            early, late = ({rate: _log_likelihood(each, rate) for rate in _RATES} for each in (before, after))
            fits.append([(prior + early[high] + late[low], high, low) for high, low in _DROPS])
        best = max(fit for each in fits for fit, _, _ in each)
        weights = [[(exp(max(fit - best, -700)), high, low) for fit, high, low in each] for each in fits]
        whole = sum(weight for each in weights for weight, _, _ in each)

        def hypothesis(each: list[tuple[float, float, float]]) -> _Hypothesis:
            own = sum(weight for weight, _, _ in each)
            before = sum(weight * high for weight, high, _ in each)
            after = sum(weight * low for weight, _, low in each)
            return _Hypothesis(own / whole, before / own, after / own)

        return [*map(hypothesis, weights)]

    def _sunk(self, high: float, low: float, start: int) -> float:
        return high + (low - high) * (start - 1) / (len(self._starts) - 1)

    def _fit_of_sinking(self, high: float, low: float) -> float:
        tried = ((start, point) for start, point in self._points.items() if point.samples)
        return sum(_log_likelihood(point, self._sunk(high, low, start)) for start, point in tried)

    def _unvisited(self) -> list[int]:
        """Some starts are always tried, so that the chart shows the whole run."""
        spread = {1 + round(part * (len(self._starts) - 1) / (_FIRST_STARTS - 1)) for part in range(_FIRST_STARTS)}
        return [start for start in sorted(spread) if not self._points[start].samples]

    def next_start(self) -> int:
        if unvisited := self._unvisited():
            return unvisited[0]
        if self._drops[self._likeliest - 1].probability >= _SURE:
            return min(self._likeliest, self._likeliest + 1, key=lambda start: self._points[start].samples)
        return self._most_telling()

    def _most_telling(self) -> int:
        """The start whose outcome the hypotheses disagree on most, by mutual information."""
        # From the first start, each hypothesis expects its rate before. Each later start moves one to its rate after.
        all_before = [self._flat, *self._drops]
        rates = accumulate(
            (each.probability * (each.after - each.before) for each in self._drops),
            initial=sum(each.probability * each.before for each in all_before),
        )
        noise = accumulate(
            (each.probability * (_entropy(each.after) - _entropy(each.before)) for each in self._drops),
            initial=sum(each.probability * _entropy(each.before) for each in all_before),
        )
        gains, (share, high, low) = {}, self._sinking
        for start, rate, own in zip(self._starts, rates, noise, strict=True):
            sunk = self._sunk(high, low, start)
            gains[start] = _entropy(rate + share * sunk) - own - share * _entropy(sunk)
        return max(gains, key=gains.__getitem__)

    def conclusion(self) -> Conclusion | None:
        """None while more samples are needed."""
        if self._unvisited():
            return None
        if self._flat.probability + self._sinking.probability >= _SURE_OF_NONE:
            return self._no_drop()
        decision = self._likeliest
        before, after = self._points[decision], self._points[decision + 1]
        if self._drops[decision - 1].probability < _SURE or before.met * after.samples <= after.met * before.samples:
            return None
        if (p := statistics.fisher(before.met, before.samples, after.met, after.samples)) > _MAX_P:
            return None
        sentence = (
            f"Decision {decision} lost the run. Asked afresh there, the agent passed {before.met} of {before.samples} "
            f"times; after its recorded answer, {after.met} of {after.samples}."
        )
        return Conclusion("found", sentence, decision, p)

    def _no_drop(self) -> Conclusion:
        if self._sinking.probability > self._flat.probability:
            rates = f"from about {self._sinking.before:.0%} to about {self._sinking.after:.0%}"
            return Conclusion("gradual", f"No one decision lost the run. The pass rate sinks all along it, {rates}.")
        passed = f"The agent passed {self._total.met} of {self._total.samples} times"
        if self._total.met < _HOPELESS * self._total.samples:
            advice = "Look at the prompt, the tools or the check, and not at one decision."
            return Conclusion("fails from the start", f"It fails from the start. {passed}, wherever it began. {advice}")
        if self._total.met == self._total.samples:
            why = "even with every recorded answer played back. Make sure that the command or the check can fail."
            return Conclusion("unlucky", f"No rerun failed. {passed}, {why}")
        return Conclusion(
            "unlucky",
            f"The run was unlucky. {passed}, with no collapse at any start, even with every recorded answer "
            "played back. So no one answer lost it; look at what else varies, such as the tools or the check.",
        )

    def best_guess(self) -> Conclusion:
        """For a search that has used up its samples."""
        if self._unvisited():
            return Conclusion("unclear", "That is too few samples to try the whole run. Allow more.")
        if self._flat.probability + self._sinking.probability > 0.5:
            return self._no_drop()
        guess = f" The likeliest is decision {self._likeliest}, which is not proven."
        return Conclusion("unclear", f"No one decision stands out after {self._total.samples:,} samples.{guess}")


def _log_likelihood(point: Point, rate: float) -> float:
    return point.met * log(rate) + (point.samples - point.met) * log(1 - rate)


def _entropy(rate: float) -> float:
    return -rate * log(rate) - (1 - rate) * log(1 - rate)
