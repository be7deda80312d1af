"""Starts an experiment across transcripts, or a shadow replay."""

from collections.abc import Callable
from typing import TypeVar

import streamlit as st

from storage import findings, replays, tool_use
from storage.listing import Filter
from storage.model import Finding, StudioError, to_json
from studio import figures
from studio.replay import edit_sets, editing, experiments, selection
from studio.replay.budget import Spend
from studio.replay.design import MAX_STEPS, Case, Design, propose
from studio.replay.edits import Edits
from studio.replay.expectations import Expectation
from studio.replay.experiments import Experiment
from studio.ui import links
from studio.ui.replay import endpoints, run_form
from studio.ui.session import library, project
from studio.ui.text import literal, plain

_T = TypeVar("_T")
_RECENT_EDITS = 20
_SOURCES = ("With a finding", "From a review", "Matching a filter")


def remembered(inputs: object, work: Callable[[], _T]) -> _T:
    """Planning many decisions takes seconds, and most reruns change nothing about it."""
    key = (project(), repr(inputs))
    if st.session_state.get("planned_for") != key:
        with st.spinner("Working out the requests and their cost…"):
            st.session_state["planned"], st.session_state["planned_for"] = work(), key
    found: _T = st.session_state["planned"]
    return found


def origin() -> Experiment | None:
    return experiments.load(library(), st.query_params["of"]) if st.query_params.get("of") else None


def linked_decisions() -> list[tuple[str, str]]:
    places = [
        place.strip().partition(":") for place in st.query_params.get("decisions", "").split(",") if place.strip()
    ]
    return [(transcript_id, step) for transcript_id, _, step in places]


def choose_edits(first: Edits | None, none: str | None) -> Edits:
    """From the saved sets and the latest replays. `none` names the choice of no edit, where there is one."""
    db, options = library().db, {none: Edits()} if none and not first else {}
    tried = [Edits.from_json(row.design["edits"]) for row in replays.experiments(db, project(), _RECENT_EDITS)]
    named = {f"Saved: {name}": edits for name, edits in edit_sets.saved(db, project()).items()}
    unnamed = [("Last tried", first)] * bool(first) + [*named.items()] + [("Tried", edits) for edits in tried]
    for name, edits in unnamed:
        if edits and (general := edits.general()) and general not in options.values():
            label = name if name in named else f"{name}: {', '.join(editing.summary(general, set(general.tools)))}"
            options[label + " (earlier)" * sum(other.startswith(label) for other in options)] = general
    if not options:
        st.info("There is no edit to try yet. Edit one decision, replay it or save the edits, and come back.")
        place = dict(zip(("t", "step"), next(iter(linked_decisions()), ()), strict=False))
        links.link("Edit a decision", "debugger", icon=":material/edit:", view="edit", **place)
        st.stop()
    edits = options[st.selectbox("Edit", list(options), format_func=plain)]
    if edits:
        st.expander("What it changes").json(plain(to_json(edits.to_json())))
    return edits


def new_experiment() -> None:
    run_form.heading("Try an edit across transcripts")
    left, right = st.columns(2, gap="large")
    earlier, linked = origin(), linked_decisions()
    with left.container(gap="xsmall"):
        label, expect, chooser = _decisions(earlier, linked)
        with st.container(horizontal=True, wrap=False):
            limit = st.number_input("At most this many decisions", 1, 1000, max(30, min(len(linked), 1000)))
            right_ones = st.number_input(
                "Plus this many that were right",
                0,
                1000,
                20,
                help="From runs that did not fail and have no finding. Each should choose as it did, so they "
                "show what the edit breaks.",
            )
    with right.container(gap="xsmall"):
        edits = choose_edits(earlier.design.edits if earlier else None, None)
        endpoint = endpoints.picker("across")
        samples, steps, cap = _sizes(3, 1)
    design = Design("across", edits, endpoint, samples, steps, on_miss="stop")

    def cases() -> list[Case]:
        if not (chosen := chooser(limit)):
            raise StudioError("No decision matches. Choose others.")
        return [*chosen, *selection.already_right(library(), project(), edits, chosen, right_ones)]

    _send(design, cases, (label, expect, linked, limit, right_ones), label, cap)


