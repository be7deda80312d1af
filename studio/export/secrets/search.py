"""The secrets in a text, and the text without them."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice

from studio.export.secrets.display import PlainText, Span, positions
from studio.export.secrets.names import by_name
from studio.export.secrets.shapes import by_shape, private_keys

SHORTEST = 8  # of a text that can hold a secret, and of a secret that is recognised again without its name
_SHORTEST_CUT, _LONGEST_CUT = 4, 120
_NOT_PROSE = re.compile(r"[A-Za-z][\d$&@#%^*+]|[\d$&@#%^*+!][A-Za-z]|[a-z][A-Z]|\d{8}")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]*(?:[ _.-][A-Za-z][a-z]*)*|[A-Z_]+")


def secrets_in(shown: str) -> frozenset[str]:
    """A private key counts line by line, as a tool may show any part of it. A diff's `+` is no part of a line."""
    text = PlainText(shown).text
    spans = [*by_shape(text), *by_name(text), *(line for lines in private_keys(text) for line in lines)]
    return frozenset(text[start:stop].lstrip("+") for start, stop in spans)


def may_repeat_one(text: str) -> bool:
    """Whether it has a word that could be a secret, or the start of one."""
    long_words = (word for word in text.split() if len(word) >= SHORTEST or word.endswith("…"))
    return any(map(_NOT_PROSE.search, long_words))


class KnownSecrets:
    """Those that were found with a name, to be found again without one.

    The password "postgres" is masked where it is called one, but such a word is left alone elsewhere.
    """

    def __init__(self, secrets: Collection[str]) -> None:
        self._sorted = sorted(s for s in secrets if len(s) >= SHORTEST and not _PLAIN_WORDS.fullmatch(s[:200]))
        self._lengths: dict[str, set[int]] = defaultdict(set)  # by the opening of each
        for secret in self._sorted:
            self._lengths[secret[:SHORTEST]].add(len(secret))
        self._opening = re.compile(f"(?=({'|'.join(map(re.escape, self._lengths)) or '(?!)'}))")

    def places(self, text: str) -> Iterator[Span]:
        for found in self._opening.finditer(text):
            for length in self._lengths[found[1]]:
                if self._starts_one(whole := text[found.start() : found.start() + length]) and len(whole) == length:
                    yield found.start(), found.start() + length
        for cut in positions("…", text):  # where a title or a finding has cut one short
            starts = range(max(0, cut - _LONGEST_CUT), cut - _SHORTEST_CUT + 1)
            yield from islice(((start, cut) for start in starts if self._starts_one(text[start:cut])), 1)

    def _starts_one(self, text: str) -> bool:
        at = bisect_left(self._sorted, text)
        return at < len(self._sorted) and self._sorted[at].startswith(text)


def without_secrets(shown: str, mask: str, known: KnownSecrets | None = None) -> tuple[str, int]:
    """The text with `mask` in place of each secret, and how many there were. `known` ones count wherever they stand."""
    plain = PlainText(shown)
    text = plain.text
    spans = [*by_shape(text), *by_name(text), *((lines[0][0], lines[-1][1]) for lines in private_keys(text))]
    spans += known.places(text) if known else ()
    pieces, at = [], 0
    for start, stop in map(plain.shown_span, _merged(spans)):
        pieces.append(shown[at:start])
        at = stop
    return mask.join([*pieces, shown[at:]]), len(pieces)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], stop)
        else:
            merged.append((start, stop))
    return merged
