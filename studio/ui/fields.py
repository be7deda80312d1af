"""Widgets that each show one stored field, and save it alone as soon as it changes."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from storage.changes import Change, Conflict
from studio.ui import notices


def saved(owner: str, field: str, stored: object, save: Callable[[Change], None]) -> dict[str, Any]:
    """Options for the widget of `field`. `owner` tells its record from others on the page."""
    state, key, seen = st.session_state, f"{owner}_{field}", f"{owner}_{field}_seen"
    # Setting a widget's value throws away what is being typed in it, so that is done only when there is news.
    if key not in state or seen not in state or state[seen] != stored:
        state[key] = state[seen] = stored

    @notices.refusals()
    def on_change() -> None:
        try:
            save(Change({field: state[key]}, {field: state.pop(seen, stored)}))
        except Conflict as conflict:
            raise Conflict(f"{conflict} You had entered: {state[key]}") from None
        state[seen] = state[key]

    return {"key": key, "on_change": on_change, "label_visibility": "collapsed"}
