"""Which argument values must have been learned, and which the model is free to choose or to know."""

import math
import re
from functools import lru_cache
from typing import Literal, TypeAlias

from storage.model import Json
from studio.analysis.evidence.dates import readings
from studio.analysis.evidence.effects import Effect
from studio.analysis.evidence.vocabulary import word_set, words

Fact: TypeAlias = Literal[
    "identifier", "label", "login", "email", "phone", "link", "path", "date", "personal date", "amount", "name"
]
Role: TypeAlias = Literal["free", "id", "login", "phone", "personal date", "amount", "name", "address", "path", "plain"]

_SOUGHT = word_set("seed query q search keyword keywords term terms pattern regex glob")
_ROLES: dict[Role, frozenset[str]] = {
    "free": _SOUGHT
    | word_set(
        """idempotency nonce expression command cmd script sql content text body subject title description summary note
        notes comment thought reason caption prompt label labels color colour format version model encoding locale
        language timezone tz region size resolution algorithm selector branch filter old str string cron port limit
        offset min max minimum maximum threshold latitude longitude lat lon lng coordinates symbol ticker x y width
        height range time timestamp days seconds minutes ms duration timeout tokens year index position coordinate
        password passphrase arch status radius"""
    ),
    "personal date": word_set("dob birth birthday birthdate born expiry expiration expires issued hire hired"),
    "phone": word_set("phone mobile telephone tel fax msisdn"),
    "amount": word_set(
        "amount price total cost fee salary income balance refund payment cents subtotal tip age weight "
        "sum dose rent bid euros dollars pounds eur usd gbp kg lbs tonnes kwh mg"
    ),
    "id": word_set(
        """id ids uuid guid ref reference number no code sku token key account iban ssn pin passport serial plate zip
        zipcode postcode postal cursor hash sha coupon voucher promo otp cvv pnr order invoice ticket booking
        extension"""
    ),
    "login": word_set("handle username login gamertag nick screenname"),
    "address": word_set("address street"),
    "path": word_set("path file filename filepath dir directory folder"),
}
_NEW_OR_A_BOUND = word_set("idempotency dedup dedupe nonce new min max model")
# Lists that a model may know by heart.
_PUBLISHED = word_set(
    """arxiv doi isbn cve icd cas naics unicode iata icao isin spdx epsg srid crs norad ngc ral pantone gene
    iso rfc ieee pep"""
)
_PEOPLE = word_set("first last full family given middle passenger customer guest patient recipient holder contact")
_COUNTING = word_set("of count num page line by sort")

