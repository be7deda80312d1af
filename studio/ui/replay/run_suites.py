"""Saved tests: making one, running it, and its accuracy by version."""

import shlex
from collections import Counter
from dataclasses import asdict, replace

import streamlit as st

from importers.files import from_bytes
from importers.reading import read_tools
from importers.values import without
from storage import listing, replays
from storage.model import JsonObject, StudioError, Supplied
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments, selection
from studio.replay.experiments.design import Case, Design, runs_of
from studio.replay.experiments.expectations import Expectation
from studio.replay.experiments.results import Experiment
from studio.replay.playback.samples import NO_TOOL
from studio.replay.suites import suites
from studio.text import figures
from studio.ui import links, markup
from studio.ui.replay import endpoints, run_across, run_form, run_results
from studio.ui.session import library, project
from studio.ui.text import literal, plain
from studio.web import palette

_CHARTED_RUNS = 30


def new_suite() -> None:
    earlier, linked = run_across.origin(), run_across.linked_decisions()
    run_form.heading("Save as a test" if earlier or linked else "Load labelled requests")
    known = list(replays.suites(library().db, project()))
    names = list(dict.fromkeys([st.query_params.get("label") or "tool-choice", *known]))
    name = st.selectbox(
        "Saved test (type a name to start a new one)", names, 0, plain, accept_new_options=True, width=420
    )
    if earlier:
        _from_decisions(name, [_labelled(earlier, at) for at in earlier.cases], earlier.design.edits)
    elif linked:
        _from_decisions(
            name, [replace(case, expect=None) for case in selection.named(library(), linked, None)], Edits()
        )
    else:
        _from_file(name)


def _labelled(experiment: Experiment, position: int) -> Case:
    """A suite scores the choice of tool. For any other wanted outcome, that is what the samples that met it chose."""
    case, arm = experiment.cases[position], experiment.design.arms[-1]
    if case.expect and case.expect.kind in ("tool", "none", "arguments"):
        return case
    met = Counter(sample.recorded_choice for sample in getattr(experiment.pairs[position], arm).done if sample.met)
    labels = [Expectation("tool", tool) if tool else Expectation("none") for tool, _ in met.most_common(1)]
    return replace(case, expect=next(iter(labels), None))


def _from_decisions(name: str, cases: list[Case], edits: Edits) -> None:
    runs = run_across.remembered(cases, lambda: runs_of(library(), cases))
    decisions = [run.step(case.step) for case, run in zip(cases, runs, strict=True)]
    offered = {tool for run, decision in zip(runs, decisions, strict=True) for tool in run.setup(decision).by_name}
    labels = [(case.expect.tool or NO_TOOL) if case.expect else None for case in cases]
    tools = {plain(tool): tool for tool in sorted({*offered, *edits.tools, *filter(None, labels)} - {NO_TOOL})}
    st.caption(
        "Say which tool each decision should pick first; one with none chosen is left out. Where the wanted outcome "
        "named no tool, the suggestion is what most of the samples that met it picked. A decision that the "
        "test already has is replaced."
    )
    frame: dict[str, list[str | None]] = {
        "Decision": [plain(case.name) for case in cases],
        "Conversation": [plain(run.title) for run in runs],
        "Recorded": [plain(selection.recorded_tool(*pair) or NO_TOOL) for pair in zip(runs, decisions, strict=True)],
        "Should pick": [label and plain(label) for label in labels],
    }
    edited = st.data_editor(
        frame,
        hide_index=True,
        disabled=list(frame)[:-1],
        column_config={"Should pick": st.column_config.SelectboxColumn(options=[NO_TOOL, *tools], width="medium")},
    )
    chosen = [
        case
        if label == before
        else replace(case, expect=Expectation("tool", tools[label]) if label in tools else Expectation("none"))
        for case, before, label in zip(cases, frame["Should pick"], edited["Should pick"], strict=True)
        if isinstance(label, str)
    ]
    applied = bool(edits) and st.checkbox("Save the requests with the edit applied", True)
    if st.button(f"Save {figures.count(len(chosen), 'case')}", type="primary", disabled=not chosen):
        suites.save(library(), project(), name, suites.lines_for(library(), chosen, edits, applied=applied), chosen)
        links.go("replays", suite=name.strip())


