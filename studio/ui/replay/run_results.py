"""An experiment as it runs, and once it has."""

from collections import Counter

import streamlit as st

from storage import replays
from storage.model import JsonObject
from studio import figures
from studio.analysis.health.measures import INVALID_ALERT
from studio.analysis.statistics import holm
from studio.replay import experiments
from studio.replay.budget import Spend
from studio.replay.experiments import Experiment
from studio.replay.suite_scores import Scores
from studio.replay.verdicts import Tally
from studio.ui import links, markup
from studio.ui.replay import run_answers, run_form
from studio.ui.session import library
from studio.ui.text import literal

_SHIFTS = {"broken": "bad", "fixed": "good", "no answer": "quiet", "unchanged": "quiet"}
_LISTED_ERRORS = 3


def results(experiment: Experiment) -> None:
    if experiment.running:
        _progress(experiment.row.id)
        if experiment.design.kind != "replay":
            return
    else:
        _troubles(experiment)
        _verdict(experiment)
        run_answers.questions(experiment)
    if experiment.design.kind == "replay":
        _next_steps(experiment)
        run_answers.side_by_side(experiment, next(iter(experiment.cases)))
        if not experiment.running and experiment.count("done"):
            [case] = experiment.cases.values()
            st.caption(literal(f"Wanted: it {case.expect}. " * bool(case.expect) + _costs(experiment)))
    elif experiment.design.kind == "test":
        _test(experiment)
    else:
        _across(experiment)


@st.fragment(run_every=0.7)
def _progress(experiment_id: str) -> None:
    """Drawn only while a job runs, so an idle page does not poll."""
    now = experiments.load(library(), experiment_id)
    if not now.running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        stopping = " · stopping once the calls in flight are saved" * now.row.stop_requested
        text = f"{now.finished:,} of {figures.count(now.planned, 'sample')} · {now.spent}{stopping}"
        st.progress(now.finished / now.planned, literal(text))
        st.button("Cancel", on_click=experiments.cancel, args=(library(), experiment_id), disabled=bool(stopping))


def _troubles(experiment: Experiment) -> None:
    row, failed = experiment.row, experiment.count("failed")
    for error, number in Counter(experiment.errors).most_common(_LISTED_ERRORS):
        st.error(literal(f"{figures.count(number, 'sample')} got no answer. {error}"), icon=":material/cloud_off:")
    if experiment.unsent:
        kept = f"{experiment.finished:,} of {figures.count(experiment.planned, 'sample')} finished, and are kept."
        st.warning(literal(f"{experiment.why_stopped} {kept}"), icon=":material/pause_circle:")
    elif not failed:
        return
    with st.container(horizontal=True):
        resume = bool(experiment.unsent) and st.button("Resume", f"resume_{row.id}", icon=":material/play_arrow:")
        retry = bool(failed) and st.button(f"Send the {failed} again", f"retry_{row.id}", icon=":material/refresh:")
        with st.popover("Cap"):
            cap = run_form.cap_fields(f"cap_{row.id}", Spend(row.max_cost, row.max_tokens))
    if resume or retry:
        experiments.start(library(), row.id, cap, retry_errors=retry)
        st.rerun()


def _verdict(experiment: Experiment) -> None:
    if experiment.state != "done" or not (judgement := experiment.judgement):
        return
    draw, icon = {"better": (st.success, "trending_up"), "worse": (st.error, "trending_down")}.get(
        judgement.verdict, (st.info, "question_mark")
    )
    draw(f"**{judgement.verdict.capitalize()}.** {literal(judgement.sentence)}", icon=f":material/{icon}:")


def _costs(experiment: Experiment) -> str:
    mark, change = "~" * any(sample.estimated for sample in experiment.samples.values()), experiment.token_change
    tokens = "" if change is None else f" The edit changes a sample by {mark}{change:+,.0f} tokens."
    return f"Spent {mark}{experiment.spent}.{tokens}"


def _next_steps(experiment: Experiment) -> None:
    if experiment.running or not experiment.count("done"):
        return
    with st.container(horizontal=True, gap="xsmall"):
        if experiment.design.edits.general() and st.button("Try it across transcripts", icon=":material/stacks:"):
            links.go("replays", make="experiment", of=experiment.row.id)
        if st.button("Save as a test", icon=":material/checklist:"):
            links.go("replays", make="suite", of=experiment.row.id)


def invalid_rate(rate: float, detail: str = "") -> markup.Markup:
    return markup.text(f"{rate:.1%}{detail}", "bad" if rate > INVALID_ALERT else "")


def _arm(name: str, tally: Tally, shadow: bool) -> list[object]:
    followed = [f"{sum(sample.on_path for sample in tally.done)} of {tally.samples}"] * shadow
    invalid = invalid_rate(tally.invalid_rate, f" ({tally.invalid_calls} of {tally.calls})")
    return [
        name.capitalize(),
        f"{tally.met} of {tally.samples}",
        invalid,
        *followed,
        tally.errors,
        f"{tally.tokens:,.0f}",
    ]


