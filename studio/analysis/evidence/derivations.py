"""Ways in which a value can follow from what the model saw without standing there letter for letter."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from studio.analysis.evidence.dates import bounds_a_period_in, is_written_in, readings
from studio.analysis.evidence.facts import Fact
from studio.analysis.evidence.quantities import converts_from, follows_from, list_lengths, numbers_in
from studio.analysis.evidence.sources import Passage, squashed

_FEW_NUMBERS = 8
_RECENT_YEAR = 2020  # no log of an agent is older

_RELATIVE = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|now|asap|next|last|this (?:morning|afternoon|evening)|days?|nights?|weeks?"
    r"|weekend|fortnight|months?|years?|hours?|minutes?|quarter|later|earlier|ago|noon|end of|q[1-4]"
    r"|christmas|easter|eve|halloween|thanksgiving"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)days?|mon|tue|wed|thu|fri|\d\d? ?[ap]m|\d\d?:\d\d)\b"
)
_RANGE = re.compile(r"(\d{1,12}) ?(?:to|through|thru|until|and|–|-|\.\.) ?[a-z#_-]{0,12}(\d{1,12})")
_PERIOD = re.compile(
    r"(?:expir|valid|last)\w* (?:\w+ ){0,3}(?:days?|weeks?|months?|years?|tomorrow)\b|(?:born|hired) (?:to|yester)day"
)
_GIVES_A_LOGIN = re.compile(r"(?:handle|user ?name|login|tag)(?: is\b|'s|:)|no spaces?\b|one word")
_YEARS_AGO = re.compile(r"years|\bago\b")
_SPAN_OF_DAYS = re.compile(r"\d (?:\w+ )?(?:days|weeks|months)|_days")
_DAY = re.compile(r"\b\d{4}-\d\d-(\d\d)")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_IMPLIED = {"year": 12, "annual": 12, "week": 7, "half": 0.5}
_UNIT = re.compile(r"(?<![a-z])(?:cents?|pence|minor|smallest|[kmc]?[gml]|grams|(?:kilo|milli)\w+|met[er]+s)(?![a-z])")
_IS_RATE = re.compile(r"(?:percent|pct|rate|discount|tax|vat)\w{0,12}\W{1,4}$")


class Derived(NamedTuple):
    how: str
    passages: Sequence[Passage] = ()
    shown: bool = True  # False if it could only not be ruled out


Seen: TypeAlias = Sequence[Passage]


def _first(how: str, passages: Iterable[Passage]) -> Derived | None:
    return next((Derived(how, [passage]) for passage in passages), None)


def _from_parts(places: list[Passage | None]) -> Derived | None:
    found = [place for place in places if place]
    return Derived("Put together from parts that were given.", found) if places and found == places else None


def _place_of(piece: str, seen: Seen) -> Passage | None:
    return next((passage for passage in seen if passage.holds(piece)), None)


def _said(seen: Seen) -> list[Passage]:
    return [passage for passage in seen if passage.speaker == "user"]


def _in_another_language(seen: Seen) -> Derived | None:
    doubt = Derived("The user may have given a value in words of a language other than English.", shown=False)
    return doubt if any(passage.is_foreign for passage in seen) else None


def _respelled(value: str, seen: Seen, hints: str = "") -> Derived | None:
    bare = squashed(unquote(value))
    found = (p for p in seen if bare in p.loose and bare not in squashed(p.rejected) and value not in p.lowered)
    return _first("The same letters and digits, written differently.", found) if len(bare) > 2 else None


def _standing_alone(piece: str, seen: Seen) -> Passage | None:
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


def _identifier(value: str, seen: Seen, hints: str) -> Derived | None:
    if not (digits := re.findall(r"\d{1,12}", value)):
        return (_respelled if value.isalpha() else _login)(value, seen, hints)
    if found := _respelled(value, seen):
        return found
    for pattern in (r"[\w-]+", r"[^\W_]+", r"\d+"):
        pieces = [piece for piece in re.findall(pattern, value) if any(map(str.isdigit, piece))]
        are_parts = pieces != [value] and len({*pieces}) == len(pieces)
        if are_parts and (found := _from_parts([_standing_alone(piece, seen) for piece in pieces[:8]])):
            return found
    for passage in _said(seen):
        if any(int(low) < int(digits[-1]) < int(top) <= int(low) + 500 for low, top in _RANGE.findall(passage.opening)):
            return Derived("Within a range that the user gave.", [passage])
        if len(digits) == 1 and any(number == int(digits[0]) for number, _, _ in numbers_in(passage.opening)):
            return Derived("A number that the user gave.", [passage])
    return None


def _phone(value: str, seen: Seen, hints: str) -> Derived | None:
    local = squashed(value)[-7:]
    found = (passage for passage in seen if local in passage.loose and local not in squashed(passage.rejected))
    return _first("The same number, written differently.", found)


def _email(value: str, seen: Seen, hints: str) -> Derived | None:
    local, _, domain = value.partition("@")
    convention = re.compile(rf"(?:name|last|first|user|login|[>}}\s])@{re.escape(domain)}")
    texts = [hints, *(p.lowered for p in seen if p.speaker != "tool" and domain in p.lowered)]
    if any(map(convention.search, texts)) and any(squashed(local)[-3:] in passage.loose for passage in seen):
        return Derived("Follows the pattern for addresses that was given.")
    return _respelled(value, [passage for passage in _said(seen) if re.search(r"@|%40| dot ", passage.lowered)])


def _login(value: str, seen: Seen, hints: str) -> Derived | None:
    """A person's name does not give their login, however likely the guess."""
    unmarked = _first("The same name, written differently.", (p for p in seen if p.holds(value.lstrip("@$"))))
    return unmarked or _respelled(value, [p for p in _said(seen) if _GIVES_A_LOGIN.search(p.opening)])


