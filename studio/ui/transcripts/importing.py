"""Uploading, its progress, and the report on each file."""

import os
from collections.abc import Sequence
from pathlib import Path

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from importers.files import InputFile, from_bytes, from_folder, from_paths, with_databases_whole
from importers.report import FileReport
from storage import listing
from storage.model import StudioError, Supplied
from studio.intake import background
from studio.marks.arriving import Marking
from studio.text import figures
from studio.ui.session import library, project
from studio.ui.text import literal, with_code
from studio.ui.transcripts import marking
from studio.ui.transcripts.attach import offer_tools, supplied_fields

_SHOWN_FILES = 40
_PROGRESS_SECONDS = 0.5
_BADGES = {"imported": "green", "unchanged": "gray", "partial": "orange", "refused": "red", "tools": "blue"}


def start(files: Sequence[InputFile], supplied: Supplied, marked: Marking | None = None) -> None:
    job = st.session_state["import_job"] = background.Import(library(), files, project(), supplied, marked or Marking())
    st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1  # new keys empty the uploaders
    job.task.join(1.5)  # most imports end sooner, and then no progress flashes by
    st.rerun()


def uploader() -> None:
    turn = st.session_state.get("uploads", 0)
    files_tab, folder_tab, path_tab = st.tabs(["Files or a zip", "A folder", "A path on this machine"])
    files = files_tab.file_uploader(
        "Transcripts", accept_multiple_files=True, key=f"files{turn}", label_visibility="collapsed"
    )
    folder = folder_tab.file_uploader(
        "Folder", accept_multiple_files="directory", key=f"folder{turn}", label_visibility="collapsed"
    )
    path = path_tab.text_input(
        "File or folder; best for large logs", key=f"path{turn}", placeholder="~/.claude/projects", live=True
    )
    try:
        with st.expander("Tools, system prompt or model, if the logs lack them"):
            supplied = supplied_fields(f"import{turn}")
        with st.expander("Tags and outcome"):
            marked = marking.fields(f"import{turn}")
    except StudioError as error:
        st.error(literal(str(error)))
        return
    typed = os.path.expanduser(path.strip().strip("\"'"))  # noqa: PTH111 (Path's raises for an unknown user)
    if st.button("Import", type="primary", key=f"import{turn}", disabled=not (files or folder or typed)):
        chosen = with_databases_whole(from_bytes(upload.name, upload.getvalue()) for upload in files)
        chosen += from_folder({upload.name: upload.getvalue() for upload in folder})
        start([*chosen, *from_paths([Path(typed)] if typed else [])], supplied, marked)


@st.dialog("Import transcripts", width="medium")
def dialog() -> None:
    uploader()


def status() -> None:
    if (job := st.session_state.get("import_job")) is None or job.project != project():
        return
    if job.task.is_alive():
        _progress(job)
        return
    if job.task.failure:
        st.error(literal(job.task.failure))
    for remark in job.remarks:
        st.warning(with_code(remark))
    if job.reports:
        _report(job.reports)


@st.fragment(run_every=0.1)
def _progress(job: background.Import) -> None:
    # Waiting for the import shows its end at once. A run of the whole page must not wait, as it has more to draw.
    if (run := get_script_run_ctx()) and run.fragment_ids_this_run:
        job.task.join(_PROGRESS_SECONDS)
    if not job.task.is_alive():
        st.rerun()
    done = figures.count(sum(len(report.transcript_ids) for report in job.reports), "transcript")
    st.status(
        f"Importing… {done} so far" + (f", now {literal(job.reports[-1].path)}" if job.reports else ""), state="running"
    )


def _report(reports: list[FileReport]) -> None:
    troubled = [report for report in reports if report.status in ("partial", "refused")]
    ids = list(dict.fromkeys(name for report in reports for name in report.transcript_ids))
    label = f"Read {figures.count(len(ids), 'transcript')} from {figures.count(len(reports), 'file')}"
    waiting = [report for report in reports if report.is_waiting]
    if len(waiting) == len(reports):
        label = "No transcript yet: the rest of the run is still to be imported"
    elif waiting:
        label += f"; {figures.count(len(waiting), 'file')} kept until the rest of the run is imported"
    label += f"; {figures.count(len(troubled), 'file')} could not be read in full" if troubled else ""
    doubted = [report for report in reports if report.misreads and report.status not in ("partial", "refused")]
    label += f"; {figures.count(len(doubted), 'file')} may be misread" if doubted else ""
    troubled += doubted
    label += "; nothing was new" if ids and not any(report.stored for report in reports) else ""
    tool_files = [report for report in reports if report.tools]
    icon = ":material/warning:" if troubled else ":material/check:"
    with st.expander(label, expanded=bool(troubled or tool_files or waiting), icon=icon):
        for report in sorted(reports, key=lambda report: not (report.problems or report.misreads))[:_SHOWN_FILES]:
            head = f":{_BADGES[report.status]}-badge[{report.status}] **{literal(report.path)}** "
            head += literal(" · ".join(filter(None, (report.format, report.contents))))
            st.markdown(head + "".join(f"\n- {with_code(message)}" for message in report.messages))
        if len(reports) > _SHOWN_FILES:
            st.caption(f"And {len(reports) - _SHOWN_FILES:,} more files. `studio import` lists them all.")
        for at, report in enumerate(tool_files[:_SHOWN_FILES]):
            offer = f"Attach {figures.count(len(report.tools), 'tool')} from {literal(Path(report.path).name)}…"
            if st.button(offer, f"attach_tools_{at}", type="primary"):
                # Some of those that were imported may have been deleted since.
                present = listing.ids(library().db, listing.Filter(project(), ids=tuple(ids) or None))
                offer_tools(
                    present,
                    Supplied(tuple(report.tools)),
                    ends_report=len(tool_files) == 1 and not (troubled or waiting),
                )
        st.button("Close", on_click=st.session_state.pop, args=("import_job", None))
