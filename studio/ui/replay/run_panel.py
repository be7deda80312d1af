"""Beside the editor: say what is wanted, send, and see the recorded answer next to the new ones."""

import streamlit as st

from storage import replays
from storage.model import Decision, StudioError
from studio.library import Opened
from studio.replay import editing, experiments
from studio.replay.budget import Spend
from studio.replay.design import (
    EXPERIMENT_SAMPLES,
    MAX_SECONDS,
    MAX_STEPS,
    Case,
    Design,
    OnMiss,
    Proposal,
    propose,
)
from studio.replay.edits import Edits
from studio.ui import links, markup
from studio.ui.replay import endpoints, run_answers, run_form, run_results
from studio.ui.replay.editor_state import draft_of
from studio.ui.session import library, project
from studio.ui.text import literal

_ON_MISS: dict[OnMiss, str] = {
    "ask": "Stop and ask me",
    "stop": "End the sample there",
    "simulate": "Have the model simulate the result",
    "live": "Call the live tool; ask before a write",
}


def run_panel(opened: Opened, decision: Decision, edits: Edits) -> None:
    place = f"{opened.row.id}_{decision.step}"
    with st.container(gap="xsmall"):
        try:
            proposal, cap = _form(opened, decision, edits)
        except StudioError as error:
            proposal = None
            st.info(literal(str(error)))
        if proposal and (sent := run_form.send("run", proposal, proposal.cases[0].case.name, cap)):
            st.session_state[f"shown_{place}"] = sent
            st.rerun()
        if proposal and edits and not proposal.cases[0].case.expect:
            st.markdown(":blue[To learn whether the edit helps, choose a wanted outcome above.]")
    rows = {row.id: row for row in replays.of_decision(library().db, opened.row.id, decision.step, "replay")}
    if not rows:
        run_answers.recorded_only(opened.run, decision)
        return

    def name(experiment_id: str) -> str:
        return f"Replay {len(rows) - list(rows).index(experiment_id)} · {markup.when(rows[experiment_id].created_at)}"

    with st.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            shown = st.selectbox(
                "Replay", list(rows), format_func=name, key=f"shown_{place}", label_visibility="collapsed"
            )
            experiment = experiments.load(library(), shown)
            links.link("Full page", "replays", icon=":material/open_in_full:", id=shown)
        if experiment.design.edits != edits:
            said = ", ".join(editing.summary(experiment.design.edits, set(opened.run.setup(decision).by_name)))
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f":orange[Sent with other edits than the editor has:] {literal(said or 'none')}.")
                if said:
                    st.button(
                        "Load them", type="tertiary", on_click=draft_of(opened).load, args=(experiment.design.edits,)
                    )
        run_results.results(experiment)


def _form(opened: Opened, decision: Decision, edits: Edits) -> tuple[Proposal, Spend]:
    run, offered = opened.run, opened.run.setup(decision).tools
    endpoint = endpoints.picker("run", decision.api, run.model(decision))
    tools = [tool.name for tool in editing.edited_tools(offered, edits).values()]
    rules = [finding.rule for finding in editing.findings_at(library().findings(opened), decision)]
    expect = run_form.wanted_outcome("run", tools, "None: just show the answers", rules)
    with st.container(horizontal=True, wrap=False, vertical_alignment="bottom"):
        samples = run_form.samples_field(EXPERIMENT_SAMPLES if expect else 1, "run")
        steps = st.number_input(
            "Steps",
            1,
            MAX_STEPS,
            key="run_steps",
            help="Above 1, calls are answered from the recording and the model goes on.",
        )
        with st.popover("Limits"):
            cap = run_form.cap_fields("run")
            seconds = st.number_input("Model time in one sample, in seconds", 1.0, None, MAX_SECONDS, 60.0, "%.0f")
            on_miss = st.selectbox("When the recording has no result", list(_ON_MISS), format_func=_ON_MISS.__getitem__)
            hosted = any(tool.kind == "provider" for tool in offered) or "mcp_servers" in decision.request
            keep = hosted and st.checkbox(
                "Keep the tools that the provider runs. They can act on the world.",
                key=f"run_provider_tools_{opened.row.id}",
            )
    design = Design("replay", edits, endpoint, samples, steps, seconds, on_miss, keep)
    return propose(library(), design, [Case.of(opened, decision, expect)], library().analyst(project()).settings), cap
