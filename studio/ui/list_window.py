"""The stretch of a list that is being looked at. The debugger's next and previous follow it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import streamlit as st

from storage import paging
from storage.listing import Filter
from studio.ui import list_filter, searching
from studio.ui.session import library, project

NEIGHBOURS = 50  # on each side
_STRIDE = 500  # a window is three of these
_OPENING_SECONDS = 0.4  # for which a search gives way to the run that is being opened


@dataclass(frozen=True)
class Window:
    ids: list[str]
    start: int  # the place of the first in the list
    total: int
    so_far: bool  # the search had not ended

    def stretch(self, start: int, size: int) -> list[str]:
        return self.ids[start - self.start :][:size]

    def has_around(self, transcript_id: str) -> bool:
        if transcript_id not in self.ids:
            return False
        at, is_last = self.ids.index(transcript_id), self.start + len(self.ids) >= self.total
        return (at >= NEIGHBOURS or not self.start) and (at + NEIGHBOURS < len(self.ids) or is_last)


def read(params: Mapping[str, str], wanted: Filter, sort: str, at: int, total: int) -> Window:
    """Around the place `at`. It is kept, so that marking a run does not take it from under next and previous."""
    start = max(at // _STRIDE - 1, 0) * _STRIDE
    ids = paging.ids(library().db, wanted, sort, start, 3 * _STRIDE)
    window = Window(ids, start, max(total, start + len(ids)), wanted.so_far)
    st.session_state["listed"] = (project(), dict(params)), window
    return window


def around(params: Mapping[str, str], transcript_id: str) -> Window | None:
    """None unless the transcript is in the list that `params` describe, or was when that was read."""
    searching.pause()
    key, kept = st.session_state.get("listed", (None, None))
    window: Window | None = kept if key == (project(), params) and transcript_id in kept.ids else None
    if window and window.has_around(transcript_id) and not window.so_far:
        return window
    wanted, sort = list_filter.from_params(params)
    wanted, db = searching.without_waiting(wanted), library().db
    if (at := paging.position(db, wanted, sort, transcript_id)) is None:
        return window
    return read(params, wanted, sort, at, paging.totals(db, wanted).runs)


def finish_search(params: Mapping[str, str]) -> None:
    """If the list's search is under way, keeps it going, and draws the page again when it has ended."""
    wanted = Filter(project(), search=params.get("search", ""))
    if searching.is_slow(wanted):
        _await_search(wanted, time.monotonic() + _OPENING_SECONDS)


@st.fragment(run_every=0.5)
def _await_search(wanted: Filter, resume_at: float) -> None:
    if not searching.is_slow(wanted):
        st.rerun()
    if time.monotonic() > resume_at:
        searching.go_on(wanted)
