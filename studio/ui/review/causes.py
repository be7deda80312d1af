"""Groups notes into causes, and keeps the list of causes."""

from collections import Counter

import streamlit as st

from storage import review as store
from storage import review_causes
from storage.model import StudioError
from storage.review import Review
from studio.review import causes, labelling, progress
from studio.text import figures
from studio.ui import links
from studio.ui.session import library
from studio.ui.text import literal


def view(review: Review) -> None:
    notes, listed = st.columns([3, 2], gap="large")
    with notes:
        _notes(review)
    with listed:
        _list(review)
        _merging(review)


def _renew_tables() -> None:
    """A table keeps its ticks and its edits until its key changes."""
    st.session_state["cause_changes"] = st.session_state.get("cause_changes", 0) + 1


def _notes(review: Review) -> None:
    st.subheader("Notes on failures", anchor=False)
    failures = sorted(progress.failures(review), key=lambda one: review.causes.name(one.cause))
    if not failures:
        st.info("Nobody has failed a transcript yet. Their notes will be listed here, to group into causes.")
        return
    words = st.text_input("Find", placeholder="Find notes", icon=":material/search:", label_visibility="collapsed")
    key = f"notes_{review.row.id}_{words}_{st.session_state.get('cause_changes')}"
    # Ticks are places in the list, so it holds still under them while labels come in.
    if not (key in st.session_state and st.session_state[key]["selection"]["rows"]):
        wanted = words.casefold()
        found = [one for one in failures if wanted in f"{one.note} {labelling.facts(review, one)}".casefold()]
        st.session_state["listed_notes"] = found
    if not (shown := st.session_state["listed_notes"]):
        st.caption("No note has these words.")
        return
    rows = [
        {
            "Note": one.note,
            "Cause": review.causes.name(one.cause) or None,
            "Link": links.url("debugger", t=one.transcript),
        }
        for one in shown
    ]
    ticked = st.dataframe(
        rows,
        key=key,
        on_select="rerun",
        hide_index=True,
        placeholder="no cause yet",
        row_height=60,  # from four times the font's size, a cell wraps its text
        height=440,
        alt="Notes on failures",
        column_config={
            "Note": st.column_config.TextColumn(width=450),
            "Cause": st.column_config.TextColumn(width=140),
            "Link": st.column_config.LinkColumn("", display_text="open", width=50),
        },
    ).selection.rows
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names = [cause.name for cause in review.causes.current]
        name = st.selectbox("Tick notes, then choose or type their cause", names, None, accept_new_options=True)
        if st.button(f"Group {figures.count(len(ticked), 'note')}", disabled=not (ticked and name)) and name:
            cause = causes.ensure(library().db, review.row.project, name)
            store.group(library().db, [shown[at] for at in ticked], cause.pk)
            _renew_tables()
            st.rerun()


def _list(review: Review) -> None:
    db, project = library().db, review.row.project
    st.subheader("The project's causes", anchor=False)
    named = {(review.causes.name(one.cause), one.transcript) for one in progress.failures(review)}
    used = Counter(name for name, _ in named)
    current = sorted(review.causes.current, key=lambda cause: -used[cause.name])
    rows = [{"name": one.name, "kind": causes.KINDS.get(one.kind or ""), "used": used[one.name]} for one in current]
    key = f"causes_{[cause.pk for cause in current]}_{st.session_state.get('cause_changes')}"

    def save() -> None:
        kinds = {words: kind for kind, words in causes.KINDS.items()}
        for at, changes in st.session_state[key]["edited_rows"].items():
            row = rows[at] | changes
            try:
                review_causes.edit(db, project, current[at].pk, row["name"] or "", kinds.get(row["kind"]))
            except StudioError as error:
                st.toast(literal(str(error)), icon=":material/error:", duration="long")
        _renew_tables()

    st.data_editor(
        rows,
        key=key,
        on_change=save,
        hide_index=True,
        disabled=["used"],
        placeholder="–",
        height=320,
        column_config={
            "name": st.column_config.TextColumn("Cause (edit to rename)", required=True),
            "kind": st.column_config.SelectboxColumn("Fault of", options=list(causes.KINDS.values())),
            "used": "Transcripts",
        },
    )
    with st.form("add_cause", clear_on_submit=True, border=False), st.container(horizontal=True):
        name = st.text_input(
            "New cause", max_chars=review_causes.MAX_NAME_CHARS, placeholder="A new cause", label_visibility="collapsed"
        )
        if st.form_submit_button("Add") and name.strip():
            causes.ensure(db, project, name)
            st.rerun()


def _merging(review: Review) -> None:
    db, project = library().db, review.row.project
    names = {cause.pk: cause.name for cause in review.causes.current}
    with st.form("merge", clear_on_submit=True, border=False):
        row = st.container(horizontal=True, vertical_alignment="bottom")
        sources = row.multiselect("Merge", list(names), format_func=names.__getitem__, placeholder="These causes")
        target = row.selectbox("Into", list(names), None, names.__getitem__, placeholder="This cause")
        if row.form_submit_button("Merge") and sources and target:
            review_causes.merge(db, project, sources, target)
            st.rerun()
    for cause in review.causes.rows.values():
        if cause.merged_into:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.caption(f"{literal(cause.name)} is part of {literal(review.causes.name(cause.pk))}.")
                apart = (db, project, [cause.pk], None)
                st.button("Separate", f"separate_{cause.pk}", type="tertiary", on_click=review_causes.merge, args=apart)
