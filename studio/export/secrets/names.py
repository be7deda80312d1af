"""Secrets that are known by the name before them, in code, settings, markup, headers and commands."""

import re
from collections.abc import Iterator
from functools import lru_cache

from studio.analysis.evidence.vocabulary import word_set, words
from studio.export.secrets.display import Span, positions
from studio.export.secrets.values import Kind, is_secret

_KEYWORDS = word_set("key token secret pass pwd _pw _pat auth credential bearer basic cookie sig= signature= sessionid")
_OTHER_WORD = re.compile("pass(?:[aei]|po)|author(?!iz)|keyw|tokeni|basica|_pat[a-z]")  # passenger, keyword, file_path
_NAME_START = re.compile(r"[\w.-]{0,60}\Z", re.ASCII)
_NAME_END = re.compile(r"[\w-]{0,40}", re.ASCII)

_PASSWORD = re.compile(r"pass(?:word|wd|phrase|code)\d*$|(?:^|_)(?:pass|pwd|pw)$")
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

_QUOTE = r"""\\{0,15}["'`]"""
_SCHEME = "(?:(?i:bearer|basic|token|bot|api-?key|key)[ ]+)?"  # of an Authorization header
_ASSIGNMENT = r"[ \t]{0,60} (?: ===? | => | := | \?= | [:=：] | \|\| | \?\? | [|│](?=\ ) | -> | → )"
_AFTER_A_TYPE = r"(?: :[\w&'\[\]<>.?|\ ]{1,60}? | \ string | \[\d*\] ) \ {1,40} =(?!=)"
_YAML_BLOCK = r": \ ?[|>]-? \n (?:\ {0,9}\d+[→|\t])?"
# As in `name: X` and then `value: Y`, where the second line may have a line number or a file's name before it.
_PAIRED_VALUE = rf"[\s,]{{1,100}} (?:\S{{1,200}}\s{{1,100}}){{0,2}}? (?:{_QUOTE})? [Vv]alue (?:{_QUOTE})? \ ?[:=]"
_TAG = r"(?: </\w{1,9}>\s{0,100}<(?:string|value) | (?:\ [^<>\n]{1,100})? ) > (?=[^<>\n]{1,500}</)"
_WEAK = r", | \ (?:is:?|was|or|to)(?=\ ) | (?=[ \t])"
_WRAPPER = rf"\w{{0,20}}\( \s{{0,60}} (?={_QUOTE})"  # such as SecretStr(
_SEPARATOR = re.compile(
    rf"""(?:{_QUOTE})? [\])*]{{0,2}}
    (?: {_PAIRED_VALUE} | (?P<tag>{_TAG}) | {_AFTER_A_TYPE} | {_YAML_BLOCK} | {_ASSIGNMENT} | (?P<weak>{_WEAK}) )
    \*{{0,2}} [ \t]{{0,60}} (?:{_WRAPPER})? {_SCHEME}""",
    re.VERBOSE,
)
_QUOTED = re.compile(rf"[brfu@]?({_QUOTE}){_SCHEME}(?![,}}\])+ :])")
_BARE = re.compile(r"""(?:[^\s"'`\\;,<]|['`\\](?=\w)|[;,](?![\w ]{1,30}=)(?=\w)|<(?!/))+""")
_STRING_END = re.compile(rf"\n|{_QUOTE}")
_LONGEST_VALUE = 8000
_LINE_END = re.compile(rf"[ \t]*(?:$|[\r\n#]|{_QUOTE}|;|&&)")
_REST_OF_LINE = re.compile(r"[^\n]{0,4000}")
_COOKIE_VALUE = re.compile(r"""=([^\s;"'\\]{16,})""")
_IN_COMMAND = re.compile(
    rf"""(?:(?:mysql\w*|mariadb)\ [^\n|;]{{0,200}}?(?<=\ )-p | (?:sshpass|docker\ login[^\n|;]{{0,200}}?)\ -p\ ?
    | redis-cli\ [^\n|;]{{0,200}}?(?<=\ )-a[ ]
    | curl\ [^\n|;]{{0,300}}?(?<=\ )(?:-u|--user)\ ?(?:{_QUOTE})?[^\s:]{{1,100}}:
    | IDENTIFIED\ BY\ )""",
    re.VERBOSE,
)
_COMMANDS = ("mysql", "mariadb", "sshpass", "docker login", "redis-cli", "curl ", "IDENTIFIED BY")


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
        return "doubtful" if _NOT_SECRET.isdisjoint(parts[-3:]) and joined != "key" else None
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
            for span in _after(text, start.start() if start else keyword, at):
                yield span
                at = span[1]
    if any(command in text for command in _COMMANDS):
        for command in _IN_COMMAND.finditer(text):
            span, _ = _value_at(text, command.end())
            if is_secret("password", text[slice(*span)], literal=True):
                yield span


