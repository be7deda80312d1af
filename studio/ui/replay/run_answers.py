"""One decision's answers side by side: the recorded one, a fresh control and the edited one."""

from collections.abc import Iterable

import streamlit as st

from storage import replays
from storage.model import Api, Decision, JsonObject, Message
from storage.replays import SampleKey
from studio.analysis.run import Run
from studio.jobs.calls import messages_in
from studio.replay.experiments import experiments, selection
from studio.replay.experiments.design import OnMiss
from studio.replay.experiments.results import Experiment
from studio.replay.experiments.verdicts import Tally
from studio.replay.playback.loop import TYPED, answer_entry, loan_entry, order_entry
from studio.replay.playback.samples import NO_TOOL, Sample
from studio.text import figures
from studio.ui import links, markup
from studio.ui.session import library
from studio.ui.text import literal, plain

_LISTED_QUESTIONS = 3
_ORDERS: dict[str, tuple[OnMiss, str, str]] = {
    "Simulate": ("simulate", "Simulate", "One more model call makes up a result, which is marked as simulated."),
    "Live tool": ("live", "Approve and call", "This runs the real tool from Settings once. It may change real data."),
    "End here": ("stop", "End here", "The sample is scored on what it has done so far."),
}


def recorded_only(run: Run, decision: Decision) -> None:
    markup.table(["Recorded answer"], [[_recorded(run, decision, 1)]], style="even")


def side_by_side(experiment: Experiment, position: int) -> None:
    case, design = experiment.cases[position], experiment.design
    run = library().open(case.transcript_id or "").run
    decision, header = run.step(case.step), ["Recorded", *(arm.capitalize() for arm in design.arms)]
    number = 0
    if design.samples > 1 and experiment.running:
        recorded_only(run, decision)
        return
    if design.samples > 1:
        tallies = [getattr(experiment.pairs[position], arm) for arm in design.arms]
        chose = markup.stack(
            markup.text(selection.recorded_tool(run, decision) or NO_TOOL, "code"),
            markup.text("One run, and not part of the test.", "quiet"),
        )
        markup.table(header, [[chose, *(_tally(tally, bool(case.expect)) for tally in tallies)]], style="even")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("Read sample", width="content")
            number = st.pagination(design.samples, key=f"sample_{experiment.row.id}_{position}") - 1
    keys = [(position, arm, number) for arm in design.arms]
    api = design.endpoint.on(decision.api).api or decision.api
    steps = max((experiment.samples[key].steps for key in keys if key in experiment.samples), default=1)
    buttons = st.container() if steps > 1 else None  # above a long branch, and below one reply
    cells = [_recorded(run, decision, steps), *(_sample(experiment, key, api) for key in keys)]
    markup.table(header, [cells], style="even")
    for column, key in zip((buttons or st.container()).columns(len(header), gap=None)[1:], keys, strict=True):
        if key in experiment.samples and experiment.samples[key].steps:
            label = f"Open {key[1]} branch"
            if column.button(label, f"branch_{key}", type="tertiary", icon=":material/fork_right:"):
                links.go("debugger", t=experiments.branch(library(), experiment, key), view="compare")


def _tally(tally: Tally, scored: bool) -> markup.Markup:
    parts = []
    if scored and tally.samples:
        low, high = tally.interval
        parts += [
            markup.text(f"{tally.met} of {tally.samples}", "figure"),
            markup.interval(float(tally.rate), low, high),
        ]
        parts.append(markup.text(f"95% interval {low:.0%} to {high:.0%}", "quiet"))
    parts += [markup.share(name, number, tally.samples) for name, number in tally.choices.most_common()]
    notes = {"invalid call": tally.invalid_calls, "provider error": tally.errors}
    return markup.stack(
        *parts, markup.text(", ".join(figures.count(n, noun) for noun, n in notes.items() if n), "quiet")
    )


def _said(messages: Iterable[Message]) -> list[markup.Markup]:
    parts = []
    for message in messages:
        parts.append(markup.text(message.text, "said"))
        for call in message.calls:
            parts += [markup.text(call.name, "code name"), markup.text(call.arguments, "code")]
    return parts if any(parts) else [markup.text("An empty reply.", "quiet")]


def _heard(text: str, what: str) -> markup.Markup:
    return markup.stack(markup.text(what, "quiet"), markup.text(text or "(empty)", "code"), style="result")