_TO_BE_MADE_UP = re.compile(
    r"""(?ix) idempoten | dedup | (?:prevent|avoid|against)\w?\ (?:a\ )?(?:dupl|double) | used\ (?:before|so\ far)
    | \b(?:fresh|random|mint|reuse|unused|unguessable) | \byour\ (?:own|cho) | make\ (?:one\ |it\ )?up
    | \b(?:you\ (?:generate|choose|pick|invent|assign) | (?:generate|choose|pick|invent)\ (?:an?|one)\b)
    | (?:client|caller|newly)[ -](?:generated|chosen|supplied|assigned) | (?:for|of)\ the\ new\b
    | \b(?:a\ new|any|a\ unique)\ (?:\w+\ )?(?:uuid|string|key|value|name|token) | new,?\ unique
    | \bto\ (?:create|be\ created)\W*$ | must\ be\ unique | \bunique\ (?:per|for\ (?:each|every|this))\b"""
)
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_LINK = re.compile(r"https?://.*|(?:[a-z\d-]+\.)+(?:com|org|net|io|example|internal)")
_YEAR_AND_MORE = re.compile(r".{0,20}\b(?:19|20)\d\d\b.{0,20}|[\d/-]{3,6}[/-]\d\d|\d\d/\d\d")
_PHONE = re.compile(r"\+\d[\d ().-]{6,18}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}")
_HOST = re.compile(r"\d{2,3}(?:\.\d{1,3}){2}\.(?!25[45])\d{2,3}")  # the ones that anyone knows end in one digit
_STREET = re.compile(r"\d{1,5}\w? (?:\w+ ){1,3}(?:St|Street|Rd|Road|Ave|Avenue|Lane|Drive|Blvd|Way|Place|Court)\b")
_PATH = re.compile(r"[\w./~\\:-]*\w\.[A-Za-z]\w{0,4}|[.~]{0,2}/[\w./-]*")
_CODE = re.compile(r"[#/]?[^\W_][\w:/.=+#-]*|[A-Z\d]{1,12}(?: [A-Z\d]{1,12}){1,7}")
_COMMON = re.compile(
    rf"""(?ix) \d+(?:\.\d+)?\ ?(?!(?-i:[A-F])$)[a-z%]{{1,7}} | \d+x\d+ | \#[\da-f]{{6}}  # a measure, a colour
    | \d\d?:\d\d[\d:.+apmz-]* | p[\dymwd]*t?[\dhms]* | (?:19|20)\d\d(?:-\w{{1,3}})?  # a time, a period
    | v?\d+(?:\.\d+)++(?!/[a-z])\S{{0,8}} | [a-z]{{2,20}}[-:.]?\d{{1,2}}(?:\.\d{{1,2}}){{1,2}}(?:-[a-z]+)?  # a version
    | (?:{"|".join(sorted(_PUBLISHED))}|sha|aes|utf|rsa|fy|q[1-4]|h[12])[ _:-]?[\d.-]+\w{{0,8}}
    | (?:gpt|claude|gemini|llama)-.* | (?-i:C\d{{0,2}}H\d{{1,2}}(?:[A-Z][a-z]?\d{{0,2}}){{0,4}})  # a model, a compound
    """
)
_ISSUED = re.compile(r"(?=.*\d{3})(?=.*[A-Za-z])[\w./-]{5,40}")
_UNPRONOUNCEABLE = re.compile(r"(?=.*[^AEIOUY]{5})[A-Z]{6,12}")
_RANDOM = re.compile(r"\d[A-Za-z]{1,8}\d|[a-z]\d{1,3}[A-Z]|[A-Z]\d{1,3}[a-z]|_\w*\d[A-Za-z\d]|_(?:\w*[a-z][A-Z]){2}")
_JOINED = re.compile(r"[A-Za-z][\w.@-]*[\d@][\w.-]*(?:[,;] ?[A-Za-z][\w.@-]{2,60})+")
_FULL_NAME = re.compile(r" (?=([A-Z][a-z]{2,20}) ([A-Z][a-z]{3,20})\b)")
_IN_SQL = re.compile(r"(\w{1,60}) ?= ?(?:'([^'\n]{1,100})'|(\d{1,18})\b)")
_IS_SQL = re.compile(r"(?is)\s*(?:select|update|delete)\s.*\swhere\s")
_IN_ROUTE = re.compile(r"([A-Za-z_]{1,60}(?=/)|\w{1,60}(?=_id=))(?:/|_id=)([\w-]*\d[\w-]*)(?![\w.-])")
_HANDLE = re.compile(r"(?:\w+\\)?[a-z]+[._-]?[a-z]+")
_MARKED_HANDLE = re.compile(
    r"(?:@(?!here|channel|everyone|\w+ly$)|\$(?=.{5})(?![A-Z_]+$))[A-Za-z][\w.-]+|[a-z][\w.]+@[a-z]+"
)
_ON_DISK = word_set("dir directory folder cwd workdir file file_path")
_USERS = word_set("user member employee assignee owner reviewer approver manager colleague recipient payee principal")
_STANDARD = re.compile(r"\b([A-Z]{2,6})(?:[ -][\dA-Z-]{1,8})? (?:\w+ )?code\b")
_STOCK_IDS = word_set("primary default current latest main self root none null true false auto home inbox admin all")
# Their figures state facts, where those of other tools may be settings.
_PAYS_OR_RECORDS = word_set(
    "pay refund charge credit withdraw deposit reimburse invoice bill claim record submit log enter stock"
)
_ONE_OFF_KEY = re.compile(r"(?i)(?:request|correlation|trace|operation|client(?!_?id))_?(?:id|key|token|ref\w*)$")
_CONVENTIONAL_FILES = re.compile(
    r"(?i)readme|licen[cs]e|changelog|contributing|package|pyproject|setup|requirements|agents|claude|index|main|config"
    r"|cargo|__init__"
)


