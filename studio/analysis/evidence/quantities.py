"""Numbers as people write them, and whether one follows from others."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: value for value, word in enumerate(_ONES.split())}
_SMALL |= {word: 20 + 10 * value for value, word in enumerate(_TENS.split())}
_SMALL |= {"twice": 2, "both": 2, "double": 2, "couple": 2, "pair": 2, "half": 2, "third": 3, "quarter": 4}
_SMALL |= {"thrice": 3, "triple": 3, "triplicate": 3, "trio": 3, "quadruple": 4, "quartet": 4, "fiver": 5, "tenner": 10}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "grand": 1e3, "k": 1e3, "million": 1e6, "m": 1e6}
_SCALES |= {"billion": 1e9, "bn": 1e9}
_WORD = "|".join(sorted([*_SMALL, *(scale for scale in _SCALES if len(scale) > 2)], key=len, reverse=True))
_NUMBER = re.compile(
    r"(?<![\w.#/])(?<!\w-)(?<!\d:)(?:(?P<european>(?<![\[,])\d{1,9}(?:\.\d{3}){0,4},\d\d?(?![\d\]}]|[.,]\d))"
    r"|(?P<digits>\d{1,3}(?:,\d{3}){1,4}(?:\.\d{1,9})?(?!\d)|\d{1,15}(?:\.\d{1,17})?))(?!\d|[-/:.]\d)"
    rf"(?: ?(?P<scale>{'|'.join(_SCALES)})\b)?"
    rf"|\b(?P<words>(?:{_WORD})(?:(?:[ -]| and | and a | a )(?:{_WORD})){{0,8}})\b"
)
_DIGIT_WORD = re.compile(rf"\b(?:(double|triple) )?(oh|{'|'.join(_ONES.split()[:10])})\b")
_LETTER_WORD = re.compile(
    r"\b(?:(\w) (?:as in|for|like) \w+|(?=(\w))(?:alpha|bravo|charlie|delta|echo|foxtrot|golf|hotel|india|juliett?|kilo"
    r"|lima|mike|november|oscar|papa|quebec|romeo|sierra|tango|uniform|victor|whiskey|x-?ray|yankee|zulu))\b"
)
_LIST = re.compile(r"\w+(?:, [\w ]{1,30}){0,20},? and \w")
# Pounds to a kilogram, kilometres to a mile, centimetres to an inch, and so on.
_UNITS = (2.20462, 1.609344, 2.54, 3.28084, 60, 100, 1000)


def _in_words(written: str) -> Iterator[float]:
    total = group = 0.0
    last = 0
    for word in re.sub(r"and a half|^half(?= a )", "½", written).replace("-", " ").split():
        if word in ("and", "a"):
            continue
        if word == "½":
            group += 0.5
        elif word in _SCALES:
            group, last = (group or 1) * _SCALES[word], 0
            if _SCALES[word] >= 1e3:
                total, group = total + group, 0
        elif last and not (last >= 20 and last % 10 == 0 and _SMALL[word] < 10):  # "twelve fifty"
            yield total + group
            yield total + group + _SMALL[word] / 100
            total, group, last = 0, group * 100 + _SMALL[word], _SMALL[word]
        else:
            group, last = group + _SMALL[word], _SMALL[word]
    yield total + group


def numbers_in(lowered: str) -> Iterator[tuple[float, int, int]]:
    """Each number with where it starts and ends. Those inside ids, dates and clock times are left out."""
    for found in _NUMBER.finditer(lowered):
        if found["words"]:
            yield from ((value, *found.span()) for value in _in_words(found["words"]))
            continue
        digits = found["digits"] or found["european"].replace(".", "").replace(",", ".")
        yield (value := float(digits.replace(",", ""))), *found.span()
        if found["scale"]:
            yield value * _SCALES[found["scale"]], *found.span()


def list_lengths(lowered: str) -> list[int]:
    """How many items each list such as "Ann, Bo and Cy" has."""
    return [len(re.split(r",? and |, ", listed)) for listed in _LIST.findall(lowered[:5000])]


def as_dictated(lowered: str) -> str:
    """With "bravo double four dash seven" as "b 44 7"."""
    text = _DIGIT_WORD.sub(lambda found: str(_SMALL.get(found[2], 0)) * _SMALL.get(found[1], 1), lowered)
    text = _LETTER_WORD.sub(lambda found: found[1] or found[2], text)
    return re.sub(r" (?:at|dot|dash|hyphen|underscore) ", " ", text)


def follows_from(target: float, numbers: Sequence[float], percentages: Sequence[float], heads: Sequence[int]) -> bool:
    """Whether it is a sum of numbers and products, with at most two more operations and two percentages.

    No number is used twice, and there must be only a handful: from many, anything follows. `heads` are counts that
    are only implied, and may be out by one: a list of names may leave out the speaker, and a stay its last day.
    """
    # A value goes with the set of the numbers that it has used, as bits.
    singles = [(number, 1 << at) for at, number in enumerate(numbers)]
    terms = singles + [(a * b, used | too) for (a, used), (b, too) in combinations(singles, 2)]
    shares = singles + [(count + more, 0) for count in heads[:4] for more in (-1, 0, 1)]
    sums = [(0.0, 0)]
    for term, used in terms:
        sums += [(total + term, taken | used) for total, taken in sums if not taken & used]
    by_cents: dict[int, list[int]] = {}
    for total, used in sums[1:]:
        by_cents.setdefault(round(total * 100), []).append(used)
    factors = {factor for rate in percentages for factor in (rate / 100, 1 + rate / 100, 1 - rate / 100) if factor > 0}
    factors |= {*(a * b for a, b in combinations(factors, 2)), *(1 / factor for factor in factors)}

    def undone(value: float, taken: int, slack: float) -> Iterator[tuple[float, int, float]]:
        """What the value was before one more operation, and how many cents rounding may have moved it."""
        yield value, taken, slack
        yield from ((value + term, taken | used, slack) for term, used in terms if not taken & used)
        for share, used in shares:
            if share and not taken & used:
                yield value * share, taken | used, min(share * (slack + 0.5), 5)
                yield value / share, taken | used, slack

    starts = [*undone(target, 0, 0), *((target / factor, 0, 1) for factor in factors)]
    starts += [((target + fee) / factor, used, 1) for n, used in singles for fee in (n, -n) for factor in factors]
    return any(
        not taken & used
        for start in starts
        for value, taken, slack in undone(*start)
        for cents in range(round(value * 100 - slack), round(value * 100 + slack) + 1)
        for used in by_cents.get(cents, ())
    )


def converts_from(target: float, numbers: Sequence[float], roughly: bool) -> bool:
    """By a change of units. `roughly` allows rounding to a whole number below 100, where chance matches abound."""
    # As 5 feet 11, 11 stone 4, an hour and 20 minutes, and 3 pounds 50 are.
    mixed = [value for a, b in pairwise(numbers) for value in (12 * a + b, 14 * a + b, 60 * a + b, a + b / 100)]
    converted = [value for n in (*numbers, *mixed) for unit in _UNITS for value in (n * unit, n / unit)]
    converted += [value for n in numbers for value in ((n - 32) / 1.8, n * 1.8 + 32)]
    places = (0, 1, 2) if target > (20 if roughly else 100) else (1, 2)
    return any(abs(round(value, digits) - target) < 0.006 for value in mixed + converted for digits in places)
