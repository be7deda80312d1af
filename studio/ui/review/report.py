"""The report: ranked causes with their evidence, the fix list, and the exports."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import get_args
from urllib.parse import urljoin

import streamlit as st

from storage import review as store
from storage.review import Review
from studio.export import review_report
from studio.review import comparison, wording
from studio.review.causes import FixStatus
from studio.review.comparison import Comparison
from studio.review.report import Cause, Example, Report, build
from studio.review.wording import Section
from studio.ui import fields, links, markup, timeline
from studio.ui.session import library
from studio.ui.text import literal


def view(review: Review) -> None:
    if not (review.answers or review.resolutions):
        st.info("The report fills in as transcripts are read. Start under Progress, by clicking a reviewer's name.")
        return
    report = build(library(), review)
    words, tools = st.columns([2, 1])
    with words.container(gap="xxsmall"):
        for line in wording.summary(report).lines:
            st.markdown(literal(line))
    with tools:
        compared = _comparison(review)
        _exports(report, compared)
    if compared:
        _section(wording.comparison(compared))
    _section(_with_actions(wording.causes(report), report.causes))
    if report.evidence:
        _evidence(report.evidence)
    if report.causes:
        _fixes(report)
    left, right = st.columns(2, gap="large")
    for column, part in ((left, wording.tools), (right, wording.agreement), (right, wording.findings)):
        with column:
            _section(part(report))


def _section(section: Section) -> None:
    with st.container(gap="xxsmall"):
        st.subheader(literal(section.title), anchor=False)
        if section.lines:
            st.caption(literal(" ".join(section.lines)))
        if section.rows:
            markup.table(section.header, section.rows)


def _comparison(review: Review) -> Comparison | None:
    db = library().db
    others = {
        row.id: row.name if row.project == review.row.project else f"{row.name} ({row.project})"
        for row in comparison.earlier_sessions(db, review.row)
    }
    named = st.query_params.get("since")
    if named and named not in others:
        st.warning("The session to compare with is not an earlier one, or has been deleted.")
    if not others:
        return None
    label = "Compare with an earlier session"
    earlier = st.selectbox(
        label,
        list(others),
        None,
        others.__getitem__,
        placeholder=label,
        label_visibility="collapsed",
        **links.mirror("since", named if named in others else None),
    )
    return comparison.compare(store.load(db, earlier), review) if earlier else None


def _exports(report: Report, compared: Comparison | None) -> None:
    url = urljoin(st.context.url or review_report.LOCAL_URL, "/")
    # `report` was built in the run that the click started, so it holds every label and edit up to the click.
    files: dict[str, tuple[str, str, Callable[[], str]]] = {
        "HTML": ("report", ".html", lambda: review_report.html(library(), report, compared, url)),
        "Markdown": ("report", ".md", lambda: review_report.markdown(library(), report, compared, url)),
        "CSV": ("labels", ".csv", lambda: "\N{BYTE ORDER MARK}" + review_report.labels_csv(library(), report.review)),
    }
    with st.container(horizontal=True, horizontal_alignment="right", gap="xsmall"):
        pressed = [label for label in files if st.button(label, icon=":material/download:")]
    with st.container():
        for kind, suffix, make in map(files.__getitem__, pressed[:1]):
            timeline.download(wording.file_name(report.review.row.name, kind, suffix=suffix), make())


def _with_actions(table: Section, causes: list[Cause]) -> Section:
    def actions(cause: Cause) -> list[str]:
        if not cause.decisions:
            return ["", ""]
        decisions = ",".join(f"{transcript}:{step}" for transcript, step in cause.decisions)
        link = partial(markup.link, decisions=decisions, label=cause.name)
        return [
            markup.stack(link(label, "replays", make=make), style="action")
            for label, make in (("Try an edit", "experiment"), ("Save as a test", "suite"))
        ]

    rows = [[*cells, *actions(cause)] for cells, cause in zip(table.rows, causes, strict=True)]
    return replace(table, header=[*table.header, "", ""], rows=rows)


def _evidence(evidence: dict[str, list[Example]]) -> None:
    row = st.container(horizontal=True, vertical_alignment="center")
    row.markdown("**Evidence for**")
    asked = st.query_params.get("evidence")
    in_address = links.mirror("evidence", asked if asked in evidence else None, resets="evidence_page")
    name = row.pills("Evidence for", list(evidence), format_func=literal, label_visibility="collapsed", **in_address)
    if not name:
        return
    rows = [
        (
            markup.stack(
                markup.link(one.title, "debugger", **one.place), markup.text(review_report.byline(one), "quiet")
            ),
            markup.text(one.note, "said"),
            markup.text(one.excerpt, "code"),
        )
        for one in evidence[name]
    ]
    markup.table(["Transcript", "Note", "First bad step"], rows[markup.page_of(len(rows), "evidence_page")], "even")


def _fixes(report: Report) -> None:
    st.subheader("Fix list", anchor=False)
    with st.container(key="fields_fixes", gap="xxsmall"):
        for cause in report.causes:
            fix, name = cause.fix, literal(cause.name)
            field = partial(
                fields.saved, f"fix_{fix.review}_{fix.cause}", save=partial(store.change_fix, library().db, fix)
            )
            with st.container(
                horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall", key=f"fix_{cause.pk}"
            ):
                st.markdown(name, width=170)
                st.text_input(f"Fix for {name}", placeholder="The fix", **field("plan", fix.plan))
                st.text_input(f"Owner of {name}", placeholder="Owner", width=160, **field("owner", fix.owner))
                st.selectbox(f"Status of {name}", get_args(FixStatus), width=140, **field("status", fix.status))
