"""An edit as a diff of each field, to take back to the code."""

from pathlib import Path

import streamlit as st

from studio.replay import fix
from studio.replay.experiments.results import Experiment
from studio.replay.fix import FieldChange, Fix
from studio.ui.replay.editor_state import show_diff
from studio.ui.session import library
from studio.ui.text import literal, plain

_STYLE = Path(__file__).with_name("editor.css")
_SHOWN_FIELDS = 40
_LONG_TEXT, _BOX_HEIGHT = 900, 220


def button(experiment: Experiment) -> None:
    """Draws nothing for an experiment with no edit."""
    proven = fix.is_proven(experiment)
    label, key = "Copy the fix" if proven else "Copy the edit", f"fix_{experiment.row.id}"
    if experiment.design.edits and st.button(
        label, key, icon=":material/difference:", type="primary" if proven else "secondary"
    ):
        _dialog(fix.of_experiment(library(), experiment))


@st.dialog("What to change in your code", width="medium")
def _dialog(found: Fix) -> None:
    st.html(_STYLE)
    (st.success if found.proven else st.warning)(literal(found.evidence))
    if not found.changes:
        st.caption("The edit leaves every field as it was recorded.")
        return
    fields, whole = st.tabs(["Field by field", "For a coding agent"])
    with fields:
        for change in found.changes[:_SHOWN_FIELDS]:
            _field(change)
        if len(found.changes) > _SHOWN_FIELDS:
            st.caption(f"The other tab has all {len(found.changes):,} changes.")
    with whole:
        text = plain(found.as_markdown())
        st.code(text, "diff", wrap_lines=True, height=400)
        st.download_button("Download", text, "fix.md", "text/markdown", on_click="ignore", icon=":material/download:")


def _field(change: FieldChange) -> None:
    with st.container(gap="xxsmall"):
        st.markdown(f"**{literal(change.field)}**")
        if change.old is not None:
            show_diff((change.old, change.new or ""))
        if change.new is not None:
            st.caption("New, to paste:" if change.old is None else "To paste:")
            height = _BOX_HEIGHT if len(change.new) > _LONG_TEXT else None
            st.code(plain(change.new), None, wrap_lines=True, height=height or "content")
