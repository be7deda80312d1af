"""A slow search goes on beside the page, for as long as somebody waits for it."""

import time
from dataclasses import dataclass, replace
from functools import partial

import streamlit as st

from storage import searches
from storage.listing import Filter
from storage.model import StudioError
from studio.jobs import background
from studio.ui.session import library

_ENOUGH_TO_SHOW = 50
_FIRST_MATCHES_SECONDS = 0.1
_ABANDONED_SECONDS = 2


@dataclass
class _Wish:
    """What a browser tab waits for."""

    key: tuple[object, ...] = ()
    until: float = 0


def _wish() -> _Wish:
    wish: _Wish = st.session_state.setdefault("wished_search", _Wish())
    return wish


def _progress(wanted: Filter) -> searches.Progress:
    return searches.progress(library().db, wanted.project, wanted.search)


def is_slow(wanted: Filter) -> bool:
    """Whether what is left of its search would keep a page waiting."""
    return bool(wanted.search.strip()) and not _progress(wanted).is_quick


def go_on(wanted: Filter) -> background.Task:
    """The search stops unless this is called now and then."""
    db, wish = library().db, _wish()
    key = db.path, wanted.project, wanted.search.strip()
    wish.key, wish.until = key, time.monotonic() + _ABANDONED_SECONDS

    def is_wanted() -> bool:
        return wish.key == key and time.monotonic() < wish.until

    return background.start_once(
        key, "The search", partial(searches.go_on, db, wanted.project, wanted.search, is_wanted)
    )


def pause() -> None:
    """A search beside it would make a page take twice as long to draw."""
    _wish().until = 0


def without_waiting(wanted: Filter) -> Filter:
    """The filter itself, unless its search is slow. Then it takes the matches that are known after a moment."""
    if not is_slow(wanted):
        return wanted
    task, deadline = go_on(wanted), time.monotonic() + _FIRST_MATCHES_SECONDS
    while task.is_alive() and time.monotonic() < deadline and _progress(wanted).found < _ENOUGH_TO_SHOW:
        task.join(0.01)
    pause()
    if task.failure:
        raise StudioError(task.failure)
    return replace(wanted, so_far=is_slow(wanted))