def _from_file(name: str) -> None:
    left, right = st.columns(2, gap="large")
    upload = left.file_uploader("CSV with the columns request and expected_tool (empty for none), or JSON Lines")
    definitions = right.file_uploader("Tool definitions, if the requests have none")
    supplied, latest = Supplied(), listing.ids(library().db, listing.Filter(project(), min_decisions=1))[-1:]
    if definitions:
        supplied = Supplied(read_tools(from_bytes(definitions.name, definitions.getvalue())))
    elif latest and right.checkbox("Or use the tools and system prompt of the latest transcript"):
        run = library().open(latest[0]).run
        supplied = Supplied(run.setup(run.decisions[-1]).tools, run.main_prompt(run.decisions[-1]) or None)
    if upload:
        lines = suites.read(from_bytes(upload.name, upload.getvalue()), supplied)
        if st.button(f"Save {figures.count(len(lines), 'case')}", type="primary"):
            suites.save(library(), project(), name, lines)
            links.go("replays", suite=name.strip())


def suite(name: str) -> None:
    db = library().db
    if not (rows := replays.suite_cases(db, project(), name)):
        raise StudioError(f"There is no saved test called {name}; it may have been deleted.")
    file_name = "".join(c if c.isalnum() else "-" for c in plain(name)[:60]) + ".jsonl"
    with run_form.heading(f"{literal(name)} :gray[· {figures.count(len(rows), 'case')}]"):
        content = suites.to_file(row.line for row in rows)
        st.download_button("Download", content, file_name, "application/jsonl", icon=":material/download:")
        with st.popover("Remove"):
            names = {row.key: plain(row.line["name"]) for row in rows}
            doomed = st.multiselect("Cases", list(names), format_func=names.__getitem__, placeholder="All of them")
            if st.button(f"Remove {figures.count(len(doomed or names), 'case')}", type="primary"):
                replays.remove_from_suite(db, project(), name, doomed or list(names))
                links.go("replays", suite=name if 0 < len(doomed) < len(names) else None)
    cases = suites.saved_cases(library(), project(), name)
    left, right = st.columns(2, gap="large")
    with left.container(gap="xsmall"):
        edits = run_across.choose_edits(None, "No edit: the test as saved")
        _history(name)
        st.caption("In CI, from the downloaded file. Add `--tools FILE` to test your current definitions.")
        st.code(plain(_command(file_name)), None, wrap_lines=True)
    with right.container(gap="xsmall"):
        run_across.launch(Design("test", edits), name, cases, lambda: cases)
    markup.table(["Case", "Last message", "Wanted"], map(_case_line, cases[markup.page_of(len(cases), "suite_cases")]))


def _command(file_name: str) -> str:
    options = without(asdict(endpoints.chosen()), "timeout")
    given = [word for name, value in options.items() if value for word in (f"--{name.replace('_', '-')}", value)]
    return f"{shlex.join(['studio', 'test', f'./{file_name}', *given])} --min-accuracy 0.9 --junit junit.xml --yes"


def _case_line(case: Case) -> list[object]:
    [run] = runs_of(None, [case])
    last = next((text for m in reversed(run.messages) for text in (m.text, *(r.text for r in m.results)) if text), "")
    name = markup.link(case.name, "debugger", t=case.transcript_id) if case.transcript_id else case.name
    return [name, markup.text(last, "quiet"), str(case.expect)]


def _history(name: str) -> None:
    rows = replays.experiments(library().db, project(), _CHARTED_RUNS, kind="test", label=name)
    runs = [(row, experiments.headline(library(), row)) for row in reversed(rows)]
    points = [
        {"Version": row.version, "Accuracy": met / answered, "Low": line["interval"][0], "High": line["interval"][1]}
        | {"Met": f"{met} of {answered}", "When": markup.when(row.created_at)}
        for row, line in runs
        for met, answered in line["arms"].values()
        if answered and line["state"] == "done"
    ]
    if not points:
        st.caption("It has not run yet. Send scores it, and later runs are charted by version.")
        return
    if len(points) > 1:
        _chart(points)
    markup.table(
        ["Run", "Version", "Right", "Invalid arguments"],
        (
            [
                markup.link(markup.when(row.created_at), "replays", id=row.id),
                row.version,
                run_results.outcome(line),
                run_results.invalid_rate(line["invalid_rate"]),
            ]
            for row, line in reversed(runs[-5:])
        ),
    )


def _chart(points: list[JsonObject]) -> None:
    import altair as alt  # slow to load
    import pandas as pd

    base = alt.Chart(pd.DataFrame(points)).encode(
        x=alt.X("Version:N", sort=None, axis=alt.Axis(labelAngle=0), title="Version of the tools, prompt and model"),
        tooltip=["Version", "When", "Met"],
    )
    scale, axis = alt.Scale(domain=[0, 1]), alt.Axis(format="%", tickCount=5)
    dots = base.mark_circle(size=80, opacity=1, color=palette.ACCENT).encode(
        y=alt.Y("Accuracy:Q", scale=scale, axis=axis, title="Accuracy, with 95% interval")
    )
    st.altair_chart(dots + base.mark_rule(color=palette.ACCENT).encode(y="Low:Q", y2="High:Q"), height=230)
