"""A transcript beside its origin, its replays, its twin, or any other run. A twin has the same task or opening."""

import streamlit as st

from storage import listing, paging, transcripts
from storage.tables.transcripts import TranscriptRow
from studio.library import Opened
from studio.reading.nodes import visible
from studio.text.figures import count
from studio.ui import links
from studio.ui.compare import side_by_side
from studio.ui.session import library
from studio.ui.text import plain

_OFFERED = 50


def comparison(opened: Opened) -> None:
    row, db = opened.row, library().db
    search = st.query_params.get("among", "")
    related = {other.id: (other, _relation(row, other)) for other in listing.comparable(db, row)}
    for other in listing.with_same_opening(db, row):
        related.setdefault(other.id, (other, "the same opening message"))
    others = {} if search.strip() else dict(related)
    first = paging.ids(db, listing.Filter(row.project, search=search), "imported", 0, _OFFERED + 1)
    found = [id for id in first if id != row.id]
    for other in listing.rows(db, listing.Filter(row.project, ids=tuple(found[:_OFFERED]))):
        others.setdefault(other.id, related.get(other.id, (other, _relation(row, other))))
    if (asked := st.query_params.get("with")) and asked not in others:
        others[asked] = (other := transcripts.row(db, asked)), _relation(row, other)

    def name(transcript_id: str) -> str:
        other, kind = others[transcript_id]
        facts = (kind, other.outcome or "no outcome", count(other.decisions, "decision"), other.source_id[:40])
        return plain(" · ".join(facts))

    bar = st.container(horizontal=True, vertical_alignment="center")
    chosen = bar.selectbox(
        "Compare with",
        list(others),
        None,
        lambda id: plain(f"{name(id)} · {visible(others[id][0].title[:60])}"),
        placeholder="Choose a run",
        width=640,
        label_visibility="collapsed",
        **links.mirror("with", asked or next(iter(others if search.strip() else related), None)),
    )
    bar.text_input(
        "Find any run",
        placeholder="Find any run by words or id",
        icon=":material/search:",
        width=280,
        label_visibility="collapsed",
        **links.mirror("among", search, resets="with"),
    )
    if not chosen:
        st.info(_nothing_chosen(search, bool(others)))
        return
    with bar:
        links.link("Open it", "debugger", icon=":material/arrow_forward:", t=chosen)
        if search.strip() and len(found) > _OFFERED:
            st.caption(f"The first {_OFFERED} of {len(found):,} matches are offered.")
    label = name(chosen)
    side_by_side(
        opened, library().open(chosen), (f"This run · {row.outcome or 'no outcome'}", label[0].upper() + label[1:])
    )


def _relation(row: TranscriptRow, other: TranscriptRow) -> str:
    beside = "the same task" if row.task and other.task == row.task else "another run"
    return "the original" if other.id == row.origin_id else "a replay" if other.origin_id else beside


def _nothing_chosen(search: str, has_others: bool) -> str:
    if search.strip():
        return "No other run matches. Search for fewer words."
    if has_others:
        return "No other run has this task or opening message, and there is no replay. Choose any run above."
    return "There is nothing to compare with: this is the only run of its project."
