"""Labels that differ, side by side, and their resolution."""

import streamlit as st

from storage import review as store
from storage.review import Review
from storage.tables.review import Judgement, ResolutionRow
from studio.analysis.run import Run
from studio.review import causes, desk, progress
from studio.review.report import clipped, excerpt
from studio.ui import links, parts
from studio.ui.session import library
from studio.ui.text import literal, plain

_PAGE = 5
_SIDE_BY_SIDE = 3


def view(review: Review) -> None:
    found = progress.disagreements(review)
    if not found:
        st.info("No two labels differ. A transcript appears here once two people have read it and disagree.")
        return
    waiting = [transcript for transcript in found if transcript not in review.resolutions]
    st.caption(
        f"{len(waiting):,} of {len(found):,} still to resolve. "
        "The report counts the resolution; the labels stay as they were given, and agreement is measured on them."
    )
    order = [*waiting, *(transcript for transcript in found if transcript in review.resolutions)]
    cards, pages = st.container(), -(-len(order) // _PAGE)
    number = st.pagination(pages, key=f"disagreements_{review.row.id}_{pages}") if pages > 1 else 1
    for transcript in order[(number - 1) * _PAGE : number * _PAGE]:
        with cards.container(border=True, key=f"disagreement_{transcript}"):
            _card(review, transcript, found[transcript])


def _resolve(review: Review, transcript: str, chosen: Judgement) -> None:
    answer = chosen.model_dump(include=set(Judgement.model_fields))
    store.save_labels(library().db, [], [ResolutionRow(review=review.row.id, transcript=transcript, **answer)])


def _card(review: Review, transcript: str, differences: list[str]) -> None:
    opened, labels = library().open(transcript), review.answers[transcript]
    resolution = review.resolutions.get(transcript)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{literal(opened.row.title)}**", width="stretch")
        if resolution:
            st.badge("resolved", color="blue")
            reopening = (library().db, review.row.id, transcript)
            st.button("Reopen", f"reopen_{transcript}", on_click=store.reopen, args=reopening)
        else:
            st.badge(f"differ on: {', '.join(differences)}", color="orange")
        if st.button("Edit the resolution" if resolution else "Resolve another way", f"other_{transcript}"):
            failed = next(label for label in labels if label.verdict == "fail")
            _dialog(review, transcript, resolution or failed)
    sides: list[tuple[str | None, Judgement]] = [(review.reviewers[label.reviewer].name, label) for label in labels]
    sides += [(None, resolution)] if resolution else []
    columns = st.columns(min(len(sides), _SIDE_BY_SIDE))
    for at, (name, one) in enumerate(sides):
        with columns[at % len(columns)].container(gap="xsmall"):
            _side(review, transcript, opened.run, name, one)
            if name and not resolution:
                choice = (review, transcript, one)
                st.button(f"Go with {literal(name)}", f"take_{transcript}_{at}", on_click=_resolve, args=choice)


def _side(review: Review, transcript: str, run: Run, name: str | None, one: Judgement) -> None:
    badge, index = parts.badge(f"{one.verdict}ed", str(one.verdict)), desk.index_of(run, one.step)
    facts = [review.causes.name(one.cause), one.tool, one.newcomer and f"newcomer: {one.newcomer}"]
    st.markdown(f"**{literal(name or 'Resolution')}** {badge} {literal(' · '.join(filter(None, facts)))}")
    if one.note:
        st.text(one.note)
    if index is None:
        links.link("Open the transcript", "debugger", icon=":material/bug_report:", t=transcript)
    else:
        st.caption(literal(clipped(excerpt(run, index))))
        links.link(f"Open at message {index}", "debugger", icon=":material/bug_report:", t=transcript, step=f"m{index}")


@st.dialog("Resolve", width="medium")
def _dialog(review: Review, transcript: str, start: Judgement) -> None:
    run = library().open(transcript).run
    verdict = st.segmented_control("Verdict", ["pass", "fail"], default=start.verdict, required=True)
    chosen, cause = Judgement(verdict=verdict), None
    if verdict == "fail":
        steps, at = range(len(run.messages)), desk.index_of(run, start.step)
        step = st.selectbox("First bad step", steps, at, lambda index: plain(f"{index} · {excerpt(run, index)[:100]}"))
        chosen.step = None if step is None else run.message_ids[step]
        chosen.newcomer = st.segmented_control(desk.NEWCOMER_QUESTION, ["yes", "no", "unsure"], default=start.newcomer)
        cause = _pick("Cause", [row.name for row in review.causes.current], review.causes.name(start.cause))
        chosen.tool = _pick("Tool at fault", [*map(plain, desk.tools_of(run))], start.tool)
    chosen.note = st.text_area("Note", start.note, max_chars=desk.MAX_NOTE_CHARS)
    if st.button("Resolve", type="primary"):
        chosen.cause = causes.ensure(library().db, review.row.project, cause).pk if cause else None
        _resolve(review, transcript, chosen)
        st.rerun()


def _pick(label: str, options: list[str], current: str) -> str:
    options = list(dict.fromkeys(filter(None, [current, *options])))
    return st.selectbox(label, options, 0 if current else None, accept_new_options=True) or ""
