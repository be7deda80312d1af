"""Intervals and tests that hold at the small sizes of a replay."""

import random
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import comb, hypot, lcm, sqrt
from typing import Literal, TypeAlias

Interval: TypeAlias = tuple[float, float]
Verdict: TypeAlias = Literal["better", "worse", "not enough evidence"]

ALPHA = 0.05
_Z = 1.959963984540054  # two-sided, at ALPHA
_EXACT_SUMS = 20_000
_RANDOM_FLIPS = 9_999


def wilson(hits: int, trials: int) -> Interval:
    """The 95% interval of a rate. With no trials, it could be anything."""
    if not trials:
        return 0.0, 1.0
    centre, scale = hits + _Z**2 / 2, trials + _Z**2
    margin = _Z * sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    return (centre - margin) / scale if hits else 0.0, (centre + margin) / scale if hits < trials else 1.0


def newcombe(hits_before: int, before: int, hits_after: int, after: int) -> Interval:
    """The 95% interval of the rate after, less the rate before."""
    rate_before, rate_after = hits_before / before, hits_after / after
    (low_before, high_before), (low_after, high_after) = wilson(hits_before, before), wilson(hits_after, after)
    change = rate_after - rate_before
    return (
        change - hypot(rate_after - low_after, high_before - rate_before),
        change + hypot(high_after - rate_after, rate_before - low_before),
    )


def fisher(hits_before: int, before: int, hits_after: int, after: int) -> float:
    """The two-sided p of Fisher's exact test."""
    hits = hits_before + hits_after
    tables = [comb(before, first) * comb(after, hits - first) for first in range(hits + 1)]
    return sum(ways for ways in tables if ways <= tables[hits_before]) / sum(tables)


def sign_flip(changes: Sequence[Fraction]) -> float:
    """The two-sided p of a permutation test that flips the sign of each independent change.

    With one sample on each side it is McNemar's exact test.
    Exact while the sums can be counted, and from seeded random flips beyond that.
    """
    unit = lcm(*(change.denominator for change in changes))
    sizes = [abs(int(change * unit)) for change in changes if change]
    observed = abs(int(sum(changes) * unit))
    sums = Counter({0: 1})
    for size in sizes:
        flipped = Counter({total - size: ways for total, ways in sums.items()})
        flipped.update({total + size: ways for total, ways in sums.items()})
        if len(sums := flipped) > _EXACT_SUMS:
            draw, whole = random.Random(0).getrandbits, sum(sizes)
            totals = (2 * sum([size for size in sizes if draw(1)]) - whole for _ in range(_RANDOM_FLIPS))
            return (1 + sum(abs(total) >= observed for total in totals)) / (1 + _RANDOM_FLIPS)
    return sum(ways for total, ways in sums.items() if abs(total) >= observed) / sums.total()


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts each p so that the chance of any false claim among them stays within the level."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def verdict(p: float, change: float) -> Verdict:
    if p > ALPHA or not change:
        return "not enough evidence"
    return "better" if change > 0 else "worse"
