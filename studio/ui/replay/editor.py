"""Edit what a decision saw, with the replay beside it."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from storage.model import Decision, JsonObject, StudioError
from studio.library import Opened
from studio.providers.endpoints import Endpoint
from studio.replay.edits import editing
from studio.replay.experiments.design import Proposal
from studio.replay.planning.plan import preview
from studio.ui import links
from studio.ui.replay import editor_context, editor_sets, endpoints, run_panel
from studio.ui.replay.editor_state import Desk, draft_of, indented, show_findings, token_change
from studio.ui.replay.editor_tools import tools_tab
from studio.ui.text import literal, plain

_STYLE = Path(__file__).with_name("editor.css")
_SHOWN_FINDINGS = 2
_SHOWN_REQUEST_CHARS = 200_000


def editor(opened: Opened, decision: Decision, focus_tool: str | None = None) -> None:
    st.html(_STYLE)
    desk = Desk(opened, decision, draft_of(opened.row.id))
    left, right = (column.container(gap="xsmall") for column in st.columns(2, gap="medium"))
    with right:
        proposal = run_panel.form(desk)
    with left:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            _stepper(desk)
            st.space("stretch")
            editor_sets.menus(desk)
        show_findings(desk.found[:_SHOWN_FINDINGS], "decision")
        _summary(desk, proposal)
        draw: dict[str, Callable[[], None]] = {
            "Tools": lambda: tools_tab(desk, focus_tool),
            "System prompt": lambda: editor_context.system_tab(desk),
            "Messages": lambda: editor_context.messages_tab(desk),
            "Model": lambda: editor_context.model_tab(desk),
            "Hard cases": lambda: editor_context.cases_tab(desk),
            "Request": lambda: _request_tab(desk, proposal),
        }
        for tab, contents in zip(st.tabs(list(draw), key="editor_tab", on_change="rerun"), draw.values(), strict=True):
            if tab.open:
                with tab, st.container(gap="xsmall"):
                    contents()
    with right:
        if proposal:
            run_panel.send(desk, proposal)
        run_panel.answers(desk)


def _requests(desk: Desk, proposal: Proposal | None) -> tuple[Endpoint, dict[str, JsonObject]]:
    """By arm, the edited one first. They can be read even while they cannot be sent."""
    if proposal:
        [planned] = proposal.cases
        return planned.plan.endpoint, {arm: planned.request(arm) for arm in reversed(proposal.design.arms)}
    if desk.draft.fault:
        raise StudioError(desk.draft.fault)
    plan = preview(desk.opened.run, desk.decision, desk.edits, endpoints.chosen())
    return plan.endpoint, ({"edited": plan.edited} if plan.edited else {}) | {"control": plan.control}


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


def _summary(desk: Desk, proposal: Proposal | None) -> None:
    offered = desk.opened.run.setup(desk.decision).by_name
    said = editing.summary(desk.edits, offered)
    line = " ".join(f":blue-badge[{literal(words)}]" for words in said) or ":gray[No edits yet.]"
    if proposal:
        sizes = proposal.cases[0].sizes
        line += f" :gray[Input: {token_change(sizes['control'], sizes['edited'])}.]".replace("~", r"\~")
    if idle := len(editing.summary(desk.draft.edits, offered)) - len(said):
        line += f" :gray[{idle} more for what this decision did not see.]"
    st.markdown(line)


def _request_tab(desk: Desk, proposal: Proposal | None) -> None:
    try:
        endpoint, requests = _requests(desk, proposal)
    except StudioError as error:
        st.error(literal(str(error)), icon=":material/error:")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        arms = list(requests)
        arm = st.segmented_control(
            "Arm", arms, default=arms[0], format_func=str.capitalize, required=True, label_visibility="collapsed"
        )
        text = plain(indented(requests[arm]))
        st.caption(f"POST {literal(endpoint.destination)}", width="stretch")
        st.download_button("Download", text, "request.json", "application/json", icon=":material/download:")
    if len(text) > _SHOWN_REQUEST_CHARS:
        st.info(f"At {len(text):,} characters it is too long to show here. Download it.")
    else:
        st.code(text, "json" if len(text) < 40_000 else None, wrap_lines=True, height=520)
