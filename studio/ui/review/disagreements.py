"""Labels that differ, side by side, and their resolution."""

from functools import partial
from math import ceil

import streamlit as st

from storage import review as store
from storage.changes import Conflict
from storage.review import Review
from storage.tables.review import Judgement, ResolutionRow
from studio.review import causes, labelling, progress, sheet
from studio.review.report import clipped, excerpt
from studio.ui import links, notices, parts
from studio.ui.session import library
from studio.ui.text import literal, plain

_PAGE = 5
_SIDE_BY_SIDE = 3


def view(review: Review) -> None:
    waiting = progress.disagreements(review)
    # A card keeps its place when it is resolved, so that the next one does not slide under the pointer.
    listed = [transcript for transcript in review.items if transcript in waiting or transcript in review.resolutions]
    order = sorted(listed, key=lambda transcript: progress.differences(review, transcript) != ["verdict"])
    if not order:
        st.info("No two labels differ. A transcript appears here once two people have read it and disagree.")
        return
    st.caption(
        f"{len(waiting):,} of {len(order):,} still to resolve. "
        "The report counts the resolution; the labels stay as they were given, and agreement is measured on them."
    )
    cards, pages = st.container(), ceil(len(order) / _PAGE)
    number = links.pagination("page", pages)
    for transcript in order[(number - 1) * _PAGE : number * _PAGE]:
        with cards.container(border=True, key=f"disagreement_{transcript}", gap="xsmall"):
            _card(review, transcript, waiting.get(transcript, []))


@notices.refusals()
def _resolve(review: Review, transcript: str, chosen: Judgement) -> None:
    store.resolve(library().db, review.row.id, transcript, chosen, review.resolutions.get(transcript))


@notices.refusals()
def _reopen(resolution: ResolutionRow) -> None:
    store.reopen(library().db, resolution)
    again = partial(store.resolve, library().db, resolution.review, resolution.transcript, resolution)
    notices.tell("The resolution was removed, so the labels count again.", again)


def _card(review: Review, transcript: str, differences: list[str]) -> None:
    opened, resolution = library().open(transcript), review.resolutions.get(transcript)
    sides = list(sheet.judgements(review, transcript))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{literal(opened.row.title)}**", width="stretch")
        if resolution:
            st.badge("resolved", color="blue")
            st.button("Reopen", f"reopen_{transcript}", on_click=_reopen, args=[resolution])
        else:
            st.badge(f"differ on: {', '.join(differences)}", color="orange")
        if st.button("Edit the resolution" if resolution else "Resolve another way", f"other_{transcript}"):
            _dialog(review, transcript, resolution or next(one for _, one in sides if one.verdict == "fail"))
    columns = st.columns(min(len(sides), _SIDE_BY_SIDE), gap="medium")
    for at, (name, one) in enumerate(sides):
        with columns[at % len(columns)].container(gap="xsmall"):
            index = labelling.index_of(opened.run, one.step)
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{literal(name)}** {parts.badge(f'{one.verdict}ed', str(one.verdict))}")
                if not resolution:
                    choice = (review, transcript, one)
                    st.button(f"Go with {literal(name)}", f"take_{transcript}_{at}", on_click=_resolve, args=choice)
                # In a new tab, so that the lead keeps their place in the list.
                url = links.url("debugger", t=transcript, step=None if index is None else f"m{index}")
                label = "Open the transcript" if index is None else f"Open at message {index}"
                st.link_button(label, url, type="tertiary", icon=":material/open_in_new:")
            if facts := labelling.facts(review, one):
                st.markdown(literal(facts))
            if one.note:
                st.text(one.note)
            if index is not None:
                st.caption(literal(clipped(excerpt(opened.run, index))))


@st.dialog("Resolve", width="medium")
def _dialog(review: Review, transcript: str, start: Judgement) -> None:
    run = library().open(transcript).run
    verdict = st.segmented_control("Verdict", ["pass", "fail"], default=start.verdict, required=True)
    chosen, cause = Judgement(verdict=verdict), None
    if verdict == "fail":
        steps, at = range(len(run.messages)), labelling.index_of(run, start.step)
        step = st.selectbox("First bad step", steps, at, lambda index: plain(f"{index} · {excerpt(run, index)[:100]}"))
        chosen.step = None if step is None else run.message_ids[step]
        chosen.newcomer = st.segmented_control(
            labelling.NEWCOMER_QUESTION, ["yes", "no", "unsure"], default=start.newcomer
        )
        cause = _pick("Cause", [row.name for row in review.causes.current], review.causes.name(start.cause))
        chosen.tool = _pick("Tool at fault", [*map(plain, labelling.tools_of(run))], start.tool)
    chosen.note = st.text_area("Note", start.note, max_chars=labelling.MAX_NOTE_CHARS)
    if st.button("Resolve", type="primary"):
        chosen.cause = causes.ensure(library().db, review.row.project, cause).pk if cause else None
        try:
            store.resolve(library().db, review.row.id, transcript, chosen, review.resolutions.get(transcript))
        except Conflict as conflict:  # the dialog stays, with what was typed in it
            st.error(f"{conflict} Close this to see it.")
        else:
            st.rerun()


def _pick(label: str, options: list[str], current: str) -> str:
    options = list(dict.fromkeys(filter(None, [current, *options])))
    return st.selectbox(label, options, 0 if current else None, accept_new_options=True) or ""
