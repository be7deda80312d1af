"""What every way of starting a job asks: where to send and how much, and consent."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from storage import replays
from storage.model import StudioError
from studio.jobs.budget import DEFAULT_CAP, MAX_COST, MAX_SAMPLES, MAX_STEPS, MAX_TOKENS, Spend
from studio.providers.endpoints import Endpoint
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments
from studio.replay.experiments.design import Design
from studio.replay.experiments.proposals import Proposal
from studio.replay.playback.samples import OnMiss
from studio.ui import links
from studio.ui.replay import endpoints, local_model_setup
from studio.ui.replay.fields import Fields
from studio.ui.session import library, project
from studio.ui.text import literal

_ON_MISS: dict[OnMiss, str] = {
    "ask": "Stop and ask me",
    "stop": "End the sample there",
    "simulate": "Have the model simulate the result",
    "live": "Call the live tool; ask before a write",
}
_SAMPLES = "Answers to each request. An edit doubles them: the control, as recorded, is sent as often."
_UNTIL_CLEAR = " Left empty, it goes on until the verdict is clear."
_STEPS = "Above 1, tool calls are answered from the recording and the model goes on."
_LISTED_CHANGES = 4


def heading(title: str) -> DeltaGenerator:
    """The first line of a page below Replays, to which its actions can be added. `title` is Markdown."""
    row = st.container(horizontal=True, vertical_alignment="center")
    with row:
        links.link("Replays", "replays", icon=":material/arrow_back:")
        st.subheader(title, anchor=False, width="stretch")
    return row


def how(
    fields: Fields, usual: Design, recorded_model: str | None = None, provider_tools_in: str = ""
) -> tuple[Design, Spend]:
    """One row that asks where to send and how much. `provider_tools_in` names a transcript that has such tools."""
    key = usual.kind
    row = st.container(horizontal=True, gap="xsmall")
    with row.container(key="destination", horizontal=True, wrap=False, gap="xsmall"):
        endpoint = endpoints.picker(recorded_model)
    with row.container(horizontal=True, wrap=False, vertical_alignment="bottom", gap="xsmall", width="content"):
        design = replace(_sampled(fields, usual), endpoint=endpoint, endpoint_name=endpoints.chosen_name())
        if key != "test":
            kept = fields.kept("steps", usual.max_steps, range(1, MAX_STEPS + 1))
            steps = st.number_input("Steps", 1, MAX_STEPS, help=_STEPS, width=62, **kept)
            design = replace(design, max_steps=steps)
        with st.popover("Limits"):
            cap = cap_fields(key)
            if key == "replay":
                seconds = st.number_input("Model time in one sample, in seconds", 1, None, int(usual.max_seconds), 60)
                design = replace(design, max_seconds=float(seconds))
            if key in ("replay", "across"):
                ways, kept = list(_ON_MISS), fields.kept("on_miss", usual.on_miss, list(_ON_MISS))
                on_miss = st.selectbox(
                    "When the recording has no result", ways, format_func=_ON_MISS.__getitem__, **kept
                )
                design = replace(design, on_miss=on_miss)
            if provider_tools_in:
                label = "Keep the tools that the provider runs. They can act on the world."
                design = replace(design, provider_tools=st.checkbox(label, key=f"provider_tools_{provider_tools_in}"))
    return design, cap


def _sampled(fields: Fields, usual: Design) -> Design:
    """Where it can stop early, the field is empty unless the user fixes the number."""
    default = None if usual.stops_early else usual.samples
    kept = fields.kept(f"samples{usual.samples}", default, range(1, MAX_SAMPLES + 1))
    about = _SAMPLES + _UNTIL_CLEAR * usual.stops_early
    samples = st.number_input("Samples", 1, MAX_SAMPLES, None, placeholder="Auto", help=about, width=78, **kept)
    return usual.sampled(samples) if samples else usual


def cap_fields(key: str, cap: Spend = DEFAULT_CAP) -> Spend:
    usd = st.number_input("Cap, in dollars", 0.0, None, cap.usd, MAX_COST / 5, key=f"{key}_usd")
    label = "Cap for a model with no price, in tokens"
    return Spend(usd, st.number_input(label, 0, 10**12, cap.tokens, MAX_TOKENS // 4, key=f"{key}_tokens"))


def cannot_send(endpoint: Endpoint, error: StudioError) -> None:
    """Says why an endpoint cannot be called yet, and offers what to do."""
    if endpoint.is_local_model:
        local_model_setup.offer()
        return
    st.info(literal(str(error)), icon=":material/key_off:")
    with st.container(horizontal=True, gap="xsmall"):
        st.button("Try a small model, with no key", icon=":material/memory:", on_click=endpoints.choose_local_model)
        st.button("Use a local or other server", icon=":material/dns:", on_click=endpoints.add)


def changed_since_shown(key: str, terms: object) -> bool:
    """A click agrees only to what was on the screen. Call it on every draw."""
    seen = st.session_state.get(key)
    st.session_state[key] = terms
    return bool(seen != terms)


def send(
    proposal: Proposal, label: str, changes_elsewhere: int = 0, on_click: Callable[[], None] | None = None
) -> str | None:
    """Shows the destination, the cost and the forced changes. Returns the experiment's id once the user sends it.

    `changes_elsewhere` counts what other tabs have done to the edits, which the user must see before they are sent.
    """
    key, earlier = proposal.design.kind, experiments.latest(library(), project(), proposal)
    proposal, resumed = experiments.resuming(proposal, earlier)
    row = st.container(horizontal=True, wrap=False)
    words = row.container(gap="xxsmall")
    words.markdown(literal(proposal.sentence))
    if changes := proposal.changes_in_words:
        title = f"{len(changes)} changes besides your edit"
        listed = words.expander(title, expanded=not earlier) if len(changes) > _LISTED_CHANGES else words
        listed.caption("  \n".join(map(literal, changes)))
    for warning in proposal.warnings:
        st.warning(literal(warning), icon=":material/warning:")
    try:
        proposal.check_keys()
    except StudioError as error:
        cannot_send(proposal.design.endpoint, error)
        return None
    running = bool(earlier and earlier.running)
    action = "Send" if not earlier or running else "Send the rest" if resumed else "Send again"
    # The key changes once something is sent, so a second click finds no button to press.
    newest = [each.id for each in replays.experiments(library().db, project(), 1)]
    pressed = row.button(
        action,
        f"{key}_send_{newest}",
        type="primary",
        icon=":material/play_arrow:",
        disabled=running,
        on_click=on_click,
    )
    # A field takes effect only as the click leaves it. That may finish an edit, but not change what was agreed to.
    size = (replace(proposal.design, edits=Edits()), len(proposal.cases), proposal.cap)
    terms = (size, proposal.destination, changes, proposal.warnings)
    is_altered = changed_since_shown(f"{key}_shown", terms)
    is_altered_elsewhere = changed_since_shown(f"{key}_elsewhere", changes_elsewhere)
    if not pressed:
        return None
    if is_altered_elsewhere:
        st.warning(f"Nothing was sent, because another tab changed this draft. Check it, and press {action}.")
        return None
    if is_altered:
        st.warning(f"Nothing was sent, because your last change altered the above. Check it, and press {action}.")
        return None
    experiment_id = experiments.submit(library(), project(), proposal, label, clicked=True)
    experiments.start(library(), experiment_id, proposal.cap)
    return experiment_id
