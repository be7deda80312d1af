"""Words in names and in lists."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def word_set(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """The lower-case words of a name in any style."""
    return tuple(word.lower() for word in _WORD.findall(name[:200]))


def has_word(lowered: str, word: str) -> bool:
    """Whether it stands there whole: the size "m" is not in "marathon"."""
    return bool(word and word in lowered and re.search(rf"(?<![a-z\d]){re.escape(word)}(?![a-z\d])", lowered))
