"""Keeps users' text out of Markdown, which nearly every Streamlit label is."""

import re

from storage.model import storable


def plain(text: str) -> str:
    """For elements that show text as it is. A lone surrogate cannot be sent to them, so it shows as its escape."""
    return storable(text)


def literal(text: str) -> str:
    """`text` as a code span, the one form that Markdown leaves alone. The page styles it as ordinary text."""
    flat = " ".join(plain(text).split())
    fence = "`" * (max(map(len, re.findall("`+", flat)), default=0) + 1)
    return f"{fence} {flat} {fence}" if flat else ""
