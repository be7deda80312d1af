"""What can be done to one transcript or many: mark, attach, export, delete."""

from collections.abc import Callable

import streamlit as st

from storage import listing, replays, review
from studio.text import figures
from studio.ui import exports, links, notices
from studio.ui.session import library, project
from studio.ui.text import literal
from studio.ui.transcripts import attach, marking


def actions(size: int, ids: Callable[[], list[str]]) -> None:
    """`ids` is called only after a click, since there may be a million."""
    if st.button("Mark", icon=":material/sell:", help="Give them an outcome or tags"):
        marking.dialog(ids())
    if st.button("Attach", icon=":material/attach_file:", help="Supply the tools, prompt or model that a log lacks"):
        attach.dialog(ids())
    exports.menu(size, ids)
    if st.button("Delete", icon=":material/delete:"):
        _delete(ids())


@st.dialog("Delete for good?")
def _delete(transcript_ids: list[str]) -> None:
    db, doomed = library().db, figures.count(len(transcript_ids), "transcript")
    counts = {
        "replay": listing.count_replays(db, transcript_ids),
        "review label": review.count_labels(db, transcript_ids),
    }
    attached = [figures.count(count, noun) for noun, count in counts.items() if count]
    along = f", with {' and '.join(attached)}" if attached else ""
    st.write(f"This removes {doomed} from the project {literal(project())}{along}. Your own files stay.")
    for sentence in replays.touched_by_deleting(db, transcript_ids).sentences():
        st.warning(literal(sentence))
    if st.button(f"Delete {doomed}", type="primary"):
        with st.spinner("Deleting…"):
            removed, copies = library().delete(transcript_ids)
        held = "".join(f" {copy} may still hold the text." for copy in copies)
        notices.tell(f"Deleted {figures.count(removed, 'transcript')}.{held}")
        st.session_state.pop("import_job", None)  # its report is of transcripts that may be gone
        links.go("transcripts")
