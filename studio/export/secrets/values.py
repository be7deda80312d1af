"""Tells a secret from the other things that follow a name such as `password`: code, prose and placeholders."""

import re
from typing import Literal, TypeAlias

# People choose passwords, so any value may be one. Keys are long. A "doubtful" name, such as `token`, often holds
# something else, and a "generic" one, `key`, nearly always does.
Kind: TypeAlias = Literal["password", "key", "doubtful", "generic"]

_PLACEHOLDER = re.compile(
    r"""\$\{.* | \$\(.* | \$[A-Z_][A-Z\d_]* | \$[a-z_]+ | \{\{.* | \{[\w.\[\]'"()]*(?:[}!].*)?
    | <.*> | \[.*\] | %\(?\w*\)?[s%]
    | .*(?:\*\*\*|x{5}|X{5}|••|\[masked).* | .{0,12}\.\.\..{0,6}
    | (?i:(?:.*[-_\ ])?(?:your|example|placeholder|redacted)(?:[-_\ ].*)?) | [\W_]*""",
    re.VERBOSE | re.DOTALL,
)
_NOT_A_VALUE = re.compile(
    r"""pass(?:word|wd|phrase)?s? | secret(?:str|bytes)? | [a-z_.-]*[_.-]password | [a-z_.-]*password[_.-][a-z_.-]*
    | str(?:ing)?\?? | text | bytes | bool(?:ean)? | number | object | varchar\S* | value | default
    | none | null | true | false | undefined | empty | required | optional | hidden | unknown | missing | invalid
    | incorrect""",
    re.VERBOSE | re.IGNORECASE,
)
_SENTENCE = re.compile(r"^[A-Z]|[:.?!]$|\b(?:the|an?|of|to|for|is|not|must|be|or|and|pass\w*)\b|[^\w\ -]")
_CODE = re.compile(r"\(.*|[!&*@]?[A-Za-z_$][\w$]*(?:(?:\.|->|::)[A-Za-z_]\w*)*(?:[(\[].*|(?:\.|->|::)[A-Za-z_]\w*)")
_PATH = re.compile(r"(?:~|\.{0,2})(?:/[a-z_.][\w.-]*)+/?|\w+://.*|[\w./-]+\.(?:pem|key|json|txt|ya?ml|env|py|js|crt)")
_AFTER_PUNCTUATION = re.compile(r"[/{,:+)}\] ]{1,3}([A-Za-z\d]{8,})")
_KEY_CHARS = re.compile(r"(?:[a-z]{1,8}[=:])?[\w+/~!@#$%^&*.:|-]+=*", re.ASCII)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNPRONOUNCEABLE = re.compile("[b-df-hj-np-tv-xz]{6}|[B-DF-HJ-NP-TV-XZ]{6}")
_TYPE = re.compile(r"[\w.]*(?:Key|Token|Secret|Auth|Types?)T?")
_VARIABLE = re.compile(r"[A-Z][A-Z\d]*(?:_[A-Z\d]+)+|_*[a-z]+(?:_[a-z]+)+|[a-z]+(?:[A-Z][a-z]+)+")


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(value[:200]))


def is_secret(kind: Kind, value: str, *, literal: bool) -> bool:
    """`literal`: it is quoted or a setting's whole value, so it is not the name of a variable."""
    value = value[:200]
    # A generated password may start as a path, a template or a list does.
    if (marked := _AFTER_PUNCTUATION.fullmatch(value)) and literal and _is_random(marked[1]):
        value = marked[1]
    if len(value) < 4 or is_placeholder(value) or _NOT_A_VALUE.fullmatch(value) or _PATH.fullmatch(value):
        return False
    if kind != "password":
        return _is_key(kind, value.removesuffix("…"), literal=literal)
    if " " in value:
        return not _SENTENCE.search(value) or bool(literal and re.search(r"\d.*[$&@#]|[$&@#].*\d", value[:40]))
    if literal:
        return not (_VARIABLE.fullmatch(value) and (value.isupper() or "pass" in value.lower()))
    is_plain_name = re.fullmatch(r"[A-Za-z_-]+", value) or _VARIABLE.fullmatch(value)
    return len(value) >= 6 and value.isascii() and not is_plain_name and not _CODE.fullmatch(value)


def _is_key(kind: Kind, value: str, *, literal: bool) -> bool:
    if not _KEY_CHARS.fullmatch(value) or _TYPE.fullmatch(value) or len(value) < (8 if kind == "key" else 12):
        return False
    if kind == "generic":
        return len(value) >= 24 and not (value.islower() or value.isupper() or "/" in value) and _is_random(value)
    if _is_random(value):
        return True
    if len(value) < 12 or _VARIABLE.fullmatch(value):
        return False
    # It was chosen by a person, or made up for a test.
    digits = sum(map(str.isdigit, value))
    if not digits:
        return kind == "key" and literal
    return not value.isdigit() and (literal or not _CODE.fullmatch(value)) and (kind == "key" or digits > 3)


def _is_random(value: str) -> bool:
    """As opposed to words and a number or two, joined into a name."""
    pieces = _PIECE.findall(value)
    numbers = sum(piece.isdigit() for piece in pieces)
    if numbers == len(pieces):
        return False
    return numbers > 2 or sum(map(len, pieces)) < 2.8 * len(pieces) or bool(_UNPRONOUNCEABLE.search(value))