def _recorded(run: Run, start: Decision, steps: int) -> markup.Markup:
    if start.error:
        return markup.text(f"The call failed: {start.error}", "quiet")
    later = [d for d in run.decisions if d.thread == start.thread and d.reply[0] >= start.reply[0]][: steps or 1]
    parts, read_to = [], start.reply[0]
    for decision in later:
        for message in run.messages[read_to : decision.reply[0]]:
            if message.thread == start.thread:
                parts += [_heard(result.text, "Result") for result in message.results]
                if message.role == "user":
                    parts.append(_heard(message.text, "User"))
        parts += _said(run.messages[slice(*decision.reply)])
        read_to = decision.reply[1]
    return markup.stack(*parts)


def _sample(experiment: Experiment, key: SampleKey, api: Api) -> markup.Markup:
    sample, parts = experiment.samples.get(key, Sample()), []
    if sample.met is not None:
        parts.append(markup.text("Wanted outcome", "good") if sample.met else markup.text("Not as wanted", "bad"))
    for entry in replays.journal(library().db, experiment.row.id, key):
        if entry["kind"] == "reply":
            parts += _said(messages_in(api, entry))
        elif entry["kind"] == "answer" and experiment.design.max_steps > 1:
            files = "".join(f"\n[{part['mime'] or 'file'}]" for part in entry.get("parts", ()) if "mime" in part)
            heard = f"{entry.get('role', 'result').capitalize()} {entry['origin']}"
            parts.append(_heard((entry["text"] + files).strip("\n"), heard))
    if sample.problems and experiment.design.max_steps == 1:
        parts.append(markup.text(f"Invalid: {' '.join(sample.problems)}", "bad"))
    pending = "Waiting for the model…" if experiment.running else "Not finished." if sample.steps else "Not sent."
    notes = [pending if sample.state == "partial" else sample.ending, sample.reason and f"Judge: {sample.reason}"]
    if sample.steps:
        mark = "~" if sample.estimated else ""
        notes.append(
            f"{mark}{figures.tokens(sample.input_tokens)} in, {mark}{figures.tokens(sample.output_tokens)} out"
        )
    return markup.stack(*parts, *(markup.text(note, "quiet") for note in notes))


def questions(experiment: Experiment) -> None:
    waiting = experiment.questions()
    for keys in waiting[:_LISTED_QUESTIONS]:
        with st.container(border=True, gap="xsmall"):
            if entry := _question(experiment, keys):
                experiments.answer(library(), experiment, keys, entry)
                experiments.start(library(), experiment.row.id)
                st.rerun()
    if len(waiting) > 1 and st.button(f"End all {experiment.count('waiting')} waiting samples where they are"):
        experiments.answer(library(), experiment, [key for keys in waiting for key in keys], order_entry("stop"))
        experiments.start(library(), experiment.row.id)
        st.rerun()


def _question(experiment: Experiment, keys: list[SampleKey]) -> JsonObject | None:
    sample = experiment.samples[keys[0]]
    tool, arguments, call = sample.question
    # With the step and the samples in it, a click that arrives twice cannot answer the next question.
    key = f"question_{experiment.row.id}_{call}_{sample.steps}_{keys[0]}"
    who = f"The {keys[0][1]} sample needs" if len(keys) == 1 else f"{len(keys)} samples need"
    st.markdown(f"**{who} a result from {literal(tool)}.** {literal(sample.ending)}")
    st.code(plain(arguments), "json", wrap_lines=True)
    ways = ["Type it", "Borrow", *_ORDERS]
    way = st.segmented_control("Result", ways, default=ways[0], required=True, key=key, label_visibility="collapsed")
    if way == "Type it":
        with st.form(f"{key}_form", border=False):
            text = st.text_area("Result", height=68, label_visibility="collapsed", placeholder="What the tool returns")
            with st.container(horizontal=True, vertical_alignment="center"):
                go_on = st.form_submit_button("Go on", type="primary")
                is_error = st.checkbox("It is an error")
        return answer_entry(text, TYPED, is_error) if go_on else None
    if way == "Borrow":
        loans = selection.borrowable(library(), experiment.row.project, experiment.cases[keys[0][0]], tool, arguments)
        if not loans:
            st.caption("No transcript of this project has a result of this tool.")
            return None
        names = [f"{'Same arguments' if x.same_arguments else x.arguments[:70]} · {x.title}" for x in loans]
        loan = loans[st.selectbox("Borrow from", range(len(loans)), 0, lambda n: plain(names[n]), f"{key}_loan")]
        st.code(plain(loan.result.text[:4000] or "(empty)"), None, wrap_lines=True, height=110)
        return loan_entry(loan) if st.button("Go on with this result", f"{key}_borrow", type="primary") else None
    how, action, note = _ORDERS[way]
    st.caption(note)
    return order_entry(how) if st.button(action, f"{key}_{how}", type="primary") else None
