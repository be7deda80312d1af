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


def hide_the_rest_when_blind() -> None:
    """Only the browser knows whether blind mode is on: shell.css shows this, and navigation.js hears the button."""
    with st.container(key="blind_notice", border=True, horizontal=True, vertical_alignment="center"):
        st.markdown("Blind mode is on, and this page would give away outcomes and findings.", width="stretch")
        st.button("End blind mode", "end_blind", type="primary")


def confirmed(label: str, consequence: str, yes: str, key: str, *, disabled: bool = False) -> bool:
    """A button that first says what it will do. `consequence` is Markdown."""
    turn = st.session_state.get(f"{key}_turn", 0)  # a new key closes it
    with st.popover(label, key=f"{key}_{turn}", disabled=disabled):
        st.markdown(consequence)
        if pressed := st.button(yes, f"{key}_yes_{turn}", type="primary"):
            st.session_state[f"{key}_turn"] = turn + 1
    return pressed
