"""Tools: what to fix first, and the health of each tool and version across a project.

Address: `tab` (a key of `_TABS`), and `tool` on the tab Tool.
"""

from pathlib import Path

import streamlit as st

from studio.intake import background
from studio.library import tool_health
from studio.text import figures
from studio.ui import links, parts
from studio.ui.session import library, project
from studio.ui.tools import ceilings, checks, measures, overview, paths, versions

_STYLE = Path(overview.__file__).with_name("tools.css")
_TABS = {
    "Overview": overview.overview,
    "Charts": measures.charts,
    "Tool": versions.tool,
    "Prompt": versions.prompt,
    "Lint": checks.lint,
    "Ceilings": ceilings.ceilings,
    "Paths": paths.paths,
    "Checklist": checks.checklist,
}


def page() -> None:
    with st.container():  # always there, so that the tabs keep their place
        if waiting := background.refresh(library(), project()):
            st.caption(f"Analysing {figures.count(waiting, 'transcript')} again, so figures may change.")
    report = tool_health.current(library(), project())
    if not report.health.runs:
        about = "Across all your runs: which tools fail, what each one costs, and what lint finds in their definitions."
        with parts.welcome("See what to fix first", about):
            links.link("Import transcripts, or load the samples", "transcripts", icon=":material/upload:")
            st.caption("To check a tool list with no transcripts:")
            st.code("studio lint tools.json", None)
        return
    st.html(_STYLE)
    tabs = st.container(key="tools-page").tabs(list(_TABS), **links.choice("tab", list(_TABS)))
    for tab, draw in zip(tabs, _TABS.values(), strict=True):
        if tab.open:
            with tab:
                draw(report)
