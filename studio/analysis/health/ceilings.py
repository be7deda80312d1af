"""Where a run should be stopped, judging by how far the successful ones went."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from math import ceil
from typing import Literal, NamedTuple, TypeAlias

from storage.tool_measures import Length, Runs
from studio.analysis.health.measures import percentile

Measure: TypeAlias = Literal["decisions", "tokens", "cost_usd", "seconds"]

MEASURES: tuple[Measure, ...] = ("decisions", "tokens", "cost_usd", "seconds")
ENOUGH_RUNS = 20  # with fewer, the 95th percentile is simply the longest run
_BARS = 24


class Bar(NamedTuple):
    start: float
    stop: float
    outcome: str
    runs: int


@dataclass(frozen=True)
class Ceiling:
    measure: Measure
    value: float
    basis: Runs  # the runs whose 95th percentile it is
    stopped: Runs  # the runs that went past it
    estimated: bool
    bars: list[Bar]


def ceiling(measure: Measure, lengths: list[Length], failed: Runs, passed: Runs) -> Ceiling | None:
    """From the passed runs, or where none is marked so, from those not marked as failed. None with nothing to go by."""
    at = Length._fields.index(measure)
    values: dict[int, float] = {length.pk: value for length in lengths if (value := length[at]) is not None}
    basis = frozenset(passed & values.keys() if passed else values.keys() - failed)
    if (limit := percentile(sorted([values[pk] for pk in basis]), 95)) is None:
        return None
    stopped = frozenset([pk for pk, value in values.items() if value > limit])
    estimated = measure in ("tokens", "cost_usd") and not all(length.usage_complete for length in lengths)
    return Ceiling(measure, limit, basis, stopped, estimated, _bars(values, limit, failed, passed))


def _bars(values: dict[int, float], limit: float, failed: Runs, passed: Runs) -> list[Bar]:
    """The last bar also holds everything past three times the ceiling, so one runaway cannot flatten the chart."""
    width = min(max(values.values()), 3 * limit) / _BARS or 1
    if isinstance(limit, int):
        width = ceil(width)
    edges = [width * step for step in range(1, _BARS)]
    groups = {"failed": failed, "passed": passed, "unknown": values.keys() - failed - passed}
    return [
        Bar(step * width, (step + 1) * width, outcome, runs)
        for outcome, pks in groups.items()
        for step, runs in Counter([bisect_left(edges, values[pk]) for pk in pks if pk in values]).items()
    ]
