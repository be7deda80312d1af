"""Where a transcript came from and what it lacks, with the actions on it."""

import json

import streamlit as st

from importers.values import as_text
from storage import marks
from studio.library import Opened
from studio.library.attaching import used_parts
from studio.marks import wording
from studio.text import figures
from studio.ui import markup
from studio.ui.session import library
from studio.ui.text import literal, plain, with_code
from studio.ui.transcripts.actions import actions

_SHORT_CHARS = 600


def details(opened: Opened) -> None:
    row, run, transcript = opened.row, opened.run, opened.run.transcript
    with st.container(horizontal=True):
        actions(1, lambda: [row.id])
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
        "Started": figures.started(row) and f"{figures.started(row)} UTC",
        "Took": figures.duration(row.seconds),
        "Ended": transcript.ending,
        "Supplied by you": ", ".join(name for part, name in given.items() if name and part in used),
        "Attached, but not used": ", ".join(name for part, name in given.items() if name and part not in used),
    }
    left.table({name: literal(value) for name, value in facts.items() if value}, border="horizontal")
    if missing := list(dict.fromkeys([*transcript.notes, *(gap for d in transcript.decisions for gap in run.gaps(d))])):
        left.markdown("**About this log**\n" + "".join(f"\n- {with_code(note)}" for note in missing))
    with right:
        _marks(row.id)
    if transcript.metadata:
        right.markdown("**Metadata in the log**")
        text = plain(json.dumps(transcript.metadata, indent=2, ensure_ascii=False))
        right.code(text, None, wrap_lines=True, height=520 if len(text) > _SHORT_CHARS else "content")


def _marks(transcript_id: str) -> None:
    """Each outcome and tag with where it came from, and below it any that it overrules."""
    marked = marks.of(library().db, [transcript_id])[transcript_id]
    rows: list[tuple[str, str, str]] = []
    for key in sorted({marks.OUTCOME, *marked.standing()}, key=lambda key: (key != marks.OUTCOME, key)):
        given = [(mark.value, wording.origin(mark)) for mark in marked.ranked() if mark.key == key]
        own = marked.beneath(key)
        if (logged := own.get("field" if key == marks.DATE else "column", own.get("field"))) is not None:
            given.append((as_text(logged), wording.THE_LOG))
        rows += [(markup.text(key, "name"), markup.text(value), origin) for value, origin in given[:1]]
        rows += [
            ("", markup.text(value, "quiet"), markup.text(f"{origin}, overruled", "quiet"))
            for value, origin in given[1:]
            if value != given[0][0]
        ]
    if rows:
        markup.table(("Outcome and tags", "Value", "From"), rows)
