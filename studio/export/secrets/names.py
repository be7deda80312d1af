"""Secrets that are known by the name beside them, or by the command that they are given to."""

import re
from collections.abc import Iterator
from functools import lru_cache

from studio.analysis.evidence.vocabulary import word_set, words
from studio.export.secrets.display import Span, positions
from studio.export.secrets.syntax import QUOTE, Value, in_full, value_before, values_after, written_at
from studio.export.secrets.values import Kind, is_secret

_KEYWORDS = word_set("key token secret pass pwd _pw _pat auth credential bearer basic cookie sig= signature= sessionid")
# Such as passenger, keyword, file_path and "basic economy".
_OTHER_WORD = re.compile(r"pass(?:[aei]|po)|author(?!iz)|keyw|tokeni|_pat[a-z]|basic(?:[a-z_]| [a-z]{1,11}[\s,.])")
_NAME_START = re.compile(r"[\w.-]{0,60}\Z", re.ASCII)
_NAME_END = re.compile(r"[\w-]{0,40}", re.ASCII)

_PASSWORD = re.compile(r"pass(?:wor[dt]|wd|phrase|code)$|(?:^|_|require|store|key)(?:pass|pwd|pw)$")
_KEY = re.compile(
    r"(?:api|access|secret|private|account|subscription|signing|encryption|master|license|auth|shared)_?keys?$"
    r"|(?:api|access|auth|refresh|session|bot|bearer|security)_?token$|secret$"
)
_DOUBTFUL = re.compile(r"(?:key|token|credentials?|authorization|(?:^|_)(?:auth|pat|sig|j?sessionid))$|amz_signature$")
_NOT_SECRET = word_set(
    """page next prev previous continuation pagination cursor sync cancellation idempotency dedup cache public pub
    publishable primary foreign sort partition row object issue project resource client request host"""
)
_ABOUT_A_SECRET = word_set(
    """id ids name file path dir url uri hash digest length len size type count env var arn ref field prompt label
    header prefix format policy error hint required expiry expires at changed reset"""
)

_NOT_A_WORD = re.compile(r"[A-Za-z].*(?:\d|[$&!@#%].)|\d.*[A-Za-z]")
_REST_OF_LINE = re.compile(r"[^\n]{0,4000}")
_COOKIE_VALUE = re.compile(r"""=([^\s;"'\\]{16,})""")
_IN_COMMAND = re.compile(
    rf"""(?:(?:mysql\w*|mariadb)\ [^\n|;]{{0,200}}?(?<=\ )-p | (?:sshpass|docker\ login[^\n|;]{{0,200}}?)\ -p\ ?
    | redis-cli\ [^\n|;]{{0,200}}?(?<=\ )-a[ ]
    | curl\ [^\n|;]{{0,300}}?(?<=\ )(?:-u|--user)\ ?(?:{QUOTE})?[^\s:]{{1,100}}:
    | echo\ (?=\S{{1,300}}\ ?\|[^\n|;]{{1,200}}--(?:password-stdin|with-token))
    | IDENTIFIED\ BY\  | (?:[Aa]uth\ ?=\ ?|BasicAuth)\( [^\n,()]{{1,100}},\ ?(?={QUOTE}) )""",
    re.VERBOSE,
)
_COMMANDS = (
    "mysql",
    "mariadb",
    "sshpass",
    "docker login",
    "redis-cli",
    "curl ",
    "--password-stdin",
    "--with-token",
    "IDENTIFIED BY",
    "uth=(",
    "uth = (",
    "Auth(",
)


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    """Of the secret that a field with this name holds."""
    parts = words(name[-100:])
    if not parts or parts[-1] in _ABOUT_A_SECRET:
        return None
    joined = "_".join(parts)
    if _PASSWORD.search(joined):
        # Alone, these are a statement of Python's and a shell's folder.
        return "doubtful" if joined in ("pass", "pw") or name in ("PWD", "OLDPWD") else "password"
    if _KEY.search(joined) or (name.isupper() and name.endswith("_TOKEN")):
        return "key"
    if _DOUBTFUL.search(joined):
        if joined == "key":
            return "generic"
        return "doubtful" if _NOT_SECRET.isdisjoint(parts[-3:]) else None
    # Such as SECRET_KEY_BASE or client-key-data.
    before_last = "_".join(parts[:-1])
    if _PASSWORD.search(before_last) and name.isupper():
        return "password"
    return "doubtful" if _KEY.search(before_last) or joined.endswith(("key_data", "token_value")) else None


def by_name(text: str) -> Iterator[Span]:
    at = 0
    for keyword in _keywords(text):
        if keyword >= at:
            start = _NAME_START.search(text, max(0, keyword - 60), keyword)
            at = _end_of(_NAME_END, text, keyword)
            for span in _named(text, start.start() if start else keyword, at):
                yield span
                at = max(at, span[1])
    if any(command in text for command in _COMMANDS):
        for command in _IN_COMMAND.finditer(text):
            span, _ = written_at(text, command.end())
            if is_secret("password", text[slice(*span)], literal=True):
                yield span


def _keywords(text: str) -> list[int]:
    """Where a name of a secret may stand. Looking for each word is several times quicker than one pattern."""
    lowered = text.encode("ascii", "replace").lower().decode()  # `str.lower` can change the length
    found = [at for keyword in _KEYWORDS for at in positions(keyword, lowered)]
    return sorted([at for at in found if not _OTHER_WORD.match(lowered, at)])


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    return found.end() if (found := pattern.match(text, start)) else start


def _named(text: str, start: int, end: int) -> Iterator[Span]:
    """The secrets that the name between these positions announces."""
    name, before = text[start:end], text[max(0, start - 20) : start]
    if name.lower().endswith("cookie") and re.match(rf"(?:{QUOTE})?:", text[end : end + 9]):
        cookies = _COOKIE_VALUE.finditer(text, end, _end_of(_REST_OF_LINE, text, end))
        yield from (cookie.span(1) for cookie in cookies if is_secret("doubtful", cookie[1], literal=True))
    elif kind := _kind_in_context(name, before):
        for value in filter(None, (value_before(text, start), *values_after(text, name, end))):
            first, last = value.span
            if before.endswith(("?", "&")):  # in an address, `&` starts the next parameter
                last = first + len(text[first:last].partition("&")[0])
            if _holds_a_secret(kind, value, text[first:last]):
                yield in_full(text, (first, last))


def _holds_a_secret(kind: Kind, value: Value, written: str) -> bool:
    could_be_prose = not (value.assigned or value.literal or _NOT_A_WORD.search(written[:200]))
    return not could_be_prose and is_secret(kind, written, literal=value.literal)


def _kind_in_context(name: str, before: str) -> Kind | None:
    match name.lower():
        case "bearer":
            return "key"
        case "basic":
            return "doubtful"
        case "key" if _KEY.search(f"{before.rstrip().lower()}_key"):  # as in "API key"
            return "key"
        case "key" | "--key" if before.endswith(("?", "&")) or name.startswith("--"):
            return "doubtful"
    return kind_of(name)
