"""Every model span repeats its conversation and its tools. This works out each repeated piece once."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from storage.model import Json

_T = TypeVar("_T")


class Memo:
    """For pure functions of JSON. Their results are shared, so nobody may change them."""

    def __init__(self) -> None:
        self._results: dict[Hashable, dict[int, Any]] = defaultdict(dict)
        self._lists: dict[tuple[int, ...], list[Json]] = {}
        self._copies: dict[bytes, Json] = {}
        self._held: list[Json] = []  # values are known by their address, which must not be used again

    def each(self, work: Callable[..., _T], values: Iterable[Json], *options: Hashable) -> list[_T]:
        """`work(value, *options)` for each value."""
        known, results = self._results[work, options], []
        for value in values:
            if (at := id(value)) not in known:
                known[at] = work(value, *options)
                self._held.append(value)
            results.append(known[at])
        return results

    def one(self, work: Callable[..., _T], value: Json, *options: Hashable) -> _T:
        known: dict[int, _T] = self._results[work, options]
        if (at := id(value)) not in known:
            known[at] = work(value, *options)
            self._held.append(value)
        return known[at]

    def shared(self, items: list[Json]) -> list[Json]:
        """The same list for the same items, so that it too can be known by its address."""
        return self._lists.setdefault(tuple(map(id, items)), items)

    def first_copies(self, values: list[Json]) -> list[Json]:
        """For values that were parsed apart. A pickle is the quickest form that tells 1 from true, and key orders."""
        return list(map(self._copies.setdefault, map(pickle.dumps, values), values))
