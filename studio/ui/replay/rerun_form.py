"""Below Send: run the user's own agent again, on one transcript or many, or find the decision that lost a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from storage import replays
from storage.model import Decision, StudioError
from studio.jobs.budget import MAX_SAMPLES, Spend
from studio.library import Opened
from studio.providers import local_model
from studio.replay import example
from studio.replay.edits.model import Edits
from studio.replay.playback.cases import Case
from studio.replay.rerun import agent, proposal, reruns
from studio.replay.rerun.agent import Agent
from studio.replay.rerun.bisecting import BATCH, most_samples
from studio.replay.rerun.proposal import Proposal
from studio.replay.rerun.records import RerunDesign
from studio.text import figures
from studio.ui import links
from studio.ui.replay import agent_settings, local_model_setup, run_form, run_results
from studio.ui.replay.editor_state import EditorState
from studio.ui.session import library, project
from studio.ui.text import literal

_FORM_WIDTH = 520


def buttons(state: EditorState) -> None:
    is_example = state.opened.row.id == example.recorded_run(library(), project())
    forms = {
        "Rerun the example agent" if is_example else "Rerun my agent": ("terminal", partial(_rerun, state)),
        "Find the decision that lost the run": ("troubleshoot", partial(_bisect, state)),
    }
    _popovers(example.agent() if is_example else agent.saved(library().db, project()), forms)


def button_across(edits: Edits, cases: Callable[[], list[Case]]) -> None:
    forms = {"Rerun my agent on these": ("terminal", partial(_rerun_across, edits, cases))}
    _popovers(agent.saved(library().db, project()), forms)


def _popovers(saved: Agent | None, forms: Mapping[str, tuple[str, Callable[[Agent], None]]]) -> None:
    """`forms` gives each label its icon and its contents."""
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if saved is None:
            label = "Prove it on your own agent"
            links.link(label, "settings", icon=":material/terminal:", section=agent_settings.SECTION)
            return
        # The keys change once something is started, which closes the form and leaves a second click no button.
        newest = [each.id for each in replays.experiments(library().db, project(), 1)]
        for label, (icon, form) in forms.items():
            popover = st.popover(label, icon=f":material/{icon}:", key=f"{icon} {newest}", on_change="rerun")
            if popover.open:
                with popover, st.container(width=_FORM_WIDTH):
                    _draw(form, saved)


def _draw(form: Callable[[Agent], None], saved: Agent) -> None:
    if saved.uses_local_model and not local_model.path().exists():
        local_model_setup.offer("rerun")
        return
    try:
        form(saved)
    except StudioError as error:
        st.info(literal(str(error)))


def _limits(kind: str, label: str, samples: int | None) -> tuple[int | None, float, Spend]:
    with st.container(horizontal=True, wrap=False):
        samples = st.number_input(
            label, 1, MAX_SAMPLES, samples, placeholder="Until the verdict is clear", key=f"{kind}_samples"
        )
        usual = int(RerunDesign.max_seconds)
        seconds = st.number_input("Time limit for one, in seconds", 1, 86_400, usual, 60, key=f"{kind}_seconds")
    with st.container(horizontal=True, wrap=False):
        return samples, float(seconds), run_form.cap_fields(kind)


def _rerun(state: EditorState, saved: Agent) -> None:
    if state.draft.fault:
        raise StudioError(state.draft.fault)
    if started := _start(_propose(state.edits, [(state.opened, state.decision)], saved)):
        st.session_state[run_results.WANTED_REPLAY] = started
        st.rerun()


def _rerun_across(edits: Edits, cases: Callable[[], list[Case]], saved: Agent) -> None:
    transcripts = [*library().each(dict.fromkeys(case.transcript_id or "" for case in cases()))]
    st.caption(f"Reruns {figures.count(len(transcripts), 'transcript')} from the start. Your agent gives the outcome.")
    if started := _start(_propose(edits, [(each, each.run.decisions[0]) for each in transcripts], saved)):
        links.go("replays", id=started)


def _propose(edits: Edits, forks: Sequence[tuple[Opened, Decision]], saved: Agent) -> Proposal:
    usual = RerunDesign("rerun", edits, agent=saved).sampled_on(len(forks), None)
    samples, seconds, cap = _limits("rerun", "Samples of each arm", None if usual.stops_early else usual.samples)
    design = replace(usual, max_seconds=seconds).sampled_on(len(forks), samples)
    return proposal.rerun(library(), design, forks, cap)


def _bisect(state: EditorState, saved: Agent) -> None:
    st.caption("Reruns your agent from several decisions, with no edits, to see where its pass rate collapses.")
    batch, seconds, cap = _limits("bisect", "Samples from one decision at a time", BATCH)
    batch = batch or BATCH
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
    kind, terms = proposed.design.kind, (proposed.fingerprint, proposed.sentence, earlier and earlier.row.id)
    is_altered = run_form.changed_since_shown(f"{kind}_shown", terms)
    if not st.button(action, f"{kind}_run", type="primary", icon=":material/play_arrow:", disabled=running):
        return None
    if is_altered:
        st.warning(f"Nothing was run, because the above has just changed. Check it, and press {action}.")
        return None
    rerun_id = reruns.submit(library(), proposed)
    reruns.start(library(), rerun_id, proposed.cap)
    return rerun_id
