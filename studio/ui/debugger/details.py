"""Where a transcript came from and what it lacks, with the actions on it."""

import json

import streamlit as st

from studio.library import Opened
from studio.text import figures
from studio.ui.text import literal, plain
from studio.ui.transcripts.actions import actions

_SHORT_CHARS = 600


def details(opened: Opened) -> None:
    row, run, transcript = opened.row, opened.run, opened.run.transcript
    with st.container(horizontal=True):
        actions([row.id])
    left, right = st.columns(2, gap="large")
    supplied = transcript.supplied
    given = [
        supplied.tools and figures.count(len(supplied.tools), "tool"),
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
        "Supplied by you": ", ".join(name for name in given if name),
    }
    left.table({name: literal(value) for name, value in facts.items() if value}, border="horizontal")
    if missing := list(dict.fromkeys([*transcript.notes, *(gap for d in transcript.decisions for gap in run.gaps(d))])):
        left.markdown("**About this log**\n" + "".join(f"\n- {literal(note)}" for note in missing))
    if transcript.metadata:
        right.markdown("**Metadata**")
        text = plain(json.dumps(transcript.metadata, indent=2, ensure_ascii=False))
        right.code(text, None, wrap_lines=True, height=520 if len(text) > _SHORT_CHARS else "content")
