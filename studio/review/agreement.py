"""Agreement between reviewers. A figure is None where it is undefined: with no overlap, or no variation."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import sqrt
from statistics import fmean
from typing import TypeAlias

Unit: TypeAlias = Mapping[str, str]  # one transcript's verdicts, by reviewer
NEAR = 2  # messages


@dataclass(frozen=True)
class Pair:
    reviewers: tuple[str, str]
    transcripts: int
    raw: float
    kappa: float | None


@dataclass(frozen=True)
class Agreement:
    transcripts: int  # read by two or more
    raw: float | None
    kappa: float | None
    kappa_kind: str
    alpha: float | None
    alpha_interval: tuple[float, float] | None
    pairs: list[Pair]
    step_pairs: int  # pairs of labels that both name a first bad step
    step_exact: float | None
    step_near: float | None


def measure(verdicts: Iterable[Unit], steps: Iterable[Sequence[int]] = ()) -> Agreement:
    units = [unit for unit in verdicts if len(unit) > 1]
    people = sorted({name for unit in units for name in unit})
    pairs = [pair for names in combinations(people, 2) if (pair := _cohen(units, names))]
    counts = [Counter(unit.values()) for unit in units]
    raw = fmean(map(_agreeing, counts)) if counts else None
    gaps = [abs(first - second) for named in steps for first, second in combinations(named, 2)]
    alpha, interval = _alpha(counts)
    many = len(people) > 2
    return Agreement(
        len(units),
        raw,
        None if raw is None else _fleiss(counts, raw) if many else pairs[0].kappa,
        "Fleiss'" if many else "Cohen's",
        alpha,
        interval,
        pairs,
        len(gaps),
        fmean(gap == 0 for gap in gaps) if gaps else None,
        fmean(gap <= NEAR for gap in gaps) if gaps else None,
    )


def _agreeing(count: Counter[str]) -> float:
    """The share of pairs of labels that are equal."""
    return sum(n * (n - 1) for n in count.values()) / (count.total() * (count.total() - 1))


def _beyond_chance(observed: float, chance: float) -> float | None:
    return None if chance > 1 - 1e-12 else (observed - chance) / (1 - chance)


def _cohen(units: Sequence[Unit], names: tuple[str, str]) -> Pair | None:
    both = [(unit[names[0]], unit[names[1]]) for unit in units if names[0] in unit and names[1] in unit]
    if not both:
        return None
    first, second = map(Counter, zip(*both, strict=True))
    raw = fmean(one == other for one, other in both)
    chance = sum(n * second[verdict] for verdict, n in first.items()) / len(both) ** 2
    return Pair(names, len(both), raw, _beyond_chance(raw, chance))


def _fleiss(counts: Sequence[Counter[str]], raw: float) -> float | None:
    """Each transcript weighs the same, however many people read it."""
    shares = [fmean(count[verdict] / count.total() for count in counts) for verdict in set().union(*counts)]
    return _beyond_chance(raw, sum(share**2 for share in shares))


def _alpha(counts: Sequence[Counter[str]]) -> tuple[float | None, tuple[float, float] | None]:
    """Krippendorff's alpha for nominal labels, and its 95% jackknife interval."""
    pooled = sum(counts, Counter[str]())
    matches = sum(count.total() * _agreeing(count) for count in counts)

    def of(matching: float, labels: Counter[str]) -> float | None:
        return _beyond_chance(matching / labels.total(), _agreeing(labels)) if labels else None

    alpha = of(matches, pooled)
    left_out = [of(matches - count.total() * _agreeing(count), pooled - count) for count in counts]
    defined = [value for value in left_out if value is not None]
    if alpha is None or len(defined) < max(len(counts), 5):
        return alpha, None
    mean = fmean(defined)
    margin = 1.96 * sqrt((len(defined) - 1) * fmean((value - mean) ** 2 for value in defined))
    # With no disagreement the jackknife claims certainty, which a few transcripts cannot give.
    return alpha, (max(alpha - margin, -1.0), min(alpha + margin, 1.0)) if margin > 1e-9 else None
