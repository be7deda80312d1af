"""Which runs are alike, in twelve bytes for each run."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

from storage.writes import Snapshot
from studio.analysis.explain.groups import Alike
from studio.library.expected_actions import Matches


class Runs:
    """Each has a number, under which `alikes` says what it is like. That is None for a run with no outcome."""

    def __init__(self, pks: Sequence[int], numbers: Sequence[int], alikes: Sequence[Alike | None]) -> None:
        self._pks, self._numbers, self.alikes = pks, numbers, alikes

    @classmethod
    def of(cls, snapshot: Snapshot, matches: Matches) -> "Runs":
        pks, numbers = array("q"), array("I")
        for part in snapshot.parts:
            pks.extend(part.pks)
            numbers.extend(part.kinds)
        alikes = [
            Alike(writes, outcome == "passed", task, None, matches.by_task.get(task))
            if outcome in ("passed", "failed")
            else None
            for writes, outcome, task in snapshot.kinds
        ]
        runs, openings = cls(pks, numbers, alikes), snapshot.opening_by_run()
        number_of = {alike: number for number, alike in enumerate(alikes)}
        for pk in openings.keys() | matches.by_run.keys():  # these differ from others of their kind
            if alike := runs.alike(pk):
                alike = alike._replace(opening=openings.get(pk), supplied=matches.by_run.get(pk) or alike.supplied)
                if number_of.setdefault(alike, len(alikes)) == len(alikes):
                    alikes.append(alike)
                numbers[bisect_left(pks, pk)] = number_of[alike]
        return runs

    @cached_property
    def sizes(self) -> Counter[int]:
        """By number, in the order of their first runs."""
        return Counter(self._numbers)

    def with_outcome(self) -> Iterator[tuple[int, Alike, int]]:
        """Each number, what its runs are like, and how many they are."""
        return ((number, alike, size) for number, size in self.sizes.items() if (alike := self.alikes[number]))

    def alike(self, pk: int) -> Alike | None:
        at = bisect_left(self._pks, pk)
        return self.alikes[self._numbers[at]] if at < len(self._pks) and self._pks[at] == pk else None

    def among(self, batches: Iterable[Sequence[int]]) -> "Runs":
        is_chosen = bytearray(self._pks[-1] + 1 if self._pks else 0)
        for batch in batches:
            for pk in batch[: bisect_left(batch, len(is_chosen))]:
                is_chosen[pk] = True
        kept = bytes(map(is_chosen.__getitem__, self._pks))
        return Runs(array("q", compress(self._pks, kept)), array("I", compress(self._numbers, kept)), self.alikes)

    def having(self, numbers: Collection[int]) -> Iterator[int]:
        """The `pk` of each, in import order."""
        return compress(self._pks, map(set(numbers).__contains__, self._numbers))

    def numbered(self, numbers: Collection[int]) -> Iterator[tuple[int, int]]:
        """As `having`, each with its number."""
        return compress(zip(self._pks, self._numbers, strict=True), map(set(numbers).__contains__, self._numbers))


@dataclass(eq=False)
class Members:
    """Some of the runs. They are listed only when asked for."""

    runs: Runs
    numbers: list[int] = field(default_factory=list)
    size: int = 0

    def add(self, number: int) -> None:
        self.numbers.append(number)
        self.size += self.runs.sizes[number]

    def __len__(self) -> int:
        return self.size

    def first(self) -> int:
        return next(self.runs.having(self.numbers[:1]))

    def listed(self) -> list[int]:
        """In the order in which their numbers were added."""
        by_number: dict[int, list[int]] = {number: [] for number in self.numbers}
        for pk, number in self.runs.numbered(by_number):
            by_number[number].append(pk)
        return [pk for pks in by_number.values() for pk in pks]
