"""Tools: what to fix first, and the health of each tool and version across a project.

Address: the list's filters, `tab` (a key of `_TABS`), `window` (the alert's), and `tool` on the tab Tool.
"""

from pathlib import Path

import streamlit as st

from storage import listing
from studio.intake import background
from studio.library import tool_health
from studio.text import figures
from studio.ui import filter_bar, links, parts
from studio.ui.session import library, project
from studio.ui.tools import ceilings, checks, overview, paths, versions

_STYLE = Path(overview.__file__).with_name("tools.css")
_OWN_PARAMS = ("tool", "sort")  # the list has them too, with another meaning


def _ceilings_and_paths(report: tool_health.Report) -> None:
    ceilings.ceilings(report)
    paths.paths(report)


_TABS = {
    "Overview": overview.overview,
    "Tool": versions.tool,
    "Checks": checks.checks,
    "Ceilings and paths": _ceilings_and_paths,
}


def page() -> None:
    with st.container():  # always there, so that the tabs keep their place
        if waiting := background.refresh(library(), project()):
            st.caption(f"Analysing {figures.count(waiting, 'transcript')} again, so figures may change.")
    if listing.is_empty(library().db, project()):
        about = "Across all your runs: which tools fail, what each one costs, and what lint finds in their definitions."
        with parts.welcome("See what to fix first", about):
            links.link("Import transcripts, or load the samples", "transcripts", icon=":material/upload:")
            st.caption("To check a tool list with no transcripts:")
            st.code("studio lint tools.json", None)
        return
    st.html(_STYLE)
    parts.hide_the_rest_when_blind()
    wanted = filter_bar.draw(without=_OWN_PARAMS)
    report = tool_health.current(library(), wanted)
    with st.container(horizontal=True, vertical_alignment="center"):
        if wanted.narrows:
            st.caption(f"{figures.count(len(report.health.runs), 'run')} counted", width="content")
        filter_bar.summary(wanted, "tools", without=_OWN_PARAMS, tab=st.query_params.get("tab"))
    if not report.health.runs:
        st.info("No run matches these filters.")
        return
    tabs = st.container(key="tools-page").tabs(list(_TABS), **links.choice("tab", list(_TABS)))
    for tab, draw in zip(tabs, _TABS.values(), strict=True):
        if tab.open:
            with tab:
                draw(report)
