"""Starting a question's job: how many runs, where to, consent, and progress.

Address: `send` (`trial` or `all`), while consent is being asked for.
"""

import streamlit as st

from storage import questions
from storage.listing import Filter
from storage.model import StudioError
from storage.tables.questions import QuestionRow
from studio.questions import job
from studio.questions.judge import MIN_WINDOW_TOKENS, WINDOW_TOKENS
from studio.questions.proposals import TRIAL_RUNS, Scope, propose
from studio.text.figures import count
from studio.ui import notices
from studio.ui.replay import endpoints, run_form
from studio.ui.session import library
from studio.ui.text import literal


def _open(size: str) -> None:
    st.query_params["send"] = size


def _close() -> None:
    st.query_params.pop("send", None)


def buttons(question: QuestionRow, runs: int, answered: int) -> None:
    """Draw it in a horizontal container. `answered` counts the runs whose answer is up to date."""
    if job.is_running(library(), question.id) or "send" in st.query_params or not runs:
        return
    trial_first = runs > TRIAL_RUNS and not answered
    if trial_first:
        label = f"Try it on {TRIAL_RUNS} runs"
        st.button(label, type="primary", icon=":material/science:", on_click=_open, args=["trial"])
    label = f"Ask about {count(runs - answered, 'run')}{' with no answer' * bool(answered)}"
    label = "Ask another model" if answered == runs else label
    is_next = not trial_first and answered < runs
    st.button(label, type="primary" if is_next else "secondary", on_click=_open, args=["all"])


def panel(question: QuestionRow, wanted: Filter) -> None:
    if job.is_running(library(), question.id):
        _progress(question.id)
    elif size := st.query_params.get("send"):
        with st.container(border=True, gap="small"):
            _consent(question, wanted, TRIAL_RUNS if size == "trial" else None)
    elif question.unfinished_since is not None:
        why = question.ending or "The studio stopped before it had finished. The answers that had come are kept."
        st.warning(literal(why), icon=":material/pause_circle:")
    elif question.ending:
        st.caption(literal(question.ending))


def _consent(question: QuestionRow, wanted: Filter, limit: int | None) -> None:
    with st.container(horizontal=True, wrap=False, vertical_alignment="bottom", gap="xsmall"):
        endpoint = endpoints.picker(None)
        with st.popover("Limits"):
            cap = run_form.cap_fields("ask")
            label = "The most of a run in one call, in tokens"
            window = st.number_input(label, MIN_WINDOW_TOKENS, 10**7, None, 1000, placeholder=f"{WINDOW_TOKENS:,}")
        st.button("Close", type="tertiary", on_click=_close)
    replacing, retrying = (
        st.session_state.get(f"ask_{option}_{question.id}", False) for option in ("replace", "retry")
    )
    scope = Scope(wanted, limit, replace_other_models=replacing, retry_interrupted=retrying)
    try:
        proposal = propose(library(), question, scope, endpoint, cap, window)
    except StudioError as error:
        st.info(literal(str(error)))
        return

    row = st.container(horizontal=True, wrap=False)
    with row.container(gap="xxsmall"):
        st.markdown(literal(proposal.sentence))
        if proposal.notes:
            st.caption("  \n".join(map(literal, proposal.notes)))
    if replacing or proposal.by_other_models:
        st.checkbox("Replace the answers that another model gave", key=f"ask_replace_{question.id}")
    if retrying or proposal.interrupted:
        st.checkbox("Pay again for the calls that were in flight", key=f"ask_retry_{question.id}")
    try:
        proposal.check_key()
    except StudioError as error:
        run_form.cannot_send(endpoint, error)
        return
    terms = (question.wording, question.attempt, proposal.sentence, proposal.notes, proposal.unsent)
    is_altered = run_form.changed_since_shown("ask_shown", terms)
    if not (proposal.unsent and row.button("Send", "ask_send", type="primary", icon=":material/play_arrow:")):
        return
    if is_altered:
        st.warning("Nothing was sent, because the above has just changed. Check it, and press Send.")
        return
    with notices.refusals():
        job.start(library(), proposal)
    _close()
    st.rerun()


@st.fragment(run_every=1)
def _progress(question_id: str) -> None:
    """Drawn only while a job runs, so an idle page does not poll."""
    if not job.is_running(library(), question_id):
        st.rerun()
    question = questions.get(library().db, question_id)
    share, words = job.progress(library(), question)
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        st.progress(share, literal(words + " · stopping once the calls in flight are saved" * question.stop_requested))
        st.button("Cancel", on_click=job.cancel, args=(library(), question), disabled=question.stop_requested)
