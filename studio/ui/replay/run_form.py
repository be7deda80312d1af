"""What every way of starting a job asks: the wanted outcome, where to send and how much, and consent."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from storage import replays
from storage.model import StudioError
from studio.jobs.budget import DEFAULT_CAP, MAX_COST, MAX_SAMPLES, MAX_STEPS, MAX_TOKENS, Spend
from studio.replay.edits.model import Edits, read_json
from studio.replay.experiments import experiments
from studio.replay.experiments.design import Design, OnMiss, Proposal
from studio.replay.experiments.expectations import Expectation, rule_ids
from studio.ui import links
from studio.ui.replay import endpoints
from studio.ui.session import library, project
from studio.ui.text import literal, plain

_OUTCOMES = {
    "finding": "No finding of this rule",
    "tool": "Calls this tool",
    "none": "Calls no tool",
    "arguments": "Arguments match",
    "rubric": "Rubric, judged by a model",
}
_ON_MISS: dict[OnMiss, str] = {
    "ask": "Stop and ask me",
    "stop": "End the sample there",
    "simulate": "Have the model simulate the result",
    "live": "Call the live tool; ask before a write",
}
_SAMPLES = "Answers to each request. An edit doubles them: the control, as recorded, is sent as often."
_STEPS = "Above 1, tool calls are answered from the recording and the model goes on."
_RUBRIC = "It asks which of the two orders is meant before cancelling."
_LISTED_CHANGES = 4


def heading(title: str) -> DeltaGenerator:
    """The first line of a page below Replays, to which its actions can be added. `title` is Markdown."""
    row = st.container(horizontal=True, vertical_alignment="center")
    with row:
        links.link("Replays", "replays", icon=":material/arrow_back:")
        st.subheader(title, anchor=False, width="stretch")
    return row


def wanted_outcome(
    key: str, tools: Sequence[str], without: str, rules: Sequence[str] = (), default: str = ""
) -> Expectation | None:
    """`without` says what stating none means. `rules` are offered first. Raises while the outcome is incomplete."""
    row, options = st.container(horizontal=True, wrap=False, gap="xsmall"), {"": without, **_OUTCOMES}
    first = list(options).index(default)
    kind = row.selectbox("Wanted outcome", list(options), first, options.__getitem__, f"{key}_kind")
    if kind == "finding":
        rule = row.selectbox("Rule", list(dict.fromkeys([*rules, *rule_ids()])), key=f"{key}_rule")
        return Expectation("finding", rule)
    if kind == "rubric":
        return Expectation("rubric", st.text_input("Rubric", key=f"{key}_rubric", placeholder=_RUBRIC).strip())
    if kind not in ("tool", "arguments"):
        return Expectation("none") if kind else None
    tool = row.selectbox("Wanted tool", tools, None, plain, f"{key}_tool") or ""
    if kind == "tool":
        return Expectation("tool", tool)
    typed = st.text_input("The call has at least these arguments", key=f"{key}_arguments", placeholder='{"id": "A1"}')
    return Expectation("arguments", tool, read_json(typed or "{}"))


def how(usual: Design, recorded_model: str | None = None, provider_tools_in: str = "") -> tuple[Design, Spend]:
    """One row that asks where to send and how much. `provider_tools_in` names a transcript that has such tools."""
    key = usual.kind
    with st.container(horizontal=True, wrap=False, vertical_alignment="bottom", gap="xsmall"):
        endpoint = endpoints.picker(recorded_model)
        samples = st.number_input(
            "Samples", 1, MAX_SAMPLES, usual.samples, key=f"{key}_samples_{usual.samples}", help=_SAMPLES, width=78
        )
        design = replace(usual, endpoint=endpoint, samples=samples)
        if key != "test":
            steps = st.number_input("Steps", 1, MAX_STEPS, usual.max_steps, key=f"{key}_steps", help=_STEPS, width=62)
            design = replace(design, max_steps=steps)
        with st.popover("Limits"):
            cap = cap_fields(key)
            if key == "replay":
                seconds = st.number_input("Model time in one sample, in seconds", 1, None, int(usual.max_seconds), 60)
                on_miss = st.selectbox("When the recording has no result", list(_ON_MISS), 0, _ON_MISS.__getitem__)
                design = replace(design, max_seconds=float(seconds), on_miss=on_miss)
            if provider_tools_in:
                label = "Keep the tools that the provider runs. They can act on the world."
                design = replace(design, provider_tools=st.checkbox(label, key=f"provider_tools_{provider_tools_in}"))
    return design, cap


def cap_fields(key: str, cap: Spend = DEFAULT_CAP) -> Spend:
    usd = st.number_input("Cap, in dollars", 0.0, None, cap.usd, MAX_COST / 5, key=f"{key}_usd")
    label = "Cap for a model with no price, in tokens"
    return Spend(usd, st.number_input(label, 0, 10**12, cap.tokens, MAX_TOKENS // 4, key=f"{key}_tokens"))


def send(proposal: Proposal, label: str) -> str | None:
    """Shows the destination, the cost and the forced changes. Returns the experiment's id once the user sends it."""
    key, earlier = proposal.design.kind, experiments.latest(library(), project(), proposal)
    proposal, resumed = experiments.resuming(proposal, earlier)
    row = st.container(horizontal=True, wrap=False)
    words = row.container(gap="xxsmall")
    words.markdown(literal(proposal.sentence))
    if changes := proposal.changes:
        title = f"{len(changes)} changes besides your edit"
        listed = words.expander(title, expanded=not earlier) if len(changes) > _LISTED_CHANGES else words
        listed.caption("  \n".join(map(literal, changes)))
    for warning in proposal.warnings:
        st.warning(literal(warning), icon=":material/warning:")
    try:
        proposal.check_keys()
    except StudioError as error:
        st.info(literal(str(error)), icon=":material/key_off:")
        st.button("Use a local or other server", icon=":material/dns:", on_click=endpoints.add)
        return None
    running = bool(earlier and earlier.running)
    action = "Send" if not earlier or running else "Send the rest" if resumed else "Send again"
    # The key changes once something is sent, so a second click finds no button to press.
    newest = [each.id for each in replays.experiments(library().db, project(), 1)]
    pressed = row.button(action, f"{key}_send_{newest}", type="primary", icon=":material/play_arrow:", disabled=running)
    # A field takes effect only as the click leaves it. That may finish an edit, but not change what was agreed to.
    size = (replace(proposal.design, edits=Edits()), len(proposal.cases), proposal.cap)
    terms = (size, proposal.destination, changes, proposal.warnings)
    seen, st.session_state[f"{key}_shown"] = st.session_state.get(f"{key}_shown"), terms
    if not pressed:
        return None
    if seen != terms:
        st.warning(f"Nothing was sent, because your last change altered the above. Check it, and press {action}.")
        return None
    experiment_id = experiments.submit(library(), project(), proposal, label, clicked=True)
    experiments.start(library(), experiment_id, proposal.cap)
    return experiment_id
