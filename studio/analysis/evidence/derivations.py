"""Ways in which a value can follow from what the model saw without standing there letter for letter."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from studio.analysis.evidence.facts import DATE, Fact
from studio.analysis.evidence.quantities import converts_from, follows_from, list_lengths, numbers_in
from studio.analysis.evidence.sources import Passage, squashed

_FEW_NUMBERS = 8
_READ_CHARS = 20_000
_RECENT_YEAR = 2020  # no log of an agent is older

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RELATIVE = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|now|asap|next|last|this (?:morning|afternoon|evening)|days?|nights?|weeks?"
    r"|weekend|fortnight|months?|years?|hours?|minutes?|quarter|later|earlier|ago|christmas|easter|eve|noon|end of"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)days?|mon|tue|wed|thu|fri|\d\d? ?[ap]m|\d\d?:\d\d)\b"
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
)
_RANGE = re.compile(r"(\d{1,12}) ?(?:to|through|thru|until|and|–|-|\.\.) ?[a-z#_-]{0,12}(\d{1,12})")
_PERIOD = re.compile(
    r"(?:expir|valid|last)\w* (?:\w+ ){0,3}(?:days?|weeks?|months?|years?|tomorrow)\b|(?:born|hired) (?:to|yester)day"
)
_SPAN_OF_DAYS = re.compile(r"\d (?:\w+ )?(?:days|weeks|months)|_days")
_DAY = re.compile(r"\b\d{4}-\d\d-(\d\d)")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_PERIODS = {"year": 12, "annual": 12, "week": 7}
_UNIT = re.compile(r"(?<![a-z])(?:cents?|pence|minor|smallest|[kmc]?[gml]|grams|(?:kilo|milli)\w+|met[er]+s)(?![a-z])")
_IS_RATE = re.compile(r"(?:percent|pct|rate|discount|tax|vat)\w{0,12}\W{1,4}$")


class Derived(NamedTuple):
    how: str
    passages: Sequence[Passage] = ()
    shown: bool = True  # False if it could only not be ruled out


# The value in lower case, what the decision saw, and the parameter's name with the tool's definition in lower case.
Derivation: TypeAlias = Callable[[str, Sequence[Passage], str], Derived | None]


def _respelled(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    bare = squashed(unquote(value))
    for passage in seen if len(bare) > 2 else ():
        if bare in passage.loose and bare not in squashed(passage.rejected) and value not in passage.lowered:
            return Derived("The same letters and digits, written differently.", [passage])
    return None


def _standing_alone(piece: str, seen: Sequence[Passage]) -> Passage | None:
    """Not cut out of another id: the digits of a gift card do not make a credit card."""
    bare = piece.lstrip("0") or "0"
    for passage in seen:
        text = passage.lowered
        at = passage.position(piece)
        at, size = (at, len(piece)) if at >= 0 else (passage.position(bare), len(bare))
        if at >= 0 and piece not in passage.rejected:
            if not re.search(r"\w[_-]?$", text[max(0, at - 2) : at]) and not text[at + size : at + size + 1].isalnum():
                return passage
        elif passage.speaker == "user" and len(piece) > 3 and piece in passage.loose and piece not in text:
            return passage
    return None


def _identifier(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    if found := _respelled(value, seen, definition):
        return found
    for pattern in (r"[\w-]+", r"[^\W_]+", r"\d+"):
        pieces = [piece for piece in re.findall(pattern, value) if any(map(str.isdigit, piece))]
        places = [_standing_alone(piece, seen) for piece in pieces[:8]]
        if pieces and pieces != [value] and all(places) and len({*pieces}) == len(pieces):
            return Derived("Put together from parts that were given.", list(filter(None, places)))
    said = [passage for passage in seen if passage.speaker == "user"]
    if not (digits := re.findall(r"\d{1,12}", value)):
        parts = re.findall(r"[^\W_]+", value)
        known = all(part in definition or any(part in passage.lowered for passage in said) for part in parts)
        return Derived("Made of words that were given.") if known else None
    for passage in said:
        text = passage.lowered[:_READ_CHARS]
        if any(int(low) < int(digits[-1]) < int(high) <= int(low) + 500 for low, high in _RANGE.findall(text)):
            return Derived("Within a range that the user gave.", [passage])
        if len(digits) == 1 and any(number == int(digits[0]) for number, _, _ in numbers_in(text)):
            return Derived("A number that the user gave.", [passage])
    return None


def _phone(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    digits = squashed(value)
    for tail in (digits[-9:], digits[-8:], digits[-7:]):
        if found := [passage for passage in seen if tail in passage.loose and tail not in squashed(passage.rejected)]:
            return Derived("The same number, written differently.", found[:1])
    return None


def _email(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    local, _, domain = value.partition("@")
    said = [passage for passage in seen if passage.speaker == "user"]
    if dictated := [
        passage for passage in said if squashed(value) in passage.loose and re.search(r"@|%40| dot ", passage.lowered)
    ]:
        return Derived("The same address, written differently.", dictated[:1])
    convention = re.compile(rf"(?:name|last|first|user|login|[>}}\s])@{re.escape(domain)}")
    texts = [definition, *(p.lowered for p in seen if p.speaker != "tool" and domain in p.lowered)]
    if any(map(convention.search, texts)) and any(squashed(local)[-3:] in passage.loose for passage in seen):
        return Derived("Follows the pattern for addresses that was given.")
    return None


def _login(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    """A person's name does not give their login, however likely the guess."""
    found = [passage for passage in seen if passage.holds(value.removeprefix("@"))]
    return Derived("The same name, written differently.", found[:1]) if found else None