def _decisions(
    earlier: Experiment | None, linked: list[tuple[str, str]]
) -> tuple[str, Expectation | None, Callable[[int], list[Case]]]:
    """Their label, their wanted outcome, and the function that finds them."""
    db, params = library().db, st.query_params
    tools, per_rule = tool_use.called_tools(db, project()), findings.transcripts_per_rule(db, project())
    rules = [rule for rule, _ in per_rule.most_common()]
    default = _SOURCES[1 if linked else 0 if rules else 2]
    source = st.segmented_control("Decisions", _SOURCES, default=default, required=True)
    if source == _SOURCES[1]:
        if not linked:
            links.link(
                "Open a review's report, and press Try an edit beside a cause", "review", icon=":material/groups:"
            )
            st.stop()
        label = params.get("label") or "Chosen decisions"
        st.markdown(f"{figures.count(len(linked), 'decision')}: **{literal(label)}**")
        expect = run_form.wanted_outcome("across_review", tools, "Chooses as recorded", rules, "rubric")
        return label, expect, lambda limit: selection.named(library(), linked[:limit], expect)
    row = st.container(horizontal=True, wrap=False)
    if source == _SOURCES[0]:
        if not rules:
            raise StudioError("No transcript of this project has a finding. Choose decisions by a filter.")
        met = _finding_of(earlier) if earlier and earlier.design.kind == "replay" else None
        first = params.get("rule") or (met and met.rule)
        rule = row.selectbox(
            "Finding",
            rules,
            rules.index(first) if first in rules else 0,
            lambda r: f"{r} ({figures.count(per_rule[r], 'transcript')})",
        )
        at = tools.index(met.tool) if met and met.rule == rule and met.tool in tools else None
        tool = row.selectbox("Of the tool", [None, *tools], 0 if at is None else at + 1, lambda t: plain(t or "Any"))
        expect = run_form.wanted_outcome(f"across_{rule}", tools, "The finding is gone", rules) or Expectation(
            "finding", rule
        )
        found = Filter(project(), rule=rule, tool=tool)
        return (
            rule + f" on {tool}" * bool(tool),
            expect,
            lambda limit: selection.with_finding(library(), found, expect, limit),
        )
    tool = row.selectbox("That called", tools, None, plain, placeholder="Any tool")
    outcome = row.selectbox("In runs that", ["failed", "passed"], None, placeholder="Ended any way")
    search = row.text_input("And mention", placeholder="Anything")
    stated = run_form.wanted_outcome("across_filter", tools, "Chooses as recorded", rules)
    matched = Filter(project(), search, outcome, tool=tool)
    label = (
        f"Calls to {tool or 'any tool'}"
        + f" in {outcome} runs" * bool(outcome)
        + f" that mention {search}" * bool(search)
    )
    return label, stated, lambda limit: selection.matching(library(), matched, stated, limit)


def _finding_of(earlier: Experiment) -> Finding | None:
    """The finding that a replay set out to cure, so that its edit is tried on others like it."""
    case = next(iter(earlier.cases.values()))
    opened = library().open(case.transcript_id or "")
    found = editing.findings_at(library().findings(opened), opened.run.step(case.step))
    return max(found, key=lambda one: bool(case.expect and case.expect.subject == one.rule), default=None)


def new_shadow() -> None:
    run_form.heading("Shadow replay")
    st.caption(
        "Runs the latest conversations again from their start, with recorded results and user turns, and watches the "
        "invalid-argument rate. Each ends where it leaves the recording; no tool is really called."
    )
    left, right = st.columns(2, gap="large")
    with left.container(gap="xsmall"):
        count = st.number_input("Latest conversations", 1, 1000, selection.SHADOW_CONVERSATIONS)
        edits = choose_edits(None, "No edit")
    with right.container(gap="xsmall"):
        endpoint = endpoints.picker("shadow")
        samples, steps, cap = _sizes(1, selection.SHADOW_STEPS)
    design = Design("shadow", edits, endpoint, samples, steps, on_miss="stop")
    _send(design, lambda: selection.shadow(library(), project(), count), count, "The latest conversations", cap)


def _sizes(samples: int, steps: int) -> tuple[int, int, Spend]:
    with st.container(horizontal=True, wrap=False, vertical_alignment="bottom"):
        samples = run_form.samples_field(samples, "many")
        steps = st.number_input("Steps", 1, MAX_STEPS, steps)
        with st.popover("Cap"):
            return samples, steps, run_form.cap_fields("many")


def _send(design: Design, cases: Callable[[], list[Case]], inputs: object, label: str, cap: Spend) -> None:
    settings = library().analyst(project()).settings
    proposal = remembered((design, inputs, settings), lambda: propose(library(), design, cases(), settings))
    right = sum(each.case.was_right for each in proposal.cases)
    with st.container(border=True, gap="xsmall"):
        noun = "conversation" if design.kind == "shadow" else "decision"
        st.markdown(
            f"**{figures.count(len(proposal.cases) - right, noun)}"
            + f", and {right} that {'was' if right == 1 else 'were'} right" * bool(right)
            + "**"
        )
        if sent := run_form.send("many", proposal, label, cap):
            links.go("replays", id=sent)
