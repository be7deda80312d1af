"""Reads the start and end of a period as people type them. Days and weeks are in UTC, so a team shares them."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime

from storage.model import StudioError

DAY = 86_400
_UNITS = {"h": 3600, "d": DAY, "w": 7 * DAY}
_AGO = re.compile(r"([0-9]{1,5}) ?([hdw])", re.IGNORECASE)
_WEEK = re.compile(r"[0-9]{4}-?W[0-9]{2}", re.IGNORECASE)
_CLOCK = re.compile(r"[0-9][:T][0-9]|[0-9] ?[AP]M", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})")


def span(text: str) -> tuple[float, float]:
    """The epoch seconds at which a day or a week starts and ends. For a moment they are a millisecond apart."""
    if ago := _AGO.fullmatch(text.strip()):
        start, length = time.time() - int(ago[1]) * _UNITS[ago[2].lower()], 0.001
    else:
        start = moment(text)
        length = 7 * DAY if _WEEK.fullmatch(text.strip()) else 0.001 if _CLOCK.search(text) else DAY
    return start, start + length


def is_age(text: str) -> bool:
    return bool(_AGO.fullmatch(text.strip()))


def before_now(age: str) -> float:
    """The epoch seconds of an age such as 30d."""
    if not (ago := _AGO.fullmatch(age.strip())) or not int(ago[1]):
        raise StudioError(f"{age[:60]!r} is not an age. Give hours, days or weeks, as in 12h, 30d or 8w.")
    return span(age)[0]


def moment(text: str) -> float:
    """Epoch seconds. A time with no zone is in UTC, and a date such as 03/04/2026 is refused."""
    iso = _YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text.strip().upper())
    for read in (datetime.fromisoformat, _spelled_out):
        with suppress(ValueError, OverflowError):
            parsed = read(iso[:100])
            if 1970 <= parsed.year < 5000:
                return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    raise StudioError(
        f"{text[:60]!r} is not a date that can be read in only one way. "
        "Write the year first, as in 2026-03-31 or 2026-03-31T14:00+02:00."
    )


def _spelled_out(text: str) -> datetime:
    """It is read twice, so that neither a missing part nor the order of day and month is guessed."""
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise ValueError(name)
        return offset

    one = parser.parse(text, default=datetime(2001, 1, 1), dayfirst=not text[:4].isdecimal(), tzinfos=zone)
    if one != parser.parse(text, default=datetime(2002, 3, 3), tzinfos=zone) or str(one.year) not in text:
        raise ValueError(text)
    return one
