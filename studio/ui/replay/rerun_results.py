"""A rerun or a bisect as it runs, and once it has."""

import streamlit as st

from storage.replays import SampleKey
from studio.analysis.statistics import wilson
from studio.providers import local_model
from studio.replay.rerun import reruns
from studio.replay.rerun.proposal import TOOLS_RUN
from studio.replay.rerun.results import Bisect, Rerun
from studio.text import figures
from studio.ui import links, markup
from studio.ui.replay import fix_dialog, run_form, run_results
from studio.ui.session import library
from studio.ui.text import literal

_LISTED = 3
_ROWS_ON_A_PAGE = 20


def facts(rerun: Rerun) -> str:
    agent = rerun.design.agent
    return f"{agent}{f', checked by {agent.check}' if agent.check else ''} · {agent.destination}"


def results(rerun: Rerun) -> None:
    if rerun.running:
        run_results.progress(rerun.row.id, reruns.load)
        return
    if rerun.deletion_note:
        st.caption(rerun.deletion_note)
    _troubles(rerun)
    if isinstance(rerun, Bisect):
        _bisect(rerun)
    else:
        _arms(rerun)
    if rerun.by_local_model and not (rerun.state == "done" and rerun.judgement):
        st.caption(local_model.CAVEAT)
    notes = [*(f"Differs from the recording. {each}" for each in rerun.differences), *rerun.changes]
    if notes:
        listed = st.expander(f"{len(notes)} differences from the recording") if len(notes) > _LISTED else st.container()
        listed.caption("  \n".join(map(literal, notes)))
    _samples(rerun)


def _troubles(rerun: Rerun) -> None:
    row, failed = rerun.row, rerun.count("failed")
    for ending, number in rerun.endings.most_common(_LISTED):
        st.error(literal(f"{figures.count(number, 'sample')} had no outcome. {ending}"), icon=":material/error:")
    if rerun.unsent:
        kept = f"{figures.count(rerun.finished, 'sample')} finished, and are kept."
        st.warning(literal(f"{rerun.why_stopped} {kept} Spent: {rerun.bill}."), icon=":material/pause_circle:")
    elif not failed:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        resume = bool(rerun.unsent) and st.button("Resume", f"resume_{row.id}", icon=":material/play_arrow:")
        retry = bool(failed) and st.button(f"Run the {failed} again", f"retry_{row.id}", icon=":material/refresh:")
        with st.popover("Cap"):
            cap = run_form.cap_fields(f"cap_{row.id}", rerun.cap)
        st.caption(literal(f"Runs {rerun.design.agent}. {TOOLS_RUN}"), width="stretch")
    if resume or retry:
        reruns.start(library(), row.id, cap, retry_errors=retry)
        st.rerun()


def _rate(met: int, samples: int, interval: tuple[float, float]) -> list[object]:
    return [f"{met} of {samples}", markup.interval(met / samples, *interval) if samples else ""]


def _offer_a_test(rerun: Rerun) -> None:
    """A test wants a certain call, and a rerun knows only how the agent ended."""
    if replay := reruns.replay_of(library(), rerun):
        run_results.save_as_a_test(replay)
    else:
        st.caption(
            "To keep it as a test, replay the decision with this edit and the call that you want.", width="stretch"
        )


def _arms(rerun: Rerun) -> None:
    if rerun.state == "done" and (judgement := rerun.judgement):
        draw, icon = run_results.VERDICTS.get(judgement.verdict, (st.info, "question_mark"))
        draw(f"**{judgement.verdict.capitalize()}.** {literal(judgement.sentence)}", icon=f":material/{icon}:")
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            fix_dialog.button(rerun)
            if judgement.verdict == "better" and len(rerun.cases) == 1:
                _offer_a_test(rerun)
    diverged = markup.explained("Diverged", "It took another path before the decision that the rerun starts from.")
    markup.table(
        ["Arm", "Passed", "Rate, and 95% interval", "Errors", diverged],
        (
            [arm.capitalize(), *_rate(each.met, each.samples, each.interval), each.errors, rerun.diverged(arm)]
            for arm, each in rerun.arms.items()
        ),
    )
    if len(rerun.by_task) > 1:
        _tasks(rerun)


def _tasks(rerun: Rerun) -> None:
    first_case = {task: rerun.cases[position] for position, task in reversed([*rerun.tasks.items()])}

    def line(task: str) -> list[object]:
        case, arms = first_case[task], (getattr(rerun.by_task[task], arm) for arm in rerun.design.arms)
        name = markup.link(case.title if task == case.transcript_id else task, "debugger", t=case.transcript_id)
        return [name, *(f"{each.met} of {each.samples}" for each in arms)]

    shown = [*rerun.by_task][markup.page_of(len(rerun.by_task), f"tasks_{rerun.row.id}", _ROWS_ON_A_PAGE)]
    markup.table(["Task", *map(str.capitalize, rerun.design.arms)], map(line, shown), "fit")


def _bisect(bisect: Bisect) -> None:
    found, transcript_id = bisect.conclusion, bisect.cases[0].transcript_id
    if found:
        (st.error if found.decision else st.info)(literal(found.sentence), icon=":material/troubleshoot:")
    with st.container(horizontal=True):
        step = f"d{found.decision}" if found and found.decision else None
        links.link("See it on the timeline", "debugger", icon=":material/timeline:", t=transcript_id, step=step)
        if step:
            links.link(
                "Edit that decision", "debugger", icon=":material/edit:", t=transcript_id, step=step, view="edit"
            )
    markup.table(
        ["Rerun from", "Passed", "Rate, and 95% interval"],
        (
            [bisect.name_of(start).capitalize(), *_rate(point.met, point.samples, wilson(point.met, point.samples))]
            for start, point in bisect.points.items()
        ),
        "fit",
    )


def _samples(rerun: Rerun) -> None:
    is_bisect = isinstance(rerun, Bisect)

    def line(key: SampleKey) -> list[object]:
        sample, (position, arm, number) = rerun.samples[key], key
        if isinstance(rerun, Bisect):
            name = f"From {rerun.name_of(rerun.start_of(position))}, {number + 1}"
        else:
            name = f"{arm.capitalize()} {number + 1}"
            name += f" · {rerun.cases[position].title}" * (len(rerun.cases) > 1)
        word = (
            "diverged" if sample.diverged else "error" if sample.met is None else "passed" if sample.met else "failed"
        )
        return [
            markup.link(name, "debugger", t=rerun.branches[key]) if key in rerun.branches else name,
            markup.text(word, {"passed": "good", "failed": "bad"}.get(word, "")),
            f"{sample.played_back} + {sample.steps}",
            markup.text(sample.in_words, "quiet"),
        ]

    ended = sorted(key for key, sample in rerun.samples.items() if sample.state != "partial")
    if not ended:
        return
    with st.expander(f"{figures.count(len(ended), 'sample')} · spent {literal(str(rerun.bill))}", not is_bisect):
        calls = markup.explained("Calls", "Played back from the recording + answered by the model.")
        shown = ended[markup.page_of(len(ended), f"samples_{rerun.row.id}", _ROWS_ON_A_PAGE)]
        markup.table(["Sample", "Outcome", calls, "How it ended"], map(line, shown))
