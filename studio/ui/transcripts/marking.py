"""Gives transcripts an outcome or tags: by hand, or from a field, a sheet or a review."""

from collections.abc import Callable, Mapping

import streamlit as st

from storage import listing, marks, review
from storage.model import StudioError
from studio.intake.supplying import as_text
from studio.marks import from_field, from_review, sheet, values
from studio.marks.arriving import Marking
from studio.text import figures, sheets
from studio.ui import notices
from studio.ui.session import library, project
from studio.ui.text import literal, plain

_FIELD_HELP = "A flag, a word such as passed, or a score of 1 passes. Or say what does: score>=0.7, status=solved."


def fields(key: str) -> Marking:
    """For an import."""
    tags = _tags(f"{key}_tags")
    field = st.text_input("Take the outcome from a field", key=f"{key}_field", placeholder="reward", help=_FIELD_HELP)
    return Marking(tags, from_field.Rule.parse(field) if field.strip() else None)


def _tags(key: str) -> dict[str, str]:
    text = st.text_area("Tags, one on each line", key=key, placeholder="version=2\ntask=refund", height=76)
    split = [line.partition("=") for line in text.splitlines() if line.strip()]
    if wrong := next((name for name, equals, _ in split if not equals), None):
        raise StudioError(f"{wrong[:40]!r} is not a tag. Write a name and a value, as in version=2.")
    return values.checked((name, value) for name, _, value in split)


@st.dialog("Outcomes and tags", width="medium")
def dialog(transcript_ids: list[str]) -> None:
    ways = {
        "By hand": _by_hand,
        "From a field": _from_field,
        "From a sheet": _from_sheet,
        "From a review": _from_review,
    }
    for tab, draw in zip(st.tabs([*ways, "Clear"]), [*ways.values(), _clear], strict=True):
        with tab:
            try:
                draw(transcript_ids)
            except StudioError as error:
                st.error("  \n".join(map(literal, str(error).splitlines())))


def _done(marked: list[str], remarks: list[str], undo: Callable[[], object] | None = None) -> None:
    notices.tell(" ".join([f"Marked {figures.count(len(marked), 'transcript')}.", *remarks]), undo)
    st.rerun()


def _undoing(before: Mapping[str, marks.Marked], keys: list[str]) -> Callable[[], None]:
    """Call it after the change. What it returns puts back the marks of these keys, unless they have changed again."""
    db = library().db
    after = marks.of(db, before)

    def of_keys(marked: marks.Marked) -> dict[tuple[str, str], marks.Mark]:
        return {slot: mark for slot, mark in marked.marks.items() if mark.key in keys}

    def restore(name: str, marked: marks.Marked) -> bool:
        if of_keys(marked) != of_keys(after[name]):
            return False
        others = {slot: mark for slot, mark in marked.marks.items() if mark.key not in keys}
        marked.marks = others | of_keys(before[name])
        return True

    def undo() -> None:
        if left := len(after) - len(marks.change(db, after, restore)):
            raise StudioError(f"Undone, except for {figures.count(left, 'transcript')} changed since then.")

    return undo


def _by_hand(ids: list[str]) -> None:
    outcome = st.segmented_control("Outcome", ["passed", "failed"], format_func=str.capitalize)
    tags = _tags("mark_tags") | ({marks.OUTCOME: outcome} if outcome else {})
    if st.button(f"Mark {figures.count(len(ids), 'transcript')}", type="primary"):
        if not tags:
            raise StudioError("Choose an outcome, or write a tag.")
        before = marks.of(library().db, ids)
        marked = marks.put(library().db, dict.fromkeys(ids, values.as_marks(tags, "page")))
        _done(marked, [], _undoing(before, list(tags)))


def _from_field(ids: list[str]) -> None:
    keys = list(map(plain, listing.field_names(library().db, project())))
    field = st.selectbox("Field", keys, None, placeholder="Choose, or type score>=0.7", accept_new_options=True)
    st.caption(_FIELD_HELP)
    if st.button(f"Judge {figures.count(len(ids), 'transcript')}", type="primary", disabled=not field) and field:
        before = marks.of(library().db, ids)
        marked, remarks = from_field.mark(library(), ids, from_field.Rule.parse(field))
        _done(marked, remarks, _undoing(before, [marks.OUTCOME]))


def _from_sheet(ids: list[str]) -> None:
    st.caption("CSV with a column transcript or source_id. A column outcome sets the outcome, and any other is a tag.")
    upload = st.file_uploader("Sheet", max_upload_size=sheets.MAX_CHARS // 2**20, label_visibility="collapsed")
    if st.button("Load the sheet", type="primary", disabled=not upload) and upload:
        db = library().db
        is_all = len(ids) == listing.count(db, everything := listing.Filter(project()))
        wanted = everything if is_all else listing.Filter(project(), ids=tuple(ids), replays=True)
        _done(*sheet.mark(db, wanted, upload.name, as_text(upload.name, upload.getvalue())))


def _from_review(_: list[str]) -> None:
    db = library().db
    sessions = {row.id: plain(row.name) for row in review.sessions(db, project())}
    chosen = st.selectbox("Review", list(sessions), None, sessions.__getitem__, placeholder="Choose a session")
    st.caption("Each of its transcripts gets its reviewers' verdict, unless they disagree.")
    if st.button("Take its verdicts", type="primary", disabled=not chosen) and chosen:
        _done(*from_review.mark(db, review.load(db, chosen)))


def _clear(ids: list[str]) -> None:
    if not (marked := marks.keys(library().db, ids)):
        st.caption("These transcripts have no outcome or tag but the log's own.")
        return
    keys = st.pills("Take off", marked, selection_mode="multi", format_func=literal)
    st.caption("What the log says will show again.")
    if st.button("Clear", type="primary", disabled=not keys):
        before = marks.of(library().db, ids)
        cleared = marks.clear(library().db, ids, keys)
        notices.tell(f"Cleared {figures.count(len(cleared), 'transcript')}.", _undoing(before, keys))
        st.rerun()
