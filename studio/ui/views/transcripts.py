"""The list: import, search, filter, sort, and act on what is listed."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from storage import findings, listing, tool_use
from storage.listing import ANY_FINDING, SORTS, UNKNOWN_OUTCOME
from storage.model import Supplied
from studio.intake import background
from studio.text import figures
from studio.ui import links, list_filter
from studio.ui.parts import welcome
from studio.ui.session import library, project
from studio.ui.text import literal, plain
from studio.ui.timeline import preload
from studio.ui.transcripts import importing
from studio.ui.transcripts.actions import actions
from studio.ui.transcripts.table import table

# Those under More, which are named beside the count so that none narrows the list unseen.
_MORE_FILTERS = {
    "min_decisions": "decisions ≥",
    "min_cost": "dollars ≥",
    "field": "metadata",
    "task": "task",
    "file": "file",
}
_SORT_NAMES = {
    "imported": "Import order",
    "findings": "Most findings",
    "cost": "Costliest",
    "tokens": "Most tokens",
    "carried": "Most carried tokens",
    "decisions": "Longest",
    "started": "Newest",
    "title": "Title",
}


def page() -> None:
    db = library().db
    with st.container():  # always there, so that what follows keeps its place and its state
        importing.status()
        if "import_job" in st.session_state and st.session_state.get("samples_in") == project():
            _about_samples()
        if background.refresh(library(), project()):
            _refreshing()
    if listing.is_empty(db, project()):
        _welcome()
        return

    params = {name: st.query_params[name] for name in list_filter.PARAMS if name in st.query_params}
    wanted, sort = list_filter.from_params(params)
    _filters(wanted)
    ids = listing.ids(db, wanted, sort)
    list_filter.remember(params, ids)
    bar = st.container(key="list_bar", horizontal=True, vertical_alignment="center")
    selecting = "select" in st.query_params
    chosen = table(ids, selecting, params) if ids else []
    if not ids:
        st.info("No transcript matches. Clear a filter, or search for fewer words.")
        if wanted.search and "field" not in params:
            in_metadata = params | {"search": "", "field": wanted.search}
            links.link(
                "Look through all of the metadata instead", "transcripts", icon=":material/search:", **in_metadata
            )
    with bar:
        among = f" in {literal(list_filter.about(params))}" if "set" in params else ""
        picked = f"{len(chosen):,} selected of " if selecting else ""
        st.markdown(f"**{picked}{figures.count(len(ids), 'transcript')}**{among}", width="content")
        if not selecting and (spent := _spent(wanted)):
            st.caption(literal(spent), width="content")
        if hidden := [f"{words} {params[name][-60:]}" for name, words in _MORE_FILTERS.items() if name in params]:
            st.caption(literal(" · ".join(hidden)), width="content")
        if params.keys() - {"sort"}:
            links.link("Clear filters", "transcripts", icon=":material/close:")
        links.link("What to fix first", "tools", icon=":material/handyman:")
        st.space("stretch")
        st.toggle("Select", **links.mirror("select", selecting))
        if targets := chosen if selecting else ids:
            actions(targets)
            if st.button("Review", icon=":material/groups:", help="Start a review session from these"):
                links.go("review", new=1, **(links.selection(chosen, "your selection") if chosen else params))
        if st.button("Import", type="primary", icon=":material/upload:"):
            importing.dialog()
    preload()


def _spent(wanted: listing.Filter) -> str:
    dollars, unpriced, estimated = listing.total_cost(library().db, wanted)
    if dollars is None:
        return ""
    return f"{figures.dollars(dollars, estimated=estimated)} in all" + f", and {unpriced:,} with no price" * bool(
        unpriced
    )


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


def _load_samples() -> None:
    from studio.replay import example

    example.load(library(), project())
    st.session_state["samples_in"] = project()
    importing.start(background.sample_files(), Supplied())


def _about_samples() -> None:
    from studio.replay import example

    if example.is_loaded(library(), project()):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(
                "A small local model produced **real-run** and its finished rerun. The other samples are synthetic.",
                width="stretch",
            )
            links.link("See the verdict", "replays", icon=":material/fact_check:", id=example.rerun_id(project()))


def _text(name: str, label: str, **options: Any) -> None:
    st.text_input(label, **links.mirror(name, st.query_params.get(name, ""), resets="page"), **options)


def _at_least(name: str, label: str, current: float, step: float) -> None:
    st.number_input(label, 0 * step, value=None, step=step, **links.mirror(name, current or None, resets="page"))


def _choice(
    name: str, label: str, options: Sequence[str], describe: Callable[[str], str] = str, in_bar: bool = True
) -> None:
    current = st.query_params.get(name)
    st.selectbox(
        label,
        [*options, current] if current and current not in options else options,
        None,
        describe,
        placeholder=label if in_bar else "Any",
        label_visibility="collapsed" if in_bar else "visible",
        width=(150 if name in ("outcome", "model") else 185) if in_bar else 420,
        **links.mirror(name, current, resets="page"),
    )


def _filters(wanted: listing.Filter) -> None:
    db = library().db
    rules = findings.transcripts_per_rule(db, project())
    with st.container(key="filters", horizontal=True):
        _text(
            "search",
            "Search",
            placeholder="Search words, ids, phrases",
            icon=":material/search:",
            label_visibility="collapsed",
        )
        _choice("outcome", "Outcome", ["failed", "passed", UNKNOWN_OUTCOME])
        _choice(
            "rule",
            "Finding",
            [ANY_FINDING, *(rule for rule, _ in rules.most_common())],
            lambda rule: "any warning or error" if rule == ANY_FINDING else f"{rule} ({rules[rule]:,})",
        )
        _choice("tool", "Tool", tool_use.called_tools(db, project()))
        _choice("model", "Model", listing.models(db, project()))
        _choice("sort", "Sort", SORTS, lambda sort: _SORT_NAMES.get(sort, sort))
        more = st.popover("More", key="more_filters", on_change="rerun")
        with more:
            _at_least("min_decisions", "At least this many decisions", wanted.min_decisions, 1)
            _at_least("min_cost", "Costs at least, in dollars", wanted.min_cost, 0.1)
            _text("field", "Metadata", placeholder="key=value, or any text in it")
            _text("task", "Task")
            # Listing the files reads every row, so it waits until someone looks.
            _choice("file", "File", listing.files(db, project()) if more.open else [], plain, in_bar=False)
