"""Below Send: run the user's own agent from this decision, or find the decision that lost the run."""

from collections.abc import Callable

import streamlit as st

from storage import replays
from storage.model import StudioError, digest
from studio.jobs.budget import MAX_SAMPLES, Spend
from studio.replay.rerun import agent, proposal, reruns
from studio.replay.rerun.agent import Agent
from studio.replay.rerun.bisecting import BATCH, most_samples
from studio.replay.rerun.proposal import Proposal
from studio.replay.rerun.records import SAMPLES, RerunDesign
from studio.ui import links
from studio.ui.replay import agent_settings, run_form, run_results
from studio.ui.replay.editor_state import EditorState
from studio.ui.session import library, project
from studio.ui.text import literal

_FORM_WIDTH = 520


def buttons(state: EditorState) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if (saved := agent.saved(library().db, project())) is None:
            label = "Prove it on your own agent"
            links.link(label, "settings", icon=":material/terminal:", section=agent_settings.SECTION)
            return
        # The keys change once something is started, which closes the form and leaves a second click no button.
        newest = [each.id for each in replays.experiments(library().db, project(), 1)]
        forms: dict[str, tuple[str, Callable[[EditorState, Agent], None]]] = {
            "Rerun my agent": ("terminal", _rerun),
            "Find the decision that lost the run": ("troubleshoot", _bisect),
        }
        for label, (icon, form) in forms.items():
            popover = st.popover(label, icon=f":material/{icon}:", key=f"{icon} {newest}", on_change="rerun")
            if popover.open:
                with popover, st.container(width=_FORM_WIDTH):
                    try:
                        form(state, saved)
                    except StudioError as error:
                        st.info(literal(str(error)))


def _limits(kind: str, label: str, samples: int) -> tuple[int, float, Spend]:
    with st.container(horizontal=True, wrap=False):
        samples = st.number_input(label, 1, MAX_SAMPLES, samples, key=f"{kind}_samples")
        usual = int(RerunDesign.max_seconds)
        seconds = st.number_input("Time limit for one, in seconds", 1, 86_400, usual, 60, key=f"{kind}_seconds")
    with st.container(horizontal=True, wrap=False):
        return samples, float(seconds), run_form.cap_fields(kind)


def _rerun(state: EditorState, saved: Agent) -> None:
    if state.draft.fault:
        raise StudioError(state.draft.fault)
    samples, seconds, cap = _limits("rerun", "Samples of each arm", SAMPLES)
    design = RerunDesign("rerun", state.edits, samples=samples, max_seconds=seconds, agent=saved)
    proposed = proposal.rerun(library(), design, [(state.opened, state.decision)], cap)
    if started := _start(proposed):
        st.session_state[run_results.WANTED_REPLAY] = started
        st.rerun()


def _bisect(state: EditorState, saved: Agent) -> None:
    st.caption("Reruns your agent from several decisions, with no edits, to see where its pass rate collapses.")
    batch, seconds, cap = _limits("bisect", "Samples from one decision at a time", BATCH)
    design = RerunDesign("bisect", samples=batch, max_seconds=seconds, agent=saved, max_samples=most_samples(batch))
    if started := _start(proposal.bisect(library(), design, state.opened, cap)):
        links.go("replays", id=started)


def _start(proposed: Proposal) -> str | None:
    """Asks for consent, and returns the id once the user has given it."""
    st.markdown(literal(proposed.sentence))
    for warning in proposed.warnings:
        st.warning(literal(warning), icon=":material/warning:")
    earlier = reruns.latest(library(), proposed)
    running = bool(earlier and earlier.running)
    action = "Run" if not earlier or running else "Run the rest" if earlier.unsent else "Run again"
    # A button of its own for each set of terms, so that a click agrees only to what was on the screen.
    terms = digest(f"{proposed.fingerprint} {proposed.sentence} {earlier and earlier.row.id}")
    if not st.button(action, terms, type="primary", icon=":material/play_arrow:", disabled=running):
        return None
    rerun_id = reruns.submit(library(), proposed)
    reruns.start(library(), rerun_id, proposed.cap)
    return rerun_id
