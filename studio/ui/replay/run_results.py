"""An experiment as it runs, and once it has."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from storage import replays
from storage.model import JsonObject, to_json
from studio.analysis.health.alert import INVALID_ALERT
from studio.analysis.statistics import ALPHA, holm
from studio.library import Library
from studio.providers import endpoints, local_model
from studio.replay.experiments import experiments
from studio.replay.experiments.results import Experiment, Headline
from studio.replay.experiments.verdicts import ArmResults
from studio.replay.playback import live_tools
from studio.replay.playback.cases import Case
from studio.replay.suites import candidates
from studio.replay.suites.scores import CaseScore, Scores
from studio.text import figures
from studio.ui import links, markup
from studio.ui.replay import fix_dialog, outcome_form, run_answers, run_form
from studio.ui.replay.editor_state import draft_of
from studio.ui.session import library, project
from studio.ui.text import literal

WANTED_REPLAY = "wanted_replay"  # where the session keeps the one that the editor should show
_SHIFTS = {"broken": "bad", "fixed": "good", "unproven": "", "no answer": "quiet", "unchanged": "quiet"}
_LISTED_ERRORS = 3
VERDICTS = {
    "better": (st.success, "trending_up"),
    "worse": (st.error, "trending_down"),
    "unproven": (st.warning, "question_mark"),
}


def results(experiment: Experiment) -> None:
    kind = experiment.design.kind
    if experiment.running:
        progress(experiment.row.id)
    else:
        if experiment.deletion_note:
            st.caption(experiment.deletion_note)
        _troubles(experiment)
        _verdict(experiment)
        if experiment.by_local_model and not experiment.judgement:
            st.caption(local_model.CAVEAT)
        run_answers.questions(experiment)
        if experiment.count("done") and not experiment.unsent:
            _next_steps(experiment)
    if kind == "replay":
        run_answers.side_by_side(experiment, next(iter(experiment.cases)))
    elif not experiment.running:
        (_test if kind == "test" else _across)(experiment)


@st.fragment(run_every=0.7)
def progress(experiment_id: str, load: Callable[[Library, str], Experiment] = experiments.load) -> None:
    """Drawn only while a job runs, so an idle page does not poll."""
    now = load(library(), experiment_id)
    if not now.running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        stopping = " · stopping once the calls in flight are saved" if now.row.stop_requested else ""
        text = f"{now.progress} · {now.bill}{stopping}"
        st.progress(now.finished / now.most_samples, literal(text))
        st.button("Cancel", on_click=experiments.cancel, args=(library(), experiment_id), disabled=bool(stopping))


def _troubles(experiment: Experiment) -> None:
    row, failed = experiment.row, experiment.count("failed") + experiment.interrupted
    for error, number in experiment.errors.most_common(_LISTED_ERRORS):
        st.error(literal(f"{figures.count(number, 'sample')} got no answer. {error}"), icon=":material/cloud_off:")
    if experiment.unsent or row.halted:
        kept = f"{experiment.progress} finished, and are kept."
        if experiment.interrupted:
            in_flight = figures.count(experiment.interrupted, "call")
            kept += f" Resume leaves out the {in_flight} then in flight, which may have been billed."
        st.warning(
            literal(f"{experiment.why_stopped} {kept} Spent: {experiment.bill}."), icon=":material/pause_circle:"
        )
    elif not failed:
        return
    old = experiment.design.endpoint
    saved = endpoints.saved(library().db).get(experiment.design.endpoint_name or "", old)
    if corrected := replace(saved, model=old.model) != old:
        st.caption(
            literal(f"{experiment.design.endpoint_name} has changed in Settings, so the rest goes to {saved.root}.")
        )
    with st.container(horizontal=True):
        resume = bool(experiment.unsent) and st.button("Resume", f"resume_{row.id}", icon=":material/play_arrow:")
        retry = bool(failed) and st.button(f"Send the {failed} again", f"retry_{row.id}", icon=":material/refresh:")
        with st.popover("Cap"):
            cap = run_form.cap_fields(f"cap_{row.id}", experiment.cap)
    if resume or retry:
        if corrected:
            experiments.move(library(), experiment, saved)
        experiments.start(library(), row.id, cap, retry_errors=retry)
        st.rerun()


def _verdict(experiment: Experiment) -> None:
    if experiment.state != "done" or not (judgement := experiment.judgement):
        return
    draw, icon = VERDICTS.get(judgement.verdict, (st.info, "question_mark"))
    case, *others = experiment.cases.values()
    sentence = judgement.sentence if others else f"Wanted: it {case.expect}. {judgement.sentence}"
    draw(f"**{judgement.verdict.capitalize()}.** {literal(sentence)}", icon=f":material/{icon}:")
    if judgement.doubt and judgement.doubt not in ("not a choice", "declines"):
        _ways_to_settle(experiment, judgement.doubt not in ("other step", "value from the edit"))


def _ways_to_settle(experiment: Experiment, live_could: bool) -> None:
    """Each fills in the form of a new replay, which the user then checks and sends."""
    position, case = next(iter(experiment.cases.items()))
    single = experiment.design.kind == "replay"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if single and st.button("State the wanted call", icon=":material/edit:", type="primary"):
            run = library().open(case.transcript_id or "").run
            good = candidates.good_answers(library(), experiment, position, run)
            seen = candidates.suggested(replace(case, expect=None), run, good)
            _open_editor(experiment, case, outcome_form.values_for(seen))
        if not live_could or experiment.design.kind == "shadow":
            return
        if not any(source.enabled for source in live_tools.saved(library().db, project())):
            links.link("Set up live tools", "settings", icon=":material/bolt:", section="Live tools")
        elif st.button("Answer from live tools", icon=":material/bolt:"):
            if single:
                _open_editor(experiment, case, outcome_form.values_for(case.expect) | {"on_miss": "live"})
            links.go("replays", make="experiment", of=experiment.row.id, form=to_json({"on_miss": "live"}))


def _next_steps(experiment: Experiment) -> None:
    row, edits, change = experiment.row, experiment.design.edits, experiment.token_change
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        fix_dialog.button(experiment)
        if row.kind == "replay" and edits.general() and st.button("Try across transcripts", icon=":material/stacks:"):
            links.go("replays", make="experiment", of=row.id)
        if row.kind in ("replay", "across"):
            save_as_a_test(experiment)
        if row.kind == "test":
            st.download_button("JUnit", Scores(experiment).junit(row.label), "junit.xml", icon=":material/download:")
            if row.label in replays.suites(library().db, row.project):
                links.link("The saved test", "replays", icon=":material/checklist:", suite=row.label)
        mark = "~" if experiment.bill.estimated else ""
        tokens = "" if change is None else f" · with the edit, {mark}{change:+,.0f} tokens a sample"
        st.caption(literal(f"Spent {experiment.bill}{tokens}"), width="stretch", text_alignment="right")


def save_as_a_test(experiment: Experiment) -> None:
    if st.button("Save as a test", icon=":material/checklist:"):
        links.go("replays", make="suite", of=experiment.row.id)


def editor_button(experiment: Experiment, case: Case) -> None:
    if case.transcript_id and st.button("Open in the editor", icon=":material/edit:"):
        _open_editor(experiment, case, {})


def _open_editor(experiment: Experiment, case: Case, form: JsonObject) -> None:
    """Other edits that are under way in that transcript stay as they are."""
    draft = draft_of(case.transcript_id or "")
    draft.change(lambda edits: edits or experiment.design.edits)
    draft.fill_in(form if draft.form else outcome_form.values_for(case.expect) | form)
    st.session_state[WANTED_REPLAY] = experiment.row.id
    links.go("debugger", t=case.transcript_id, step=case.step, view="edit")


def invalid_rate(rate: float, detail: str = "") -> markup.Markup:
    return markup.text(f"{rate:.1%}{detail}", "bad" if rate > INVALID_ALERT else "")


def _figure(totals: ArmResults, shadow: bool) -> str:
    if shadow:
        return f"{totals.valid} of {totals.samples}"
    return f"{totals.met} of {totals.samples}" + (f", and {totals.unproven} unproven" if totals.unproven else "")


def _arm(name: str, totals: ArmResults, shadow: bool) -> dict[str, object]:
    followed = {"Stayed on the recorded path": f"{sum(sample.on_path for sample in totals.done)} of {totals.samples}"}
    return {
        "Arm": name.capitalize(),
        "Only valid calls" if shadow else "Wanted outcome": _figure(totals, shadow),
        "Invalid calls": invalid_rate(totals.invalid_rate, f" ({totals.invalid_calls} of {totals.calls})"),
        **(followed if shadow else {}),
        "Provider errors": totals.errors,
        "Tokens in a sample": f"{totals.tokens:,.0f}",
    }


def _across(experiment: Experiment) -> None:
    row, pairs, arms = experiment.row, experiment.pairs, experiment.design.arms
    shadow, paired = experiment.design.kind == "shadow", len(arms) > 1
    totals = [_arm(arm, totals, shadow) for arm, totals in experiment.arms.items()]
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
            markup.stack(_figure(totals, shadow), markup.text(_did(totals, shadow), "quiet"))
            for totals in (getattr(pair, arm) for arm in arms)
        ]
        about = markup.text(f"{'Was right' if case.was_right else 'Wanted'}: {case.expect}", "quiet")
        alone = f"on its own evidence too (Holm's p = {adjusted[at]:.3f})" if adjusted[at] <= ALPHA else ""
        shift = markup.stack(markup.text(pair.shift, _SHIFTS[pair.shift]), markup.text(alone, "quiet"))
        name = markup.stack(markup.link(case.name, "replays", id=row.id, case=at + 1), about)
        return [name, *outcomes, shift if paired else ""]

    header = ["Decision", *map(str.capitalize, arms), "Change" if paired else ""]
    markup.table(header, map(line, order[markup.page_of(len(order), f"cases_{row.id}")]))


def _did(totals: ArmResults, shadow: bool) -> str:
    if shadow and totals.done:
        return f"{figures.count(totals.done[0].steps, 'step')}. {totals.done[0].ending}"
    return ", ".join(f"{name} ×{number}" for name, number in totals.choices.most_common())


def _test(experiment: Experiment) -> None:
    scores, row = Scores(experiment), experiment.row
    totals, matrix = scores.totals, scores.confusion
    if scores.accuracy is None:
        return
    low, high = totals.interval
    accuracy = f"{totals.met} of {totals.samples}; 95% interval {low:.0%} to {high:.0%}"
    invalid = f"{totals.invalid_calls} of {figures.count(totals.calls, 'call')}"
    with st.container(horizontal=True):
        st.metric("Accuracy", f"{scores.accuracy:.1%}", accuracy, "off", delta_arrow="off", width=280)
        st.metric("Invalid arguments", f"{totals.invalid_rate:.1%}", invalid, "off", delta_arrow="off", width=280)
    names = sorted({chosen for counts in matrix.values() for chosen in counts})

    def cell(expected: str, chosen: str) -> object:
        number = matrix[expected].get(chosen)
        return markup.text(str(number), "good" if expected == chosen else "bad") if number else "·"

    if matrix:
        markup.table(
            ["Expected ↓ · chosen →", *(markup.text(name, "code") for name in names)],
            ([markup.text(expected, "code"), *(cell(expected, name) for name in names)] for expected in sorted(matrix)),
            "fit",
        )

    def miss(score: CaseScore) -> list[object]:
        return [score.name, markup.text(score.error or score.reason), markup.text(score.answer, "code")]

    if missed := [score for score in scores.scores if not score.passed]:
        shown = missed[markup.page_of(len(missed), f"missed_{row.id}")]
        markup.table(["Failed", "Why", "Answer"], map(miss, shown))


def outcome(headline: Headline) -> markup.Markup:
    """An experiment's verdict, or else its score, or else where it stands."""
    state, verdict = headline.state, headline.verdict
    word = str(verdict or {"done": headline.finding, "waiting": "waits for a result"}.get(state, state))
    details = []
    if headline.scored:
        details.append(" → ".join(f"{met} of {answered}" for met, answered in headline.arms.values()))
    if headline.errors:
        details.append(f"{headline.errors} got no answer")
    if not word:
        return markup.text(", ".join(details) or "answered")
    style = {"better": "good", "worse": "bad"}.get(word, "")
    return markup.stack(markup.text(word, style), markup.text(", ".join(details), "quiet"))
