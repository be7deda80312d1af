"""How the rerun commands ask, wait and report."""

from collections import Counter

import typer

from storage.model import StudioError
from studio.cli.common import print_json, print_table, say, warn
from studio.cli.replay_output import confirm, wait_for
from studio.jobs.background import Task
from studio.jobs.budget import Spend
from studio.library import Library
from studio.providers import local_model
from studio.replay.rerun import reruns
from studio.replay.rerun.proposal import TOOLS_RUN, Proposal
from studio.replay.rerun.results import Bisect, Rerun
from studio.text import figures

_LISTED = 5


def ask_to_run(library: Library, proposal: Proposal, yes: bool) -> None:
    warn(proposal.sentence)
    for warning in proposal.warnings:
        warn(f"Warning: {warning}")
    if (earlier := reruns.latest(library, proposal)) and earlier.unsent and earlier.finished:
        warn(f"Resuming {earlier.row.id}: its finished samples ({earlier.finished}) are not run again.")
    confirm(yes)


def run(library: Library, proposal: Proposal, concurrency: int) -> Rerun:
    id = reruns.submit(library, proposal)
    worker = reruns.start(library, id, proposal.cap, agent=proposal.design.agent, concurrency=concurrency)
    return _follow(library, id, worker)


def resume(library: Library, id: str, cap: Spend, concurrency: int, retry_errors: bool, yes: bool) -> Rerun:
    now = reruns.load(library, id)
    if not now.left(retry_errors):
        return now
    agent = now.design.agent
    goes_on = f"Goes on running “{agent}” in {agent.folder}, with calls to {agent.destination}."
    warn(f"{goes_on} {TOOLS_RUN} Spent: {now.bill}.")
    confirm(yes)
    return _follow(library, id, reruns.start(library, id, cap, retry_errors=retry_errors, concurrency=concurrency))


def _follow(library: Library, id: str, worker: Task | None) -> Rerun:
    wait_for(library, id, worker, reruns.load)
    if worker and worker.failure:
        raise StudioError(worker.failure)
    return reruns.load(library, id)


def report(results: Rerun, as_json: bool) -> None:
    """Exits with 1 if it is unfinished, or an arm has no outcome at all."""
    id = results.row.id
    if as_json:
        print_json(results.to_json())
    else:
        _points(results) if isinstance(results, Bisect) else _arms(results)
        if results.by_local_model and not results.judgement:
            say(local_model.CAVEAT)
        for difference in results.differences[:_LISTED]:
            say(f"Differs from the recording. {difference}")
        if more := results.differences[_LISTED:]:
            say(f"And {figures.count(len(more), 'more difference')}, which --json lists.")
        for note in results.changes:
            say(note)
        say(f"Spent {results.bill}. Saved as {id}; the Replays page has each sample with its output.")
    for ending, number in results.endings.most_common(_LISTED):
        warn(f"{figures.count(number, 'sample')} had no outcome: {ending}")
    if results.state == "stopped":
        warn(f"{results.why_stopped} To run the rest: studio resume {id} [--max-cost USD] [--max-tokens N]")
    if results.state != "done" or not all(arm.samples for arm in results.arms.values()):
        raise typer.Exit(1)


def _arms(results: Rerun) -> None:
    rows = []
    for arm, each in results.arms.items():
        met = f"{each.met} ({each.interval[0]:.0%} to {each.interval[1]:.0%})" if each.samples else "-"
        rows.append([arm, each.samples, met, each.errors, results.diverged(arm)])
    print_table(["arm", "samples", "met (95% interval)", "errors", "diverged"], rows)
    missed = Counter((key[1], each.in_words) for key, each in results.samples.items() if each.met is False)
    for (name, reason), number in missed.most_common(_LISTED):
        say(f"{name} missed ×{number}: {reason}")
    if judgement := results.judgement:
        say(f"{judgement.verdict.capitalize()}. {judgement.sentence}")


def _points(results: Bisect) -> None:
    rows = []
    for start, point in results.points.items():
        rate = point.met / (point.samples or 1)
        bar = f"{rate:4.0%} {'#' * round(20 * rate)}" if point.samples else "   -"
        rows.append([results.name_of(start), point.samples, point.met, bar])
    print_table(["from", "samples", "met", "pass rate"], rows)
    if results.conclusion:
        say(results.conclusion.sentence)
