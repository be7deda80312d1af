"""Counts tokens offline with the shipped o200k_base vocabulary."""

import binascii
import gzip
import hashlib
from functools import cache, lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING

from storage.model import StudioError

if TYPE_CHECKING:
    from tiktoken import Encoding

VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# The encoding's own pattern; tiktoken only hands it out together with a download.
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
# Grouping the alternatives that need no look-ahead lets the engine try them in one pass, a fifth faster.
_PATTERN = (
    rf"(?:{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+)|\s+(?!\S)|\s+"
)

# tiktoken panics on a megabyte of spaces, and is slow on long runs of one character.
_SLICE_CHARS = 20_000


@cache
def encoding() -> "Encoding":
    from tiktoken import Encoding

    vocabulary = gzip.decompress((files("studio.analysis.costs") / "data" / "o200k_base.tiktoken.gz").read_bytes())
    if hashlib.sha256(vocabulary).hexdigest() != VOCABULARY_SHA256:
        raise StudioError("The token vocabulary that ships with the studio is damaged. Install the studio again.")
    # Ranks count up from 0, one to a line.
    ranks = {token: rank for rank, token in enumerate(map(binascii.a2b_base64, vocabulary.split()[::2]))}
    loaded = Encoding("o200k_base", pat_str=_PATTERN, mergeable_ranks=ranks, special_tokens={})
    ranks.clear()  # 35 MB that tiktoken keeps only for pickling
    return loaded


def is_loaded() -> bool:
    return bool(encoding.cache_info().currsize)


@lru_cache(maxsize=2048)
def _count_slice(text: str) -> int:
    return len(encoding().encode_ordinary(text))


def count(text: str) -> int:
    if len(text) <= _SLICE_CHARS:
        return _count_slice(text)
    return sum(_count_slice(text[start : start + _SLICE_CHARS]) for start in range(0, len(text), _SLICE_CHARS))
