"""Beside the editor: say what is wanted, send, and see the recorded answer next to the new ones."""

import streamlit as st

from storage import replays
from storage.model import StudioError
from studio.replay.edits import editing
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments
from studio.replay.experiments.design import EXPERIMENT_SAMPLES, Case, Design, Proposal, propose
from studio.ui import links, markup
from studio.ui.replay import run_answers, run_form, run_results
from studio.ui.replay.editor_state import Desk
from studio.ui.session import library, project
from studio.ui.text import literal


def form(desk: Desk) -> Proposal | None:
    """Says why, where there is nothing to send."""
    run, decision, edits = desk.opened.run, desk.decision, desk.edits
    offered = run.setup(decision).tools
    taken = run.setup(decision).by_name  # a recorded name means the recorded tool, whatever the edit calls so
    tools = [old if tool.name in taken else tool.name for old, tool in editing.edited_tools(offered, edits).items()]
    hosted = any(tool.kind == "provider" for tool in offered) or "mcp_servers" in decision.request
    expect, fault = None, desk.draft.fault
    with st.container(gap="xsmall"):
        try:
            expect = run_form.wanted_outcome(
                "run", tools, "None: just the answers, with no verdict", [f.rule for f in desk.found]
            )
        except StudioError as incomplete:
            fault = fault or str(incomplete)
    usual = Design("replay", edits, samples=EXPERIMENT_SAMPLES if st.session_state["run_kind"] else 1)
    design, cap = run_form.how(usual, run.model(decision), desk.opened.row.id if hosted else "")
    if not fault:
        settings = library().analyst(project()).settings
        try:
            return propose(library(), design, [Case.of(desk.opened, decision, expect)], settings, cap)
        except StudioError as error:
            fault = str(error)
    st.info(literal(fault))
    return None


def send(desk: Desk, proposal: Proposal) -> None:
    case = proposal.cases[0].case
    if sent := run_form.send(proposal, case.name):
        st.session_state[run_results.WANTED_REPLAY] = sent
        st.rerun()
    # A repeat is only a finding once it has been repeated.
    rule = case.expect.subject if case.expect and proposal.warnings else None
    last = max((max(found.decisions) for found in desk.found if found.rule == rule), default=0)
    if last > (desk.decision.number or 0) and st.button(f"Go to decision {last}, where it shows"):
        links.go("debugger", t=case.transcript_id, step=f"d{last}", view="edit", tool=st.query_params.get("tool"))


def answers(desk: Desk) -> None:
    rows = {row.id: row for row in replays.of_decision(library().db, desk.opened.row.id, desk.decision.step, "replay")}
    if not rows:
        run_answers.recorded_only(desk.opened.run, desk.decision)
        return

    def name(experiment_id: str) -> str:
        return f"Replay {len(rows) - list(rows).index(experiment_id)} · {markup.when(rows[experiment_id].created_at)}"

    ids, wanted = list(rows), st.session_state.get(run_results.WANTED_REPLAY)
    first = wanted if wanted in rows else ids[0]
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        # A new key and not a new value, which a message already on its way from the browser would undo.
        shown = st.selectbox("Replay", ids, ids.index(first), name, f"shown_{first}", label_visibility="collapsed")
        links.link("Full page", "replays", icon=":material/open_in_full:", id=shown)
    experiment = experiments.load(library(), shown)
    if (sent := experiment.design.edits) != desk.edits:
        _other_edits(desk, sent)
    run_results.results(experiment)


def _other_edits(desk: Desk, sent: Edits) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f":orange[Sent with other edits than the editor has:] {literal(editing.in_words(sent))}.")
        if sent:
            st.button("Load them", type="tertiary", on_click=desk.draft.load, args=(sent,))