def _link(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    host, _, rest = value.partition("://")[2].removeprefix("www.").partition("/")
    if found := _respelled(f"{host}/{rest}", seen, definition):
        return found
    keys = [
        piece for piece in re.findall(r"[^\W_]+", unquote(rest)) if sum(map(str.isdigit, piece)) > 1 and len(piece) > 3
    ]
    keys = [key for key in keys if not re.fullmatch(r"(?:19|20)\d\d", key)]
    places = [next((p for p in seen if p.holds(key)), None) for key in keys[:8]]
    return (
        Derived("Put together from parts that were given.", list(filter(None, places)))
        if keys and all(places)
        else None
    )


def _path(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    stem = re.split(r"[/\\]", value)[-1].rpartition(".")[0]
    found = [passage for passage in seen if not stem or passage.holds(stem)]
    return Derived("The file's name was given.", found[:1]) if found else _respelled(stem, seen, definition)


@lru_cache(maxsize=1024)
def _occurs(pattern: str, text: str) -> bool:
    """Every run has the same system prompt, and it is read for the same few dates."""
    return bool(re.search(pattern, text))


def _written_date(value: str, seen: Sequence[Passage], with_year: bool) -> Derived | None:
    parts = DATE.fullmatch(value.upper())
    if not parts:
        return None
    year, first, second = map(int, (parts[1], parts[2], parts[3]) if parts[1] else (parts[6], parts[4], parts[5]))
    for month, day in ((first, second), (second, first)):
        if not 0 < month < 13:
            continue
        ordinal = _ORDINALS.split()[(day - 1) % 20] if day < 30 else "thirt"
        named_day = rf"(?:(?<!\d)0?{day}(?!\d)|{ordinal})"
        in_words = rf"{named_day}.{{0,30}}{_MONTHS[month - 1]}|{_MONTHS[month - 1]}.{{0,30}}{named_day}"
        in_digits = rf"(?<!\d)0?{month}\D ?0?{day}(?!\d)|(?<!\d)0?{day}\D ?0?{month}(?!\d)|{year}{month:02}{day:02}"
        day_alone = "" if with_year else rf"|\b{day}(?:st|nd|rd|th)\b|the {ordinal}\b"
        pattern = f"{in_words}|{in_digits}{day_alone}"
        in_any_language = rf"(?<!\d)0?{day}(?!\d)\D{{1,20}}{year}"
        for passage in seen:
            text = passage.lowered[:_READ_CHARS]
            has_year = not with_year or f"{year % 100:02}" in text or re.search(r"nineteen|years old|turn", text)
            if (
                has_year
                and (str(day) in text or ordinal in text)
                and value[:10] not in passage.rejected
                and _occurs(in_any_language + "|" + pattern if passage.is_foreign else pattern, text)
            ):
                return Derived("The same date, written differently.", [passage])
    return None


def _date(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    if len(value) > 10 and (same_day := [passage for passage in seen if passage.holds(value[:10])]):
        return Derived("The same date, written differently.", same_day[:1])
    if written := _written_date(value, sorted(seen, key=lambda passage: passage.speaker != "user"), with_year=False):
        return written
    if _is_long_past(value, seen):  # "next week" does not reach so far
        spans = [passage for passage in seen if re.search(r"years|\bago\b", passage.lowered[:_READ_CHARS])]
        return Derived("May be worked out from a period.", spans[:1]) if spans else None
    for passage in seen:
        pattern = _RELATIVE if passage.speaker == "user" else _SPAN_OF_DAYS
        if pattern.search(passage.lowered[:_READ_CHARS]):
            return Derived("May be worked out from a relative date.", [passage])
    return _in_another_language(seen)


def _is_long_past(value: str, seen: Sequence[Passage]) -> bool:
    if not (own := _YEAR.search(value)) or any(own[0] in passage.lowered for passage in seen):
        return False
    years = [int(year) for passage in seen for year in _YEAR.findall(passage.lowered[:_READ_CHARS])]
    return int(own[0]) < min(years, default=_RECENT_YEAR) - 1


def _in_another_language(seen: Sequence[Passage]) -> Derived | None:
    if any(passage.is_foreign for passage in seen):
        return Derived("The user may have given a value in words of a language other than English.", shown=False)
    return None


def _personal_date(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    if written := _written_date(value, seen, with_year=True):
        return written
    relative = [passage for passage in seen if _PERIOD.search(passage.lowered[:_READ_CHARS])]
    return Derived("May be worked out from a period.", relative[:1]) if relative else None


def _amount(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    target, numbers, rates, places = abs(float(value)), list[float](), list[float](), []
    for passage in seen:
        text = passage.lowered[:_READ_CHARS]
        for number, start, end in numbers_in(text):
            if abs(number - target) < 0.005 and value not in passage.rejected:
                return Derived("The same number, written differently.", [passage])
            if re.match(r" ?(?:%|per ?cent)", text[end : end + 9]):
                rates.append(number)
            elif (
                number and not (1900 < number < 2100 and passage.speaker == "system") and value not in passage.rejected
            ):
                numbers.append(number)
                if number < 1 or _IS_RATE.search(text[max(0, start - 24) : start]):
                    rates.append(number * 100 if number < 1 else number)
            places.append(passage)
            if len(numbers) > _FEW_NUMBERS:
                return Derived("An amount may be computed: the context holds too many numbers to tell.", shown=False)
    said = " ".join([passage.lowered[:_READ_CHARS] for passage in seen if passage.speaker == "user"])
    numbers += {parts for period, parts in _PERIODS.items() if numbers and period in said}
    days = [int(day) for passage in seen for day in _DAY.findall(passage.lowered[:_READ_CHARS])[:4]][:4]
    heads = [*list_lengths(said), *(abs(one - other) for one, other in pairwise(days) if one != other)]
    # Too many round amounts are some number in other units by chance, so these need a unit to be named.
    other_units = bool(target % 25 or _UNIT.search(definition))
    wanted = [target, target / 100] if other_units and target.is_integer() else [target]
    if (other_units and converts_from(target, numbers)) or any(
        follows_from(amount, numbers, rates[:3], heads) for amount in wanted
    ):
        return Derived("Can be computed from numbers that were given.", list(dict.fromkeys(places)))
    return _in_another_language(seen) if target.is_integer() and not re.search(r"\d", said) else None


def _name(value: str, seen: Sequence[Passage], definition: str) -> Derived | None:
    parts = [part for part in re.findall(r"[^\W_]+", value.partition(",")[0]) if len(part) > 2 or part.isdigit()]
    places = [next((passage for passage in seen if passage.holds(part)), None) for part in parts[:8]]
    if 2 * sum(map(bool, places)) > len(places):
        return Derived("Made of words that were given.", list(dict.fromkeys(filter(None, places))))
    return _respelled(value, seen, definition) or _in_another_language([p for p in seen if not p.text.isascii()])


DERIVATIONS: dict[Fact | None, Derivation] = {
    None: _respelled,
    "identifier": _identifier,
    "label": _identifier,
    "login": _login,
    "phone": _phone,
    "email": _email,
    "link": _link,
    "path": _path,
    "date": _date,
    "personal date": _personal_date,
    "amount": _amount,
    "name": _name,
}
