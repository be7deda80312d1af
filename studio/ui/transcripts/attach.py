"""Attaching tools, a prompt or a model, after saying which transcripts would change."""

from functools import partial

import streamlit as st

from importers.files import from_bytes
from importers.reading import read_tools
from storage.model import StudioError, Supplied
from studio.analysis.lint.wording import listed
from studio.intake.worker import helper_for_stored
from studio.library import attaching
from studio.text import figures
from studio.ui import notices
from studio.ui.session import library
from studio.ui.text import literal

_NAMED = 4
_SHOWN, _CONFIRMED = "attach_shown", "attach_confirmed"


def supplied_fields(key: str) -> Supplied:
    """Raises if a file is not what it should be."""
    tools = st.file_uploader("Tool definitions (OpenAI, Anthropic or MCP)", key=f"{key}_tools")
    specs = read_tools(from_bytes(tools.name, tools.getvalue())) if tools else ()
    if specs:
        st.caption(f"Found {figures.count(len(specs), 'tool')}.")
    system = st.text_area("System prompt", key=f"{key}_system", height=80)
    model = st.text_input("Model name, for prices", key=f"{key}_model", placeholder="gpt-4o")
    return Supplied(specs, system if system.strip() else None, model.strip() or None)


@st.dialog("Attach what the logs lack")
def dialog(transcript_ids: list[str]) -> None:
    st.caption("It is marked as supplied, and never replaces what a log recorded.")
    try:
        supplied = supplied_fields("attach")
    except StudioError as error:
        st.error(literal(str(error)))
        return
    anew = st.checkbox("Take off what was attached before")
    if _button(transcript_ids, supplied, anew=anew):
        st.rerun()


@st.dialog("Attach these tools?")
def offer_tools(transcript_ids: list[str], tools: Supplied, *, ends_report: bool) -> None:
    """With `ends_report`, the import's report has nothing more to say once they are attached."""
    st.write(literal(listed([tool.name for tool in tools.tools], _NAMED)))
    if _button(transcript_ids, tools, anew=False):
        if ends_report:
            st.session_state.pop("import_job", None)
        st.rerun()


def _button(transcript_ids: list[str], supplied: Supplied, *, anew: bool) -> bool:
    """Says whom it will touch, and returns whether it has.

    Replacing anything, or giving an agent another's tools, takes a tick.
    """
    if supplied == Supplied() and not anew:
        st.button("Attach", type="primary", disabled=True)
        return False
    targets = _targets(transcript_ids, supplied, anew=anew)
    if unchanged := len(transcript_ids) - len(targets):
        st.caption(f"Nothing changes for {_count(unchanged)}: the log has its own, or this is attached already.")
    left_out = set[str]()
    if replaced := [target for target in targets if target.replaces]:
        label = f"Also replace {literal(attaching.replacement(replaced))}"
        left_out |= set() if st.checkbox(label) else {target.id for target in replaced}
    if foreign := [target for target in targets if not target.fits and target.id not in left_out]:
        label = f"Also attach to {literal(attaching.misfit(foreign))}"
        left_out |= set() if st.checkbox(label) else {target.id for target in foreign}
    chosen = [target for target in targets if target.id not in left_out]
    if chosen:
        st.write(f"This changes {_count(len(chosen))} from {literal(attaching.files(chosen))}.")
    label = f"Attach to {_count(len(chosen))}" if supplied != Supplied() else f"Take it off {_count(len(chosen))}"
    if pressed := st.button(label, key=_CONFIRMED, type="primary", disabled=not chosen):
        ids = [target.id for target in chosen]
        with st.spinner("Analysing again…"), helper_for_stored(library(), ids, in_server=True) as helper:
            attached = attaching.attach(library(), chosen, helper)
        _report([target for target in chosen if target.id in attached], len(chosen) - len(attached))
    return pressed


def _report(changed: list[attaching.Target], passed_over: int) -> None:
    rest = attaching.passed_over(passed_over) if passed_over else ""
    if changed:
        undo = partial(attaching.undo, library(), changed)
        notices.tell(f"Changed what is attached to {_count(len(changed))}. {rest}".strip(), undo)
    else:
        notices.refuse(rest)


def _targets(transcript_ids: list[str], supplied: Supplied, *, anew: bool) -> list[attaching.Target]:
    """A press of the button confirms those that the user saw, so they are not worked out again."""
    asked = (transcript_ids, supplied, anew)
    shown_for, targets = st.session_state.get(_SHOWN, (None, list[attaching.Target]()))
    if not (st.session_state.get(_CONFIRMED) and shown_for == asked):
        with st.spinner("Looking at the transcripts…"):
            targets = attaching.targets(library(), transcript_ids, supplied, anew=anew)
        st.session_state[_SHOWN] = (asked, targets)
    return list(targets)


def _count(transcripts: int) -> str:
    return figures.count(transcripts, "transcript")
