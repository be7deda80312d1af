"""Groups notes into causes, and keeps the list of causes."""

from collections import Counter
from functools import partial

import streamlit as st

from storage import review as store
from storage import review_causes
from storage.changes import Change
from storage.review import Review
from storage.tables.review import LabelRow, ResolutionRow
from studio.review import causes, labelling, progress
from studio.text import figures
from studio.ui import fields, links, markup, notices
from studio.ui.session import library
from studio.ui.text import literal

_CAUSES_A_PAGE = 8


def view(review: Review) -> None:
    notes, listed = st.container(key="side_by_side").columns([3, 2], gap="large")
    with notes:
        _notes(review)
    with listed:
        _list(review)
        _merging(review)


def _renew_tables() -> None:
    """A table keeps its ticks until its key changes."""
    st.session_state["cause_changes"] = st.session_state.get("cause_changes", 0) + 1


def _notes(review: Review) -> None:
    st.subheader("Notes on failures", anchor=False)
    failures = sorted(progress.failures(review), key=lambda one: review.causes.name(one.cause))
    if not failures:
        st.info("Nobody has failed a transcript yet. Their notes will be listed here, to group into causes.")
        return
    words = (
        st.text_input(
            "Find",
            placeholder="Find notes",
            icon=":material/search:",
            label_visibility="collapsed",
            **links.mirror("find", st.query_params.get("find", "")),
        )
        or ""
    )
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
            with notices.refusals():
                _group(review, [shown[at] for at in ticked], name)
            _renew_tables()
            st.rerun()


def _group(review: Review, notes: list[LabelRow | ResolutionRow], name: str) -> None:
    db = library().db
    cause = causes.ensure(db, review.row.project, name)
    store.group(db, [(one, Change({"cause": cause.pk}, {"cause": one.cause})) for one in notes])
    back = [(one, Change({"cause": one.cause}, {"cause": cause.pk})) for one in notes]
    moved = sum(review.causes.name(one.cause) not in ("", cause.name) for one in notes)
    others = f" {moved:,} had another cause." if moved else ""
    notices.tell(
        f"Grouped {figures.count(len(notes), 'note')} under {cause.name}.{others}", partial(store.group, db, back)
    )


def _list(review: Review) -> None:
    db, project = library().db, review.row.project
    st.subheader("The project's causes", anchor=False)
    st.caption("Type over a name to rename it. Beside it: whose fault it is, and in how many transcripts.")
    named = {(review.causes.name(one.cause), one.transcript) for one in progress.failures(review)}
    used = Counter(name for name, _ in named)
    current = sorted(review.causes.current, key=lambda cause: -used[cause.name])
    rows = st.container(key="fields_causes", gap="xxsmall")
    for cause in current[markup.page_of(len(current), "causes_page", _CAUSES_A_PAGE)]:
        field = partial(fields.saved, f"cause_{cause.pk}", save=partial(review_causes.edit, db, project, cause.pk))
        with rows.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
            st.text_input("Cause", max_chars=review_causes.MAX_NAME_CHARS, **field("name", cause.name))
            kinds = causes.KINDS
            st.selectbox(
                "Fault of",
                list(kinds),
                None,
                kinds.__getitem__,
                placeholder="–",
                width=190,
                **field("kind", cause.kind),
            )
            st.markdown(f"{used[cause.name]:,}", width=36, text_alignment="right")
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
