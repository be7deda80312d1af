"""What a key looks like in text, whatever field it is in."""

import re

# A key starts a word, which in JSON inside a string can also be after an escape such as \n.
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
# A long run of letters and digits tells a key from a name such as `sk-learn-test-2`. Titles quote text cut short.
RANDOM = r"(?=[A-Za-z\d]{12})(?:[a-z]{0,40}[A-Z\d]|[A-Z]{1,40}[a-z\d])"
_REST = rf"(?:(?=[\w-]{{0,80}}?{RANDOM})[\w-]{{20,}}|(?=[\w-]{{0,80}}[A-Z\d])[\w-]{{4,}}(?=…))"
_BRANDS = (
    *("sk-", "sk_", "rk-", "rk_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "hf_", "gsk_", "npm_", "r8_"),
    *("lsv2_", "whsec_", "shpat_", "xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-", "xai-"),
    *("pplx-", "tvly-", "nvapi-", "pypi-"),
)
PREFIXED = (
    rf"(?:{'|'.join(_BRANDS)}){_REST}",
    r"(?:AKIA|ASIA)[A-Z\d]{16}\b",
    r"glpat-[\w-]{20,}",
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
    re.compile(rf"(){_START}(?:{'|'.join(PREFIXED)})", re.ASCII),
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)(?:[\w+/=\s:,]|\\[nr]|-(?!-)){40,}", re.ASCII),
    re.compile(rf"((?:[Bb]earer|Basic) +){_VALUE}", re.ASCII),
    re.compile(rf"""((?:{_NAME})\\*["']? ?(?:[:=]| is) *\\*["']?){_VALUE}""", re.ASCII),
    re.compile(rf"((?:--[\w-]{{0,30}}(?:key|token|secret|password) +|[?&]key=)){_VALUE}", re.ASCII),
    re.compile(r"""(://[^\s/:@"'\\]{0,100}:)[^\s/@"'\\${<]{3,200}(?=@(?!sha256:))"""),
]
# For each of those, in lower case: without one of these a text cannot match, and looking is ten times quicker.
_HINTS = [
    (*_BRANDS, "glpat-", "akia", "asia", "aiza", "ya29.", "sg.", "eyj"),
    ("-----begin",),
    ("bearer ", "basic "),
    ("key", "token", "secret", "passw"),
    ("--", "key="),
    ("://",),
]
_FALSE_HINT = re.compile(r"k[-_](?<=[aeiou][rs]k.)(?!-)")  # as in task_id and work-item
_SECRET_FIELD = re.compile(rf"(?:{_NAME})$")
_SECRET_VALUE = re.compile(_VALUE, re.ASCII)
_SHORTEST = 12


def mask_text(text: str, mask: str) -> tuple[str, int]:
    """The text with `mask` in place of each key, and how many there were."""
    count = 0
    if len(text) >= _SHORTEST:
        lowered = _FALSE_HINT.sub("", text.lower())
        for pattern, hints in zip(_KEYS, _HINTS, strict=True):
            if any(map(lowered.__contains__, hints)):
                text, found = pattern.subn(rf"\1{mask}", text)
                count += found
    return text, count


def is_key(field: str, value: str) -> bool:
    return bool(_SECRET_VALUE.fullmatch(value) and _SECRET_FIELD.search(field))
