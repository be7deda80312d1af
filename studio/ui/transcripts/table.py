"""The list's rows. Each is one link, laid out as a table by shell.css, so it opens by key or in a new tab."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import urlencode

import streamlit as st

from storage import answers, arrivals, findings, listing
from storage.answer_states import State
from storage.model import SEVERITIES
from storage.tables.results import FindingRow
from storage.tables.transcripts import TranscriptRow
from studio.questions.summaries import WORDS
from studio.text import figures
from studio.ui import links, list_filter, list_window
from studio.ui.parts import badge
from studio.ui.session import library, project
from studio.ui.text import literal

PAGE_ROWS = 50
_SHOWN_RULES, _SHOWN_QUESTIONS = 2, 2
_HEADINGS = ("Transcript", "Outcome", "Findings", "Decisions", "Tokens in", "Cost", "Model", "Id and file")


def _cells(cells: Iterable[str]) -> str:
    return " ".join(f"**{cell or '–'}**" for cell in cells)


def _findings(found: list[FindingRow]) -> str:
    rules: dict[str, str] = {}
    for severity in SEVERITIES:
        rules |= {f.rule: severity for f in found if f.severity == severity and f.rule not in rules}
    badges = [badge(severity, literal(rule)) for rule, severity in rules.items()]
    return " ".join(badges[:_SHOWN_RULES] + [f"+{len(badges) - _SHOWN_RULES}"] * (len(badges) > _SHOWN_RULES))


def _label(row: TranscriptRow, found: list[FindingRow], timed: bool, answered: Iterable[State], is_going: bool) -> str:
    outcome = badge(row.outcome, row.outcome) if row.outcome else ":blue-badge[● live]" * is_going
    source = f"{row.source_id} · {PurePath(row.file).name}"
    texts = (f"{row.decisions:,}", figures.input_tokens(row), figures.cost(row), row.model or "", source)
    when = [" · ".join(filter(None, (figures.started(row), figures.duration(row.seconds))))] * timed
    extra = (*when, *("" if state == "unasked" else WORDS[state] for state in answered))
    return _cells([literal(row.title), outcome, _findings(found), *(literal(text[:80]) for text in (*texts, *extra))])


def _question_columns(ids: list[str], params: Mapping[str, str]) -> dict[str, dict[str, State]]:
    """Those that the list is filtered by, or else the newest."""
    columns, filtered = answers.columns(library().db, project(), ids), dict(list_filter.where(params))
    names = [name for name in columns if name in filtered][:_SHOWN_QUESTIONS] or list(columns)[-1:]
    return {name: columns[name] for name in names}


def table(wanted: listing.Filter, sort: str, total: int, selecting: bool, params: Mapping[str, str]) -> list[str]:
    """Draws a page of the list, and returns the ids that are ticked on any page."""
    db, body, debugger = library().db, st.container(key="rows", gap=None), links.page("debugger")
    start = (links.pagination("page", -(-total // PAGE_ROWS)) - 1) * PAGE_ROWS
    shown = list_window.read(params, wanted, sort, start, total).stretch(start, PAGE_ROWS)
    rows = {row.id: row for row in listing.rows(db, listing.Filter(project(), ids=tuple(shown), replays=True))}
    found = findings.active(db, project(), [row.pk for row in rows.values()])
    ticked: set[str] = st.session_state.setdefault("ticked", set())
    if not selecting:
        ticked.clear()

    going = arrivals.going(db)
    timed = any(row.started_at or row.seconds for row in rows.values())
    asked = _question_columns(shown, params)
    body.markdown(_cells([*_HEADINGS, *["Started (UTC) · took"] * timed, *map(literal, asked)]))
    for row in filter(None, map(rows.get, shown)):
        label = _label(row, found[row.pk], timed, (column[row.id] for column in asked.values()), row.pk in going)
        if not selecting:
            address = links.query(t=row.id, find=params.get("search", "").strip(), list=urlencode(params))
            body.page_link(debugger, label=label, icon="", query_params=address, width="stretch")
        elif body.checkbox(label, row.id in ticked, key=f"tick_{row.id}", width="stretch"):
            ticked.add(row.id)
        else:
            ticked.discard(row.id)
    chosen = ticked if wanted.ids is None else ticked.intersection(listing.ids(db, wanted))
    return listing.ids(db, replace(wanted, ids=tuple(chosen)), sort) if chosen else []
