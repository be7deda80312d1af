"""Small things that several pages draw, and that should look the same on each."""

from typing import Protocol

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from studio.ui.text import literal
from studio.web import palette


class Found(Protocol):
    """A finding in a transcript, or one of lint's."""

    @property
    def rule(self) -> str: ...
    @property
    def severity(self) -> str: ...
    @property
    def message(self) -> str: ...


def badge(kind: str, word: str) -> str:
    """Markdown for a severity or an outcome. `word` is Markdown too."""
    return f":{palette.BADGE[kind]}-badge[{palette.SYMBOL[kind]} {word}]"


def finding(found: Found) -> str:
    return f"{badge(found.severity, found.rule)} {literal(found.message)}"


def welcome(title: str, text: str) -> DeltaGenerator:
    """An empty page. Put what to do next in the container that it returns."""
    middle = st.columns([1, 2, 1])[1]
    middle.space("small")
    middle.title(title, anchor=False)
    middle.write(text)
    return middle
