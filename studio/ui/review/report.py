"""The report: ranked causes with their evidence, the fix list, and the exports."""

from dataclasses import replace
from typing import get_args
from urllib.parse import urljoin

import streamlit as st

from storage import review as store
from storage.review import Review
from storage.tables.review import FixRow
from studio.export import review_report
from studio.review import comparison, sheet, wording
from studio.review.causes import FixStatus
from studio.review.comparison import Comparison
from studio.review.report import Cause, Example, Report, build
from studio.review.wording import Section
from studio.ui import links, markup
from studio.ui.session import library
from studio.ui.text import literal


def view(review: Review) -> None:
    if not (review.answers or review.resolutions):
        st.info("The report fills in as transcripts are read. Start under Progress, by clicking a reviewer's name.")
        return
    report = build(library(), review)
    words, tools = st.columns([5, 2])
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
        for row in store.sessions(db)
        if row.id != review.row.id
    }
    if not others:
        return None
    label = "Compare with an earlier session"
    named = st.query_params.get("since")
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
    files = {
        "HTML": ("review.html", lambda: review_report.html(report, compared, url).encode()),
        "Markdown": ("review.md", lambda: review_report.markdown(report, compared, url).encode()),
        "CSV": ("review-labels.csv", lambda: sheet.export(library(), report.review).encode("utf-8-sig")),
    }
    with st.container(horizontal=True, horizontal_alignment="right", gap="xsmall"):
        for label, (name, make) in files.items():
            kind = "application/octet-stream"
            st.download_button(label, make, name, kind, on_click="ignore", icon=":material/download:")


def _with_actions(table: Section, causes: list[Cause]) -> Section:
    def actions(cause: Cause) -> list[str]:
        if not cause.decisions:
            return ["", ""]
        decisions = ",".join(f"{transcript}:{step}" for transcript, step in cause.decisions)
        labels = wording.unbroken("Try an edit", "Save as a test")
        return [
            markup.link(label, "replays", decisions=decisions, label=cause.name, make=make)
            for label, make in zip(labels, ("experiment", "suite"), strict=True)
        ]

    rows = [[*cells, *actions(cause)] for cells, cause in zip(table.rows, causes, strict=True)]
    return replace(table, header=[*table.header, "", ""], rows=rows)


def _evidence(evidence: dict[str, list[Example]]) -> None:
    row = st.container(horizontal=True, vertical_alignment="center")
    row.markdown("**Evidence for**")
    name = row.pills("Evidence for", list(evidence), format_func=literal, key="evidence", label_visibility="collapsed")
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
    markup.table(["Transcript", "Note", "First bad step"], rows[markup.page_of(len(rows), f"page_{name}")], "even")


def _fixes(report: Report) -> None:
    listed = wording.fixes(report)
    key = f"fixes_{report.review.row.id}_{[cause.pk for cause in report.causes]}"

    def save() -> None:
        for at, changes in st.session_state[key]["edited_rows"].items():
            row = dict(zip(listed.header, listed.rows[at], strict=True)) | changes
            fields = {"plan": row["Fix"] or "", "owner": row["Owner"] or "", "status": row["Status"]}
            store.save_fix(library().db, FixRow(review=report.review.row.id, cause=report.causes[at].pk, **fields))

    st.subheader(f"{listed.title} :gray[· edit a cell to change it]", anchor=False)
    st.data_editor(
        [dict(zip(listed.header, row, strict=True)) for row in listed.rows],
        key=key,
        on_change=save,
        hide_index=True,
        row_height=30,
        height="content",
        disabled=["Cause"],
        column_config={
            "Fix": st.column_config.TextColumn(width=600),
            "Status": st.column_config.SelectboxColumn(options=get_args(FixStatus), required=True),
        },
    )
