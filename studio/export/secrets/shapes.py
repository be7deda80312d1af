"""Secrets that are known by their own shape: keys with a prefix, private keys, and passwords in addresses."""

import re
from collections.abc import Iterator

from importers.key_shapes import PREFIXED
from studio.export.secrets.display import Span, positions
from studio.export.secrets.values import is_placeholder

_MORE_PREFIXED = (
    r"(?:do[opr]_v1_|shp(?:ca|pa|ss)_|sbp_|sb_secret_|lin_api_|ntn_|dckr_pat_|glsa_|glc_|glrt-|gldt-|hv[sb]\.|tskey-"
    r"|sntry[su]_|pcsk_|fw_|csk-|dapi|ATATT3|GOCSPX-|PMAK-|sq0(?:atp|csp)-|xkeysib-|dp\.(?:pt|st)\.|AGE-SECRET-KEY-)"
    r"(?=[\w.-]{0,40}\d)(?=[\w.-]{0,40}[A-Za-z\d]{16})[\w=-][\w.=-]{22,}[\w=-]",
    r"1//0[\w-]{40,}",  # Google's refresh tokens
    r"LS0tLS1CRUdJTi(?:BQUklWQVRF|BSU0EgUFJJ|BFQyBQUklW|BPUEVOU1NI)[\w+/=]+",  # a private key in base64 once more
)
_PREFIXED = re.compile(rf"(?:(?<![A-Za-z\d])|(?<=%[\dA-F]{{2}}))(?:{'|'.join((*PREFIXED, *_MORE_PREFIXED))})", re.ASCII)
_TOKEN_BYTES = bytes(ord("a" if re.match(r"[\w.+/=-]", chr(byte), re.ASCII) else " ") for byte in range(256))
_LONG_TOKEN = re.compile(b"a" * 20 + b"+")
_IN_ADDRESS = re.compile(
    r"""://(?: [^\s/:@"'\\]{0,100}:(?!\d+[/,])([^\s"'\\]{3,200})@(?!sha256:)
    | ([A-Za-z\d]{32,200}):?@
    | (?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]{30,})
    | api\.telegram\.org/bot(\d+:[\w-]{30,}) )""",
    re.VERBOSE,
)
_KEY_MARKER = re.compile(r"(BEGIN|END) [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?")
_BASE64 = re.compile(
    r"(?<![A-Za-z\d+/])(?=[a-z\d+/]{0,30}[A-Z])(?=[A-Z\d+/]{0,30}[a-z])[A-Za-z\d+/]{16,}=*|[\da-f]{24,}"
)
_KEY_LINE_CHARS = 40  # a key has lines of 64 or 70
_PREFIX_CHARS = 300  # between two lines of a key: a line number, a file's name, quotes
_LONGEST_KEY_CHARS = 40_000


def by_shape(text: str) -> Iterator[Span]:
    for start, stop in _candidates(text):
        yield from (found.span() for found in _PREFIXED.finditer(text, start, stop + text.startswith("…", stop)))
    for found in _IN_ADDRESS.finditer(text):
        if not is_placeholder(found[group := found.lastindex or 0]):
            yield found.span(group)


def _candidates(text: str) -> Iterator[Span]:
    """Long tokens, and text that was cut short. Trying every prefix everywhere would be ten times slower."""
    yield from (token.span() for token in _LONG_TOKEN.finditer(text.encode("ascii", "replace").translate(_TOKEN_BYTES)))
    yield from ((max(0, cut - 20), cut) for cut in positions("…", text))


def private_keys(text: str) -> Iterator[list[Span]]:
    """The lines of each key, whatever stands between them. Its beginning or its end may have been cut off."""
    if "PRIVATE KEY" not in text:
        return
    markers = list(_KEY_MARKER.finditer(text))
    for before, marker, after in zip([None, *markers], markers, [*markers[1:], None], strict=False):
        if marker[1] == "BEGIN":
            stop = min(after.start() if after else len(text), marker.end() + _LONGEST_KEY_CHARS)
            lines = _lines_after(text, marker.end(), stop)
        else:
            start = max(before.end() if before else 0, marker.start() - _LONGEST_KEY_CHARS)
            lines = _lines_before(text, start, marker.start())
        if lines:
            yield lines


def _lines_after(text: str, start: int, stop: int) -> list[Span]:
    lines, at = [], start
    for found in _BASE64.finditer(text, start, stop):
        if found.start() - at > _PREFIX_CHARS:
            break
        if _is_key_line(found) or text[found.end() : found.end() + 1] in ("", "…"):
            lines.append(found.span())
            at = found.end()
    return lines


def _lines_before(text: str, start: int, stop: int) -> list[Span]:
    """The last is all up to the end marker, as the final line of a key can be as short as any word."""
    lines: list[Span] = []
    at = stop
    for found in reversed(list(_BASE64.finditer(text, start, stop))):
        if at - found.end() > 2 * _PREFIX_CHARS:
            break
        if _is_key_line(found):
            lines.insert(0, found.span())
            at = found.start()
    end = start + len(text[start:stop].rstrip("- ").rstrip())
    return [*lines, (lines[-1][1], end)] if lines and end > lines[-1][1] else lines


def _is_key_line(found: re.Match[str]) -> bool:
    return len(found[0]) >= (_KEY_LINE_CHARS if found[0].lower() != found[0] else 24)
