"""Experiments, their verdicts and saved tests.

Addresses: `id` (an experiment, with `case`), `suite`, and `make` (`experiment`, `shadow` or `suite`), which takes
its decisions from `decisions=ID:STEP,...` with a `label`, from a `rule`, or from the experiment named by `of`.
"""

import streamlit as st

from storage import replays
from storage.model import StudioError, to_json
from storage.tables.replays import ExperimentRow
from studio import figures
from studio.replay import editing, experiments
from studio.replay.edits import Edits
from studio.ui import links
from studio.ui.replay import run_across, run_results
from studio.ui.replay import run_html as html
from studio.ui.replay.editor_state import draft_of
from studio.ui.session import library, project, use_project
from studio.ui.text import literal, plain

_KINDS = {"replay": "One decision", "across": "Across transcripts", "shadow": "Shadow replay", "test": "Test run"}


def page() -> None:
    params = st.query_params
    if not {"suite", "make"} & {*params}:
        st.session_state.pop("planned_for", None)  # transcripts may change before the next form opens
    if not {"id", "suite", "make"} & {*params}:
        _overview()
        return
    links.link("All replays", "replays", icon=":material/arrow_back:")
    if "id" in params:
        _experiment(params["id"])
        return
    from studio.ui.replay import run_suites  # it loads the chart library

    forms = {"shadow": run_across.new_shadow, "suite": run_suites.new_suite}
    if "suite" in params:
        run_suites.suite(params["suite"])
        return
    try:
        forms.get(params["make"], run_across.new_experiment)()
    except StudioError as incomplete:
        st.info(literal(str(incomplete)))


def _edits_in_words(row: ExperimentRow) -> str:
    edits = Edits.from_json(row.design["edits"])
    offered = {name for name, edit in edits.tools.items() if not edit or edit.existing is not False}
    return ", ".join(editing.summary(edits, offered)) or "no edit"


def _overview() -> None:
    db = library().db
    rows, suites = replays.experiments(db, project()), replays.suites(db, project())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Replays", anchor=False, width="stretch")
        links.link("Try an edit across transcripts", "replays", icon=":material/stacks:", make="experiment")
        links.link("Shadow replay", "replays", icon=":material/history:", make="shadow")
        links.link("Load labelled requests", "replays", icon=":material/upload:", make="suite")

    def line(row: ExperimentRow) -> list[object]:
        headline = experiments.headline(library(), row)
        name = html.stack(html.link(row.label, "replays", id=row.id), html.text(_KINDS[row.kind], "quiet"))
        return [
            name,
            html.text(_edits_in_words(row)),
            html.outcome(headline),
            headline["spent"],
            html.when(row.created_at),
        ]

    def suite_line(name: str) -> list[object]:
        last = next((row for row in rows if (row.kind, row.label) == ("test", name)), None)
        score = html.outcome(experiments.headline(library(), last)) if last else "not run"
        return [html.link(name, "replays", suite=name), suites[name], score]

    left, right = st.columns([7, 3], gap="large")
    with left:
        if rows:
            html.table(
                ["Experiment", "Edit", "Verdict", "Spent", "Started"], map(line, rows[html.page_of(len(rows), "page")])
            )
        else:
            st.info("Nothing has been replayed yet. Open a decision in the debugger, press E to edit it, and send it.")
            links.link("Open the debugger", "debugger", icon=":material/bug_report:")
    with right:
        html.table(["Saved test", "Cases", "Last run"], map(suite_line, suites))
        if not suites:
            st.caption(
                "Save a replay as a test, or load labelled requests. The command studio test then runs it in CI."
            )


def _experiment(experiment_id: str) -> None:
    experiment = experiments.load(library(), experiment_id)
    row, design = experiment.row, experiment.design
    if row.project != project():
        use_project(row.project)
        links.go("replays", id=row.id)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"{literal(row.label)} :gray[· {_KINDS[row.kind].lower()}]", anchor=False, width="stretch")
        if row.kind == "replay":
            [case] = experiment.cases.values()
            if st.button("Open in the editor", icon=":material/edit:"):
                draft_of(library().open(case.transcript_id or "")).load(design.edits)
                links.go("debugger", t=case.transcript_id, step=case.step, view="edit")
        with st.popover("What was sent"):
            st.caption("\n".join(f"- {literal(change)}" for change in row.changes) or "No changes besides the edit.")
            if design.edits:
                st.json(plain(to_json(design.edits.to_json())))
                st.download_button("Download the edits", plain(to_json(design.edits.to_json())), "edits.json")
        with st.popover("Delete"):
            if st.button("Delete it and its branches", type="primary"):
                experiments.delete(library(), row.id)
                links.go("replays")
    size = (
        f"{figures.count(design.samples, 'sample')} of each {'case' if row.kind == 'test' else 'arm'}"
        + f", up to {design.max_steps} steps" * (design.max_steps > 1)
    )
    st.caption(literal(" · ".join([_edits_in_words(row), row.destination, size, html.when(row.created_at)])))
    run_results.results(experiment)
