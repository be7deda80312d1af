"""The difference between two texts, word by word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, TypeAlias

Piece: TypeAlias = tuple[Literal["same", "removed", "added"], str]

# Matching takes quadratic time, so a larger change is shown as one removal and one addition.
_MAX_MATCHED = 1500
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)


def diff(old: str, new: str) -> list[Piece]:
    """Joined without the added pieces they are `old`, and without the removed ones `new`."""
    pieces: list[Piece] = []
    for same, before, after in _runs(old.splitlines(keepends=True), new.splitlines(keepends=True)):
        runs = [(True, before, after)] if same else _runs(_WORD.findall(before), _WORD.findall(after))
        for kept, removed, added in runs:
            pieces += [("same", removed)] if kept else [("removed", removed), ("added", added)]
    return [piece for piece in pieces if piece[1]]


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, str, str]]:
    shared = min(len(old), len(new))
    head = next((at for at in range(shared) if old[at] != new[at]), shared)
    tail = next((at for at in range(shared - head) if old[-1 - at] != new[-1 - at]), shared - head)
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    yield True, "".join(old[:head]), ""
    matcher = None if max(len(before), len(after)) > _MAX_MATCHED else SequenceMatcher(None, before, after, False)
    removed = added = 0
    for start, new_start, size in matcher.get_matching_blocks() if matcher else [(len(before), len(after), 0)]:
        common = "".join(before[start : start + size])
        # A stray space or short word in common only chops a rewrite into confetti.
        if size == 0 or len(common.strip()) > 4:
            yield False, "".join(before[removed:start]), "".join(after[added:new_start])
            yield True, common, ""
            removed, added = start + size, new_start + size
    yield True, "".join(old[len(old) - tail :]), ""