def _across(experiment: Experiment) -> None:
    row, pairs, arms = experiment.row, experiment.pairs, experiment.design.arms
    shadow, paired = experiment.design.kind == "shadow", len(arms) > 1
    markup.table(
        [
            "Arm",
            "Only valid calls" if shadow else "Wanted outcome",
            "Invalid calls",
            *["Stayed on the recorded path"] * shadow,
            "Provider errors",
            "Tokens in a sample",
        ],
        [_arm(arm, tally, shadow) for arm, tally in experiment.tallies.items()],
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(literal(_costs(experiment)))
        if not shadow and st.button("Save as a test", icon=":material/checklist:"):
            links.go("replays", make="suite", of=row.id)
    chosen = st.query_params.get("case", "")
    if chosen.isdecimal() and len(chosen) < 9 and (case := experiment.cases.get(int(chosen) - 1)):
        with st.container(border=True, gap="xsmall"):
            links.link(
                f"**{literal(case.name)}**",
                "debugger",
                icon=":material/bug_report:",
                t=case.transcript_id,
                step=case.step,
            )
            run_answers.side_by_side(experiment, int(chosen) - 1)
    tested = paired and experiment.design.samples > 1
    adjusted = dict(zip(pairs, holm([pair.p if tested else 1 for pair in pairs.values()]), strict=True))
    order = sorted(pairs, key=lambda at: (list(_SHIFTS).index(pairs[at].shift), getattr(pairs[at], arms[-1]).rate))

    def line(at: int) -> list[object]:
        case, pair = experiment.cases[at], pairs[at]
        outcomes = [
            markup.stack(f"{tally.met} of {tally.samples}", markup.text(_did(tally, shadow), "quiet"))
            for tally in (getattr(pair, arm) for arm in arms)
        ]
        about = markup.text(f"{'Was right: ' * case.was_right}{case.expect}", "quiet")
        shift = [markup.text(pair.shift, _SHIFTS[pair.shift])] * paired + [f"{adjusted[at]:.3f}"] * tested
        return [markup.stack(markup.link(case.name, "replays", id=row.id, case=at + 1), about), *outcomes, *shift]

    header = ["Decision", *map(str.capitalize, arms), *["Change"] * paired, *["p (Holm)"] * tested]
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
    with st.container(horizontal=True, vertical_alignment="center"):
        st.metric(
            "Tool-choice accuracy",
            f"{scores.accuracy:.1%}",
            f"{tally.met} of {tally.samples}; 95% interval {low:.0%} to {high:.0%}",
            "off",
            delta_arrow="off",
            width=280,
        )
        st.metric(
            "Invalid arguments",
            f"{tally.invalid_rate:.1%}",
            f"{tally.invalid_calls} of {figures.count(tally.calls, 'call')}",
            "off",
            delta_arrow="off",
            width=280,
        )
        st.space("stretch")
        st.download_button("JUnit", scores.junit(row.label), "junit.xml", icon=":material/download:")
        if row.label in replays.suites(library().db, row.project):
            links.link("The saved test", "replays", icon=":material/checklist:", suite=row.label)
    st.caption(literal(_costs(experiment)))
    names = sorted({chosen for counts in matrix.values() for chosen in counts})

    def cell(expected: str, chosen: str) -> object:
        number = matrix[expected].get(chosen)
        return markup.text(str(number), "good" if expected == chosen else "bad") if number else "·"

    markup.table(
        ["Expected ↓ · chosen →", *(markup.text(name, "code") for name in names)],
        ([markup.text(expected, "code"), *(cell(expected, name) for name in names)] for expected in sorted(matrix)),
        "fit",
    )
    if missed := [score for score in scores.scores if not score.passed or score.problems]:
        markup.table(
            ["Missed or invalid", "Expected", "Answer"],
            (
                [
                    s.name,
                    markup.text(s.expected or "no tool", "code"),
                    markup.stack(markup.text(s.error or s.answer, "code"), markup.text(" ".join(s.problems), "quiet")),
                ]
                for s in missed[markup.page_of(len(missed), f"missed_{row.id}")]
            ),
        )


def outcome(headline: JsonObject) -> markup.Markup:
    """An experiment's verdict, or else its score, or else where it stands."""
    state, verdict = headline["state"], headline["verdict"]
    scores = " → ".join(f"{met} of {answered}" for met, answered in headline["arms"].values()) * headline["scored"]
    errors = f"{headline['errors']} got no answer" * bool(headline["errors"])
    word = str(verdict or {"done": "", "waiting": "waits for a result"}.get(state, state))
    detail = ", ".join(filter(None, (scores, errors)))
    return markup.stack(
        markup.text(word, {"better": "good", "worse": "bad"}.get(word, "")),
        markup.text(detail or "answered" * (not word), "quiet" * bool(word)),
    )
