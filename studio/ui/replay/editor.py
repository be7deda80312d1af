"""Edit what a decision saw, with the replay beside it."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from storage.model import Decision, StudioError
from studio.library import Opened
from studio.replay import editing
from studio.replay.calls import input_tokens
from studio.replay.edits import Edits
from studio.replay.plan import Plan, fitted, preview
from studio.ui import links
from studio.ui.replay import editor_context, editor_sets, endpoints
from studio.ui.replay.editor_state import Desk, draft_of, indented, show_findings, token_change
from studio.ui.replay.editor_tools import tools_tab
from studio.ui.replay.run_answers import recorded_only
from studio.ui.replay.run_panel import run_panel
from studio.ui.session import library
from studio.ui.text import literal, plain

_STYLE = Path(__file__).with_name("editor.css")
_SHOWN_FINDINGS = 2
_SHOWN_REQUEST_CHARS = 200_000


def editor(opened: Opened, decision: Decision, focus_tool: str | None = None) -> None:
    st.html(_STYLE)
    desk = Desk(opened, decision, draft_of(opened))
    edits = fitted(desk.draft.edits, opened.run, decision)
    planned, fault = _previewed(desk, edits)
    left, right = st.columns([11, 10], gap="medium")
    with left.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            _stepper(desk)
            st.space("stretch")
            editor_sets.menus(desk)
        show_findings(editing.findings_at(library().findings(opened), decision)[:_SHOWN_FINDINGS], "decision")
        _summary(desk, edits, planned)
        draw: dict[str, Callable[[], None]] = {
            "Tools": lambda: tools_tab(desk, focus_tool),
            "System prompt": lambda: editor_context.system_tab(desk),
            "Messages": lambda: editor_context.messages_tab(desk),
            "Model": lambda: editor_context.model_tab(desk),
            "Hard cases": lambda: editor_context.cases_tab(desk),
            "Request": lambda: _request_tab(planned, fault),
        }
        for tab, contents in zip(st.tabs(list(draw), key="editor_tab", on_change="rerun"), draw.values(), strict=True):
            if tab.open:
                with tab, st.container(gap="xsmall"):
                    contents()
    with right:
        if desk.draft.unreadable:
            st.warning(literal(fault), icon=":material/edit_off:")
            recorded_only(opened.run, decision)
        else:
            run_panel(opened, decision, edits)


def _previewed(desk: Desk, edits: Edits) -> tuple[Plan | None, str]:
    if desk.draft.unreadable:
        return None, f"Correct the JSON in {' and '.join(desk.draft.unreadable)} to replay."
    try:
        return preview(desk.opened.run, desk.decision, edits, endpoints.chosen(desk.decision.api)), ""
    except StudioError as error:
        return None, str(error)


def _stepper(desk: Desk) -> None:
    run = desk.opened.run
    calls, at = run.transcript.decisions, run.positions[desk.decision]
    for offset, icon, tip in ((-1, "chevron_left", "Previous decision"), (1, "chevron_right", "Next decision")):
        there = 0 <= at + offset < len(calls)
        if st.button(tip, key=f"editor_{icon}", icon=f":material/{icon}:", help=tip, disabled=not there):
            links.go("debugger", t=desk.opened.row.id, step=calls[at + offset].step, view="edit")
    number = desk.decision.number
    name = f"Decision {number} of {len(run.decisions)}" if number else f"Failed call {desk.decision.step}"
    st.markdown(f"**{name}** :gray[· {run.fidelity(desk.decision)}]", width="content")


def _summary(desk: Desk, edits: Edits, planned: Plan | None) -> None:
    offered = set(desk.opened.run.setup(desk.decision).by_name)
    said = editing.summary(edits, offered)
    line = " ".join(f":blue-badge[{literal(words)}]" for words in said) or ":gray[No edits yet.]"
    if planned:
        sizes = [input_tokens(planned.api, r) for r in (planned.control, planned.edited or planned.control)]
        line += f" :gray[Input: {token_change(*sizes)}.]".replace("~", r"\~")
    if idle := len(editing.summary(desk.draft.edits, offered)) - len(said):
        line += f" :gray[{idle} more for what this decision did not see.]"
    st.markdown(line)


def _request_tab(planned: Plan | None, fault: str) -> None:
    if not planned:
        st.error(literal(fault), icon=":material/error:")
        return
    arms = {"Edited": planned.edited, "Control": planned.control} if planned.edited else {"Unedited": planned.control}
    with st.container(horizontal=True, vertical_alignment="center"):
        arm = st.segmented_control(
            "Arm", list(arms), default=next(iter(arms)), required=True, label_visibility="collapsed"
        )
        text = plain(indented(arms[arm]))
        st.caption(f"POST {literal(planned.endpoint.destination)}", width="stretch")
        st.download_button("Download", text, "request.json", "application/json", icon=":material/download:")
    if len(text) > _SHOWN_REQUEST_CHARS:
        st.info(f"At {len(text):,} characters it is too long to show here. Download it.")
    else:
        st.code(text, "json" if len(text) < 40_000 else None, wrap_lines=True, height=520)