def _link(value: str, seen: Seen, hints: str) -> Derived | None:
    address = value.split("://", 1)[-1].removeprefix("www.")
    pieces = re.findall(r"[^\W_]{4,}", unquote(address.partition("/")[2]))
    keys = [piece for piece in pieces if sum(map(str.isdigit, piece)) > 1 and not _YEAR.fullmatch(piece)]
    return _respelled(f"{address}/", seen) or _from_parts([_place_of(key, seen) for key in keys[:8]])


def _path(value: str, seen: Seen, hints: str) -> Derived | None:
    stem = re.split(r"[/\\]", value)[-1].rpartition(".")[0]
    named = _first("The file's name was given.", (p for p in seen if not stem or p.holds(stem)))
    return named or _respelled(stem, seen)


def _written_date(value: str, seen: Seen, with_year: bool) -> Derived | None:
    sources = [passage for passage in seen if value[:10] not in passage.rejected]
    sources.sort(key=lambda passage: passage.speaker != "user")
    found = (p for day in readings(value) for p in sources if is_written_in(p.opening, day, with_year, p.is_foreign))
    return _first("The same date, written differently.", found)


def _date(value: str, seen: Seen, hints: str) -> Derived | None:
    if written := _written_date(value, seen, with_year=False):
        return written
    date = readings(value)[0]
    if bound := _first(
        "Bounds a period that was named.", (p for p in _said(seen) if bounds_a_period_in(p.opening, date))
    ):
        return bound
    year = date[0]
    if not any(str(year) in passage.opening for passage in seen):
        years = [int(named) for passage in seen for named in _YEAR.findall(passage.opening)]
        if year < min(years, default=_RECENT_YEAR) - 1:  # "next week" does not reach so far back
            return _first("May be worked out from a period.", (p for p in seen if _YEARS_AGO.search(p.opening)))
    relative = (p for p in seen if (_RELATIVE if p.speaker == "user" else _SPAN_OF_DAYS).search(p.opening))
    return _first("May be worked out from a relative date.", relative) or _in_another_language(seen)


def _personal_date(value: str, seen: Seen, hints: str) -> Derived | None:
    if readings(value):
        written = _written_date(value, seen, with_year=True)
    else:  # a month, a year, or a day in words
        year = re.compile(rf"(?:\b|19|20){(_YEAR.findall(value) or [value])[0][-2:]}\b")
        written = _first("Its year was given.", (p for p in seen if p.speaker != "system" and year.search(p.opening)))
    return written or _first("May be worked out from a period.", (p for p in seen if _PERIOD.search(p.opening)))


def _amount(value: str, seen: Seen, hints: str) -> Derived | None:
    target, numbers, rates, places = abs(float(value.lstrip("$£€"))), list[float](), list[float](), []
    for passage in [passage for passage in seen if value not in passage.rejected]:
        text = passage.opening
        for number, start, end in numbers_in(text):
            if abs(number - target) < 0.005:
                return Derived("The same number, written differently.", [passage])
            if re.match(r" ?(?:%|per ?cent)", text[end : end + 9]):
                rates.append(number)
            elif number and not (1900 < number < 2100 and passage.speaker == "system"):
                numbers.append(number)
                if number < 1 or _IS_RATE.search(text[max(0, start - 24) : start]):
                    rates.append(number * 100 if number < 1 else number)
            places.append(passage)
            if len(numbers) > _FEW_NUMBERS:
                return Derived("An amount may be computed: the context holds too many numbers to tell.", shown=False)
    said = " ".join([passage.opening for passage in _said(seen)])
    days = [int(day) for passage in seen for day in _DAY.findall(passage.opening)[:4]][:4]
    heads = [*list_lengths(said), *(abs(one - other) for one, other in pairwise(days) if one != other)]
    heads += [len(numbers)] if "average" in said else []
    numbers += {number for word, number in _IMPLIED.items() if numbers and word in said}
    # Too many round amounts are some number in other units by chance, so these need a unit to be named.
    names_a_unit = bool(_UNIT.search(hints))
    other_units = names_a_unit or target % 25
    wanted = [target, target / 100, target * 100] if other_units and target.is_integer() else [target]
    follows = any(follows_from(amount, numbers, rates[:3], heads) for amount in wanted)
    if follows or (other_units and converts_from(target, numbers, roughly=names_a_unit)):
        return Derived("Can be computed from numbers that were given.", list(dict.fromkeys(places)))
    return _in_another_language(seen) if target.is_integer() and not re.search(r"\d", said) else None


def _name(value: str, seen: Seen, hints: str) -> Derived | None:
    parts = [part for part in re.findall(r"[^\W_]+", value.partition(",")[0]) if len(part) > 2 or part.isdigit()][:8]
    places = [place for part in parts if (place := _place_of(part, seen))]
    if 2 * len(places) > len(parts):
        return Derived("Made of words that were given.", places)
    return _respelled(value, seen) or _in_another_language([p for p in seen if not p.text.isascii()])


# Each takes the value, what the decision saw, and the parameter's name with the tool's definition, all in lower case.
DERIVATIONS: dict[Fact | None, Callable[[str, Seen, str], Derived | None]] = {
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