def _keywords(text: str) -> list[int]:
    """Where a name of a secret may stand. Looking for each word is several times quicker than one pattern."""
    lowered = text.encode("ascii", "replace").lower().decode()  # `str.lower` can change the length
    found = [at for keyword in _KEYWORDS if keyword in lowered for at in positions(keyword, lowered)]
    return sorted([at for at in found if not _OTHER_WORD.match(lowered, at)])


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    return found.end() if (found := pattern.match(text, start)) else start


def _after(text: str, start: int, end: int) -> Iterator[Span]:
    """The secrets that the name between these positions announces."""
    name, before = text[start:end], text[max(0, start - 20) : start]
    if name.lower().endswith("cookie") and re.match(rf"(?:{_QUOTE})?:", text[end : end + 9]):
        cookies = _COOKIE_VALUE.finditer(text, end, _end_of(_REST_OF_LINE, text, end))
        yield from (cookie.span(1) for cookie in cookies if is_secret("doubtful", cookie[1], literal=True))
        return
    kind = _kind_in_context(name, before)
    if not kind or not (separator := _SEPARATOR.match(text, end)):
        return
    span, quoted = _value_at(text, separator.end())
    if before.endswith(("?", "&")):  # in an address, `&` starts the next parameter
        span = span[0], span[0] + len(text[slice(*span)].partition("&")[0])
    value = text[slice(*span)]
    if separator["weak"] is None:
        literal = quoted or separator["tag"] is not None or _is_whole_setting(text, name, separator[0], span)
        if kind == "key" and not quoted and not name.isupper() and re.fullmatch(r"[\w.]*[A-Z][a-z]{2}\w*", value[:200]):
            literal = False  # as likely a type's name
    else:  # a list or a sentence could put anything next to the name
        if "," in separator[0] and not (quoted and separator[0][0] in "\\'\""):
            return
        literal = name.startswith("--") or (quoted and " " not in value and not {",", "("} & {*separator[0]})
        if kind == "key" and not (literal or name.isupper() or " is" in separator[0]):
            kind = "doubtful"
        if not literal and not re.search(r"[A-Za-z].*(?:\d|[$&!@#%].)|\d.*[A-Za-z]", value[:200]):
            return
    if is_secret(kind, value, literal=literal):
        yield span


def _kind_in_context(name: str, before: str) -> Kind | None:
    if name.lower() in ("bearer", "basic"):
        return "key" if name.lower() == "bearer" else "doubtful"
    if name.lower() == "key" and before.endswith(" "):  # as in "API key"
        return kind_of(" ".join([*before.split()[-1:], name])) if _KEY.search(f"{before[:-1].lower()}_key") else None
    if name.lstrip("-") == "key" and (name != "key" or before.endswith(("?", "&"))):
        return "doubtful"
    return kind_of(name)


def _value_at(text: str, start: int) -> tuple[Span, bool]:
    """Also whether it is quoted."""
    if opening := _QUOTED.match(text, start):
        return (opening.end(), _closing(text, opening.end(), opening[1])), True
    value = text[start : _end_of(_BARE, text, start)]
    return (start, start + len(value.rstrip(").:]}") if "(" not in value else value)), False


def _closing(text: str, start: int, quote: str) -> int:
    """Where a quoted value ends. Each layer of JSON around it doubles the characters that write a quote."""
    for end in _STRING_END.finditer(text, start, start + _LONGEST_VALUE):
        written = len(end[0])
        if end[0] == "\n" or (end[0][-1] == quote[-1] and written % (2 * len(quote))):
            return max(start, end.end() - min(written, len(quote)))
    return _end_of(_BARE, text, start)


def _is_whole_setting(text: str, name: str, separator: str, span: Span) -> bool:
    """As in an .env or a YAML file, where a plain word is a value and not a variable."""
    value = text[slice(*span)]
    is_code = re.search(r"[(\[]|^\w+\.\w+(?:\.\w+)*$", value[:200]) and not re.search(r"[$&!@#%^*]", value[1:200])
    written_as_one = separator == "=" and (name.isupper() or name.startswith("--") or name.istitle())
    if is_code or not (written_as_one or _LINE_END.match(text, span[1])):
        return False
    return written_as_one or not ("_" in value or (" =" in separator and value.isalpha()))
