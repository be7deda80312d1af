"""What can be done to one transcript or many: attach, export, delete."""

import streamlit as st

from importers.files import from_bytes
from importers.reading import read_tools
from storage import replays
from storage.model import StudioError, Supplied
from studio.text import figures
from studio.ui import exports, links
from studio.ui.session import library
from studio.ui.text import literal


def supplied_fields(key: str) -> Supplied:
    """Raises if a file is not what it should be."""
    tools = st.file_uploader("Tool definitions (OpenAI, Anthropic or MCP)", key=f"{key}_tools")
    specs = read_tools(from_bytes(tools.name, tools.getvalue())) if tools else ()
    if specs:
        st.caption(f"Found {figures.count(len(specs), 'tool')}.")
    system = st.text_area("System prompt", key=f"{key}_system", height=80)
    model = st.text_input("Model name, for prices", key=f"{key}_model", placeholder="gpt-4o")
    return Supplied(specs, system if system.strip() else None, model.strip() or None)


def actions(transcript_ids: list[str]) -> None:
    if st.button("Attach", icon=":material/attach_file:", help="Supply the tools, prompt or model that a log lacks"):
        _attach(transcript_ids)
    exports.menu(transcript_ids)
    if st.button("Delete", icon=":material/delete:"):
        _delete(transcript_ids)


@st.dialog("Attach what the logs lack")
def _attach(transcript_ids: list[str]) -> None:
    st.caption("It is marked as supplied, and never replaces what a log recorded.")
    try:
        supplied = supplied_fields("attach")
    except StudioError as error:
        st.error(literal(str(error)))
        return
    anew = st.checkbox("Take off what was attached before")
    if st.button(f"Attach to {figures.count(len(transcript_ids), 'transcript')}", type="primary"):
        if supplied == Supplied() and not anew:
            st.warning("Choose a file of tools, or give a system prompt or a model.")
            return
        with st.spinner("Analysing again…"):
            library().attach(transcript_ids, supplied, anew=anew)
        st.rerun()


@st.dialog("Delete for good?")
def _delete(transcript_ids: list[str]) -> None:
    st.write("The text is removed from the database, with its replays and review labels. Your own files stay.")
    for sentence in replays.touched_by_deleting(library().db, transcript_ids).sentences():
        st.warning(literal(sentence))
    if st.button(f"Delete {figures.count(len(transcript_ids), 'transcript')}", type="primary"):
        with st.spinner("Deleting…"):
            removed, copies = library().delete(transcript_ids)
        held = "".join(f" {copy} may still hold the text." for copy in copies)
        st.session_state["list_notice"] = f"Deleted {figures.count(removed, 'transcript')}.{held}"
        links.go("transcripts")
