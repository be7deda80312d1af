"""Keeps users' text out of Markdown, which nearly every Streamlit label is."""

import re

from storage.model import storable
from studio.reading.nodes import visible


def plain(text: str) -> str:
    """For elements that show text as it is. A lone surrogate cannot be sent to them, so it shows as its escape."""
    return storable(text)


def literal(text: str) -> str:
    """`text` as a code span, the one form that Markdown leaves alone. The page styles it as ordinary text."""
    flat = visible(" ".join(text.split()))
    fence = "`" * (max(map(len, re.findall("`+", flat)), default=0) + 1)
    return f"{fence} {flat} {fence}" if flat else ""


def with_code(sentence: str) -> str:
    """As `literal`, for the studio's own sentences, which put commands and names of fields between backticks."""
    pieces = re.split(r"`(\S[^`]*)`", " ".join(sentence.split()))
    return "".join(f"*{literal(piece)}*" if at % 2 else _between_spaces(piece) for at, piece in enumerate(pieces))


def _between_spaces(text: str) -> str:
    return " " * text.startswith(" ") + literal(text) + " " * text.endswith(" ")
