"""Failures: what goes wrong in the runs, and whether it is getting better.

Address: `tab` (a key of `_TABS`), and the filters of the list.
"""

from collections.abc import Callable

import streamlit as st

from storage import listing
from studio.ui import filter_bar, links, parts
from studio.ui.failures import ask, causes, trends, why
from studio.ui.session import library, project

_TABS: dict[str, Callable[[listing.Filter], None]] = {
    "What went wrong": why.tab,
    ask.TAB: ask.tab,
    causes.TAB: causes.tab,
    "Trends": trends.tab,
}


def page() -> None:
    if listing.is_empty(library().db, project()):
        about = "Failed runs, grouped by the action that was missing, extra or different."
        with parts.welcome("See what goes wrong", about):
            links.link("Import transcripts, or load the samples", "transcripts", icon=":material/upload:")
        return
    if "label" not in st.query_params:  # labelling is blind itself, and sends its reader to the blind debugger
        parts.hide_the_rest_when_blind()
    wanted = filter_bar.draw()
    with st.container(horizontal=True, vertical_alignment="center", key="failures-filtered"):
        filter_bar.summary(wanted, "failures", tab=st.query_params.get("tab"))
    tabs = st.container(key="failures-page").tabs(list(_TABS), **links.choice("tab", list(_TABS)))
    for tab, draw in zip(tabs, _TABS.values(), strict=True):
        if tab.open:
            with tab:
                draw(wanted)
