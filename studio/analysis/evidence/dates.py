"""Dates as calls and people write them."""

import re
from functools import lru_cache

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|((?:19|20)\d\d)(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})|(\d\d)(\d\d)((?:19|20)\d\d)")
_IN_WORDS = re.compile(r"(?i)(?:(\d\d?)\w{0,2}[ -]([a-z]{3,9})|([a-z]{3,9})\.? (\d\d?)\w{0,2}),?[ -](\d{4})")
_TIME_OF_DAY = re.compile(r"[Tt ][\d:.+Zz -]*$")


def readings(value: str) -> list[tuple[int, int, int]]:
    """Each year, month and day that the value can mean. 03/07/1988 has two, and what is no date has none."""
    if not 8 <= len(value) < 40:
        return []
    if value[-5] in " -" and (found := _IN_WORDS.fullmatch(value)):
        month_name = (found[2] or found[3])[:3].lower()
        is_a_date = month_name in _MONTHS and 0 < (day := int(found[1] or found[4])) < 32
        return [(int(found[5]), _MONTHS.index(month_name) + 1, day)] if is_a_date else []
    if not value[0].isdigit():
        return []
    date = _TIME_OF_DAY.sub("", value)
    orders = []
    if found := _YEAR_FIRST.fullmatch(date):
        orders.append(tuple(map(int, filter(None, found.groups()))))
    if found := _YEAR_LAST.fullmatch(date):
        first, second, year = map(int, filter(None, found.groups()))
        orders += [(year, first, second), (year, second, first)]
    return [(year, month, day) for year, month, day in orders if 0 < month < 13 and 0 < day < 32]


def bounds_a_period_in(text: str, date: tuple[int, int, int]) -> bool:
    """Whether it is the first or last day of a month or a year that the text names."""
    year, month, day = date
    names_the_month = re.search(rf"\b{_MONTHS[month - 1]}(?:\b|[a-z]{{0,5}}(?:ary|ch|il|e|y|ust|ber)\b)", text)
    is_last = day >= (28 if month == 2 else 30)
    return bool(names_the_month and (day == 1 or is_last)) or (str(year) in text and date[1:] in ((1, 1), (12, 31)))


@lru_cache(maxsize=1024)  # every run has the same system prompt, and it is read for the same few dates
def is_written_in(text: str, date: tuple[int, int, int], with_year: bool, foreign: bool) -> bool:
    year, month, day = date
    ordinal = _ORDINALS.split()[(day - 1) % 20] if day < 30 else "thirt"
    has_year = not with_year or any(word in text for word in (f"{year % 100:02}", "nineteen", "years old", "turn"))
    if not (has_year and (str(day) in text or ordinal in text)):
        return False
    named_day, named_month = rf"(?:(?<!\d)0?{day}(?!\d)|{ordinal})", _MONTHS[month - 1]
    forms = [
        rf"{named_day}.{{0,30}}{named_month}|{named_month}.{{0,30}}{named_day}",
        rf"(?<!\d)(?:0?{month}\D ?0?{day}|0?{day}\D ?0?{month})(?!\d)|{year}{month:02}{day:02}",
    ]
    if not with_year:
        forms.append(rf"\b{day}(?:st|nd|rd|th)\b|the {ordinal}\b")
    if foreign:
        forms.append(rf"(?<!\d)0?{day}(?!\d)\D{{1,20}}{year}")
    return bool(re.search("|".join(forms), text))
