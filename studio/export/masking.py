"""Masks anything that looks like a key in what is exported for other people."""

import re
from functools import lru_cache

from storage.model import Json
from studio import figures

MASK = "[masked key]"

# A key starts a word, which in JSON inside a string can also be after an escape such as \n.
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
# Titles and findings quote text cut short, so the start of a key counts too.
_REST = r"(?=[\w-]{0,80}[A-Z\d])(?:[\w-]{20,}|[\w-]{4,}(?=…))"
_BRANDS = (
    *("sk-", "sk_", "rk-", "rk_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "hf_", "gsk_", "npm_", "r8_"),
    *("lsv2_", "whsec_", "shpat_", "xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-", "glpat-", "xai-"),
    *("pplx-", "tvly-", "nvapi-", "pypi-"),
)
_PREFIXED = (
    rf"(?:{'|'.join(_BRANDS)}){_REST}",
    r"(?:AKIA|ASIA)[A-Z\d]{16}\b",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w-]{20,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
)
_NAME = (
    r"(?i:(?:api|access|secret|private|account|subscription)[-_ ]?key|(?:api|access|auth|refresh|session|bot)[-_]?token"
    r"|secret|passw(?:or)?d)|_TOKEN|_KEY"
)
# A digit and a letter tell a value from the name of a variable that holds one.
_VALUE = r"(?=[\w+/~!@#%^*-]{0,80}\d)(?=[\w+/~!@#%^*-]{0,80}[A-Za-z])[\w+/~!@#%^*-][\w+/~!@#%^*.-]{11,}=*"
_KEYS = [
    re.compile(rf"(){_START}(?:{'|'.join(_PREFIXED)})", re.ASCII),
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)(?:[\w+/=\s:,]|\\[nr]|-(?!-)){40,}", re.ASCII),
    re.compile(rf"((?:[Bb]earer|Basic) +){_VALUE}", re.ASCII),
    re.compile(rf"""((?:{_NAME})\\*["']? ?(?:[:=]| is) *\\*["']?){_VALUE}""", re.ASCII),
    re.compile(r"""(://[^\s/:@"'\\]{0,100}:)[^\s/@"'\\${<]{3,200}(?=@)"""),
]
# For each of those, in lower case: without one of these a text cannot match, and looking is ten times quicker.
_HINTS = [
    (*_BRANDS, "akia", "asia", "aiza", "ya29.", "sg.", "eyj"),
    ("-----begin",),
    ("bearer", "basic"),
    ("key", "token", "secret", "passw"),
    ("://",),
]
_CACHED_CHARS = 20_000
_SECRET_FIELD = re.compile(rf"(?:{_NAME})$")
_SECRET_VALUE = re.compile(_VALUE, re.ASCII)


def _masked(text: str) -> tuple[str, int]:
    lowered, count = text.lower(), 0
    for pattern, hints in zip(_KEYS, _HINTS, strict=True):
        if any(map(lowered.__contains__, hints)):
            text, found = pattern.subn(rf"\1{MASK}", text)
            count += found
    return text, count


# Every transcript repeats its prompt, its tools and its keys.
_remembered = lru_cache(maxsize=1024)(_masked)


class Masker:
    """Counts what it masks, so that an export can say so."""

    def __init__(self) -> None:
        self.count = 0

    def text(self, text: str) -> str:
        if len(text) >= 12:
            text, found = (_remembered if len(text) <= _CACHED_CHARS else _masked)(text)
            self.count += found
        return text

    def json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        if isinstance(value, dict):
            return {self.json(key): self._field(key, item) for key, item in value.items()}
        return value

    def _field(self, key: object, value: Json) -> Json:
        if isinstance(value, str) and _SECRET_VALUE.fullmatch(value) and _SECRET_FIELD.search(str(key)):
            self.count += 1
            return MASK
        return self.json(value)

    @property
    def notice(self) -> str:
        """Empty if nothing was masked."""
        return f"Text that looks like a key was masked in {figures.count(self.count, 'place')}." if self.count else ""


def mask(text: str) -> str:
    return Masker().text(text)
