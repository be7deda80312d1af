"""An experiment as it runs, and once it has."""

import streamlit as st

from storage import replays
from storage.model import JsonObject
from studio.analysis.health.measures import INVALID_ALERT
from studio.analysis.statistics import ALPHA, holm
from studio.replay.experiments import experiments
from studio.replay.experiments.design import Case
from studio.replay.experiments.results import Experiment
from studio.replay.experiments.verdicts import Tally
from studio.replay.suites.suite_scores import Score, Scores
from studio.text import figures
from studio.ui import links, markup
from studio.ui.replay import run_answers, run_form
from studio.ui.replay.editor_state import draft_of
from studio.ui.session import library
from studio.ui.text import literal

WANTED_REPLAY = "wanted_replay"  # where the session keeps the one that the editor should show
_SHIFTS = {"broken": "bad", "fixed": "good", "no answer": "quiet", "unchanged": "quiet"}
_LISTED_ERRORS = 3


def results(experiment: Experiment) -> None:
    kind = experiment.design.kind
    if experiment.running:
        _progress(experiment.row.id)
    else:
        _troubles(experiment)
        _verdict(experiment)
        run_answers.questions(experiment)
        if experiment.count("done") and not experiment.unsent:
            _next_steps(experiment)
    if kind == "replay":
        run_answers.side_by_side(experiment, next(iter(experiment.cases)))
    elif not experiment.running:
        (_test if kind == "test" else _across)(experiment)


@st.fragment(run_every=0.7)
def _progress(experiment_id: str) -> None:
    """Drawn only while a job runs, so an idle page does not poll."""
    now = experiments.load(library(), experiment_id)
    if not now.running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        stopping = " · stopping once the calls in flight are saved" if now.row.stop_requested else ""
        text = f"{now.finished:,} of {figures.count(now.planned, 'sample')} · {now.bill}{stopping}"
        st.progress(now.finished / now.planned, literal(text))
        st.button("Cancel", on_click=experiments.cancel, args=(library(), experiment_id), disabled=bool(stopping))


def _troubles(experiment: Experiment) -> None:
    row, failed = experiment.row, experiment.count("failed")
    for error, number in experiment.errors.most_common(_LISTED_ERRORS):
        st.error(literal(f"{figures.count(number, 'sample')} got no answer. {error}"), icon=":material/cloud_off:")
    if experiment.unsent or row.halted:
        kept = f"{experiment.finished:,} of {figures.count(experiment.planned, 'sample')} finished, and are kept."
        st.warning(
            literal(f"{experiment.why_stopped} {kept} Spent: {experiment.bill}."), icon=":material/pause_circle:"
        )
    elif not failed:
        return
    with st.container(horizontal=True):
        resume = bool(experiment.unsent) and st.button("Resume", f"resume_{row.id}", icon=":material/play_arrow:")
        retry = bool(failed) and st.button(f"Send the {failed} again", f"retry_{row.id}", icon=":material/refresh:")
        with st.popover("Cap"):
            cap = run_form.cap_fields(f"cap_{row.id}", experiment.cap)
    if resume or retry:
        experiments.start(library(), row.id, cap, retry_errors=retry)
        st.rerun()


def _verdict(experiment: Experiment) -> None:
    if experiment.state != "done" or not (judgement := experiment.judgement):
        return
    draw, icon = {"better": (st.success, "trending_up"), "worse": (st.error, "trending_down")}.get(
        judgement.verdict, (st.info, "question_mark")
    )
    case, *others = experiment.cases.values()
    sentence = judgement.sentence if others else f"Wanted: it {case.expect}. {judgement.sentence}"
    draw(f"**{judgement.verdict.capitalize()}.** {literal(sentence)}", icon=f":material/{icon}:")


def _next_steps(experiment: Experiment) -> None:
    row, edits, change = experiment.row, experiment.design.edits, experiment.token_change
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        if row.kind == "replay" and edits.general() and st.button("Try across transcripts", icon=":material/stacks:"):
            links.go("replays", make="experiment", of=row.id)
        if row.kind in ("replay", "across") and st.button("Save as a test", icon=":material/checklist:"):
            links.go("replays", make="suite", of=row.id)
        if row.kind == "test":
            st.download_button("JUnit", Scores(experiment).junit(row.label), "junit.xml", icon=":material/download:")
            if row.label in replays.suites(library().db, row.project):
                links.link("The saved test", "replays", icon=":material/checklist:", suite=row.label)
        mark = "~" if experiment.estimated else ""
        tokens = "" if change is None else f" · with the edit, {mark}{change:+,.0f} tokens a sample"
        st.caption(literal(f"Spent {experiment.bill}{tokens}"), width="stretch", text_alignment="right")


def editor_button(experiment: Experiment, case: Case) -> None:
    """Other edits that are under way in that transcript stay as they are."""
    if case.transcript_id and st.button("Open in the editor", icon=":material/edit:"):
        if not (draft := draft_of(case.transcript_id)).edits:
            draft.load(experiment.design.edits)
        st.session_state[WANTED_REPLAY] = experiment.row.id
        links.go("debugger", t=case.transcript_id, step=case.step, view="edit")


def invalid_rate(rate: float, detail: str = "") -> markup.Markup:
    return markup.text(f"{rate:.1%}{detail}", "bad" if rate > INVALID_ALERT else "")


