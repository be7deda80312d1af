"""What every way of starting a job asks: the wanted outcome, the cap, and consent to what will be sent."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from storage import replays
from storage.model import StudioError
from studio import figures
from studio.replay import experiments
from studio.replay.budget import MAX_COST, MAX_TOKENS, Spend
from studio.replay.design import MAX_SAMPLES, Proposal
from studio.replay.edits import read_json
from studio.replay.expectations import Expectation, rule_ids
from studio.ui import links
from studio.ui.replay import endpoints
from studio.ui.session import library, project
from studio.ui.text import literal, plain

_KINDS = {
    "tool": "Calls this tool",
    "none": "Calls no tool",
    "arguments": "Arguments match",
    "finding": "No finding of this rule",
    "rubric": "Rubric, judged by a model",
}
_LISTED_CHANGES = 4
_ARMS = "The control arm is the request as recorded. The edited arm has your edits."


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
    row, options = st.container(horizontal=True, wrap=False), {"": without, **_KINDS}
    kind = row.selectbox(
        "Wanted outcome", list(options), list(options).index(default), options.__getitem__, f"{key}_kind"
    )
    if kind in ("tool", "arguments"):
        tool = row.selectbox("Wanted tool", tools, None, plain, f"{key}_tool") or ""
        if kind == "tool":
            return Expectation("tool", tool)
        typed = st.text_input(
            "The call has at least these arguments", key=f"{key}_arguments", placeholder='{"id": "A1"}'
        )
        return Expectation("arguments", tool, read_json(typed or "{}"))
    if kind == "finding":
        return Expectation(
            "finding", row.selectbox("Rule", list(dict.fromkeys([*rules, *rule_ids()])), key=f"{key}_rule")
        )
    if kind == "rubric":
        example = "It asks which of the two orders is meant before cancelling."
        return Expectation(
            "rubric", st.text_area("Rubric", key=f"{key}_rubric", placeholder=example, height=68).strip()
        )
    return Expectation("none") if kind else None


def samples_field(default: int, key: str) -> int:
    return st.number_input("Samples of each arm", 1, MAX_SAMPLES, default, key=f"{key}_samples_{default}", help=_ARMS)


def cap_fields(key: str, cap: Spend = experiments.DEFAULT_CAP) -> Spend:
    usd = st.number_input("Cap, in dollars", 0.0, None, cap.usd, MAX_COST / 5, key=f"{key}_usd")
    label = "Cap for a model with no price, in tokens"
    return Spend(usd, st.number_input(label, 0, 10**12, cap.tokens, MAX_TOKENS // 4, key=f"{key}_tokens"))


def send(key: str, proposal: Proposal, label: str, cap: Spend) -> str | None:
    """Shows the destination, the cost and the forced changes. Returns the experiment's id once the user sends it."""
    row = st.container(horizontal=True, wrap=False)
    words = row.container(gap="xxsmall")
    words.markdown(literal(f"{proposal.sentence} {proposal.cap_sentence(cap)}"))
    if len(proposal.changes) > _LISTED_CHANGES:
        listed = st.expander(f"{figures.count(len(proposal.changes), 'change')} besides your edit", expanded=True)
        listed.caption("\n".join(f"- {literal(change)}" for change in proposal.changes))
    elif proposal.changes:
        words.caption("  \n".join(map(literal, proposal.changes)))
    try:
        proposal.check_keys()
    except StudioError as error:
        copy = " The request can still be copied from the Request tab." * (proposal.design.kind == "replay")
        st.info(literal(f"{error}{copy}"), icon=":material/key_off:")
        st.button("Use a local or other server", icon=":material/dns:", on_click=endpoints.add)
        return None
    earlier = experiments.latest(library(), project(), proposal)
    action = "Send" if not earlier or earlier.running else "Send the rest" if earlier.unsent else "Send again"
    # The key changes once something is sent, so a second click finds no button to press.
    newest = [each.id for each in replays.experiments(library().db, project(), 1)]
    running = bool(earlier and earlier.running)
    pressed = row.button(action, f"{key}_send_{newest}", type="primary", icon=":material/play_arrow:", disabled=running)
    seen, st.session_state[f"{key}_shown"] = st.session_state.get(f"{key}_shown"), proposal.fingerprint
    if not pressed:
        return None
    if seen != proposal.fingerprint:  # a field takes effect only as the click leaves it
        st.warning(f"Nothing was sent, because your last change altered the request. Check it, and press {action}.")
        return None
    experiment_id = experiments.submit(library(), project(), proposal, label, cap, clicked=True)
    experiments.start(library(), experiment_id, cap)
    return experiment_id
