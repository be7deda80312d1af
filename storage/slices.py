"""A project in slices of a few thousand runs, so that a figure is worked out again only where runs have changed."""

import threading
from array import array
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import ColumnElement, bindparam, select
from sqlmodel import Session, col

from storage.tables.slices import SLICE_RUNS, SliceRow

_T = TypeVar("_T")
_KEPT = 24

BySlice: TypeAlias = dict[int, Sequence[int]]  # the `pk` of some runs, under the number of their slice

_OF_PROJECT = (
    select(col(SliceRow.number), col(SliceRow.runs), col(SliceRow.text_version), col(SliceRow.version))
    .where(col(SliceRow.project) == bindparam("project"))
    .order_by(col(SliceRow.number))
)
_memories: WeakKeyDictionary[object, dict[Hashable, dict[int, Any]]] = WeakKeyDictionary()  # the stalest first
_remembering = threading.Lock()


class Slice(NamedTuple):
    number: int
    runs: int  # with replays
    text_version: int
    version: Hashable

    @property
    def first(self) -> int:
        return self.number * SLICE_RUNS

    @property
    def last(self) -> int:
        return self.first + SLICE_RUNS - 1

    @property
    def bounds(self) -> dict[str, Any]:
        """The parameters of `holds`."""
        return {"first_pk": self.first, "last_pk": self.last}


def of(session: Session, project: str) -> list[Slice]:
    return list(map(Slice._make, session.connection().execute(_OF_PROJECT, {"project": project})))


def holds(pk: int) -> ColumnElement[bool]:
    """A condition on a column that holds the `pk` of a transcript, for a query that is run with `Slice.bounds`."""
    return col(pk).between(bindparam("first_pk"), bindparam("last_pk"))


def split(ordered_pks: Sequence[int]) -> BySlice:
    found: BySlice = {}
    start = 0
    while start < len(ordered_pks):
        number = ordered_pks[start] // SLICE_RUNS
        end = bisect_left(ordered_pks, (number + 1) * SLICE_RUNS, start)
        found[number], start = array("q", ordered_pks[start:end]), end
    return found


def _known(session: Session, key: Hashable) -> dict[int, Any]:
    """The same one for the same key and database, while it is among the last few that were asked for."""
    with _remembering:
        memory = _memories.setdefault(session.get_bind().engine, {})
        known = memory[key] = memory.pop(key, {})
        if len(memory) > _KEPT:
            del memory[next(iter(memory))]
        return known


def each(session: Session, key: Hashable, slices: Sequence[Slice], work: Callable[[Slice], _T]) -> Iterator[_T]:
    """What `work` gives for each slice. `key` names the work, which is not repeated for the same version."""
    known = _known(session, key)
    for part in slices:
        kept = known.get(part.number)
        if kept is None or kept[0] != part.version:
            kept = known[part.number] = part.version, work(part)
        yield kept[1]
