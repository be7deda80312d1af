"""Beside the editor: say what is wanted, send, and see the recorded answer next to the new ones."""

import streamlit as st

from storage import replays
from storage.model import StudioError
from studio.replay.edits import editing
from studio.replay.edits.model import Edits
from studio.replay.experiments.design import Design
from studio.replay.experiments.proposals import Proposal, propose
from studio.replay.playback.cases import Case
from studio.replay.rerun import reruns
from studio.replay.rerun.results import Rerun
from studio.ui import links, markup
from studio.ui.replay import outcome_form, rerun_results, run_answers, run_form, run_results
from studio.ui.replay.editor_state import EditorState
from studio.ui.session import library, project
from studio.ui.text import literal


def form(state: EditorState) -> Proposal | None:
    """Says why, where there is nothing to send."""
    run, decision, edits = state.opened.run, state.decision, state.edits
    offered = run.setup(decision).tools
    taken = run.setup(decision).by_name  # a recorded name means the recorded tool, whatever the edit calls so
    tools = [old if tool.name in taken else tool.name for old, tool in editing.edited_tools(offered, edits).items()]
    hosted = any(tool.kind == "provider" for tool in offered) or "mcp_servers" in decision.request
    expect, fault = None, state.draft.fault
    with st.container(gap="xsmall"):
        try:
            expect = outcome_form.wanted_outcome(
                state.fields, tools, "None: just the answers, with no verdict", [f.rule for f in state.found]
            )
        except StudioError as incomplete:
            fault = fault or str(incomplete)
    usual = Design("replay", edits).sampled(None if state.draft.form.get("outcome") else 1)
    design, cap = run_form.how(state.fields, usual, run.model(decision), state.opened.row.id if hosted else "")
    if not fault:
        settings = library().analyst(project()).settings
        try:
            return propose(library(), design, [Case.of(state.opened, decision, expect)], settings, cap)
        except StudioError as error:
            fault = str(error)
    st.info(literal(fault))
    return None


def send(state: EditorState, proposal: Proposal) -> None:
    case = proposal.cases[0].case
    if sent := run_form.send(proposal, case.name, state.draft.changes_elsewhere):
        st.session_state[run_results.WANTED_REPLAY] = sent
        st.rerun()
    # A repeat is only a finding once it has been repeated.
    rule = case.expect.no_finding if case.expect and proposal.warnings else None
    last = max((max(found.decisions) for found in state.found if found.rule == rule), default=0)
    if last > (state.decision.number or 0) and st.button(f"Go to decision {last}, where it shows"):
        links.go("debugger", t=case.transcript_id, step=f"d{last}", view="edit", tool=st.query_params.get("tool"))


def answers(state: EditorState) -> None:
    saved = replays.of_decision(library().db, state.opened.row.id, state.decision.step, "replay", "rerun")
    rows = {row.id: row for row in saved}
    if not rows:
        run_answers.recorded_only(state.opened.run, state.decision)
        return

    def name(experiment_id: str) -> str:
        row, number = rows[experiment_id], len(rows) - list(rows).index(experiment_id)
        return f"{row.kind.capitalize()} {number} · {markup.when(row.created_at)}"

    ids, wanted = list(rows), st.session_state.get(run_results.WANTED_REPLAY)
    first = wanted if wanted in rows else ids[0]
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        # A new key and not a new value, which a message already on its way from the browser would undo.
        shown = st.selectbox("Replay", ids, ids.index(first), name, f"shown_{first}", label_visibility="collapsed")
        links.link("Full page", "replays", icon=":material/open_in_full:", id=shown)
    experiment = reruns.load_any(library(), shown)
    # The editor marks which tools were offered, and an edits file need not.
    if (sent := experiment.design.edits).as_rewrites() != state.edits.as_rewrites():
        _other_edits(state, sent)
    if isinstance(experiment, Rerun):
        rerun_results.results(experiment)
    else:
        run_results.results(experiment)


def _other_edits(state: EditorState, sent: Edits) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f":orange[Sent with other edits than the editor has:] {literal(editing.in_words(sent))}.")
        if sent:
            st.button("Load them", type="tertiary", on_click=state.draft.load, args=(sent,))
