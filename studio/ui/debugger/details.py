"""Where a transcript came from and what it lacks, with the actions on it."""

import json

import streamlit as st

from studio.library import Opened
from studio.ui.text import literal, plain
from studio.ui.transcripts.actions import actions


def details(opened: Opened) -> None:
    row, run, transcript = opened.row, opened.run, opened.run.transcript
    with st.container(horizontal=True):
        actions([row.id])
    left, right = st.columns(2, gap="large")
    supplied = transcript.supplied
    given = [
        f"{len(supplied.tools)} tools" * bool(supplied.tools),
        supplied.system and "a system prompt",
        supplied.model,
    ]
    facts = {
        "Id": row.id,
        "File": row.file,
        "Format": row.format,
        "Id in the file": row.source_id,
        "Task": transcript.task,
        "Ended": transcript.ending,
        "Supplied by you": ", ".join(filter(None, given)),
    }
    left.markdown("  \n".join(f"**{name}** {literal(value)}" for name, value in facts.items() if value))
    if missing := list(dict.fromkeys([*transcript.notes, *(gap for d in transcript.decisions for gap in run.gaps(d))])):
        left.markdown("**About this log**\n" + "".join(f"\n- {literal(note)}" for note in missing))
    if transcript.metadata:
        right.markdown("**Metadata**")
        right.code(
            plain(json.dumps(transcript.metadata, indent=2, ensure_ascii=False)), None, wrap_lines=True, height=520
        )