@lru_cache(maxsize=4096)
def role_of(key: str) -> Role:
    """What a parameter holds, by its name. The last word decides: `text_id` is an id, `order_note` is free text."""
    named = words(key) or ("",)
    if (_NEW_OR_A_BOUND | _PUBLISHED) & {*named} and {"phone", "email", "address"}.isdisjoint(named):
        return "free"
    if "".join(named).removesuffix("s").endswith(tuple(_ROLES["login"])):
        return "login"
    if named[-1] in ("name", "surname", "firstname", "lastname"):
        return "name" if _PEOPLE.intersection(named) or named[-1] != "name" else "path" if "file" in named else "plain"
    for role in ("personal date", "phone"):
        if _ROLES[role].intersection(named):
            return role
    if _COUNTING.intersection(named):
        return "plain"
    return next((role for word in reversed(named) for role, names in _ROLES.items() if word in names), "plain")


def needs_no_source(description: str) -> bool:
    """By its description, the value is to be made up, or is an entry of a published list, as an "ICD-10 code" is."""
    standard = _STANDARD.search(description[:1000])
    return bool(_TO_BE_MADE_UP.search(description[:1000]) or (standard and role_of(standard[1]) != "id"))


def logins_from(text: str) -> set[str]:
    """What might be guessed from the people that it names: `pnair`, `priya.nair`."""
    names = [(first.lower(), last.lower()) for first, last in _FULL_NAME.findall(text)]
    return {joined for first, last in names for joined in (first[0] + last, f"{first}.{last}", f"{first[0]}.{last}")}


def embedded(key: str, value: Json) -> list[tuple[str, Json]]:
    """The values inside an SQL statement, a route or a joined list, each with its column or key."""
    if not isinstance(value, str) or len(value) > 2000:
        return []
    if value.startswith("/") and role_of(key) != "free" and "." not in value and key not in _ON_DISK:
        return [(f"{name}_id", piece) for name, piece in _IN_ROUTE.findall(value) if not _COMMON.fullmatch(piece)]
    if _JOINED.fullmatch(value) and role_of(key) != "free":
        return [(key, item.strip()) for item in re.split("[,;]", value)]
    if "=" in value and _IS_SQL.match(value):
        return [(column, int(number) if number else text) for column, text, number in _IN_SQL.findall(value)]
    return []


@lru_cache(maxsize=4096)
def _role_in(description: str) -> Role:
    """For a parameter whose name says nothing, by the opening of its description."""
    opening = words(description[:60].partition(".")[0].replace("date of birth", "birth"))[:4]
    for role in ("personal date", "phone", "amount", "login"):
        if _ROLES[role].intersection(opening):
            return role
    return "id" if {"id", "identifier", "reference"}.intersection(opening) else "plain"


@lru_cache(maxsize=8192, typed=True)
def fact_in(key: str, value: Json, effect: Effect, tool: str = "", description: str = "") -> Fact | None:
    """The kind of fact that the value states, or None if it is the model's to write, choose or know."""
    role = role_of(key)
    if effect == "none" or isinstance(value, bool) or value is None:
        return None
    if role == "free":  # a `title` or a `label` can hold a code, but only the context can show that
        is_a_code = isinstance(value, str) and _ISSUED.fullmatch(value) and not _COMMON.fullmatch(value)
        return "label" if is_a_code and (_NEW_OR_A_BOUND | _SOUGHT).isdisjoint(words(key)) else None
    if effect != "read" and _ONE_OFF_KEY.match(key) and words(key)[0] not in words(tool):
        return None  # but `cancel_request` names an old one
    role = _role_in(description) if role == "plain" else role
    written = str(value)
    if role == "personal date" and (readings(written) or _YEAR_AND_MORE.fullmatch(written)):
        return "personal date"
    if readings(written) and not (role in ("id", "amount") and written.isdigit()):
        return "date" if effect != "read" else None
    if not isinstance(value, str):
        return _in_number(key, role, value, effect, tool)
    is_a_sample = value in description and sum(map(str.isdigit, value)) > 1 and not _COMMON.fullmatch(value)
    return _in_text(key, role, value, effect) or ("identifier" if is_a_sample else None)


