"""Edit what a decision saw, with the replay beside it."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from storage.model import Decision, JsonObject, StudioError
from studio.library import Opened
from studio.replay.edits import editing
from studio.replay.experiments.proposals import Proposal
from studio.replay.planning.plan import Plan, preview
from studio.ui import links
from studio.ui.replay import editor_context, editor_sets, endpoints, rerun_form, run_panel
from studio.ui.replay.editor_state import EditorState, draft_of, indented, show_findings, token_change
from studio.ui.replay.editor_tools import tools_tab
from studio.ui.text import literal, plain

_STYLE = Path(__file__).with_name("editor.css")
_SHOWN_FINDINGS = 2
_SHOWN_REQUEST_CHARS = 200_000


def editor(opened: Opened, decision: Decision, focus_tool: str | None = None) -> None:
    st.html(_STYLE)
    state = EditorState(opened, decision, draft_of(opened.row.id))
    editor_sets.load_named_in_address(state)
    left, right = (column.container(gap="xsmall") for column in st.columns(2, gap="medium"))
    with right:
        proposal = run_panel.form(state)
    with left:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            _stepper(state)
            st.space("stretch")
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", width="content"):
                editor_sets.menus(state)
        show_findings(state.found[:_SHOWN_FINDINGS], "decision")
        _summary(state, proposal)
        draw: dict[str, Callable[[], None]] = {
            "Tools": lambda: tools_tab(state, focus_tool),
            "System prompt": lambda: editor_context.system_tab(state),
            "Messages": lambda: editor_context.messages_tab(state),
            "Model": lambda: editor_context.model_tab(state),
            "Hard cases": lambda: editor_context.cases_tab(state),
            "Request": lambda: _request_tab(state, proposal),
        }
        for tab, contents in zip(st.tabs(list(draw), key="editor_tab", on_change="rerun"), draw.values(), strict=True):
            if tab.open:
                with tab, st.container(gap="xsmall"):
                    contents()
    with right:
        if proposal:
            run_panel.send(state, proposal)
        rerun_form.buttons(state)
        run_panel.answers(state)


def _requests(state: EditorState, proposal: Proposal | None) -> tuple[Plan, dict[str, JsonObject]]:
    """By arm, the edited one first. They can be read even while they cannot be sent."""
    if proposal:
        [planned] = proposal.cases
        return planned.plan, {arm: planned.request(arm) for arm in reversed(proposal.design.arms)}
    if state.draft.fault:
        raise StudioError(state.draft.fault)
    plan = preview(state.opened.run, state.decision, state.edits, endpoints.chosen())
    return plan, ({"edited": plan.edited} if plan.edited else {}) | {"control": plan.control}


def _stepper(state: EditorState) -> None:
    run = state.opened.run
    calls, at = run.transcript.decisions, run.positions[state.decision]
    for offset, icon, tip in ((-1, "chevron_left", "Previous decision"), (1, "chevron_right", "Next decision")):
        there = 0 <= at + offset < len(calls)
        if st.button(tip, key=f"editor_{icon}", icon=f":material/{icon}:", help=tip, disabled=not there):
            links.go("debugger", t=state.opened.row.id, step=calls[at + offset].step, view="edit")
    number = state.decision.number
    name = f"Decision {number} of {len(run.decisions)}" if number else f"Failed call {state.decision.step}"
    st.markdown(f"**{name}** :gray[· {run.fidelity(state.decision)}]", width="content")


def _summary(state: EditorState, proposal: Proposal | None) -> None:
    offered = state.opened.run.setup(state.decision).by_name
    said = editing.summary(state.edits, offered)
    line = " ".join(f":blue-badge[{literal(words)}]" for words in said) or ":gray[No edits yet.]"
    if proposal:
        sizes = proposal.cases[0].sizes
        line += f" :gray[Input: {token_change(sizes['control'], sizes['edited'])}.]".replace("~", r"\~")
    if idle := len(editing.summary(state.draft.edits, offered)) - len(said):
        line += f" :gray[{idle} more for what this decision did not see.]"
    st.markdown(line)


def _request_tab(state: EditorState, proposal: Proposal | None) -> None:
    try:
        plan, requests = _requests(state, proposal)
    except StudioError as error:
        st.error(literal(str(error)), icon=":material/error:")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        arms = list(requests)
        arm = st.segmented_control(
            "Arm", arms, default=arms[0], format_func=str.capitalize, required=True, label_visibility="collapsed"
        )
        text = plain(indented(requests[arm]))
        st.caption(f"POST {literal(plan.endpoint.destination)}", width="stretch")
        st.download_button("Download", text, "request.json", "application/json", icon=":material/download:")
    if plan.headers:
        st.caption("  \n".join(literal(f"{name}: {value.replace(',', ', ')}") for name, value in plan.headers.items()))
    if len(text) > _SHOWN_REQUEST_CHARS:
        st.info(f"At {len(text):,} characters it is too long to show here. Download it.")
    else:
        st.code(text, "json" if len(text) < 40_000 else None, wrap_lines=True, height=520)
