"""Reduces names and descriptions to what they mean, so that they can be compared."""

import re
from collections.abc import Iterable
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}")  # scripts that put no space between words
_SUFFIX = re.compile(r"(?<=\w{3})(?:ies|ing|ed|es|(?<![su])s|e|y)$")
_SHOWN = 5


def words(text: str) -> list[str]:
    """The lower-case words of prose, or of a name in any style."""
    return [word.lower() for word in _WORD.findall(_UNSPACED.sub(r" \g<0> ", text))]


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    return _SUFFIX.sub("", word)


def _classes(**members: str) -> dict[str, str]:
    return {stem(word): name for name, text in members.items() for word in text.split()}


ACTIONS = _classes(
    get="get gets fetch retrieve read view show load describe obtain",
    search="search find lookup look query locate discover",
    list="list enumerate",
    create="create add insert make register",
    update="update edit modify change patch put set alter",
    delete="delete remove erase destroy drop purge",
    cancel="cancel void abort",
    send="send post dispatch notify",
    run="run execute exec invoke",
    calculate="calculate compute calc",
)
_SAME_THING = _classes(customer="customer client user", document="doc document documentation article kb")
_FILLER_WORDS = """a an the of for to in on at by with from and or as is are be it its this that these their up all any
given specified specific provided based using use used about which can will return tool function api v info
information detail data profile"""
_FILLER = frozenset(map(stem, _FILLER_WORDS.split()))


def meaning(text: str) -> frozenset[str]:
    """The words that carry content, with synonyms made equal."""
    stems = (stem(word) for word in words(text))
    return frozenset(ACTIONS.get(word) or _SAME_THING.get(word, word) for word in stems if word not in _FILLER)


def action(name: str) -> str:
    """The class of a name's first common verb, or nothing."""
    return next(filter(None, (ACTIONS.get(stem(word)) for word in words(name))), "")


def things(text: str) -> frozenset[str]:
    """As `meaning`, without the common verbs."""
    return meaning(text).difference(ACTIONS.values())


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / (len(first | second) or 1)


def clipped(text: str, limit: int = 120) -> str:
    text = " ".join(text[: 4 * limit].split())
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def listed(items: Iterable[str], limit: int = _SHOWN) -> str:
    """`a, b and c`, or the first few and how many more."""
    shown = [clipped(item) for item in dict.fromkeys(items)]
    if len(shown) > limit:
        shown[limit:] = [f"{len(shown) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