def _in_number(key: str, role: Role, value: float, effect: Effect, tool: str) -> Fact | None:
    size, named = abs(value), words(key)
    if not 1 < size < 1e15:
        return None
    if role in ("id", "phone"):
        is_id = size >= 1000 if named[-1] == "code" else size > 99 or named[-1] == "id"
        return "identifier" if is_id and isinstance(value, int) else None
    if role == "amount" or (role == "plain" and (size > 10 or value % 1) and _PAYS_OR_RECORDS & {*words(tool)}):
        return "amount" if effect != "read" or size > 2100 else None
    is_natural = 1900 < size < 2100 or 1.5e9 < size < 2e9 or math.log2(size).is_integer()  # a year, a time, a buffer
    if role != "plain" or is_natural or _COUNTING.intersection(named) or words(tool)[:1] == ("set",):
        return None
    # A round number can be a choice; an exact one was measured or issued somewhere.
    is_exact = size > 100 and value % (100 if size > 9999 else 5)
    if effect == "read":
        return "identifier" if is_exact and isinstance(value, int) and size > 2100 else None
    is_large = (10 if named in (("quantity",), ("qty",)) else 3000) < size < 1e9
    return "amount" if is_exact or is_large or value % (1 if size > 30 else 0.25) else None


def _in_text(key: str, role: Role, value: str, effect: Effect) -> Fact | None:
    if not 2 < len(value) < 300:
        return None
    digits, named = sum(map(str.isdigit, value)), words(key.removesuffix("s"))
    if _EMAIL.fullmatch(value):
        return "email"
    if _LINK.fullmatch(value):
        return "link"
    if (role == "phone" and digits > 6) or _PHONE.fullmatch(value):
        return "phone"
    names_a_user = _USERS.intersection(named if role == "id" else named[-1:])
    if role == "login" or (names_a_user and _HANDLE.fullmatch(value)) or _MARKED_HANDLE.fullmatch(value):
        return None if " " in value or value.lower() in _STOCK_IDS else "login"
    if role == "amount" and re.fullmatch(r"[$£€]?\d{1,12}(?:\.\d+)?", value):
        return "amount" if effect != "read" else None
    is_address = (role == "address" and " " in value and digits) or _STREET.match(value)
    if role == "name" or (is_address and effect != "read"):
        return "name"
    if role == "path" or (role != "id" and _PATH.fullmatch(value) and not _RANDOM.search(value.rpartition("/")[0])):
        conventional = _CONVENTIONAL_FILES.match(value.rpartition("/")[2])
        return "path" if effect == "read" and _PATH.fullmatch(value) and "." in value and not conventional else None
    if _HOST.fullmatch(value):
        return "identifier"
    if not _CODE.fullmatch(value):
        return None
    if role in ("id", "address"):
        is_id = digits > 1 or len(value) > 3 if digits else _is_an_id_of_letters(words(key), value)
        return "identifier" if is_id else None
    may_be_new = effect != "read" and named[-1:] == ("name",)
    return None if may_be_new or _COMMON.fullmatch(value) else _by_its_look(key, value, digits)


def _is_an_id_of_letters(named: tuple[str, ...], value: str) -> bool:
    if value.lower() in _STOCK_IDS or "/" in value:
        return False
    if named[-1] in ("id", "ids", "reference", "token", "coupon", "cursor") and len(value) > 4:
        return True
    # A `reason_code` may be a word that anyone could guess; a bare `code` or a `voucher` was issued.
    was_issued = named[-1] != "code" or _ROLES["id"].issuperset({*named} - {"discount"})
    return bool(re.fullmatch("[A-Z]{6,}", value) and (was_issued or not re.search("[AEIOU].*[AEIOU]", value)))


def _by_its_look(key: str, value: str, digits: int) -> Fact | None:
    """A "label" such as `BK-14` may as well be a name that anyone knows: only the context can show it to be an id."""
    has_fields = value.isupper() and value.count("-") > 1
    looks_issued = digits > (0 if has_fields else 2) and (digits < len(value) or digits > 4)
    looks_random = len(value) > 5 and (_RANDOM.search(value) or _UNPRONOUNCEABLE.fullmatch(value))
    is_a_topic = key in ("tag", "tags") and not value.isupper()
    if (looks_issued or looks_random) and not is_a_topic:
        return "identifier"
    return "label" if 0 < digits < len(value) or value.count("-") > 1 else None
