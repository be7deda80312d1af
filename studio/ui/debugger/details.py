"""Where a transcript came from and what it lacks, with the actions on it."""

import json

import streamlit as st

from studio.library import Opened
from studio.library.attaching import used_parts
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
    given = {
        "tools": supplied.tools and figures.count(len(supplied.tools), "tool"),
        "system": supplied.system and "a system prompt",
        "model": supplied.model,
    }
    used = used_parts(run)
    facts = {
        "Id": row.id,
        "File": row.file,
        "Format": row.format,
        "Id in the file": row.source_id,
        "Task": transcript.task,
        "Ended": transcript.ending,
        "Supplied by you": ", ".join(name for part, name in given.items() if name and part in used),
        "Attached, but not used": ", ".join(name for part, name in given.items() if name and part not in used),
    }
    left.table({name: literal(value) for name, value in facts.items() if value}, border="horizontal")
    if missing := list(dict.fromkeys([*transcript.notes, *(gap for d in transcript.decisions for gap in run.gaps(d))])):
        left.markdown("**About this log**\n" + "".join(f"\n- {literal(note)}" for note in missing))
    if transcript.metadata:
        right.markdown("**Metadata**")
        text = plain(json.dumps(transcript.metadata, indent=2, ensure_ascii=False))
        right.code(text, None, wrap_lines=True, height=520 if len(text) > _SHORT_CHARS else "content")
