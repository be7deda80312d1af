"""Experiments, their verdicts and saved tests.

Addresses: `id` (an experiment, with `case`), `suite`, and `make` (`experiment`, `shadow` or `suite`), which takes
its decisions from `decisions=ID:STEP,...` with a `label`, from a `rule`, or from the experiment named by `of`.
`form` holds the fields of a form, as JSON.
"""

import streamlit as st

from storage import listing, replays
from storage.model import StudioError, to_json
from storage.tables.replays import ExperimentRow
from studio.replay.edits import editing
from studio.replay.experiments import experiments
from studio.replay.experiments.design import DESIGN
from studio.replay.rerun import reruns
from studio.replay.rerun.results import Rerun
from studio.text import figures
from studio.ui import links, markup, parts
from studio.ui.replay import new_suite, rerun_results, run_across, run_form, run_results, run_suites
from studio.ui.session import library, project, use_project
from studio.ui.text import literal, plain

_KINDS = {"replay": "One decision", "across": "Across transcripts", "shadow": "Shadow replay", "test": "Test run"}
_KINDS |= {"rerun": "Rerun", "bisect": "Bisect"}


def page() -> None:
    params = st.query_params
    parts.hide_the_rest_when_blind()
    if not {"suite", "make"} & {*params}:
        st.session_state.pop(run_across.REMEMBERED, None)  # transcripts may change before the next form opens
    if "id" in params:
        _experiment(params["id"])
    elif "suite" in params:
        run_suites.suite(params["suite"])
    elif "make" in params:
        forms = {"shadow": run_across.new_shadow, "suite": new_suite.page}
        try:
            forms.get(params["make"], run_across.new_experiment)()
        except StudioError as incomplete:
            st.info(literal(str(incomplete)))
    else:
        _overview()


def _overview() -> None:
    db = library().db
    rows, suites = replays.experiments(db, project()), replays.suites(db, project())
    if not rows and not suites:
        _welcome()
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Replays", anchor=False, width="stretch")
        links.link("Try an edit across transcripts", "replays", icon=":material/stacks:", make="experiment")
        links.link("Shadow replay", "replays", icon=":material/history:", make="shadow")
        links.link("New test", "replays", icon=":material/checklist:", make="suite")

    def line(row: ExperimentRow) -> list[object]:
        headline = reruns.headline(library(), row)
        name = markup.stack(markup.link(row.label, "replays", id=row.id), markup.text(_KINDS[row.kind], "quiet"))
        return [
            name,
            markup.text(editing.in_words(DESIGN.load(row.design).edits)),
            run_results.outcome(headline),
            headline.spent,
            markup.when(row.created_at),
        ]

    def suite_line(name: str) -> list[object]:
        last = next((row for row in rows if (row.kind, row.label) == ("test", name)), None)
        score = run_results.outcome(experiments.headline(library(), last)) if last else "not run"
        return [markup.link(name, "replays", suite=name), suites[name], score]

    left, right = st.columns([7, 3], gap="large")
    with left:
        if rows:
            markup.table(
                ["Experiment", "Edit", "Verdict", "Spent", "Started"],
                map(line, rows[markup.page_of(len(rows), "page")]),
            )
        else:
            st.info("Nothing has been replayed yet. Open a saved test to run it.")
    with right:
        markup.table(["Saved test", "Cases", "Last run"], map(suite_line, suites))
        if not suites:
            st.caption("None yet. Open a replay and press Save as a test.")


def _welcome() -> None:
    about = (
        "Open a decision, edit what the model saw, and send it again. Each replay is kept here with its verdict, "
        "to try on other transcripts and to save as a test."
    )
    with parts.welcome("Prove that an edit helps", about), st.container(gap="xsmall"):
        if listing.is_empty(library().db, project()):
            links.link("Import transcripts, or load the samples", "transcripts", icon=":material/upload:")
        else:
            links.link("Start with the tool to fix first", "tools", icon=":material/handyman:")
            links.link("Try an edit across transcripts", "replays", icon=":material/stacks:", make="experiment")
            links.link("Shadow replay the latest conversations", "replays", icon=":material/history:", make="shadow")
        links.link(
            "Make a test from labelled requests or passing runs", "replays", icon=":material/checklist:", make="suite"
        )


def _experiment(experiment_id: str) -> None:
    experiment = reruns.load_any(library(), experiment_id)
    row, design = experiment.row, experiment.design
    if row.project != project():
        use_project(row.project)
        links.go("replays", id=row.id)
    with run_form.heading(f"{literal(row.label)} :gray[· {_KINDS[row.kind].lower()}]"):
        if row.kind in ("replay", "rerun") and len(experiment.cases) == 1:
            run_results.editor_button(experiment, *experiment.cases.values())
        with st.popover("What was sent"):
            st.caption(
                "\n".join(f"- {literal(change)}" for change in experiment.changes) or "No changes besides the edit."
            )
            if design.edits:
                st.json(plain(to_json(design.edits.to_json())))
                st.download_button("Download the edits", plain(to_json(design.edits.to_json())), "edits.json")
        with st.popover("Delete"):
            if st.button("Delete it and its branches", type="primary"):
                experiments.delete(library(), row.id)
                links.go("replays")
    if isinstance(experiment, Rerun):
        facts = [editing.in_words(design.edits), rerun_results.facts(experiment), markup.when(row.created_at)]
        st.caption(literal(" · ".join(facts)))
        rerun_results.results(experiment)
        return
    size = f"{figures.count(experiment.per_arm, 'sample')} of each {'case' if row.kind == 'test' else 'arm'}"
    if design.max_steps > 1:
        size += f", up to {design.max_steps} steps"
    facts = [editing.in_words(design.edits), row.destination, size, markup.when(row.created_at)]
    st.caption(literal(" · ".join(facts)))
    run_results.results(experiment)
