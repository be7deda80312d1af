"""The list: import, search, filter, sort, and act on what is listed."""

from collections.abc import Mapping

import streamlit as st

from storage import listing, paging
from storage.model import Supplied
from studio.intake import background
from studio.text import figures
from studio.ui import filter_bar, links, list_filter, otlp, searching
from studio.ui.parts import welcome
from studio.ui.session import library, project
from studio.ui.text import literal
from studio.ui.timeline import preload
from studio.ui.transcripts import following, importing, watching
from studio.ui.transcripts.actions import actions
from studio.ui.transcripts.table import PAGE_ROWS, table

_NOT_FINAL = "The count and the order are not final."


def page() -> None:
    db = library().db
    searching.pause()
    with st.container():  # always there, so that what follows keeps its place and its state
        following.keep_up_to_date()
        if _samples_are_loaded():
            _about_samples()
        else:
            importing.status()
        if background.refresh(library(), project()):
            _refreshing()
        otlp.notices(is_empty=(is_empty := listing.is_empty(db, project())))
    if is_empty:
        _welcome()
        return

    params = list_filter.params()
    wanted, sort = list_filter.from_params(params)
    filter_bar.draw(sort=True)
    wanted = searching.without_waiting(wanted)
    totals = paging.totals(db, wanted)
    bar = st.container(key="list_bar", horizontal=True, vertical_alignment="center")
    selecting = "select" in st.query_params
    chosen = table(wanted, sort, totals.runs, selecting, params) if totals.runs else []
    if not totals.runs:
        _no_match(wanted, params)
    with bar:
        if wanted.so_far:
            _still_searching(wanted, totals.runs)
        else:
            among = f" in {literal(list_filter.about(params))}" if wanted.ids is not None or wanted.among else ""
            picked = f"{len(chosen):,} selected of " if selecting else ""
            st.markdown(f"**{picked}{figures.count(totals.runs, 'transcript')}**{among}", width="content")
            if not selecting and totals.priced:
                st.caption(literal(_spent(totals, paging.has_estimate(db, wanted))), width="content")
        filter_bar.summary(wanted, "transcripts")
        links.link("What to fix first", "tools", icon=":material/handyman:")
        watching.summary()
        st.space("stretch")
        st.toggle("Select", **links.mirror("select", selecting))
        if chosen or (totals.runs and not selecting and not wanted.so_far):
            actions(len(chosen) or totals.runs, lambda: chosen or listing.ids(db, wanted, sort))
            if st.button("Review", icon=":material/groups:", help="Start a review session from these"):
                links.go("review", new=1, **(links.selection(chosen, "your selection") if chosen else params))
        if st.button("Import", type="primary", icon=":material/upload:"):
            importing.dialog()
    preload()


def _no_match(wanted: listing.Filter, params: Mapping[str, str]) -> None:
    if wanted.so_far:
        st.info("No match so far. The search goes on, and looks inside words too.")
        return
    st.info("No transcript matches. Clear a filter, or search for fewer words.")
    if wanted.search and "field" not in params:
        in_metadata = {**params, "search": "", "field": wanted.search}
        links.link("Look through all of the metadata instead", "transcripts", icon=":material/search:", **in_metadata)


@st.fragment(run_every=0.5)
def _still_searching(wanted: listing.Filter, drawn: int) -> None:
    """The page is drawn again when it has room for new matches, and when the search ends."""
    found = paging.totals(library().db, wanted).runs
    if not searching.is_slow(wanted) or drawn < min(found, PAGE_ROWS):
        st.rerun()
    words = ":gray[· still searching]"
    st.markdown(f"**{figures.count(found, 'transcript')} so far** {words}", width="content", help=_NOT_FINAL)
    searching.go_on(wanted)


def _spent(totals: paging.Totals, estimated: bool) -> str:
    spent, unpriced = figures.dollars(totals.dollars, estimated=estimated), totals.runs - totals.priced
    return f"{spent} in all, and {unpriced:,} with no price" if unpriced else f"{spent} in all"


@st.fragment(run_every=1)
def _refreshing() -> None:
    if not (waiting := len(library().stale(project()))):
        st.rerun()
    st.caption(f"Analysing {figures.count(waiting, 'transcript')} again, so figures may change.")


def _welcome() -> None:
    invitation = "Drop in request logs, message lists, coding-agent sessions, traces or evaluation runs."
    with welcome("See what your agent saw", f"{invitation} They stay on this machine."):
        with st.container(border=True):
            importing.uploader()
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Load the samples", type="primary", icon=":material/science:"):
                _load_samples()
            st.caption("A real run of a small model with a proven fix, and synthetic runs that show every finding.")
        otlp.invitation()
        watching.offer()


def _load_samples() -> None:
    from studio.replay import example

    example.load(library(), project())
    st.session_state["samples_upload"] = st.session_state.get("uploads", 0) + 1
    importing.start(background.sample_files(), Supplied())


def _samples_are_loaded() -> bool:
    """Just now. The import's own report would count only the synthetic ones."""
    job, is_samples = st.session_state.get("import_job"), st.session_state.get("samples_upload")
    if not job or job.project != project() or is_samples != st.session_state.get("uploads"):
        return False
    return not (job.task.is_alive() or job.task.failure)


def _about_samples() -> None:
    from studio.replay import example

    if example.is_loaded(library(), project()):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(
                "A small local model produced **real-run** and its finished rerun. The other samples are synthetic.",
                width="stretch",
            )
            links.link("See the verdict", "replays", icon=":material/fact_check:", id=example.rerun_id(project()))
            st.button("Close", type="tertiary", on_click=st.session_state.pop, args=("import_job", None))
