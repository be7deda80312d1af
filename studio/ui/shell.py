"""What surrounds every page: navigation, the project switcher, and the one place that shows a refusal."""

from functools import partial
from importlib import import_module
from pathlib import Path

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from storage.model import StudioError
from studio.web.startup import wait_until_warm

_STYLE = Path(__file__).with_name("shell.css")


def main() -> None:
    wait_until_warm()
    # Imported here so that the server can start listening before the database code has loaded.
    from studio.ui import links, notices, timeline
    from studio.ui.text import literal

    st.set_page_config(page_title="Replay Studio", page_icon=Path(__file__).with_name("icon.svg"), layout="wide")
    st.html(_STYLE)
    current = st.navigation([links.page(name, partial(_draw, name)) for name in links.PAGES], position="top")
    try:
        with st.container(key="overlays"):
            timeline.follow_history()
            _project_switcher()
            notices.show(current.url_path)
        current.run()
    except StudioError as error:
        st.error(literal(str(error)), icon=":material/error:")


def _draw(name: str) -> None:
    import_module(f"studio.ui.views.{name}").page()  # late, so that a page loads only what it uses


def _project_switcher() -> None:
    from storage import listing
    from studio.ui.session import library, project, use_project

    def switch() -> None:
        use_project(st.session_state["project_choice"].strip() or listing.DEFAULT_PROJECT)
        st.query_params.from_dict({"project": project()} if project() != listing.DEFAULT_PROJECT else {})

    projects = listing.projects(library().db)
    if named := st.query_params.get("project"):
        use_project(named)
    else:
        # The navigation bar's links name no project, and stay in this one. Any other such address means the first.
        first, run = listing.first_project(library().db), get_script_run_ctx()
        if "current_project" not in st.session_state or (run and run.is_history_navigation):
            use_project(first)
        if not project() == first == listing.DEFAULT_PROJECT:
            st.query_params["project"] = project()
    st.session_state["project_choice"] = project()
    st.container(key="project_switcher").selectbox(
        "Project (type a name to start a new one)",
        sorted({*projects, project()}),
        key="project_choice",
        on_change=switch,
        accept_new_options=True,
        icon=":material/folder:",
        label_visibility="collapsed",
    )
