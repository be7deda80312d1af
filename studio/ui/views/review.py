"""Review sessions, as their lead sees them."""

import streamlit as st

from storage import listing
from storage import review as store
from storage.review import Review
from storage.tables.review import ReviewRow
from storage.transcripts import NotFound
from studio.review import progress
from studio.text import figures
from studio.ui import links, parts
from studio.ui.review import causes, creating, disagreements, report, team
from studio.ui.session import library, project
from studio.ui.text import literal

_VIEWS = {"Progress": team.view, "Disagreements": disagreements.view, "Causes": causes.view, "Report": report.view}


def page() -> None:
    db = library().db
    sessions = {row.name: row for row in store.sessions(db, project())}
    if not sessions or "new" in st.query_params:
        _welcome(sessions)
        return

    def choose() -> None:
        view = st.query_params.get("view")
        st.query_params.from_dict(links.query(session=st.session_state["session_choice"], view=view))

    # Named in the address at once, so that a session made meanwhile cannot take its place under the buttons.
    if "session" not in st.query_params:
        st.query_params["session"] = next(iter(sessions))
    try:
        review = store.find(db, project(), st.query_params["session"])
    except NotFound as error:
        st.error(literal(str(error)), icon=":material/error:")
        links.link("The newest session", "review", icon=":material/arrow_forward:")
        return
    st.session_state["session_choice"] = review.row.name
    with st.container(horizontal=True, vertical_alignment="center"):
        st.selectbox(
            "Session", list(sessions), key="session_choice", on_change=choose, label_visibility="collapsed", width=260
        )
        st.space("stretch")
        team.actions(review)
        st.button("New session", icon=":material/add:", on_click=st.query_params.from_dict, args=[links.query(new=1)])
    tabs = links.tabs("view", list(_VIEWS))
    for tab, draw in zip(tabs, _VIEWS.values(), strict=True):
        with tab:
            if tab.open and (draw is team.view or _may_show_labels(review)):
                draw(review)


def _may_show_labels(review: Review) -> bool:
    """The lead often reads too, and on one laptop everybody passes this page."""
    agreed, unread = f"show_labels_{review.row.id}", progress.unread(review)
    if not unread or not review.answers or st.session_state.get(agreed):
        return True
    st.info(f"This shows everybody's labels, with {figures.count(unread, 'reading')} to go. Finish your own first.")
    st.button("Show the labels", on_click=st.session_state.update, args=[{agreed: True}])
    return False


def _welcome(earlier: dict[str, ReviewRow]) -> None:
    about = "In an hour, a team labels a sample and leaves with a ranked list of what to fix, and the evidence."
    with parts.welcome("Read fifty transcripts together", about):
        if listing.is_empty(library().db, project()):
            links.link("Import transcripts, or load the samples", "transcripts", icon=":material/upload:")
        else:
            creating.form(earlier)
