"""Puts the blocks of a log back together, whatever order they arrived in."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

from importers.entries import Block, Entry

_T = TypeVar("_T")


def merged(blocks: Iterable[Block]) -> list[Block]:
    """Blocks that share an entry become one."""
    result: list[Block] = []
    holder: dict[bytes, int] = {}
    for block in _longest_first(blocks):
        holders = dict.fromkeys(holder.get(entry.key) for entry in block)
        if len(holders) == 1 and None not in holders:
            continue
        for position in holders:
            if position is not None:
                block, result[position] = _interleaved(result[position], block), []
        holder |= dict.fromkeys((entry.key for entry in block), len(result))
        result.append(block)
    return [block for block in result if block]


def _longest_first(blocks: Iterable[Block]) -> list[Block]:
    return sorted(filter(None, blocks), key=lambda block: (-len(block), block[0].key, block[-1].key))


def _interleaved(block: Block, other: Block) -> Block:
    """`block`, with each entry that only `other` has next to the shared entry that it stood beside."""
    shared = {entry.key for entry in block}
    opening: Block = []
    following: dict[bytes, Block] = {}
    added = opening
    for entry in other:
        if entry.key in shared:
            added = following[entry.key] = []
        else:
            added.append(entry)
    first_shared, result = next(iter(following)), []
    for entry in block:
        result += [*(opening if entry.key == first_shared else ()), entry, *following.get(entry.key, ())]
    return result


def apart(blocks: Sequence[Block], claims: Callable[[Entry], Iterable[tuple[Hashable, Any]]]) -> list[list[Block]]:
    """Separates runs that were given the same id. Blocks that contradict each other are different runs."""
    if len(blocks) == 1:
        return [list(blocks)]
    runs: list[tuple[list[Block], dict[Hashable, Any]]] = []
    for block in _longest_first(blocks):
        claimed = dict(claim for entry in reversed(block) for claim in claims(entry))
        agreeing = (run for run in runs if all(run[1].get(about, value) == value for about, value in claimed.items()))
        if (run := next(agreeing, None)) is None:
            runs.append(run := ([], {}))
        run[0].append(block)
        run[1].update(claimed)
    return [members for members, _ in runs]


def in_order(
    blocks: Sequence[Block],
    rank: Callable[[Block], Any],
    names: Callable[[Entry], Iterable[Hashable]] = lambda entry: (),
    follows: Callable[[Entry], Iterable[Hashable]] = lambda entry: (),
) -> Block:
    """The entries of blocks that do not overlap: by `rank`, but never before the entry whose name they follow."""
    if len(blocks) == 1:
        return blocks[0]
    ranked = sorted(blocks, key=lambda block: (rank(block), block[0].key))
    holder = {name: at for at, block in reversed(list(enumerate(ranked))) for entry in block for name in names(entry)}
    earlier = {
        at: {holder[name] for entry in block for name in follows(entry) if name in holder} - {at}
        for at, block in enumerate(ranked)
    }
    return [entry for block in after_their_predecessors(ranked, earlier) for entry in block]


def after_their_predecessors(items: Sequence[_T], predecessors: Mapping[int, Iterable[int]]) -> list[_T]:
    """`items` in their order, except that each waits for its predecessors, which are given by position."""
    sorter = TopologicalSorter({position: predecessors.get(position, ()) for position in range(len(items))})
    try:
        sorter.prepare()
    except CycleError:  # the log contradicts itself
        return list(items)
    ready: list[int] = []
    result = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        sorter.done(position := heapq.heappop(ready))
        result.append(items[position])
    return result


def linked(items: Sequence[_T], links: Callable[[_T], tuple[set[str], set[str], set[str]]]) -> list[list[_T]]:
    """Groups the items that share an id, or of which one wants what another offers. `links` gives those three."""
    groups = DisjointSets()
    first_with: dict[str, int] = {}
    offering: dict[str, list[int]] = defaultdict(list)
    wanting: dict[str, list[int]] = defaultdict(list)
    for position, item in enumerate(items):
        ids, offers, wants = links(item)
        for name in ids:
            groups.join(first_with.setdefault(name, position), position)
        for name in offers:
            offering[name].append(position)
        for name in wants:
            wanting[name].append(position)
    for name in wanting.keys() & offering.keys():
        for position in (*wanting[name], *offering[name]):
            groups.join(wanting[name][0], position)
    members: dict[int, list[_T]] = defaultdict(list)
    for position, item in enumerate(items):
        members[groups.root(position)].append(item)
    return list(members.values())


class DisjointSets:
    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def root(self, member: int) -> int:
        path = []
        while member in self._parents:
            path.append(member)
            member = self._parents[member]
        for visited in path:
            self._parents[visited] = member
        return member

    def join(self, first: int, second: int) -> None:
        if (kept := self.root(first)) != (other := self.root(second)):
            self._parents[other] = kept
