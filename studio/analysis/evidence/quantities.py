"""Numbers as people write them, and whether one follows from others."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: value for value, word in enumerate(_ONES.split())}
_SMALL |= {word: 20 + 10 * value for value, word in enumerate(_TENS.split())}
_SMALL |= {"twice": 2, "both": 2, "double": 2, "couple": 2, "pair": 2, "half": 2, "thrice": 3, "triple": 3}
_SMALL |= {"third": 3, "quarter": 4}  # as divisors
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


def as_dictated(lowered: str) -> str:
    """With "bravo double four dash seven" as "b 44 7"."""
    text = _DIGIT_WORD.sub(lambda found: str(_SMALL.get(found[2], 0)) * _SMALL.get(found[1], 1), lowered)
    text = _LETTER_WORD.sub(lambda found: found[1] or found[2], text)
    return re.sub(r" (?:at|dot|dash|hyphen|underscore) ", " ", text)


def follows_from(target: float, numbers: Sequence[float], percentages: Sequence[float]) -> bool:
    """By sums, differences, counts, shares, one or two percentages, or a change of units.

    Only for a handful of numbers: from many, anything follows.
    """
    sums = {0.0}
    for number in numbers:
        sums |= {round(total + sign * number, 2) for total in sums for sign in (1, -1)}
    counts = {number for number in numbers if number == int(number) and 1 < number <= 1000}
    products = {a * b for a, b in combinations_with_replacement(numbers, 2) if a != b or numbers.count(a) > 1}
    counted = {count * number for count in counts for number in numbers if number != count}
    extras = {0.0, *products, *(-product for product in counted), *(a + b for a in counted for b in counted if a < b)}
    factors = {factor for rate in percentages for factor in (rate / 100, 1 + rate / 100, 1 - rate / 100) if factor > 0}
    factors |= {1.0, *(a * b for a in factors for b in factors if a < b), *(1 / factor for factor in factors)}
    cents = {round(total * 100) for total in sums}

    def is_sum(value: float, slack: float = 0.0) -> bool:
        return any(round(value * 100 + step * slack) in cents for step in (0, 1, -1)) and abs(value) > 0.004

    for wanted in (target, target / 100) if target == int(target) else (target,):
        for factor in factors:
            base, slack = wanted / factor, 0.0 if factor == 1 else 0.6
            if any(abs(base - extra) < 0.006 or is_sum(base - extra, slack) for extra in extras):
                return True
            rests = [(wanted - number) / factor for number in numbers]  # with postage added after a discount
            if any(is_sum(rest, slack) or any(abs(rest - product) < 0.006 for product in counted) for rest in rests):
                return True
        if any(is_sum(wanted * count, count / 2) or is_sum(wanted / count) for count in counts if count <= 60):
            return True
    converted = [value for number in numbers for unit in _UNITS for value in (number * unit, number / unit)]
    converted += [value for number in numbers for value in ((number - 32) / 1.8, number * 1.8 + 32)]
    paired = [value for a in numbers for b in numbers if b for value in (a / b, a + b / 100, 60 * a + b)]
    return any(round(value, 1) == target or abs(value - target) < 0.006 for value in converted + paired)
