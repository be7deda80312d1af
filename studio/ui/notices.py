"""Says what an action did or why it was refused, and offers to undo it. The notice stays until the page is left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import streamlit as st

from storage.model import StudioError
from studio.ui.session import project
from studio.ui.text import literal


@dataclass
class _Notice:
    text: str
    undo: Callable[[], object] | None
    is_refusal: bool
    shown_on: tuple[str, str] | None = None  # a project and a page


def tell(text: str, undo: Callable[[], object] | None = None) -> None:
    st.session_state["notice"] = _Notice(text, undo, is_refusal=False)


def refuse(text: str) -> None:
    st.session_state["notice"] = _Notice(text, None, is_refusal=True)


@contextmanager
def refusals() -> Iterator[None]:
    """For a widget's callback, which runs before the page and so has nowhere to show an error."""
    try:
        yield
    except StudioError as error:
        refuse(str(error))


def _close() -> None:
    st.session_state.pop("notice", None)


@refusals()
def _undo(notice: _Notice) -> None:
    undo, notice.undo = notice.undo, None  # a callback can run twice
    if undo:
        undo()
        tell("Undone.")


def show(page: str) -> None:
    notice: _Notice | None = st.session_state.get("notice")
    if notice is None:
        return
    notice.shown_on = notice.shown_on or (project(), page)
    if notice.shown_on != (project(), page):
        _close()
        return
    with st.container(key="notice_bar", horizontal=True, vertical_alignment="center", wrap=False):
        icon = ":red[:material/error:]" if notice.is_refusal else ":green[:material/check:]"
        st.markdown(f"{icon} {literal(notice.text)}", width="stretch")
        if notice.undo:
            st.button("Undo", "notice_undo", on_click=_undo, args=[notice])
        st.button("OK", "notice_close", type="tertiary", on_click=_close)