def _arm(name: str, tally: Tally, shadow: bool) -> dict[str, object]:
    followed = {"Stayed on the recorded path": f"{sum(sample.on_path for sample in tally.done)} of {tally.samples}"}
    return {
        "Arm": name.capitalize(),
        "Only valid calls" if shadow else "Wanted outcome": f"{tally.met} of {tally.samples}",
        "Invalid calls": invalid_rate(tally.invalid_rate, f" ({tally.invalid_calls} of {tally.calls})"),
        **(followed if shadow else {}),
        "Provider errors": tally.errors,
        "Tokens in a sample": f"{tally.tokens:,.0f}",
    }


def _across(experiment: Experiment) -> None:
    row, pairs, arms = experiment.row, experiment.pairs, experiment.design.arms
    shadow, paired = experiment.design.kind == "shadow", len(arms) > 1
    totals = [_arm(arm, tally, shadow) for arm, tally in experiment.tallies.items()]
    markup.table(list(totals[0]), [list(each.values()) for each in totals])
    chosen = {str(at + 1): at for at in experiment.cases}.get(st.query_params.get("case", ""))
    if chosen is not None:
        case = experiment.cases[chosen]
        with st.container(border=True, gap="xsmall"):
            with st.container(horizontal=True, vertical_alignment="center"):
                links.link(f"**{literal(case.name)}**", "debugger", t=case.transcript_id, step=case.step)
                st.markdown(literal(f"Wanted: it {case.expect}."), width="stretch")
                editor_button(experiment, case)
            run_answers.side_by_side(experiment, chosen)
    adjusted = dict(zip(pairs, holm([pair.p for pair in pairs.values()]), strict=True))
    order = sorted(pairs, key=lambda at: (list(_SHIFTS).index(pairs[at].shift), getattr(pairs[at], arms[-1]).rate))

    def line(at: int) -> list[object]:
        case, pair = experiment.cases[at], pairs[at]
        outcomes = [
            markup.stack(f"{tally.met} of {tally.samples}", markup.text(_did(tally, shadow), "quiet"))
            for tally in (getattr(pair, arm) for arm in arms)
        ]
        about = markup.text(f"{'Was right' if case.was_right else 'Wanted'}: {case.expect}", "quiet")
        alone = f"on its own evidence too (Holm's p = {adjusted[at]:.3f})" if adjusted[at] <= ALPHA else ""
        shift = markup.stack(markup.text(pair.shift, _SHIFTS[pair.shift]), markup.text(alone, "quiet"))
        name = markup.stack(markup.link(case.name, "replays", id=row.id, case=at + 1), about)
        return [name, *outcomes, shift if paired else ""]

    header = ["Decision", *map(str.capitalize, arms), "Change" if paired else ""]
    markup.table(header, map(line, order[markup.page_of(len(order), f"cases_{row.id}")]))


def _did(tally: Tally, shadow: bool) -> str:
    if shadow and tally.done:
        return f"{figures.count(tally.done[0].steps, 'step')}. {tally.done[0].ending}"
    return ", ".join(f"{name} ×{number}" for name, number in tally.choices.most_common())


def _test(experiment: Experiment) -> None:
    scores, row = Scores(experiment), experiment.row
    tally, matrix = scores.tally, scores.confusion
    if scores.accuracy is None:
        return
    low, high = tally.interval
    accuracy = f"{tally.met} of {tally.samples}; 95% interval {low:.0%} to {high:.0%}"
    invalid = f"{tally.invalid_calls} of {figures.count(tally.calls, 'call')}"
    with st.container(horizontal=True):
        st.metric("Tool-choice accuracy", f"{scores.accuracy:.1%}", accuracy, "off", delta_arrow="off", width=280)
        st.metric("Invalid arguments", f"{tally.invalid_rate:.1%}", invalid, "off", delta_arrow="off", width=280)
    names = sorted({chosen for counts in matrix.values() for chosen in counts})

    def cell(expected: str, chosen: str) -> object:
        number = matrix[expected].get(chosen)
        return markup.text(str(number), "good" if expected == chosen else "bad") if number else "·"

    markup.table(
        ["Expected ↓ · chosen →", *(markup.text(name, "code") for name in names)],
        ([markup.text(expected, "code"), *(cell(expected, name) for name in names)] for expected in sorted(matrix)),
        "fit",
    )

    def miss(score: Score) -> list[object]:
        answer, problems = markup.text(score.error or score.answer, "code"), " ".join(score.problems)
        return [score.name, score.expected or "no tool", markup.stack(answer, markup.text(problems, "quiet"))]

    if missed := [score for score in scores.scores if not score.passed or score.problems]:
        shown = missed[markup.page_of(len(missed), f"missed_{row.id}")]
        markup.table(["Missed or invalid", "Expected", "Answer"], map(miss, shown))


def outcome(headline: JsonObject) -> markup.Markup:
    """An experiment's verdict, or else its score, or else where it stands."""
    state, verdict = headline["state"], headline["verdict"]
    word = str(verdict or {"done": "", "waiting": "waits for a result"}.get(state, state))
    details = []
    if headline["scored"]:
        details.append(" → ".join(f"{met} of {answered}" for met, answered in headline["arms"].values()))
    if headline["errors"]:
        details.append(f"{headline['errors']} got no answer")
    if not word:
        return markup.text(", ".join(details) or "answered")
    style = {"better": "good", "worse": "bad"}.get(word, "")
    return markup.stack(markup.text(word, style), markup.text(", ".join(details), "quiet"))
