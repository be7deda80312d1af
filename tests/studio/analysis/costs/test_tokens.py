import base64
import gzip
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiktoken import Encoding
from tiktoken_ext import openai_public

from studio.analysis.costs import tokens

PIECES = [
    "a",
    "Bc",
    "DE",
    "é",
    "退",
    "'s",
    "'LL",
    "1",
    "2345",
    " ",
    "  ",
    "\t",
    "\n",
    "\r\n",
    "\u00a0",
    "/",
    '":',
    "🙂",
]


@pytest.fixture(scope="module")
def official():
    """tiktoken's own o200k_base, with the shipped vocabulary in place of its download."""
    lines = gzip.decompress(
        (files("studio.analysis.costs") / "data" / "o200k_base.tiktoken.gz").read_bytes()
    ).splitlines()

    def shipped(_url, expected_hash):
        assert expected_hash == tokens.VOCABULARY_SHA256
        return {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, lines)}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openai_public, "load_tiktoken_bpe", shipped)
        return Encoding(**openai_public.o200k_base())


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_text_is_split_exactly_as_tiktoken_splits_it(official, text):
    assert tokens.encoding().encode_ordinary(text) == official.encode_ordinary(text)
