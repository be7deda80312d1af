"""The form for a new session. It takes the list's filter from the address."""

from dataclasses import replace

import streamlit as st

from storage import findings, listing, tool_use
from storage.model import StudioError
from storage.tables.review import ReviewRow
from studio.review import sessions
from studio.ui import links, list_filter
from studio.ui.session import library, project
from studio.ui.text import literal


def form(earlier: dict[str, ReviewRow]) -> None:
    db = library().db
    source, _ = list_filter.from_params(st.query_params)
    scope = sessions.describe(source)
    if source.ids is not None:
        scope = f"{list_filter.about(st.query_params)} ({len(source.ids):,})"
    with st.form("new_session", enter_to_submit=False):
        left, right = st.columns(2)
        name = left.text_input("Name", placeholder="Support agent, first week")
        reviewers = right.text_input("Reviewers, separated by commas", placeholder="Ana, Ben")
        with st.container(horizontal=True):
            size = st.number_input("Transcripts", 1, sessions.MAX_SIZE, 50, 10)
            overlap = st.number_input(
                "Read by two people, in %", 0, 100, 20, 10, help="Agreement is measured on these."
            )
        draw = st.radio(
            "Draw",
            list(sessions.DRAWS),
            format_func=lambda draw: sessions.DRAWS[draw].capitalize(),
            horizontal=True,
            help="Only a random draw gives estimates of how often each cause occurs.",
        )
        if source.ids is not None or source.outcome or source.rule:
            st.caption(
                "These runs were chosen by outcome, by finding or by hand, so the review gives counts, not estimates."
            )
        with st.expander(f"From {literal(scope)}; narrow it down"):
            search = st.text_input("With these words", source.search)
            left, right = st.columns(2)
            rules = [listing.ANY_FINDING, *findings.transcripts_per_rule(db, project())]
            tools, models = tool_use.called_tools(db, project()), listing.models(db, project())
            rule = left.selectbox("Finding", rules, None, placeholder=source.rule or "All") or source.rule
            tool = right.selectbox("Tool", tools, None, placeholder=source.tool or "All") or source.tool
            model = left.selectbox("Model", models, None, placeholder=source.model or "All") or source.model
            why = "To see whether a fix held, draw only from runs that came after it."
            since = right.selectbox("Imported since the session", list(earlier), None, help=why, placeholder="Any time")
            seed = st.number_input("Seed, to draw the same sample again", 0, sessions.MAX_SEED, None, placeholder="Any")
        submitted = st.form_submit_button("Start the review", type="primary")
    if earlier:
        links.link("Back to the sessions", "review", icon=":material/arrow_back:")
    if submitted:
        source = replace(source, search=search, rule=rule, tool=tool, model=model)
        try:
            review = sessions.create(
                db,
                name,
                reviewers.split(","),
                source,
                size=size,
                overlap=overlap / 100,
                draw=draw,
                seed=seed,
                since=earlier.get(since or ""),
            )
        except StudioError as error:
            st.error(literal(str(error)))
        else:
            links.go("review", session=review.row.name)
