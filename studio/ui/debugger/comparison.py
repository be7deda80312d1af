"""A transcript beside its origin, its replays, or another attempt at the same task."""

import streamlit as st

from storage import listing, transcripts
from studio.library import Opened
from studio.ui import links
from studio.ui.compare import side_by_side
from studio.ui.session import library


def comparison(opened: Opened) -> None:
    row = opened.row
    others = {other.id: other for other in listing.comparable(library().db, row)}
    if (asked := st.query_params.get("with")) and asked not in others:
        others[asked] = transcripts.row(library().db, asked)
    if not others:
        st.info("There is nothing to compare with: no other run of this task, and no replay of this transcript.")
        return

    def name(transcript_id: str) -> str:
        other = others[transcript_id]
        beside = "the same task" if row.task and other.task == row.task else "another run"
        kind = "the original" if other.id == row.origin_id else "a replay" if other.origin_id else beside
        return f"{kind} · {other.outcome or 'no outcome'} · {other.decisions} decisions · {other.source_id[:40]}"

    bar = st.container(horizontal=True, vertical_alignment="center")
    chosen = bar.selectbox(
        "Compare with",
        list(others),
        format_func=name,
        width=520,
        label_visibility="collapsed",
        **links.choice("with", list(others)),
    )
    with bar:
        links.link("Open it", "debugger", icon=":material/arrow_forward:", t=chosen)
    side_by_side(
        opened, library().open(chosen), (f"This run · {row.outcome or 'no outcome'}", name(chosen).capitalize())
    )
